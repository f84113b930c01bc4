"""The scheduler's metrics."""

from __future__ import annotations

from contextlib import AbstractContextManager

from prometheus_client import CollectorRegistry, Counter, Histogram

_NAME = "placement_scheduling"
_BUCKETS = tuple(float(f"1e{power}") for power in range(-6, 4))


class Metrics:
    """Four histograms, which have Open Cluster Management's names, and a counter of departures."""

    def __init__(self, registry: CollectorRegistry) -> None:
        def histogram(name: str, text: str, *labels: str) -> Histogram:
            full_name = f"scheduling_{name}_duration_seconds"
            return Histogram(full_name, text, ("name", *labels), buckets=_BUCKETS, registry=registry)

        self.scheduling = histogram("scheduling", "Time to choose a Placement's clusters.").labels(_NAME)
        self.bind = histogram("bind", "Time to write a Placement's decisions.").labels(_NAME)
        self.cel = histogram("cel_runtime", "Time that a reconcile waited for CEL.").labels(_NAME)
        self._steps = histogram("plugin", "Time in one filter or prioritizer.", "plugin_type", "plugin_name")
        self.departures = Counter(
            "watchbill_placement_departures", "Clusters that have left a Placement.", ["cause"], registry=registry
        )

    def step(self, type: str, name: str) -> AbstractContextManager[object]:
        return self._steps.labels(_NAME, type, name).time()
