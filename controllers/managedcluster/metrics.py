"""The fleet's size, read from an index at each scrape."""

from __future__ import annotations

from functools import partial
from itertools import product

from prometheus_client import CollectorRegistry, Gauge

from api import condition_status
from api.cluster import AVAILABLE, ManagedCluster
from manager import Cache

_LABEL = {True: "true", False: "false", None: "unknown"}


def count_clusters(registry: CollectorRegistry, clusters: Cache[ManagedCluster]) -> None:
    index = clusters.index(
        "accepted-and-available",
        lambda cluster: [(cluster.spec.hub_accepts_client, condition_status(cluster.status.conditions, AVAILABLE))],
    )

    def count(state: tuple[bool, bool | None]) -> int:
        return len(index.keys(state))

    gauge = Gauge("watchbill_managedclusters", "Clusters by state.", ("accepted", "available"), registry=registry)
    for state in product((True, False), _LABEL):
        gauge.labels(*(_LABEL[part] for part in state)).set_function(partial(count, state))
