"""The status of a remediation: its conditions, and its row in `watchbill status`."""

from __future__ import annotations

from datetime import datetime
from enum import StrEnum

from api import Finding, condition_status, find_condition, replace, with_conditions, without_condition
from api.remediation import Phase, RemediationStatus, SelfNodeRemediation
from controllers.remediation.fencing.decide.steps import Observed
from manager import Health

DISABLED = "Disabled"
RELEASE_HELD = "ReleaseHeld"
RELEASE_ALLOWED = "ReleaseAllowed"


class Reason(StrEnum):
    """The reasons of the conditions `Processing` and `Succeeded`."""

    STARTED = "RemediationStarted"
    FINISHED = "RemediationFinishedSuccessfully"
    TIMED_OUT = "RemediationTimeoutByNHC"
    NO_NODE = "RemediationSkippedNodeNotFound"


_SUCCEEDED = {Reason.STARTED: None, Reason.FINISHED: True, Reason.TIMED_OUT: False, Reason.NO_NODE: False}


def report(
    observed: Observed, *, phase: Phase | None = None, reason: Reason | None = None, message: str = "", error: str = ""
) -> RemediationStatus:
    """The status to store. Unless the caller gives a `reason`, the conditions follow from the phase."""
    old = observed.remediation.status
    reason = reason or (Reason.FINISHED if (phase or old.phase) == Phase.FENCING_COMPLETED else Reason.STARTED)
    conditions = without_condition(old.conditions, DISABLED)
    if reason is not Reason.STARTED and condition_status(conditions, RELEASE_HELD):  # The remediation has stopped.
        conditions = without_condition(conditions, RELEASE_HELD)
    running = Finding("Processing", reason is Reason.STARTED, reason, message)
    succeeded = Finding("Succeeded", _SUCCEEDED[reason], reason, message)
    conditions = with_conditions(conditions, (running, succeeded), now=observed.now)
    return replace(old, phase=phase or old.phase, last_error=error, conditions=conditions)


def processing(status: RemediationStatus) -> tuple[str, str]:
    """The reason and the message of the condition `Processing`. An Event is recorded only when they change."""
    condition = find_condition(status.conditions, "Processing")
    return (condition.reason, condition.message) if condition else ("", "")


def _obstacle(remediation: SelfNodeRemediation) -> str:
    """What keeps the remediation from going on, if anything. `Processing` has a message only while it is stopped."""
    disabled = find_condition(remediation.status.conditions, DISABLED)
    return disabled.message if disabled else remediation.status.last_error or processing(remediation.status)[1]


def health(remediation: SelfNodeRemediation, _now: datetime) -> Health:
    status = remediation.status
    if obstacle := _obstacle(remediation):
        hold = find_condition(status.conditions, RELEASE_HELD)
        return Health("Held" if hold and hold.message == obstacle else "Stopped", obstacle, well=False)
    if status.phase == Phase.PRE_REBOOT_COMPLETED:
        return Health("Rebooting", f"workloads are released after {status.time_assumed_rebooted}", well=False)
    if status.phase == Phase.FENCING_COMPLETED:
        return Health("Fenced", "the node stays tainted until this is deleted", well=False)
    return Health("Releasing" if status.phase else "Starting", well=False)
