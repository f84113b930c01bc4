"""Remediations as `watchbill status` and `watchbill plan` put them."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from datetime import datetime

from api.conditions import find_condition
from api.remediation import Phase, SelfNodeRemediation
from api.workloads import DaemonSet
from controllers.remediation.daemonset import DAEMONSET_NAME
from controllers.remediation.steps import DISABLED, holds_finalizer, processing
from manager import Health, PlannedWrite


def _obstacle(remediation: SelfNodeRemediation) -> str:
    """The conditions have a message only while a gate is closed."""
    disabled = find_condition(remediation.status.conditions, DISABLED)
    return disabled.message if disabled else remediation.status.last_error or processing(remediation.status)[1]


def health(remediation: SelfNodeRemediation, _now: datetime) -> Health:
    status = remediation.status
    if obstacle := _obstacle(remediation):
        return Health("Stopped", obstacle, well=False)
    if status.phase == Phase.PRE_REBOOT_COMPLETED:
        return Health("Rebooting", f"workloads are released after {status.time_assumed_rebooted}", well=False)
    if status.phase == Phase.FENCING_COMPLETED:
        return Health("Fenced", "the node stays tainted until this is deleted", well=False)
    return Health("Releasing" if status.phase else "Starting", well=False)


def disruptions(writes: Sequence[PlannedWrite]) -> Iterator[str]:
    for write in writes:
        if write.is_a(DaemonSet) and write.key.name == DAEMONSET_NAME:
            before, after = write.typed(DaemonSet)
            if after and not before:
                yield (
                    f"DaemonSet {write.key} starts an agent on every node, which arms the watchdog."
                    " If agents run in another namespace already, set REMEDIATION_NAMESPACE to that one."
                )
            elif after and before and before.spec.template != after.spec.template:
                yield f"DaemonSet {write.key} restarts the agents. A node cannot reboot itself while its agent is down."
        elif write.is_a(SelfNodeRemediation):
            yield from _course(*write.typed(SelfNodeRemediation))
        elif write.controller == "remediation" and write.kind in ("Node", "Pod"):
            yield f"{write.kind} {write.key} {'is force-deleted' if write.kind == 'Pod' else 'has its taints changed'}."


def _course(before: SelfNodeRemediation | None, after: SelfNodeRemediation | None) -> Iterator[str]:
    """A plan shows only the next step, so this names what follows from it."""
    if before and after and holds_finalizer(after) and not holds_finalizer(before):
        yield f"SelfNodeRemediation {after.key} starts: its node is tainted and rebooted, and its workloads released."
