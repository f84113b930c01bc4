"""The two ends of a pass: what is observed of a remediation, and the step that follows from it."""

from __future__ import annotations

from dataclasses import dataclass
from datetime import datetime, timedelta
from enum import StrEnum

from api.conditions import find_condition, with_condition, without_condition
from api.core import Lease
from api.model import ObjectMeta, Resource, replace
from api.remediation import Phase, RemediationStatus, SelfNodeRemediation, SelfNodeRemediationConfig
from api.scheduling import Node
from controllers.remediation.names import FENCED_NODE_ANNOTATION, FINALIZER
from controllers.remediation.occupants import Occupant, is_agent
from controllers.remediation.target import NoNodeRef

DISABLED = "Disabled"


@dataclass(frozen=True, kw_only=True)
class Observed:
    now: datetime
    namespace: str
    """The agents'."""
    remediation: SelfNodeRemediation
    config: SelfNodeRemediationConfig | None
    target: str | NoNodeRef | None
    """The node that the remediation names now. None if its Machine is gone."""
    node: Node | None
    """The one that it has fenced, or else the target."""
    workers: int = 0
    peers: int = 0
    """The other workers that have an agent."""
    pods: tuple[Occupant, ...] = ()
    attachments: int = 0
    heartbeat: Lease | None = None
    siblings: tuple[SelfNodeRemediation, ...] = ()
    """The node's other remediations."""
    kubernetes: tuple[int, int] = (0, 0)

    @property
    def agents(self) -> list[Occupant]:
        return [pod for pod in self.pods if is_agent(pod, self.namespace)]


@dataclass(frozen=True)
class Notice:
    """An Event to record."""

    about: Resource
    reason: str
    message: str
    warning: bool = False


@dataclass(frozen=True, kw_only=True)
class Step:
    """Writes, which are made in the order of these fields. A pass may die after any one, so each leaves a safe state.

    Every write calls for another pass. `wake` is for what no watch reports.
    """

    node: Node | None = None
    delete: tuple[Occupant, ...] = ()
    metadata: ObjectMeta | None = None
    status: RemediationStatus | None = None
    notices: tuple[Notice, ...] = ()
    wake: timedelta | None = None
    at_an_end: bool = False
    """It is finished, or cannot go on as things are. If it is being deleted, recovery takes this step's place."""
    terminal: bool = False
    """The status reports an error that trying again cannot cure."""


class Reason(StrEnum):
    STARTED = "RemediationStarted"
    FINISHED = "RemediationFinishedSuccessfully"
    TIMED_OUT = "RemediationTimeoutByNHC"
    NO_NODE = "RemediationSkippedNodeNotFound"


_SUCCEEDED = {Reason.STARTED: None, Reason.FINISHED: True, Reason.TIMED_OUT: False, Reason.NO_NODE: False}


def report(
    seen: Observed,
    *,
    phase: Phase | None = None,
    reason: Reason | None = None,
    message: str = "",
    error: str = "",
) -> RemediationStatus:
    """The status to store. Unless a gate gives a `reason`, the conditions follow from the phase."""
    old = seen.remediation.status
    reason = reason or (Reason.FINISHED if (phase or old.phase) == Phase.FENCING_COMPLETED else Reason.STARTED)
    conditions = without_condition(old.conditions, DISABLED)
    for type, status in (("Processing", reason is Reason.STARTED), ("Succeeded", _SUCCEEDED[reason])):
        conditions = with_condition(conditions, type, status, reason=reason, message=message, now=seen.now)
    return replace(old, phase=phase or old.phase, last_error=error, conditions=conditions)


def processing(status: RemediationStatus) -> tuple[str, str]:
    """The reason and the message of that condition. An Event is due when they change, and not on every pass."""
    condition = find_condition(status.conditions, "Processing")
    return (condition.reason, condition.message) if condition else ("", "")


def holds_finalizer(remediation: Resource) -> bool:
    return FINALIZER in remediation.metadata.finalizers


def fenced_node(remediation: Resource) -> str | None:
    """The node that it was started for, which an edit or a Machine's end cannot change. The original notes none."""
    return remediation.metadata.annotations.get(FENCED_NODE_ANNOTATION) if holds_finalizer(remediation) else None
