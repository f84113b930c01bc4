"""The phases of a remediation: fence the node, wait until it has surely rebooted, release its workloads.

The invariant: workloads are released only after a deadline that is stored in the API, was set while the
node could reboot itself, and is no earlier than the latest moment at which the node can still be running.
`_release` is the only place that releases, and `advance` the only way there.
"""

from __future__ import annotations

from datetime import datetime, timedelta

from api.model import replace
from api.remediation import Phase, SelfNodeRemediation, SelfNodeRemediationConfig, Strategy
from api.scheduling import Node
from api.times import format_time, parse_time
from controllers.remediation.fence import FENCE, OUT_OF_SERVICE, fenced, find_taint, with_taint, without_taint
from controllers.remediation.names import BOOT_ID_ANNOTATION, EVICT_EARLY_ANNOTATION, FENCED_NODE_ANNOTATION, FINALIZER
from controllers.remediation.occupants import awaits_eviction, why_it_cannot_reboot
from controllers.remediation.safetime import MARGIN, minimum_seconds
from controllers.remediation.steps import Notice, Observed, Step, fenced_node, holds_finalizer, report

_POLL = timedelta(seconds=2)
_LONGEST_SLEEP = timedelta(seconds=30)  # Timers do not follow the time of day when it is set.
_CLEARING_TIME = timedelta(seconds=60)
_DEFAULT_LEASE_SECONDS = 40
_FOR_EVER = timedelta(days=365_000).total_seconds()  # A timestamp ends with the year 9999.
_OUT_OF_SERVICE_SINCE = (1, 28)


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
    if status.phase == Phase.REBOOT_COMPLETED:
        return _release(seen, node, overdue=seen.now - deadline >= _CLEARING_TIME)
    if _has_not_rebooted(seen, config, node, deadline):
        error = f"Node {node.name} has not rebooted: its boot ID is unchanged and it has gone on renewing its Lease"
        return Step(status=report(seen, error=error), wake=_POLL, at_an_end=True)
    return Step(status=report(seen, phase=Phase.REBOOT_COMPLETED))


def _start(seen: Observed, config: SelfNodeRemediationConfig, node: Node) -> Step:
    """One write a pass, so that the deadline counts from the moment at which the agent gets its cue."""
    if cause := why_it_cannot_reboot(node, seen.agents):
        return Step(status=report(seen, error=f"Node {node.name} cannot reboot itself: {cause}"), at_an_end=True)
    if fenced_node(seen.remediation) is None:
        return _claim(seen, node, {BOOT_ID_ANNOTATION: node.status.node_info.boot_id})
    evict_early = config.metadata.annotations.get(EVICT_EARLY_ANNOTATION, "").strip().lower() == "true"
    if (tainted := fenced(node, seen.now, evict_early=evict_early)) != node:
        return Step(node=tainted, notices=(Notice(node, "AddNoScheduleTaint", f"Added the taint {FENCE.key}"),))
    # A manager stores the deadline and the cue in one write, so this is never a stale one of its own.
    if seen.remediation.status.time_assumed_rebooted:
        return Step(status=report(seen, phase=Phase.PRE_REBOOT_COMPLETED))
    return _set_deadline(seen, config, node)


def _claim(seen: Observed, node: Node, notes: dict[str, str]) -> Step:
    remediation = seen.remediation
    annotations = remediation.metadata.annotations | notes | {FENCED_NODE_ANNOTATION: node.name}
    metadata = replace(remediation.metadata, annotations=annotations)
    if holds_finalizer(remediation):
        return Step(metadata=metadata)
    return Step(
        metadata=replace(metadata, finalizers=(*metadata.finalizers, FINALIZER)),
        status=report(seen),
        notices=(Notice(remediation, "AddFinalizer", "Added the finalizer"),),
    )


def _minimum(seen: Observed, config: SelfNodeRemediationConfig, node: Node) -> float:
    return minimum_seconds(config.spec, node, seen.agents, workers=seen.workers, peers=seen.peers)


def _set_deadline(seen: Observed, config: SelfNodeRemediationConfig, node: Node) -> Step:
    minimum, wanted = _minimum(seen, config, node), config.spec.safe_time_to_assume_node_rebooted_seconds
    seconds = min(max(minimum, wanted or 0), _FOR_EVER)
    deadline = format_time(seen.now + timedelta(seconds=seconds, microseconds=999_999))  # Rounded up.
    message = f"Node {node.name} will have rebooted by {deadline}, in {seconds:.0f} s"
    notices = [Notice(seen.remediation, "UpdateTimeAssumedRebooted", message)]
    if wanted is not None and wanted < minimum:
        message = f"safeTimeToAssumeNodeRebootedSeconds is {wanted}, but node {node.name} may need {minimum:.0f} s"
        notices += [Notice(about, "SafeTimeIgnored", message, warning=True) for about in (seen.remediation, config)]
    status = replace(report(seen, phase=Phase.PRE_REBOOT_COMPLETED), time_assumed_rebooted=deadline)
    return Step(status=status, notices=tuple(notices))


def _has_not_rebooted(seen: Observed, config: SelfNodeRemediationConfig, node: Node, deadline: datetime) -> bool:
    """Evidence can only delay a release. Its absence proves nothing, which is why there is a deadline."""
    boot_id = seen.remediation.metadata.annotations.get(BOOT_ID_ANNOTATION)
    if not boot_id or boot_id != node.status.node_info.boot_id:
        return False
    if seen.heartbeat is None or seen.heartbeat.spec.renew_time is None:
        return False
    renewed = parse_time(seen.heartbeat.spec.renew_time)
    silence = (seen.now - renewed).total_seconds()
    ready = any(condition.type == "Ready" and condition.status == "True" for condition in node.status.conditions)
    if ready and silence < (seen.heartbeat.spec.lease_duration_seconds or _DEFAULT_LEASE_SECONDS):
        return True
    # A node that has outlived its deadline and then falls silent may only be cut off: it gets the time for that.
    return (renewed - deadline).total_seconds() > MARGIN and 0 <= silence < _minimum(seen, config, node)


def _uses_taint(remediation: SelfNodeRemediation, kubernetes: tuple[int, int]) -> bool:
    """Any other strategy, such as the `NodeDeletion` of old releases, deletes the Pods."""
    strategy = remediation.spec.remediation_strategy or Strategy.AUTOMATIC
    automatic = strategy == Strategy.AUTOMATIC and kubernetes >= _OUT_OF_SERVICE_SINCE
    return automatic or strategy == Strategy.OUT_OF_SERVICE_TAINT


def _release(seen: Observed, node: Node, *, overdue: bool) -> Step:
    finished = report(seen, phase=Phase.FENCING_COMPLETED)
    released = Notice(node, "DeleteResources", "The node's workloads are released")
    if not _uses_taint(seen.remediation, seen.kubernetes):
        return Step(delete=seen.pods, status=finished, notices=(released,))
    if (taint := find_taint(node, OUT_OF_SERVICE)) is None:
        added = Notice(node, "AddOutOfService", f"Added the taint {OUT_OF_SERVICE.key}")
        return Step(node=with_taint(node, OUT_OF_SERVICE, seen.now), notices=(added,), wake=_POLL)
    in_service = without_taint(node, OUT_OF_SERVICE)
    removed = Notice(node, "RemoveOutOfService", f"Removed the taint {OUT_OF_SERVICE.key}")
    pods = sum(awaits_eviction(pod, taint, seen.namespace) for pod in seen.pods)
    if not pods and not seen.attachments:
        return Step(node=in_service, status=finished, notices=(removed, released))
    left = f"Node {node.name} is out of service, but still has {pods} Pods and {seen.attachments} VolumeAttachments"
    if overdue and seen.remediation.deleting:
        expired = Notice(node, "OutOfServiceTimestampExpired", left, warning=True)
        return Step(node=in_service, status=finished, notices=(expired, removed))
    return Step(status=report(seen, error=left if overdue else ""), wake=_POLL)
