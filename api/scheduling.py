"""Where Pods may run: Nodes, their taints, tolerations and affinity."""

from __future__ import annotations

from typing import Annotated

import msgspec

from api.machinery.model import Model, Resource
from api.machinery.schema import Int32, Int64
from api.machinery.selectors import LabelSelector
from api.machinery.times import Timestamp

HOSTNAME_LABEL = "kubernetes.io/hostname"


class Taint(Model):
    key: str
    value: str = ""
    effect: str
    time_added: Timestamp | None = None


class Toleration(Model):
    """Lets a Pod run on Nodes that have a matching taint."""

    key: str = ""
    operator: Annotated[str, "Equal, which is also what empty means, or Exists."] = ""
    value: str = ""
    effect: Annotated[str, "Empty matches every effect."] = ""
    toleration_seconds: Int64 | None = None

    def tolerates(self, taint: Taint) -> bool:
        if self.effect not in ("", taint.effect) or self.key not in ("", taint.key):
            return False
        return self.operator == "Exists" or (self.operator in ("", "Equal") and self.value == taint.value)


class NodeRequirement(Model):
    """One test of a Node's label or field."""

    key: str
    operator: Annotated[str, "In, NotIn, Exists, DoesNotExist, Gt or Lt."]
    values: tuple[str, ...] = ()


class NodeSelectorTerm(Model):
    match_expressions: tuple[NodeRequirement, ...] = ()
    match_fields: tuple[NodeRequirement, ...] = ()


class NodeSelector(Model):
    node_selector_terms: tuple[NodeSelectorTerm, ...]


class PreferredNodes(Model):
    weight: Int32
    preference: NodeSelectorTerm


class NodeAffinity(Model):
    required_during_scheduling_ignored_during_execution: NodeSelector | None = None
    preferred_during_scheduling_ignored_during_execution: tuple[PreferredNodes, ...] = ()


class PodAffinityTerm(Model):
    topology_key: str
    label_selector: LabelSelector | None = None
    namespaces: tuple[str, ...] = ()
    namespace_selector: LabelSelector | None = None
    match_label_keys: tuple[str, ...] = ()
    mismatch_label_keys: tuple[str, ...] = ()


class PreferredPods(Model):
    weight: Int32
    pod_affinity_term: PodAffinityTerm


class PodAffinity(Model):
    required_during_scheduling_ignored_during_execution: tuple[PodAffinityTerm, ...] = ()
    preferred_during_scheduling_ignored_during_execution: tuple[PreferredPods, ...] = ()


class Affinity(Model):
    """Which Nodes a Pod needs or prefers, and which other Pods it seeks or avoids."""

    node_affinity: NodeAffinity | None = None
    pod_affinity: PodAffinity | None = None
    pod_anti_affinity: PodAffinity | None = None


def on_nodes(*requirements: NodeRequirement) -> Affinity:
    """A Pod must run on a Node whose labels pass all of these."""
    selector = NodeSelector(node_selector_terms=(NodeSelectorTerm(match_expressions=requirements),))
    return Affinity(node_affinity=NodeAffinity(required_during_scheduling_ignored_during_execution=selector))


class NodeSpec(Model):
    unschedulable: bool = False
    taints: tuple[Taint, ...] = ()


class NodeCondition(Model):
    type: str
    status: str


class NodeAddress(Model):
    type: str
    address: str


class NodeInfo(Model):
    boot_id: str = msgspec.field(default="", name="bootID")


class NodeStatus(Model):
    conditions: tuple[NodeCondition, ...] = ()
    addresses: tuple[NodeAddress, ...] = ()
    node_info: NodeInfo = NodeInfo()


class Node(Resource, api_version="v1", plural="nodes", namespaced=False):
    spec: NodeSpec = NodeSpec()
    status: NodeStatus = NodeStatus()
