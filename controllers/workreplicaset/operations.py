"""This controller's part of `watchbill status` and `watchbill plan`."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Sequence
from datetime import datetime

from api import age, find_condition
from api.workreplicaset import REMOVAL_HELD, ROLLED_OUT, VERIFIED, WORKS_APPLIED
from controllers.workreplicaset.objects import Work, WorkSet, owner_of
from controllers.workreplicaset.status import EMPTY, IN_TROUBLE, UNDECIDED, some_of
from manager import Health, Original, PlannedWrite

ORIGINAL = Original(
    name="Open Cluster Management's work controller",
    lease="work-manager-lock",
    stop="kubectl --namespace open-cluster-management scale deployment cluster-manager --replicas=0"
    " && kubectl --namespace {namespace} scale deployment cluster-manager-work-controller --replicas=0",
    webhooks=r"^manifestworkvalidators\.admission\.work\.open-cluster-management\.io$",
)


def health(work_set: WorkSet, now: datetime) -> Health:
    conditions = work_set.status.conditions
    verified, rolled_out, applied = (find_condition(conditions, type) for type in (VERIFIED, ROLLED_OUT, WORKS_APPLIED))
    if since := work_set.metadata.deletion_timestamp:
        return Health(
            "Deleting",
            f"For {age(since, now)}, with the policy {work_set.spec.cascade_deletion_policy}.",
            underway=True,
        )
    if (held := find_condition(conditions, REMOVAL_HELD)) and held.status == "True":
        return Health("Removal held", held.message, well=False)
    if applied and 0 < applied.observed_generation < work_set.metadata.generation:
        return Health("Not seen yet", "Its status is that of an earlier spec.", well=False)
    if not (verified and rolled_out):
        return Health(applied.reason, applied.message, well=False) if applied else Health("Not seen yet", well=False)
    if UNDECIDED in rolled_out.message and (verified.status == "True" or verified.reason == EMPTY):
        return Health("Undecided", rolled_out.message, well=False)
    if verified.status != "True":
        return Health(verified.reason, verified.message, well=verified.reason == EMPTY)
    if IN_TROUBLE in rolled_out.message:
        return Health("In trouble", rolled_out.message, well=False)
    return Health(rolled_out.reason, rolled_out.message, underway=rolled_out.status != "True")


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
