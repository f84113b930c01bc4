"""What one reconcile of a ManifestWorkReplicaSet hands to the next, and the part of it that survives a restart."""

from __future__ import annotations

from contextlib import suppress

import msgspec

from api import Model, condition_status, find_condition, replace
from api.workreplicaset import REMOVAL_HELD, ROLLED_OUT
from controllers.workreplicaset.objects import WorkSet

STATE_ANNOTATION = "watchbill.io/rollout-state"


class Peak(Model):
    """The set had this many works until this time, in Unix seconds."""

    works: int
    until: int


class LostCanary(Model):
    """A canary that failed or fell silent on this template, and is no longer selected."""

    cluster: str
    placement: str
    template: str
    failed: bool = False


class Record(Model):
    """It is stored in an annotation, which neither the upstream CRD nor a backup without status loses."""

    peaks: tuple[Peak, ...] = ()
    held_at: int | None = None
    """While removals are held, the max-removal percentage that was exceeded."""
    completed: str = ""
    """The last template that succeeded everywhere. Only a set with mandatory groups needs it."""
    lost_canaries: tuple[LostCanary, ...] = ()
    placeless: tuple[str, ...] = ()
    """The silent clusters whose places a lower `numberOfClusters` has done away with, so that nobody replaces them."""


class Memory(Model):
    record: Record
    since: float
    """When this process first reconciled the set."""
    found_works: bool
    """Whether the set had works by then, whose clusters' history this process does not know."""
    works: int = 0
    """How many works the last reconcile meant to leave. If there are fewer now, someone removed them on purpose."""
    places: dict[str, int | None] = {}
    """The `numberOfClusters` of each Placement at the last complete answer."""


def recall(work_set: WorkSet, max_removal: int, now: float, *, has_works: bool) -> Memory:
    """The memory of a process that has not reconciled the set yet. The status makes up for a missing annotation."""
    record, conditions = Record(), work_set.status.conditions
    with suppress(msgspec.DecodeError, RecursionError):
        record = msgspec.json.decode(work_set.metadata.annotations.get(STATE_ANNOTATION, "{}"), type=Record)
    if STATE_ANNOTATION not in work_set.metadata.annotations and condition_status(conditions, REMOVAL_HELD):
        record = replace(record, held_at=max_removal)
    rolled_out = find_condition(conditions, ROLLED_OUT)
    is_current = rolled_out is not None and rolled_out.observed_generation == work_set.metadata.generation
    if is_current and condition_status(conditions, ROLLED_OUT) and work_set.status.summary.total:
        record = replace(record, completed=work_set.template.name)
    return Memory(record=record, since=now, found_works=has_works)


def annotations_with(work_set: WorkSet, record: Record) -> dict[str, str]:
    annotations = {key: value for key, value in work_set.metadata.annotations.items() if key != STATE_ANNOTATION}
    return annotations if record == Record() else annotations | {STATE_ANNOTATION: msgspec.json.encode(record).decode()}
