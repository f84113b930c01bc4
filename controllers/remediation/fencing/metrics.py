"""The Prometheus metrics of remediations."""

from __future__ import annotations

from collections.abc import Callable
from datetime import datetime
from functools import partial

from prometheus_client import CollectorRegistry, Gauge, Histogram

from api import condition_status, parse_time
from api.remediation import Phase, SelfNodeRemediation
from controllers.remediation.fencing.status import RELEASE_HELD
from manager import Cache

_PENDING, _UNKNOWN = "Pending", "Unknown"


def _phase_label(remediation: SelfNodeRemediation) -> list[str]:
    phase = remediation.status.phase
    return [phase if phase in tuple(Phase) else _UNKNOWN if phase else _PENDING]


class RemediationMetrics:
    """Gauges that are computed from the cache at each scrape, and a histogram of the time to release."""

    def __init__(
        self, registry: CollectorRegistry, remediations: Cache[SelfNodeRemediation], incapable: Callable[[], int]
    ) -> None:
        by_phase = remediations.index("phase", _phase_label)
        phases = Gauge("watchbill_remediations", "Remediations by phase.", ["phase"], registry=registry)
        for phase in (_PENDING, *Phase, _UNKNOWN):
            phases.labels(phase).set_function(partial(lambda label: len(by_phase.keys(label)), phase))
        Gauge(
            "watchbill_remediation_incapable_nodes", "Nodes that cannot reboot themselves.", registry=registry
        ).set_function(incapable)
        by_hold = remediations.index("held", lambda each: [condition_status(each.status.conditions, RELEASE_HELD)])
        Gauge(
            "watchbill_remediation_held_releases", "Remediations whose node may still be running.", registry=registry
        ).set_function(lambda: len(by_hold.keys(True)))
        self._release_time = Histogram(
            "watchbill_remediation_release_seconds",
            "From a remediation's creation until its node's workloads were released.",
            buckets=(60, 90, 120, 150, 180, 210, 240, 300, 420, 600, 1200, 3600),
            registry=registry,
        )

    def released(self, remediation: SelfNodeRemediation, now: datetime) -> None:
        if created := remediation.metadata.creation_timestamp:
            self._release_time.observe((now - parse_time(created)).total_seconds())
