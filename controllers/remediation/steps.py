"""The two ends of a pass: what is observed of a remediation, and the step that follows from it."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from enum import StrEnum

from api import ObjectMeta, Resource, condition_status, find_condition, replace, with_condition, without_condition
from api.remediation import Phase, RemediationStatus, SelfNodeRemediation, SelfNodeRemediationConfig
from api.scheduling import Node
from controllers.remediation.heartbeats import Heartbeat, Neighbour
from controllers.remediation.names import FENCED_NODE_ANNOTATION, FINALIZER
from controllers.remediation.occupants import Occupant, is_agent
from controllers.remediation.target import NoNodeRef

DISABLED = "Disabled"
RELEASE_HELD = "ReleaseHeld"
RELEASE_ALLOWED = "ReleaseAllowed"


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
    heartbeat: Heartbeat = field(default_factory=Heartbeat)
    live: bool = False
    """The node is Ready, or renews its Lease."""
    cue_age: float = 0
    """For how many seconds, on our monotonic clock, the cue has stood as it is now."""
    neighbours: Mapping[str, Neighbour] = field(default_factory=dict)
    """All nodes that have had a kubelet. They are looked at only when a release on time alone is in reach."""
    no_place: str = ""
    """Why the node may not be cued yet, if it may not."""
    siblings: tuple[SelfNodeRemediation, ...] = ()
    """The node's other remediations."""
    kubernetes: tuple[int, int] = (0, 0)

    @property
    def agents(self) -> list[Occupant]:
        """From the cue on, these include Pods whose deletion the node cannot have heard of."""
        lost = self.heartbeat.lost_agents if self.remediation.status.phase else ()
        return [*(pod for pod in self.pods if is_agent(pod, self.namespace)), *lost]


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
    gracefully: bool = False
    """The Pods get their grace period, and their kubelet ends them. Otherwise they are force-deleted."""
    metadata: ObjectMeta | None = None
    status: RemediationStatus | None = None
    notices: tuple[Notice, ...] = ()
    wake: timedelta | None = None
    at_an_end: bool = False
    """It is finished, or cannot go on as things are. If it is being deleted, recovery takes this step's place."""
    takes_place: bool = False
    """It leads to the cue of a live node, of which only so many may reboot at a time."""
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
    if reason is not Reason.STARTED and condition_status(conditions, RELEASE_HELD):  # It has stopped.
        conditions = without_condition(conditions, RELEASE_HELD)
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
