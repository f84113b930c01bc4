"""Decides where the driver runs. The kubelet cannot end a Pod that has one of its volumes once the driver has left."""

from __future__ import annotations

from collections.abc import Collection, Mapping

from api import Resource
from api.hostpath import Workload
from api.scheduling import Affinity, NodeAffinity, NodeRequirement, NodeSelector, NodeSelectorTerm, NodeSpec, Toleration
from api.workloads import DaemonSet

_CONDITION_TAINTS = "node.kubernetes.io/"
"""These come and go with a Node's health, and the DaemonSet controller tolerates them by itself."""


class NodeView(Resource, api_version="v1", kind="Node", plural="nodes", namespaced=False):
    """A Node without its status."""

    spec: NodeSpec = NodeSpec()


def workload_of(driver: DaemonSet) -> Workload:
    pod = driver.spec.template.spec
    return Workload(node_selector=pod.node_selector, affinity=pod.affinity, tolerations=pod.tolerations)


def only_on(nodes: Collection[str]) -> Workload:
    """A field requirement takes one value, so each node has a term of its own."""
    names = (NodeRequirement(key="metadata.name", operator="In", values=(node,)) for node in sorted(nodes))
    selector = NodeSelector(node_selector_terms=tuple(NodeSelectorTerm(match_fields=(name,)) for name in names))
    affinity = Affinity(node_affinity=NodeAffinity(required_during_scheduling_ignored_during_execution=selector))
    return Workload(affinity=affinity, tolerations=(Toleration(operator="Exists"),))


def selects(workload: Workload, node: NodeView) -> bool:
    """Whether a DaemonSet with this placement would start a Pod on the node."""
    labels, affinity = node.metadata.labels, workload.affinity.node_affinity if workload.affinity else None
    required = affinity.required_during_scheduling_ignored_during_execution if affinity else None
    taints = (
        each
        for each in node.spec.taints
        if each.effect != "PreferNoSchedule" and not each.key.startswith(_CONDITION_TAINTS)
    )
    return (
        workload.node_selector.items() <= labels.items()
        and (required is None or any(_matches(term, node) for term in required.node_selector_terms))
        and all(any(each.tolerates(taint) for each in workload.tolerations) for taint in taints)
    )


def _matches(term: NodeSelectorTerm, node: NodeView) -> bool:
    """An empty term matches no node."""
    results = [_holds(each, node.metadata.labels) for each in term.match_expressions]
    results += [_holds(each, {"metadata.name": node.name}) for each in term.match_fields]
    return bool(results) and all(results)


def _holds(requirement: NodeRequirement, values: Mapping[str, str]) -> bool:
    value, operator = values.get(requirement.key), requirement.operator
    if operator in ("In", "NotIn"):
        return (value in requirement.values) == (operator == "In")
    if operator in ("Exists", "DoesNotExist"):
        return (value is not None) == (operator == "Exists")
    try:
        (bound,) = requirement.values
        difference = int(value or "") - int(bound)
    except ValueError:
        return False
    return difference > 0 if operator == "Gt" else operator == "Lt" and difference < 0
