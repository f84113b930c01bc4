"""Pure edits of a Node: the taints and the cordon that fence it while it is under remediation."""

from __future__ import annotations

from datetime import datetime

from api import format_time, replace, with_metadata
from api.scheduling import Node, Taint
from controllers.remediation.names import WAS_CORDONED_ANNOTATION

FENCE = Taint(key="remediation.medik8s.io/self-node-remediation", effect="NoSchedule")
OUT_OF_SERVICE = Taint(key="node.kubernetes.io/out-of-service", value="nodeshutdown", effect="NoExecute")
EVICT_EARLY = Taint(key="medik8s.io/remediation", value="self-node-remediation", effect="NoExecute")
"""Upstream's releases before 0.12 always added this taint, together with a cordon."""


def find_taint(node: Node, like: Taint) -> Taint | None:
    """Finds the Node's taint that has the same key and effect, which is how Kubernetes identifies a taint."""
    return next((taint for taint in node.spec.taints if (taint.key, taint.effect) == (like.key, like.effect)), None)


def with_taint(node: Node, taint: Taint, now: datetime) -> Node:
    if find_taint(node, taint):
        return node
    added = replace(taint, time_added=format_time(now))
    return replace(node, spec=replace(node.spec, taints=(*node.spec.taints, added)))


def without_taint(node: Node, like: Taint) -> Node:
    unwanted = find_taint(node, like)
    return replace(node, spec=replace(node.spec, taints=tuple(each for each in node.spec.taints if each != unwanted)))


def fenced(node: Node, now: datetime, *, evict_early: bool) -> Node:
    node = with_taint(node, FENCE, now)
    if not evict_early or find_taint(node, EVICT_EARLY):  # With that taint there, the cordon may be ours.
        return node
    return _cordon(with_taint(node, EVICT_EARLY, now), cordoned=True, remember=node.spec.unschedulable)


def unfenced(node: Node) -> Node:
    """Lifts the fence. The Node is uncordoned only if it has the taint EVICT_EARLY and was not cordoned before."""
    cordoned = node.spec.unschedulable
    if find_taint(node, EVICT_EARLY) and WAS_CORDONED_ANNOTATION not in node.metadata.annotations:
        cordoned = False
    return _cordon(without_taint(without_taint(node, FENCE), EVICT_EARLY), cordoned=cordoned, remember=False)


def _cordon(node: Node, *, cordoned: bool, remember: bool) -> Node:
    annotations = {key: value for key, value in node.metadata.annotations.items() if key != WAS_CORDONED_ANNOTATION}
    if remember:
        annotations[WAS_CORDONED_ANNOTATION] = "true"
    return with_metadata(replace(node, spec=replace(node.spec, unschedulable=cordoned)), annotations=annotations)
