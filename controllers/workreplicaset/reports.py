"""This controller's part of `watchbill status` and `watchbill plan`."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Sequence
from datetime import datetime

from api import find_condition
from api.workreplicaset import ROLLED_OUT, VERIFIED, WORKS_APPLIED
from controllers.workreplicaset.objects import Work, WorkSet, owner_of
from controllers.workreplicaset.status import EMPTY, IN_TROUBLE
from manager import Health, PlannedWrite


def health(work_set: WorkSet, _: datetime) -> Health:
    conditions = work_set.status.conditions
    verified, rolled_out, applied = (find_condition(conditions, type) for type in (VERIFIED, ROLLED_OUT, WORKS_APPLIED))
    if work_set.deleting:
        return Health("Deleting")
    if not (verified and rolled_out):
        return Health(applied.reason, applied.message, well=False) if applied else Health("Not seen yet", well=False)
    if verified.status != "True":
        return Health(verified.reason, verified.message, well=verified.reason == EMPTY)
    if IN_TROUBLE in rolled_out.message:
        return Health("In trouble", rolled_out.message, well=False)
    return Health(rolled_out.reason, rolled_out.message)


def disruptions(writes: Sequence[PlannedWrite]) -> Iterator[str]:
    felt: Counter[tuple[str, str]] = Counter()
    for write in writes:
        before, after = write.typed(Work) if write.is_a(Work) else (None, None)
        if before and write.controller == "workreplicaset" and (after is None or after.digest != before.digest):
            felt[str(owner_of(before.metadata)), "updated on" if after else "removed from"] += 1
    for (owner, what), clusters in sorted(felt.items()):
        yield f"The workload of the ManifestWorkReplicaSet {owner} would be {what} {clusters} of its clusters."
