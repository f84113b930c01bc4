"""What `watchbill status` and `watchbill plan` say about clusters and sets."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from datetime import datetime

from api import age, condition_status, find_condition
from api.cluster import AVAILABLE, HUB_ACCEPTED, ManagedCluster, ManagedClusterSet
from api.rbac import RoleBinding
from controllers.managedcluster.cleanup.decide import SWEPT
from controllers.managedcluster.rbac import cluster_of
from controllers.managedcluster.registration.reconciler import is_denied
from controllers.managedcluster.sets import EMPTY
from controllers.managedcluster.status import OUT_OF_SYNC, is_held
from manager import Health, Original, PlannedWrite

ORIGINAL = Original(
    name="Open Cluster Management's registration controller",
    lease="registration-controller-lock",
    # The operator would start it again.
    stop="kubectl --namespace open-cluster-management scale deployment cluster-manager --replicas=0"
    " && kubectl --namespace {namespace} scale deployment cluster-manager-registration-controller --replicas=0",
    webhooks=r"^managedcluster(mutators|validators|setbindingvalidators)"
    r"\.admission\.cluster\.open-cluster-management\.io$",
)
_LOSES_RIGHTS = "The agent of the cluster {} would lose its rights."


def cluster_health(cluster: ManagedCluster, now: datetime) -> Health:
    conditions = cluster.status.conditions
    if cluster.deleting:
        progress = find_condition(conditions, SWEPT.type)
        held = f"held by {', '.join(cluster.metadata.finalizers)}"
        return Health("Deleting", progress.message if progress and progress.status != "True" else held, well=False)
    if is_denied(cluster):
        return Health("Denied", well=False)
    if not cluster.spec.hub_accepts_client:
        return Health("Pending", "waits for spec.hubAcceptsClient", well=False)
    if (accepted := find_condition(conditions, HUB_ACCEPTED)) and accepted.reason == "Error":
        return Health("Error", accepted.message, well=False)
    if (available := find_condition(conditions, AVAILABLE)) is None:
        if is_held(cluster):
            return Health("Restored", "its agent has not reported yet, and eviction is held", well=False)
        return Health("Joining", "its agent has not reported yet", well=False)
    since = f"for {age(available.last_transition_time, now)}"
    if available.status != "True":
        state = "Unavailable" if available.status == "False" else "Unreachable"
        return Health(state, f"{since}: {available.message}", well=False)
    if OUT_OF_SYNC.is_in(conditions):
        return Health("Available", OUT_OF_SYNC.message, well=False)
    return Health("Available", since)


def set_health(cluster_set: ManagedClusterSet, now: datetime) -> Health:
    empty = find_condition(cluster_set.status.conditions, EMPTY)
    if empty is None:
        return Health("Uncounted", well=False)
    if empty.reason == "InvalidSelector":
        return Health("Invalid", empty.message, well=False)
    return Health("Empty") if empty.status == "True" else Health("Populated", empty.message)


def disruptions(writes: Sequence[PlannedWrite]) -> Iterator[str]:
    for write in writes:
        if write.is_a(ManagedCluster):
            before, after = write.typed(ManagedCluster)
            if before and after:
                yield from _felt_by(before, after)
        elif write.action == "delete" and write.is_a(RoleBinding):
            binding, _ = write.typed(RoleBinding)
            for key in cluster_of(binding) if binding else ():
                yield _LOSES_RIGHTS.format(key.name)
        elif write.action == "delete" and write.controller == "managedcluster-cleanup" and write.key.namespace:
            yield f"The {write.kind} {write.key} would be deleted, since its cluster is."


def _felt_by(before: ManagedCluster, after: ManagedCluster) -> Iterator[str]:
    if _lost(AVAILABLE, before, after):
        yield f"The cluster {after.name} would become Unknown, and Placements may leave it."
    had = {(taint.key, taint.effect) for taint in before.spec.taints}
    for taint in after.spec.taints:
        if (taint.key, taint.effect) not in had and taint.effect == "NoSelect":
            yield f"The cluster {after.name} would get the taint {taint.key}, and Placements may leave it."
    if _lost(HUB_ACCEPTED, before, after) and is_denied(after):
        yield _LOSES_RIGHTS.format(after.name)


def _lost(type: str, before: ManagedCluster, after: ManagedCluster) -> bool:
    was, now = (condition_status(cluster.status.conditions, type) for cluster in (before, after))
    return bool(was) and not now
