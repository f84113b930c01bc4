"""The phases: fence the node, request its reboot, wait until it cannot be running, and release its workloads.

The phase Pre-Reboot-Completed is the reboot request: an agent that sees it reboots its node. Only `_release` releases
workloads, only `_await_ground` calls it, and `evidence.judge` says when it may.
"""

from __future__ import annotations

import dataclasses
from datetime import timedelta

from api import Finding, find_condition, format_time, parse_time, replace, with_conditions, without_condition
from api.remediation import Phase, RemediationStatus, SelfNodeRemediation, SelfNodeRemediationConfig, Strategy
from api.scheduling import Node
from controllers.remediation import names
from controllers.remediation.fencing.decide import evidence
from controllers.remediation.fencing.decide.evidence import Ground, Hold, has_set_taint, noted_ground
from controllers.remediation.fencing.decide.steps import Notice, Observed, Step
from controllers.remediation.fencing.pods import NodePod, awaits_eviction, why_it_cannot_reboot
from controllers.remediation.fencing.status import RELEASE_ALLOWED, RELEASE_HELD, report
from controllers.remediation.taints import FENCE, OUT_OF_SERVICE, fenced, find_taint, with_taint, without_taint
from controllers.remediation.target import boots_to_end, holds_finalizer, is_replaced

_POLL = timedelta(seconds=2)
_SLOW_POLL = timedelta(seconds=5)
_LONGEST_SLEEP = timedelta(seconds=30)  # Timers do not follow the time of day when it is set.
_FOR_EVER = timedelta(days=365_000).total_seconds()  # A timestamp ends with the year 9999.
_CLEARING_TIME = timedelta(seconds=60)
_OUT_OF_SERVICE_SINCE = (1, 28)


def advance(observed: Observed, config: SelfNodeRemediationConfig, node: Node) -> Step:
    """The next step of a remediation whose gates are all open."""
    status = observed.remediation.status
    if not status.phase:
        return _start(observed, config, node)
    if status.phase == Phase.FENCING_COMPLETED:
        return Step(status=report(observed), halted=True)
    if status.phase not in (Phase.PRE_REBOOT_COMPLETED, Phase.REBOOT_COMPLETED):
        return Step(status=report(observed, error=f'The phase "{status.phase}" is unknown'), halted=True, terminal=True)
    if not holds_finalizer(observed.remediation):
        return _claim(observed, node, {})
    if status.time_assumed_rebooted is None:
        return _set_deadline(observed, config, node)
    deadline = parse_time(status.time_assumed_rebooted)
    if observed.now < deadline:
        return Step(status=report(observed), requeue=min(deadline - observed.now, _LONGEST_SLEEP))
    return _await_ground(observed, config, node, overdue_by=observed.now - deadline)


def _start(observed: Observed, config: SelfNodeRemediationConfig, node: Node) -> Step:
    said_off = evidence.is_said_off(observed.remediation)
    if not said_off and (cause := why_it_cannot_reboot(node, observed.agents)):
        return Step(status=report(observed, error=f"Node {node.name} cannot reboot itself: {cause}"), halted=True)
    if observed.why_wait:
        return Step(status=report(observed, error=observed.why_wait), requeue=_SLOW_POLL, halted=True)
    return dataclasses.replace(_request_reboot(observed, config, node), takes_slot=observed.live)


def _request_reboot(observed: Observed, config: SelfNodeRemediationConfig, node: Node) -> Step:
    """Makes one write in each reconcile, so that the annotations and the deadline are fresh at the request."""
    remediation = observed.remediation
    notes = {
        names.BOOT_ID_ANNOTATION: node.status.node_info.boot_id,
        names.NODE_UID_ANNOTATION: node.metadata.uid,
        names.WAS_LIVE_ANNOTATION: str(observed.live).lower(),
    }
    if not holds_finalizer(remediation) or not notes.items() <= remediation.metadata.annotations.items():
        return _claim(observed, node, notes)
    evict_early = config.metadata.annotations.get(names.EVICT_EARLY_ANNOTATION, "").strip().lower() == "true"
    if (tainted := fenced(node, observed.now, evict_early=evict_early)) != node:
        return Step(node=tainted, notices=(Notice(node, "AddNoScheduleTaint", f"Added the taint {FENCE.key}"),))
    # A manager stores the deadline and the phase in one write, so this is never a stale deadline of its own.
    if remediation.status.time_assumed_rebooted:
        return Step(status=report(observed, phase=Phase.PRE_REBOOT_COMPLETED))
    return _set_deadline(observed, config, node)


def _claim(observed: Observed, node: Node, notes: dict[str, str]) -> Step:
    remediation = observed.remediation
    annotations = remediation.metadata.annotations | notes | {names.FENCED_NODE_ANNOTATION: node.name}
    metadata = replace(remediation.metadata, annotations=annotations)
    if holds_finalizer(remediation):
        return Step(metadata=metadata)
    return Step(
        metadata=replace(metadata, finalizers=(*metadata.finalizers, names.FINALIZER)),
        status=report(observed),
        notices=(Notice(remediation, "AddFinalizer", "Added the finalizer"),),
    )


def _set_deadline(observed: Observed, config: SelfNodeRemediationConfig, node: Node) -> Step:
    minimum = evidence.minimum_for(observed, config, node)
    desired = config.spec.safe_time_to_assume_node_rebooted_seconds
    seconds = min(max(minimum, desired or 0), _FOR_EVER)
    deadline = format_time(observed.now + timedelta(seconds=seconds, microseconds=999_999))  # Rounded up.
    message = f"Node {node.name} will have rebooted by {deadline}, in {seconds:.0f} s"
    notices = [Notice(observed.remediation, "UpdateTimeAssumedRebooted", message)]
    if desired is not None and desired < minimum:
        message = f"safeTimeToAssumeNodeRebootedSeconds is {desired}, but node {node.name} may need {minimum:.0f} s"
        notices += [Notice(about, "SafeTimeIgnored", message, warning=True) for about in (observed.remediation, config)]
    status = replace(report(observed, phase=Phase.PRE_REBOOT_COMPLETED), time_assumed_rebooted=deadline)
    return Step(status=status, notices=tuple(notices))


def _await_ground(observed: Observed, config: SelfNodeRemediationConfig, node: Node, *, overdue_by: timedelta) -> Step:
    """Past the deadline, every reconcile judges anew, since the node may come back halfway through a release."""
    remediation, verdict = observed.remediation, evidence.judge(observed, config, node)
    releasing, tainted = remediation.status.phase == Phase.REBOOT_COMPLETED, has_set_taint(remediation, node)
    if tainted and (verdict is Ground.REBOOTED or observed.heartbeat.renewing):
        return Step(node=without_taint(node, OUT_OF_SERVICE), notices=(_taint_removed(node),))
    if tainted:  # Kubernetes is at work already, and nothing more is forced.
        return _release(observed, node, noted_ground(remediation) or Ground.SELF_FENCED, overdue_by=overdue_by)
    if isinstance(verdict, Ground):
        if releasing and noted_ground(remediation) is verdict:
            return _release(observed, node, verdict, overdue_by=overdue_by)
        return Step(status=_allowed(observed, verdict))
    if notes := _boot_to_note(observed, node, held=verdict is not None):
        return Step(status=_reboot_requested(observed, error="")) if releasing else _claim(observed, node, notes)
    if verdict:
        return _hold(observed, verdict)
    if releasing and (not observed.heartbeat.expired or noted_ground(remediation) is Ground.SELF_FENCED):
        # A new manager must first hear a renewal, or time the silence.
        return Step(status=report(observed), requeue=_POLL)
    # A hold stands until there is a ground, so that a restart of the manager does not silence its alert.
    held = find_condition(remediation.status.conditions, RELEASE_HELD)
    error = held.message if held and held.status == "True" else ""
    return Step(status=_reboot_requested(observed, error=error), requeue=_POLL)


def _boot_to_note(observed: Observed, node: Node, *, held: bool) -> dict[str, str]:
    """The annotations to add, because an agent that has the API server reboots only if the request names its boot."""
    boot_id, boots = node.status.node_info.boot_id, boots_to_end(observed.remediation)
    if not boot_id or boot_id in boots or is_replaced(observed.remediation, node):
        return {}
    if not boots:  # Upstream's manager has started this remediation.
        return {names.BOOT_ID_ANNOTATION: boot_id, names.NODE_UID_ANNOTATION: node.metadata.uid} if held else {}
    return {names.LATER_BOOT_ID_ANNOTATION: boot_id} if observed.heartbeat.expired else {}


def _reboot_requested(observed: Observed, *, error: str) -> RemediationStatus:
    """The status while there is no ground to release: the reboot request must stand, even if a release had begun."""
    status = report(observed, phase=Phase.PRE_REBOOT_COMPLETED, error=error)
    return replace(status, conditions=without_condition(status.conditions, RELEASE_ALLOWED))


def _hold(observed: Observed, hold: Hold) -> Step:
    status = _reboot_requested(observed, error=hold.message)
    held = Finding(RELEASE_HELD, True, hold.reason, hold.message)
    conditions = with_conditions(status.conditions, [held], now=observed.now)
    is_news = conditions != status.conditions
    notices = (Notice(observed.remediation, RELEASE_HELD, hold.message, warning=True),) if is_news else ()
    return Step(status=replace(status, conditions=conditions), notices=notices, requeue=_SLOW_POLL, halted=True)


def _allowed(observed: Observed, ground: Ground) -> RemediationStatus:
    """The ground is stored before the release, which deletes the agent's Pod and so a part of the evidence."""
    status = report(observed, phase=Phase.REBOOT_COMPLETED)
    findings = [Finding(RELEASE_ALLOWED, True, ground.value)]
    if find_condition(status.conditions, RELEASE_HELD):
        findings.append(Finding(RELEASE_HELD, False, ground.value))
    return replace(status, conditions=with_conditions(status.conditions, findings, now=observed.now))


def _release(observed: Observed, node: Node, ground: Ground, *, overdue_by: timedelta) -> Step:
    """Releases the node's workloads. `overdue_by` is the time since the stored deadline."""
    overdue = overdue_by >= _CLEARING_TIME
    if ground is Ground.REBOOTED:
        return _end_gracefully(observed, node, overdue=overdue)
    if _uses_taint(observed.remediation, observed.kubernetes):
        return _declare_out_of_service(observed, node, overdue=overdue)
    finished = report(observed, phase=Phase.FENCING_COMPLETED)
    return Step(delete=observed.pods, status=finished, notices=(_released(node),))


def _taint_removed(node: Node) -> Notice:
    return Notice(node, "RemoveOutOfService", f"Removed the taint {OUT_OF_SERVICE.key}")


def _released(node: Node) -> Notice:
    return Notice(node, "DeleteResources", "The node's workloads are released")


def _uses_taint(remediation: SelfNodeRemediation, kubernetes: tuple[int, int]) -> bool:
    """Whether to release by the out-of-service taint. Other strategies, such as the old `NodeDeletion`, delete Pods."""
    strategy = remediation.spec.remediation_strategy or Strategy.AUTOMATIC
    automatic = strategy == Strategy.AUTOMATIC and kubernetes >= _OUT_OF_SERVICE_SINCE
    return automatic or strategy == Strategy.OUT_OF_SERVICE_TAINT


def _end_gracefully(observed: Observed, node: Node, *, overdue: bool) -> Step:
    """Pods that tolerate the fence stay, since their controllers would put them back at once."""
    leaving = (pod for pod in observed.pods if awaits_eviction(pod, FENCE, observed.namespace))
    pods = [pod for pod in leaving if not _is_newcomer(observed, pod)]
    if running := tuple(pod for pod in pods if not pod.deleting):
        return Step(delete=running, gracefully=True, requeue=_POLL)
    if not pods or observed.remediation.deleting:
        return Step(status=report(observed, phase=Phase.FENCING_COMPLETED), notices=(_released(node),))
    left = f"Node {node.name} has rebooted, but its kubelet has yet to end {len(pods)} Pods"
    return Step(status=report(observed, error=left if overdue else ""), requeue=_POLL)


def _is_newcomer(observed: Observed, pod: NodePod) -> bool:
    """Whether the Pod came after the release began: a new Node has no fence, and a Pod with a `nodeName` ignores it."""
    allowed = find_condition(observed.remediation.status.conditions, RELEASE_ALLOWED)
    made = pod.metadata.creation_timestamp
    return bool(allowed and made and parse_time(made) > parse_time(allowed.last_transition_time))


def _declare_out_of_service(observed: Observed, node: Node, *, overdue: bool) -> Step:
    if (taint := find_taint(node, OUT_OF_SERVICE)) is None:
        added = Notice(node, "AddOutOfService", f"Added the taint {OUT_OF_SERVICE.key}")
        return Step(node=with_taint(node, OUT_OF_SERVICE, observed.now), notices=(added,), requeue=_POLL)
    finished = report(observed, phase=Phase.FENCING_COMPLETED)
    in_service = without_taint(node, OUT_OF_SERVICE) if has_set_taint(observed.remediation, node) else None
    removed = (_taint_removed(node),) if in_service else ()
    pods = sum(awaits_eviction(pod, taint, observed.namespace) for pod in observed.pods)
    if not pods and not observed.attachments:
        return Step(node=in_service, status=finished, notices=(*removed, _released(node)))
    left = f"Node {node.name} is out of service, but still has {pods} Pods and {observed.attachments} VolumeAttachments"
    if overdue and observed.remediation.deleting:
        expired = Notice(node, "OutOfServiceTimestampExpired", left, warning=True)
        return Step(node=in_service, status=finished, notices=(expired, *removed))
    return Step(status=report(observed, error=left if overdue else ""), requeue=_POLL)
