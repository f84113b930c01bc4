"""How workloads are released, once there is a ground for it."""

from __future__ import annotations

from datetime import timedelta

from api import find_condition, parse_time
from api.remediation import Phase, SelfNodeRemediation, Strategy
from api.scheduling import Node
from controllers.remediation.fence import FENCE, OUT_OF_SERVICE, find_taint, with_taint, without_taint
from controllers.remediation.grounds import Ground, has_set_taint
from controllers.remediation.occupants import Occupant, awaits_eviction
from controllers.remediation.steps import RELEASE_ALLOWED, Notice, Observed, Step, report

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
