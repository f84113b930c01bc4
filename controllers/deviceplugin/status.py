"""What a resource reports about its DaemonSet."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from datetime import datetime
from functools import partial
from typing import NamedTuple

from api import replace, with_condition, without_condition
from api.core import reference_to
from api.deviceplugin import DevicePlugin, DevicePluginStatus
from api.pods import Pod
from api.workloads import DaemonSet

READY, IMAGE_UPGRADED = "Ready", "ImageUpgraded"
_NOTHING = DevicePluginStatus(desired_number_scheduled=0, number_ready=0)


class Readiness(NamedTuple):
    reason: str
    message: str
    ready: bool = False


def readiness_of(daemon_set: DaemonSet) -> Readiness:
    status = daemon_set.status
    desired = status.desired_number_scheduled
    if daemon_set.deleting:
        return Readiness("RollingOut", "The DaemonSet is being deleted, and will be made again.")
    if status.observed_generation < daemon_set.metadata.generation:
        return Readiness("RollingOut", "The DaemonSet's latest change has not been acted on yet.")
    if not desired:
        return Readiness("NoMatchingNodes", "No node fits the nodeSelector and the tolerations.")
    counts = f"Of {desired} Pods, {status.updated_number_scheduled} are up to date and {status.number_ready} ready."
    if min(status.updated_number_scheduled, status.number_ready) < desired:
        return Readiness("RollingOut", counts)
    return Readiness("PodsReady", counts, ready=True)


def status_for(resource: DevicePlugin, daemon_set: DaemonSet | None, pods: Iterable[Pod]) -> DevicePluginStatus:
    """The conditions are carried over as they are."""
    old = resource.status or _NOTHING
    if daemon_set is None:
        return replace(_NOTHING, conditions=old.conditions)
    reference = old.controlled_daemon_set
    if reference is None or reference.uid != daemon_set.metadata.uid:  # Its resourceVersion is allowed to go stale.
        reference = reference_to(daemon_set)
    return DevicePluginStatus(
        controlled_daemon_set=reference,
        desired_number_scheduled=daemon_set.status.desired_number_scheduled,
        number_ready=daemon_set.status.number_ready,
        node_names=tuple(sorted({pod.spec.node_name for pod in pods} - {""})),
        conditions=old.conditions,
    )


def describe(replaced: Mapping[str, str]) -> str:
    return " ".join(f"{image} runs in place of {given}." for given, image in replaced.items())


def with_conditions(
    status: DevicePluginStatus, readiness: Readiness, replaced: Mapping[str, str], *, generation: int, now: datetime
) -> DevicePluginStatus:
    """Sets `Ready`, and has `ImageUpgraded` only while an image of the spec is replaced by another."""
    set_condition = partial(with_condition, now=now, observed_generation=generation)
    reason, message, ready = readiness
    conditions = set_condition(status.conditions, READY, ready, reason=reason, message=message)
    if not replaced:
        return replace(status, conditions=without_condition(conditions, IMAGE_UPGRADED))
    conditions = set_condition(conditions, IMAGE_UPGRADED, True, reason="TooOldOrPinned", message=describe(replaced))
    return replace(status, conditions=conditions)
