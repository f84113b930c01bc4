"""What `watchbill plan` says about device plugins."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from api.workloads import DaemonSet
from controllers.deviceplugin.kinds import ADAPTERS
from manager import Original, PlannedWrite

UPSTREAM = Original(
    name="Intel's device plugins operator",
    lease="d1c7b6d5.intel.com",
    stop="kubectl --namespace {namespace} scale deployment inteldeviceplugins-controller-manager --replicas=0",
    # The pattern names each device, since `kb.io` is the suffix of every webhook made with Kubebuilder.
    webhooks=rf"^[mv]({'|'.join(ADAPTERS)})deviceplugin\.kb\.io$",
)


def disruptions(writes: Sequence[PlannedWrite]) -> Iterator[str]:
    """Names each DaemonSet that may leave a node. A plugin that only restarts offers its devices again."""
    for write in writes:
        if write.controller.startswith("deviceplugin-") and write.is_a(DaemonSet):
            before, after = write.typed(DaemonSet)
            if before and after and _narrows(before, after):
                yield f"DaemonSet {write.key} may leave some nodes, which would then stop offering its devices."


def _narrows(before: DaemonSet, after: DaemonSet) -> bool:
    old, new = before.spec.template.spec, after.spec.template.spec
    return bool(new.node_selector.items() - old.node_selector.items() or set(old.tolerations) - set(new.tolerations))
