"""What `watchbill plan` says: which upstream operator is replaced, and which writes disrupt a cluster."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import replace

from api import condition_status
from api.cluster import AVAILABLE, HUB_ACCEPTED, ManagedCluster
from api.clustermanager import ClusterManager, carry_over, deployments_of, stop_command
from api.gates import CLUSTER_GATES
from api.rbac import RoleBinding
from controllers.managedcluster.plugin import plugin
from controllers.managedcluster.rbac import cluster_of
from controllers.managedcluster.status import is_denied
from manager import Original, PlannedWrite, UpstreamSettings


def _translate(found: UpstreamSettings) -> UpstreamSettings:
    flags, not_replaced = carry_over("registration", found.resources, found.flags, CLUSTER_GATES)
    return replace(found, flags=flags, not_replaced=not_replaced)


UPSTREAM = Original(
    name="Open Cluster Management's registration controller",
    lease=plugin.upstream_lease,
    stop=stop_command("registration"),
    webhooks=r"^managedcluster(mutators|validators|setbindingvalidators)"
    r"\.admission\.cluster\.open-cluster-management\.io$",
    webhooks_run_apart=True,
    deployments=deployments_of("registration-controller"),
    resource=ClusterManager,
    translate=_translate,
    also_needs=["hubcertificates"],
)
_LOSES_PERMISSIONS = "The agent of the cluster {} would lose its RBAC permissions."


def disruptions(writes: Sequence[PlannedWrite]) -> Iterator[str]:
    for write in writes:
        if write.is_a(ManagedCluster):
            before, after = write.typed(ManagedCluster)
            if before and after:
                yield from _cluster_disruptions(before, after)
        elif write.action == "delete" and write.is_a(RoleBinding):
            binding, _ = write.typed(RoleBinding)
            for key in cluster_of(binding) if binding else ():
                yield _LOSES_PERMISSIONS.format(key.name)
        elif write.action == "delete" and write.controller == "managedcluster-cleanup" and write.key.namespace:
            yield f"The {write.kind} {write.key} would be deleted, since its cluster is."


def _cluster_disruptions(before: ManagedCluster, after: ManagedCluster) -> Iterator[str]:
    if _lost(AVAILABLE, before, after):
        yield f"The cluster {after.name} would become Unknown, and Placements may leave it."
    had = {(taint.key, taint.effect) for taint in before.spec.taints}
    for taint in after.spec.taints:
        if (taint.key, taint.effect) not in had and taint.effect == "NoSelect":
            yield f"The cluster {after.name} would get the taint {taint.key}, and Placements may leave it."
    if _lost(HUB_ACCEPTED, before, after) and is_denied(after):
        yield _LOSES_PERMISSIONS.format(after.name)
    if before.spec.hub_accepts_client and not after.spec.hub_accepts_client:
        # This follows only when the agent's Lease has expired, which is later than a plan looks.
        yield f"The cluster {after.name} would be denied. Once Placements drop it, its replicated works are deleted."


def _lost(type: str, before: ManagedCluster, after: ManagedCluster) -> bool:
    was, now = (condition_status(cluster.status.conditions, type) for cluster in (before, after))
    return bool(was) and not now
