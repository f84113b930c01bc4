"""This controller's part of `watchbill status` and `watchbill plan`."""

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
    """Creates count too, since a rollout that had stalled may resume with them."""
    felt: defaultdict[tuple[str, str], set[str]] = defaultdict(set)
    for write in writes:
        if write.controller != "workreplicaset" or not write.is_a(Work):
            continue
        before, after = write.typed(Work)
        if (work := before or after) and not (before and after and before.digest == after.digest):
            felt[str(owner_of(work.metadata)), write.action].add(write.key.namespace)
    for (owner, action), clusters in sorted(felt.items()):
        yield f"The ManifestWorkReplicaSet {owner} would {action} its work on {some_of(sorted(clusters))}."
