"""Why clusters leave a Placement, and the log lines, metric and Event that say so."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import NamedTuple

import structlog

from api.placement import Placement
from api.tolerations import tolerated_until
from controllers.placement.cluster import Cluster
from controllers.placement.metrics import Metrics
from controllers.placement.policy import Policy
from manager import Recorder

log = structlog.get_logger()

_MOST_NAMES = 10


class Departure(NamedTuple):
    cause: str
    """One of a few words, fit for a metric's label."""
    detail: str = ""


def departures_of(
    leaving: Iterable[str],
    *,
    clusters: Mapping[str, Cluster],
    candidates: Mapping[str, Cluster],
    policy: Policy | None,
    verdicts: Mapping[str, bool | None],
    now: float,
) -> dict[str, Departure]:
    """The first step of the scheduler that rules out each cluster. `clusters` has the whole hub's."""

    def departure(name: str) -> Departure:
        if (cluster := candidates.get(name)) is None or policy is None:
            return Departure("NotInClusterSets" if name in clusters else "ClusterDeleted")
        if not (verdict := verdicts.get(name) if policy.expressions else bool(policy.admitted([cluster]))):
            return Departure("CELError" if verdict is None else "Predicates")
        for taint in cluster.taints:
            if taint.effect == "NoSelect" and tolerated_until(taint, policy.spec.tolerations, unstamped=now) <= now:
                return Departure("OutOfTouch" if taint.is_the_hubs else "Taint", taint.key)
        return Departure("Outranked")

    return {name: departure(name) for name in leaving}


def report(placement: Placement, departed: Mapping[str, Departure], metrics: Metrics, events: Recorder) -> None:
    if not departed:
        return
    named = []
    for cluster, (cause, detail) in sorted(departed.items()):
        log.info("cluster left the Placement", cluster=cluster, cause=cause, **({"taint": detail} if detail else {}))
        metrics.departures.labels(cause).inc()
        named.append(f"{cluster} ({cause} {detail})" if detail else f"{cluster} ({cause})")
    more = f" and {len(named) - _MOST_NAMES} more" if len(named) > _MOST_NAMES else ""
    events.normal(placement, "ClustersLeft", f"No longer selected: {', '.join(named[:_MOST_NAMES])}{more}.")
