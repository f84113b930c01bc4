"""This controller's part of `watchbill plan`: the upstream operator, and the writes that users would notice."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Sequence

from controllers.workreplicaset.objects import Work, owner_of
from controllers.workreplicaset.status import some_of
from manager import Original, PlannedWrite

UPSTREAM = Original(
    name="Open Cluster Management's work controller",
    lease="work-manager-lock",
    stop="kubectl --namespace open-cluster-management scale deployment cluster-manager --replicas=0"
    " && kubectl --namespace {namespace} scale deployment cluster-manager-work-controller --replicas=0",
    webhooks=r"^manifestworkvalidators\.admission\.work\.open-cluster-management\.io$",
)


def disruptions(writes: Sequence[PlannedWrite]) -> Iterator[str]:
    """Describes the writes that change a workload. Creates count too, since a stalled rollout may resume with them."""
    affected: defaultdict[tuple[str, str], set[str]] = defaultdict(set)
    for write in writes:
        if write.controller != "workreplicaset" or not write.is_a(Work):
            continue
        before, after = write.typed(Work)
        if (work := before or after) and not (before and after and before.digest == after.digest):
            affected[str(owner_of(work.metadata)), write.action].add(write.key.namespace)
    for (owner, action), clusters in sorted(affected.items()):
        yield f"The ManifestWorkReplicaSet {owner} would {action} its work on {some_of(sorted(clusters))}."
