"""Picking clusters one at a time, so that the picks stay even over zones, regions or clouds."""

from __future__ import annotations

import heapq
import math
from collections import deque
from collections.abc import Iterable, Sequence, Set

from api.placement import SpreadConstraint
from controllers.placement.cluster import Cluster

Domains = tuple[str | None, ...]
"""A cluster's value for each constraint."""


def domains_of(cluster: Cluster, constraints: Sequence[SpreadConstraint]) -> Domains:
    return tuple(
        (cluster.labels if each.topology_key_type == "Label" else cluster.claims).get(each.topology_key)
        for each in constraints
    )


class _Tally:
    """The picks in each domain of one constraint."""

    def __init__(self, constraint: SpreadConstraint, domains: Iterable[str | None]) -> None:
        self._max_skew = constraint.max_skew
        self._picks = {domain: 0 for domain in domains if domain is not None}
        self._fewest, self._with_fewest = 0, len(self._picks)

    def excess(self, domain: str | None) -> float:
        return math.inf if domain is None else max(0, self._picks[domain] + 1 - self._fewest - self._max_skew)

    def count(self, domain: str | None) -> bool:
        """True if the emptiest domains have all caught up, which lowers the excess of the others."""
        if domain is None:
            return False
        self._with_fewest -= self._picks[domain] == self._fewest
        self._picks[domain] += 1
        if self._with_fewest:
            return False
        self._fewest += 1
        self._with_fewest = sum(picks == self._fewest for picks in self._picks.values())
        return True


def spread(
    ranked: Sequence[Cluster],
    constraints: Sequence[SpreadConstraint],
    avoided: Set[str],
    wanted: int,
    pinned: Set[str] = frozenset(),
) -> list[Cluster]:
    """Up to `wanted` clusters: the pinned, and then each time the least by (avoided, excess per constraint, rank)."""
    strict = [index for index, each in enumerate(constraints) if each.when_unsatisfiable == "DoNotSchedule"]
    if not strict and wanted >= len(ranked):
        return list(ranked)
    # Clusters that agree in all but rank are picked in order, so only the first of each line competes.
    lines: dict[tuple[bool, Domains], deque[int]] = {}
    for rank, cluster in enumerate(ranked):
        domains = domains_of(cluster, constraints)
        if cluster.name not in pinned and all(domains[index] is not None for index in strict):
            lines.setdefault((cluster.name in avoided, domains), deque()).append(rank)
    picks = [cluster for cluster in ranked if cluster.name in pinned]
    taken = [domains_of(cluster, constraints) for cluster in picks]
    known = [*taken, *(domains for _, domains in lines)]
    tallies = [_Tally(each, (domains[index] for domains in known)) for index, each in enumerate(constraints)]

    def count(domains: Domains) -> bool:
        return any([*map(_Tally.count, tallies, domains)])

    for domains in taken:
        count(domains)

    def standing(shunned: bool, domains: Domains) -> tuple[bool, list[float], int, Domains]:
        return shunned, [*map(_Tally.excess, tallies, domains)], lines[shunned, domains][0], domains

    # Between two catch-ups a standing only gets worse, so one that is still true at the top of the heap is the least.
    heap = sorted(standing(*line) for line in lines)
    while heap and len(picks) < wanted:
        shunned, excess, _, domains = entry = heapq.heappop(heap)
        if (current := standing(shunned, domains)) != entry:
            heapq.heappush(heap, current)
        elif not any(excess[index] for index in strict):
            line = lines[shunned, domains]
            picks.append(ranked[line.popleft()])
            if line:
                heapq.heappush(heap, entry)
            else:
                del lines[shunned, domains]
            if count(domains):
                heap = sorted(standing(*line) for line in lines)
    return picks[:wanted]
