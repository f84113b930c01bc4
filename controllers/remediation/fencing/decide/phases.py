"""The phases of a remediation: fence the node, cue its agent, wait until it cannot be running, release its workloads.

`release` is the only place that releases, `_await_ground` the only way there, and `grounds.judge` says when.
"""

from __future__ import annotations

import dataclasses
from datetime import timedelta

from api import find_condition, format_time, parse_time, replace, with_condition, without_condition
from api.remediation import Phase, RemediationStatus, SelfNodeRemediation, SelfNodeRemediationConfig, Strategy
from api.scheduling import Node
from controllers.remediation import names
from controllers.remediation.fencing.decide.evidence import (
    Ground,
    Hold,
    has_set_taint,
    is_said_off,
    judge,
    minimum_for,
    noted_ground,
)
from controllers.remediation.fencing.decide.steps import Notice, Observed, Step
from controllers.remediation.fencing.pods import Occupant, awaits_eviction, why_it_cannot_reboot
from controllers.remediation.fencing.status import RELEASE_ALLOWED, RELEASE_HELD, report
from controllers.remediation.taints import FENCE, OUT_OF_SERVICE, fenced, find_taint, with_taint, without_taint
from controllers.remediation.target import cued_boots, holds_finalizer, is_replaced

_SLOW_POLL = timedelta(seconds=5)
_LONGEST_SLEEP = timedelta(seconds=30)  # Timers do not follow the time of day when it is set.
_FOR_EVER = timedelta(days=365_000).total_seconds()  # A timestamp ends with the year 9999.


def advance(seen: Observed, config: SelfNodeRemediationConfig, node: Node) -> Step:
    """The next step of a remediation whose gates are all open."""
    status = seen.remediation.status
    if not status.phase:
        return _start(seen, config, node)
    if status.phase == Phase.FENCING_COMPLETED:
        return Step(status=report(seen), at_an_end=True)
    if status.phase not in (Phase.PRE_REBOOT_COMPLETED, Phase.REBOOT_COMPLETED):
        return Step(status=report(seen, error=f'The phase "{status.phase}" is unknown'), at_an_end=True, terminal=True)
    if not holds_finalizer(seen.remediation):
        return _claim(seen, node, {})
    if status.time_assumed_rebooted is None:
        return _set_deadline(seen, config, node)
    deadline = parse_time(status.time_assumed_rebooted)
    if seen.now < deadline:
        return Step(status=report(seen), wake=min(deadline - seen.now, _LONGEST_SLEEP))
    return _await_ground(seen, config, node, overdue_by=seen.now - deadline)


def _start(seen: Observed, config: SelfNodeRemediationConfig, node: Node) -> Step:
    if not is_said_off(seen.remediation) and (cause := why_it_cannot_reboot(node, seen.agents)):
        return Step(status=report(seen, error=f"Node {node.name} cannot reboot itself: {cause}"), at_an_end=True)
    if seen.no_place:
        return Step(status=report(seen, error=seen.no_place), wake=_SLOW_POLL, at_an_end=True)
    return dataclasses.replace(_towards_cue(seen, config, node), takes_place=seen.live)


def _towards_cue(seen: Observed, config: SelfNodeRemediationConfig, node: Node) -> Step:
    """One write a reconcile, so that the notes and the deadline are those of the moment of the cue."""
    remediation = seen.remediation
    notes = {
        names.BOOT_ID_ANNOTATION: node.status.node_info.boot_id,
        names.NODE_UID_ANNOTATION: node.metadata.uid,
        names.WAS_LIVE_ANNOTATION: str(seen.live).lower(),
    }
    if not holds_finalizer(remediation) or not notes.items() <= remediation.metadata.annotations.items():
        return _claim(seen, node, notes)
    evict_early = config.metadata.annotations.get(names.EVICT_EARLY_ANNOTATION, "").strip().lower() == "true"
    if (tainted := fenced(node, seen.now, evict_early=evict_early)) != node:
        return Step(node=tainted, notices=(Notice(node, "AddNoScheduleTaint", f"Added the taint {FENCE.key}"),))
    # A manager stores the deadline and the cue in one write, so this is never a stale one of its own.
    if remediation.status.time_assumed_rebooted:
        return Step(status=report(seen, phase=Phase.PRE_REBOOT_COMPLETED))
    return _set_deadline(seen, config, node)


def _claim(seen: Observed, node: Node, notes: dict[str, str]) -> Step:
    remediation = seen.remediation
    annotations = remediation.metadata.annotations | notes | {names.FENCED_NODE_ANNOTATION: node.name}
    metadata = replace(remediation.metadata, annotations=annotations)
    if holds_finalizer(remediation):
        return Step(metadata=metadata)
    return Step(
        metadata=replace(metadata, finalizers=(*metadata.finalizers, names.FINALIZER)),
        status=report(seen),
        notices=(Notice(remediation, "AddFinalizer", "Added the finalizer"),),
    )


def _set_deadline(seen: Observed, config: SelfNodeRemediationConfig, node: Node) -> Step:
    minimum, wanted = minimum_for(seen, config, node), config.spec.safe_time_to_assume_node_rebooted_seconds
    seconds = min(max(minimum, wanted or 0), _FOR_EVER)
    deadline = format_time(seen.now + timedelta(seconds=seconds, microseconds=999_999))  # Rounded up.
    message = f"Node {node.name} will have rebooted by {deadline}, in {seconds:.0f} s"
    notices = [Notice(seen.remediation, "UpdateTimeAssumedRebooted", message)]
    if wanted is not None and wanted < minimum:
        message = f"safeTimeToAssumeNodeRebootedSeconds is {wanted}, but node {node.name} may need {minimum:.0f} s"
        notices += [Notice(about, "SafeTimeIgnored", message, warning=True) for about in (seen.remediation, config)]
    status = replace(report(seen, phase=Phase.PRE_REBOOT_COMPLETED), time_assumed_rebooted=deadline)
    return Step(status=status, notices=tuple(notices))


def _await_ground(seen: Observed, config: SelfNodeRemediationConfig, node: Node, *, overdue_by: timedelta) -> Step:
    """Past the deadline, every reconcile judges anew, since the node may come back halfway through a release."""
    remediation, verdict = seen.remediation, judge(seen, config, node)
    releasing, tainted = remediation.status.phase == Phase.REBOOT_COMPLETED, has_set_taint(remediation, node)
    if tainted and (verdict is Ground.REBOOTED or seen.heartbeat.renewing):
        return Step(node=without_taint(node, OUT_OF_SERVICE), notices=(taint_removed(node),))
    if tainted:  # Kubernetes is at work already, and nothing more is forced.
        return release(seen, node, noted_ground(remediation) or Ground.SELF_FENCED, overdue_by=overdue_by)
    if isinstance(verdict, Ground):
        if releasing and noted_ground(remediation) is verdict:
            return release(seen, node, verdict, overdue_by=overdue_by)
        return Step(status=_allowed(seen, verdict))
    if notes := _boot_to_note(seen, node, held=verdict is not None):
        return Step(status=_cued(seen, error="")) if releasing else _claim(seen, node, notes)
    if verdict:
        return _hold(seen, verdict)
    if releasing and (not seen.heartbeat.expired or noted_ground(remediation) is Ground.SELF_FENCED):
        return Step(status=report(seen), wake=POLL)  # A new manager must first hear a renewal, or time the silence.
    # A hold stands until there is a ground, so that a restart of the manager does not silence its alert.
    held = find_condition(remediation.status.conditions, RELEASE_HELD)
    return Step(status=_cued(seen, error=held.message if held and held.status == "True" else ""), wake=POLL)


def _boot_to_note(seen: Observed, node: Node, *, held: bool) -> dict[str, str]:
    """An agent that still has the API server reboots only if the cue names its boot."""
    boot_id, cued = node.status.node_info.boot_id, cued_boots(seen.remediation)
    if not boot_id or boot_id in cued or is_replaced(seen.remediation, node):
        return {}
    if not cued:  # Upstream's manager has started it.
        return {names.BOOT_ID_ANNOTATION: boot_id, names.NODE_UID_ANNOTATION: node.metadata.uid} if held else {}
    return {names.LATER_BOOT_ID_ANNOTATION: boot_id} if seen.heartbeat.expired else {}


def _cued(seen: Observed, *, error: str) -> RemediationStatus:
    """Without a ground, the cue must stand, also if the release had begun."""
    status = report(seen, phase=Phase.PRE_REBOOT_COMPLETED, error=error)
    return replace(status, conditions=without_condition(status.conditions, RELEASE_ALLOWED))


def _hold(seen: Observed, hold: Hold) -> Step:
    status = _cued(seen, error=hold.message)
    conditions = with_condition(
        status.conditions, RELEASE_HELD, True, reason=hold.reason, message=hold.message, now=seen.now
    )
    is_news = conditions != status.conditions
    notices = (Notice(seen.remediation, RELEASE_HELD, hold.message, warning=True),) if is_news else ()
    return Step(status=replace(status, conditions=conditions), notices=notices, wake=_SLOW_POLL, at_an_end=True)


def _allowed(seen: Observed, ground: Ground) -> RemediationStatus:
    """The ground is stored before the release, which takes the agent's Pod and so a part of the evidence."""
    status = report(seen, phase=Phase.REBOOT_COMPLETED)
    conditions = with_condition(status.conditions, RELEASE_ALLOWED, True, reason=ground.value, now=seen.now)
    if find_condition(conditions, RELEASE_HELD):
        conditions = with_condition(conditions, RELEASE_HELD, False, reason=ground.value, now=seen.now)
    return replace(status, conditions=conditions)


POLL = timedelta(seconds=2)

_CLEARING_TIME = timedelta(seconds=60)
_OUT_OF_SERVICE_SINCE = (1, 28)


def release(seen: Observed, node: Node, ground: Ground, *, overdue_by: timedelta) -> Step:
    """`overdue_by` is the time since the stored deadline."""
    overdue = overdue_by >= _CLEARING_TIME
    if ground is Ground.REBOOTED:
        return _end_gracefully(seen, node, overdue=overdue)
    if _uses_taint(seen.remediation, seen.kubernetes):
        return _declare_out_of_service(seen, node, overdue=overdue)
    return Step(delete=seen.pods, status=report(seen, phase=Phase.FENCING_COMPLETED), notices=(_released(node),))


def taint_removed(node: Node) -> Notice:
    return Notice(node, "RemoveOutOfService", f"Removed the taint {OUT_OF_SERVICE.key}")


def _released(node: Node) -> Notice:
    return Notice(node, "DeleteResources", "The node's workloads are released")


def _uses_taint(remediation: SelfNodeRemediation, kubernetes: tuple[int, int]) -> bool:
    """Any other strategy, such as the `NodeDeletion` of old releases, deletes the Pods."""
    strategy = remediation.spec.remediation_strategy or Strategy.AUTOMATIC
    automatic = strategy == Strategy.AUTOMATIC and kubernetes >= _OUT_OF_SERVICE_SINCE
    return automatic or strategy == Strategy.OUT_OF_SERVICE_TAINT


def _end_gracefully(seen: Observed, node: Node, *, overdue: bool) -> Step:
    """Pods that tolerate the fence stay, since their controllers would put them back at once."""
    pods = [pod for pod in seen.pods if awaits_eviction(pod, FENCE, seen.namespace) and not _is_newcomer(seen, pod)]
    if running := tuple(pod for pod in pods if not pod.deleting):
        return Step(delete=running, gracefully=True, wake=POLL)
    if not pods or seen.remediation.deleting:
        return Step(status=report(seen, phase=Phase.FENCING_COMPLETED), notices=(_released(node),))
    left = f"Node {node.name} has rebooted, but its kubelet has yet to end {len(pods)} Pods"
    return Step(status=report(seen, error=left if overdue else ""), wake=POLL)


def _is_newcomer(seen: Observed, pod: Occupant) -> bool:
    """A replacement can land here, since a new Node has no fence and a Pod that names its node ignores one."""
    allowed, made = find_condition(seen.remediation.status.conditions, RELEASE_ALLOWED), pod.metadata.creation_timestamp
    return bool(allowed and made and parse_time(made) > parse_time(allowed.last_transition_time))


def _declare_out_of_service(seen: Observed, node: Node, *, overdue: bool) -> Step:
    if (taint := find_taint(node, OUT_OF_SERVICE)) is None:
        added = Notice(node, "AddOutOfService", f"Added the taint {OUT_OF_SERVICE.key}")
        return Step(node=with_taint(node, OUT_OF_SERVICE, seen.now), notices=(added,), wake=POLL)
    finished = report(seen, phase=Phase.FENCING_COMPLETED)
    in_service = without_taint(node, OUT_OF_SERVICE) if has_set_taint(seen.remediation, node) else None
    removed = (taint_removed(node),) if in_service else ()
    pods = sum(awaits_eviction(pod, taint, seen.namespace) for pod in seen.pods)
    if not pods and not seen.attachments:
        return Step(node=in_service, status=finished, notices=(*removed, _released(node)))
    left = f"Node {node.name} is out of service, but still has {pods} Pods and {seen.attachments} VolumeAttachments"
    if overdue and seen.remediation.deleting:
        expired = Notice(node, "OutOfServiceTimestampExpired", left, warning=True)
        return Step(node=in_service, status=finished, notices=(expired, *removed))
    return Step(status=report(seen, error=left if overdue else ""), wake=POLL)
