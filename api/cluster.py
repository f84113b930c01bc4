"""Open Cluster Management's ManagedClusters, ManagedClusterSets, and the bindings that lend those to a namespace."""

from __future__ import annotations

from typing import Annotated

from api.machinery.conditions import Condition, Conditions
from api.machinery.model import Model, Resource, share_recent
from api.machinery.quantity import Quantity
from api.machinery.schema import AGE, Column, DnsLabel, Int32, QualifiedName, Schema, condition_column
from api.machinery.selectors import LabelSelector
from api.machinery.times import Timestamp

GROUP = "cluster.open-cluster-management.io"
SET_LABEL = f"{GROUP}/clusterset"
AVAILABLE = "ManagedClusterConditionAvailable"
CLOCK_SYNCED = "ManagedClusterConditionClockSynced"
HUB_ACCEPTED = "HubAcceptedManagedCluster"
UNAVAILABLE_TAINT = f"{GROUP}/unavailable"
UNREACHABLE_TAINT = f"{GROUP}/unreachable"
HUB_TAINTS = ((UNAVAILABLE_TAINT, "NoSelect"), (UNREACHABLE_TAINT, "NoSelect"), (UNREACHABLE_TAINT, "NoSelectIfNew"))
"""The key and effect of each taint that the hub sets. They have no value."""

TaintEffect = Annotated[str, Schema(enum=("NoSelect", "PreferNoSelect", "NoSelectIfNew"))]


class Taint(Model):
    """Keeps away the Placements that do not tolerate it."""

    key: QualifiedName
    value: Annotated[str, Schema(max_length=1024)] = ""
    effect: TaintEffect
    time_added: Annotated[Timestamp | None, Schema(nullable=True), "Set by the hub. Tolerations count from it."] = None

    @property
    def is_the_hubs(self) -> bool:
        """Whether the hub set it from the Available condition. Any other taint is a user's."""
        return not self.value and (self.key, self.effect) in HUB_TAINTS


class ClientConfig(Model):
    """How add-ons reach the cluster's API server. The hub never dials it."""

    url: str
    ca_bundle: Annotated[str, Schema(format="byte")] = ""


class ManagedClusterSpec(Model):
    hub_accepts_client: Annotated[bool, "Whether the hub lets this cluster's agent in."] = False
    lease_duration_seconds: Annotated[Int32, "Seconds between the agent's heartbeats."] = 60
    managed_cluster_client_configs: tuple[ClientConfig, ...] = ()
    taints: tuple[Taint, ...] = ()


class ClusterVersion(Model):
    kubernetes: str = ""


class ClusterClaim(Model):
    """A fact that the cluster reports about itself."""

    name: Annotated[str, Schema(min_length=1, max_length=253)] = ""
    value: Annotated[str, Schema(min_length=1, max_length=1024)] = ""

    def __post_init__(self) -> None:
        share_recent(self, "name", "value")


class ClusterNamespace(Model):
    """A namespace that one of the cluster's sets asks the agent to create."""

    cluster_set: str
    name: DnsLabel
    conditions: Conditions = ()


class ManagedClusterStatus(Model):
    conditions: Conditions = ()
    capacity: dict[str, Quantity] = {}
    allocatable: dict[str, Quantity] = {}
    version: ClusterVersion = ClusterVersion()
    cluster_claims: tuple[ClusterClaim, ...] = ()
    managed_namespaces: Annotated[tuple[ClusterNamespace, ...], Schema(list_map_keys=("clusterSet", "name"))] = ()


class ManagedCluster(
    Resource,
    api_version=f"{GROUP}/v1",
    plural="managedclusters",
    namespaced=False,
    short_names=("mcl", "mcls"),
    columns=(
        Column("Hub Accepted", ".spec.hubAcceptsClient", "boolean"),
        Column("Managed Cluster URLs", ".spec.managedClusterClientConfigs[*].url"),
        condition_column("Joined", "ManagedClusterJoined"),
        condition_column("Available", AVAILABLE),
        AGE,
    ),
):
    """A cluster that has joined the hub, or asks to."""

    spec: ManagedClusterSpec = ManagedClusterSpec()
    status: ManagedClusterStatus = ManagedClusterStatus()


EXCLUSIVE = "ExclusiveClusterSetLabel"
BY_LABELS = "LabelSelector"


class ClusterSelector(Model):
    """Which clusters are members: those whose set label names the set, or those that match `labelSelector`."""

    selector_type: Annotated[str, Schema(required=True, enum=(EXCLUSIVE, BY_LABELS))] = EXCLUSIVE
    label_selector: Annotated[LabelSelector | None, Schema(map_type="atomic")] = None


class SetNamespace(Model):
    """A namespace to create on every member."""

    name: DnsLabel


class ManagedClusterSetSpec(Model):
    cluster_selector: Annotated[ClusterSelector, Schema(default={"selectorType": EXCLUSIVE})] = ClusterSelector()
    managed_namespaces: Annotated[tuple[SetNamespace, ...], Schema(list_map_keys=("name",))] = ()


class SetStatus(Model):
    conditions: tuple[Condition, ...] = ()


class ManagedClusterSet(
    Resource,
    api_version=f"{GROUP}/v1beta2",
    plural="managedclustersets",
    namespaced=False,
    short_names=("mclset", "mclsets"),
    columns=(condition_column("Empty", "ClusterSetEmpty"), AGE),
):
    """A group of clusters that can be lent to namespaces."""

    spec: Annotated[ManagedClusterSetSpec, Schema(default={"clusterSelector": {"selectorType": EXCLUSIVE}})] = (
        ManagedClusterSetSpec()
    )
    status: SetStatus = SetStatus()

    def member_selector(self) -> LabelSelector | None:
        """The selector of this set's clusters, or None if it selects none. Raises InvalidSelector."""
        selector = self.spec.cluster_selector
        if selector.selector_type != BY_LABELS:
            return LabelSelector(match_labels={SET_LABEL: self.name})
        if selector.label_selector is not None:
            selector.label_selector.check()
        return selector.label_selector


class ManagedClusterSetBindingSpec(Model):
    cluster_set: Annotated[str, Schema(min_length=1), "The set's name, which must also be the binding's."] = ""


class ManagedClusterSetBinding(
    Resource,
    api_version=f"{GROUP}/v1beta2",
    plural="managedclustersetbindings",
    short_names=("mclsetbinding", "mclsetbindings"),
):
    """Lets the Placements of a namespace choose from a set."""

    spec: ManagedClusterSetBindingSpec = ManagedClusterSetBindingSpec()
    status: SetStatus = SetStatus()
