"""What `watchbill status` and `watchbill plan` say about device plugins."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from datetime import datetime

from api import find_condition
from api.deviceplugin import DevicePlugin, DevicePluginStatus
from api.workloads import DaemonSet
from controllers.deviceplugin.kinds import ADAPTERS
from controllers.deviceplugin.status import READY
from manager import Health, Original, PlannedWrite

INTEL_OPERATOR = Original(
    name="Intel's device plugins operator",
    lease="d1c7b6d5.intel.com",
    stop="kubectl --namespace {namespace} scale deployment inteldeviceplugins-controller-manager --replicas=0",
    # By device, since `kb.io` is the suffix that Kubebuilder gives to everyone's webhooks.
    webhooks=rf"^[mv]({'|'.join(ADAPTERS)})deviceplugin\.kb\.io$",
)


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
    """Under CRDs that prune the condition, they are all there is to go by."""
    desired, ready = status.desired_number_scheduled, status.number_ready
    if status.controlled_daemon_set is None:
        return Health("NoDaemonSet", "its Events give the reason", well=False)
    if not desired:
        return Health("NoMatchingNodes", "its DaemonSet wants no Pods", well=False)
    counts = f"{ready} of {desired} Pods are ready"
    return Health("RollingOut", counts, well=False) if ready < desired else Health("PodsReady", counts)


def withdrawn_devices(writes: Sequence[PlannedWrite]) -> Iterator[str]:
    """A plugin that restarts offers its devices again. One that no longer fits a node does not."""
    for write in writes:
        if write.controller.startswith("deviceplugin-") and write.is_a(DaemonSet):
            before, after = write.typed(DaemonSet)
            if before and after and _narrows(before, after):
                yield f"DaemonSet {write.key} may leave some nodes, which would then stop offering its devices."


def _narrows(before: DaemonSet, after: DaemonSet) -> bool:
    old, new = before.spec.template.spec, after.spec.template.spec
    return bool(new.node_selector.items() - old.node_selector.items() or set(old.tolerations) - set(new.tolerations))
