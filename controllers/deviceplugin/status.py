"""Pure: what a resource reports about its DaemonSet, and its health for `watchbill status`."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from datetime import datetime
from typing import NamedTuple

from api import Finding, find_condition, replace, with_conditions, without_condition
from api.core import reference_to
from api.deviceplugin import DevicePlugin, DevicePluginStatus
from api.pods import Pod
from api.workloads import DaemonSet
from manager import Health

READY, IMAGE_UPGRADED = "Ready", "ImageUpgraded"
_NOTHING = DevicePluginStatus(desired_number_scheduled=0, number_ready=0)


class Readiness(NamedTuple):
    """What the Ready condition should say."""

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
    """The counts and the nodes. The conditions are carried over as they are."""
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


def with_findings(
    status: DevicePluginStatus, readiness: Readiness, replaced: Mapping[str, str], *, generation: int, now: datetime
) -> DevicePluginStatus:
    """Sets `Ready`, and has `ImageUpgraded` only while an image of the spec is replaced by another."""
    findings = [Finding(READY, readiness.ready, readiness.reason, readiness.message)]
    if replaced:
        findings.append(Finding(IMAGE_UPGRADED, True, "TooOldOrPinned", describe(replaced)))
    conditions = status.conditions if replaced else without_condition(status.conditions, IMAGE_UPGRADED)
    return replace(status, conditions=with_conditions(conditions, findings, now=now, observed_generation=generation))


def health(resource: DevicePlugin, _now: datetime) -> Health:
    if resource.deleting:
        return Health("Deleting")
    if (status := resource.status) is None:
        return Health("Pending", "no manager has seen it", well=False)
    if (condition := find_condition(status.conditions, READY)) is None:
        return _health_by_counts(status)
    if condition.observed_generation < resource.metadata.generation:
        return Health("Pending", "no manager has seen its latest change", well=False)
    return Health(condition.reason, condition.message, well=condition.status == "True")


def _health_by_counts(status: DevicePluginStatus) -> Health:
    """Intel's CRDs prune the Ready condition, so under them only the counts tell the health."""
    desired, ready = status.desired_number_scheduled, status.number_ready
    if status.controlled_daemon_set is None:
        return Health("NoDaemonSet", "its Events give the reason", well=False)
    if not desired:
        return Health("NoMatchingNodes", "its DaemonSet wants no Pods", well=False)
    counts = f"{ready} of {desired} Pods are ready"
    return Health("RollingOut", counts, well=False) if ready < desired else Health("PodsReady", counts)
