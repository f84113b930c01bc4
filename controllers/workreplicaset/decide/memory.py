"""The state that one reconcile leaves for the next. Only `Record` survives a restart."""

from __future__ import annotations

import re
from contextlib import suppress
from typing import Annotated, Any, Literal

import msgspec

from api import Model, condition_status, find_condition, replace, unix_seconds
from api.placement import Toleration
from api.workreplicaset import (
    DECISION_DELETED,
    REMOVAL_HELD,
    ROLLBACK_AVAILABLE,
    ROLLED_OUT,
    ROLLOUT_PROGRESSING,
    Phase,
    ReplicaSetStatus,
)
from controllers.workreplicaset.decide.rollout import State
from controllers.workreplicaset.objects import WorkSet
from informers import ApiError, Conflict, Forbidden, NotFound, TooManyRequests

STATE_ANNOTATION = "watchbill.io/rollout-state"

_FIRST_BACKOFF, _LONGEST_BACKOFF = 0.1, 60.0
_LONGEST_CAUSE = 300


class Peak(Model):
    """A recent high in the number of works, and when it ended in Unix seconds. Removals are measured against it."""

    works: int
    until: int


class LostCanary(Model):
    """A canary that failed or fell silent on this template, and is no longer selected."""

    cluster: str
    placement: str
    template: str
    failed: bool = False


class Abort(Model):
    """The rollout of this template was taken back. `at` is in Unix seconds, and `cause` is a sentence for users."""

    template: str
    at: Annotated[int, msgspec.Meta(ge=0, lt=1 << 37)]
    cause: str


class Halt(Model):
    """The clusters whose failures have halted this template. `at` is when the halt began, in Unix seconds."""

    template: str
    at: int
    clusters: tuple[str, ...]


class Tolerated(Model):
    """A toleration that kept tainted clusters in a Placement. For those taints it still counts after it is edited away.

    `newest` is the latest `timeAdded` among them, in Unix seconds. A taint that is added later is not covered.
    """

    placement: str
    toleration: Toleration
    newest: float


class Record(Model):
    """The state that is stored on the set, in the status and in an annotation.

    A backup or the upstream CRD drops it from the status, and `kubectl replace` drops the annotation or reverts it.
    """

    peaks: tuple[Peak, ...] = ()
    works_before: dict[str, int] = {}
    """The number of works for each Placement, and in total under `*`, before new clusters got theirs.

    It is kept while a move is held or cannot be judged yet.
    """
    held_at: int | None = None
    """While removals are held, the max-removal percentage that was exceeded."""
    held_for_decision: bool = False
    """The hold is for a deleted decision of an outside scheduler, and not for a collapse."""
    hold: str = ""
    """While removals are held, a token for the selection. `watchbill rollout confirm` quotes it."""
    confirmed: str = ""
    """The token of the hold that was confirmed, until its works are gone or the selection changes."""
    completed: str = ""
    """The last template that succeeded everywhere."""
    aborted: Abort | None = None
    halt: Halt | None = None
    awaiting: tuple[str, ...] = ()
    """The decision groups after which the rollout now waits to be promoted."""
    lost_canaries: tuple[LostCanary, ...] = ()
    placeless: tuple[str, ...] = ()
    """The silent clusters that were dropped because `numberOfClusters` was lowered. They never count as replaced."""
    places: dict[str, int | None] = {}
    """The `numberOfClusters` of each Placement when the decisions were last complete."""
    tolerated: tuple[Tolerated, ...] = ()
    decisions: dict[str, int] = {}
    """How many decisions listed clusters, for each Placement whose outside scheduler uses more than one."""


class Memory(Model):
    """What this process remembers about one ManifestWorkReplicaSet."""

    record: Record
    since: float
    """When this process first reconciled the set."""
    found_works: bool
    """Whether the set already had works then. If so, this process does not know their clusters' history."""
    works: int = 0
    """How many works the last reconcile meant to leave. If there are fewer now, someone removed them on purpose."""
    current: bytes = b""
    """The checksum of `record.completed`, once the status, the spec or a work has confirmed it.

    Whoever writes a set can write its record and its revisions too. Going back on their word alone would give the
    clusters a template that never passed admission.
    """
    soaking: bytes = b""
    """The checksum of the template on which every cluster has succeeded, while some are still soaking."""
    is_taking_over: bool = False
    """The set's works come from upstream or a release without revisions, and have not been looked at yet."""


def record_of(work_set: WorkSet) -> Record:
    """The stored state, or an empty one. The status counts first, since it is written first and no edit changes it."""
    text = work_set.status.rollout_state or work_set.metadata.annotations.get(STATE_ANNOTATION, "{}")
    with suppress(msgspec.DecodeError, RecursionError):
        return msgspec.json.decode(text, type=Record)
    return Record()


def load_memory(work_set: WorkSet, max_removal: int, now: float, *, has_works: bool) -> Memory:
    """The memory for this process's first reconcile of a set. It is read from the record and the conditions."""
    record, conditions = record_of(work_set), work_set.status.conditions
    if not work_set.status.rollout_state:
        record = _with_what_conditions_show(record, work_set, max_removal, now)
    fresh = [each for each in conditions if each.observed_generation == work_set.metadata.generation]
    # The checksum is in a condition's message, since the upstream CRD would prune a field.
    rollback = find_condition(conditions, ROLLBACK_AVAILABLE)
    stated = re.search(r"sha256:([0-9a-f]{64})", rollback.message) if rollback else None
    is_taking_over = find_condition(conditions, ROLLOUT_PROGRESSING) is None
    if is_taking_over and condition_status(fresh, ROLLED_OUT) and work_set.status.summary.total:
        record = replace(record, completed=work_set.template.name)
    return Memory(
        record=record,
        since=now,
        found_works=has_works,
        current=bytes.fromhex(stated[1]) if stated else b"",
        is_taking_over=is_taking_over and has_works,
    )


def _with_what_conditions_show(record: Record, work_set: WorkSet, max_removal: int, now: float) -> Record:
    """Adds the hold and the abort that the conditions show. Under the upstream CRD, only they outlast a replace."""
    held, phase = (find_condition(work_set.status.conditions, type) for type in (REMOVAL_HELD, ROLLOUT_PROGRESSING))
    if held and record.held_at is None:
        exceeded = min(max_removal, 99)  # Nothing is held at 100%.
        record = replace(record, held_at=exceeded, held_for_decision=held.reason == DECISION_DELETED)
    if phase and (phase.reason, phase.observed_generation) == (Phase.ABORTED, work_set.metadata.generation):
        at = int(unix_seconds(phase.last_transition_time, default=now))
        record = replace(record, aborted=record.aborted or Abort(template=work_set.template.name, at=at, cause=""))
    return record


def with_record(memory: Memory, **changes: Any) -> Memory:
    return replace(memory, record=replace(memory.record, **changes))


def status_with(work_set: WorkSet, record: Record) -> ReplicaSetStatus:
    if work_set.has_upstream_crd:
        return work_set.status
    return replace(work_set.status, rollout_state=_encoded(record))


def annotations_with(work_set: WorkSet, record: Record) -> dict[str, str]:
    annotations = {key: value for key, value in work_set.metadata.annotations.items() if key != STATE_ANNOTATION}
    return annotations if record == Record() else annotations | {STATE_ANNOTATION: _encoded(record)}


def _encoded(record: Record) -> str:
    return msgspec.json.encode(record).decode()


class Backoff(Model):
    """The wait before a failed write is retried. Meanwhile, a cluster that was to be started is in `state`."""

    state: State
    cause: str
    """The error to report. It is empty for a Conflict, which is only a lost race."""
    delay: float
    retry_at: float


Action = Literal["start", "restore", "relabel", "delete"]
Backoffs = dict[tuple[Action, str], Backoff]
"""The backoffs by action and cluster. Each write has its own, so that one failing cluster delays no other."""


def backoff_after(error: ApiError, previous: Backoff | None, now: float) -> Backoff:
    state, cause = _classify(error)
    delay = min(previous.delay * 2, _LONGEST_BACKOFF) if previous else _FIRST_BACKOFF
    return Backoff(state=state, cause=cause[:_LONGEST_CAUSE], delay=delay, retry_at=now + delay)


def _classify(error: ApiError) -> tuple[State, str]:
    """The rollout skips a REFUSED cluster, so that state needs a write that certainly did not and will not happen."""
    if isinstance(error, Conflict):
        return State.PENDING, ""
    if isinstance(error, NotFound):
        return State.REFUSED, "its namespace does not exist"
    if isinstance(error, Forbidden) and "because it is being terminated" in str(error):
        return State.REFUSED, "its namespace is terminating"
    refused = 400 <= error.code < 500 and not isinstance(error, TooManyRequests)
    return State.REFUSED if refused else State.PENDING, str(error)
