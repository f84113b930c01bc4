"""Picking clusters one at a time, so that the picks stay even over zones, regions or clouds."""

from __future__ import annotations

import heapq
import math
from collections import defaultdict, deque
from collections.abc import Callable, Iterable, Iterator, Sequence, Set
from functools import partial
from itertools import islice
from typing import Generic, NamedTuple, TypeVar

from api.placement import SpreadConstraint
from controllers.placement.cluster import Cluster

T = TypeVar("T")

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

    def __len__(self) -> int:
        return len(self._picks)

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


class _Line(NamedTuple):
    """Clusters that agree in all but rank. They are picked in order, so only the first competes."""

    avoided: bool
    domains: Domains
    ranks: deque[int]


_Standing = tuple[bool, bool, list[float], int]
"""Barred by a strict constraint, avoided, the excess for each constraint, and the rank. The least wins."""


class _Race(Generic[T]):
    """Between restarts a standing may only get worse, so one that is still true at the top of the heap is least."""

    def __init__(self, entrants: Iterable[T], standing: Callable[[T], _Standing]) -> None:
        self._standing = standing
        self._heap = sorted((standing(each), each) for each in entrants)

    def __len__(self) -> int:
        return len(self._heap)

    def restart(self) -> None:
        self._heap = sorted((self._standing(each), each) for _, each in self._heap)

    def leader(self) -> T:
        while True:
            noted, entrant = self._heap[0]
            if (current := self._standing(entrant)) == noted:
                return entrant
            heapq.heapreplace(self._heap, (current, entrant))

    def drop_leader(self) -> None:
        heapq.heappop(self._heap)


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
    ranks = defaultdict[tuple[bool, Domains], deque[int]](deque)
    for rank, cluster in enumerate(ranked):
        domains = domains_of(cluster, constraints)
        if cluster.name not in pinned and all(domains[index] is not None for index in strict):
            ranks[cluster.name in avoided, domains].append(rank)
    lines = [_Line(*alike, members) for alike, members in ranks.items()]
    picks = [cluster for cluster in ranked if cluster.name in pinned]
    taken = [domains_of(cluster, constraints) for cluster in picks]
    known = [*taken, *(line.domains for line in lines)]
    tallies = [_Tally(each, (domains[index] for domains in known)) for index, each in enumerate(constraints)]
    for domains in taken:
        for tally, domain in zip(tallies, domains, strict=True):
            tally.count(domain)
    order = _picking_order(lines, tallies, strict)
    return [*picks, *(ranked[rank] for rank in islice(order, max(wanted - len(picks), 0)))][:wanted]


def _picking_order(lines: Sequence[_Line], tallies: Sequence[_Tally], strict: Sequence[int]) -> Iterator[int]:
    """Ranks, until no cluster qualifies.

    With a few zones and thousands of racks, each pick changes the standing of every line in its zone, but not their
    order. So lines that share their coarse domains run a heat of their own, and only its leader enters the final.
    """
    every = range(len(tallies))
    fine = [index for index in every if len(tallies[index]) ** 2 > len(lines)]

    def standing(among: Iterable[int], line: _Line) -> _Standing:
        excess = [0.0] * len(tallies)
        for index in among:
            excess[index] = tallies[index].excess(line.domains[index])
        return any(map(excess.__getitem__, strict)), line.avoided, excess, line.ranks[0]

    by_coarse_domains = defaultdict(list)
    for line in lines:
        by_coarse_domains[tuple(line.domains[index] for index in every if index not in fine)].append(line)
    heats = [_Race(members, partial(standing, fine)) for members in by_coarse_domains.values()]
    final = _Race(heats, lambda heat: standing(every, heat.leader()))
    while final:
        line = (heat := final.leader()).leader()
        if standing(strict, line)[0]:
            return
        yield line.ranks.popleft()
        if not line.ranks:
            heat.drop_leader()
        if not heat:
            final.drop_leader()
        caught_up = {index for index in every if tallies[index].count(line.domains[index])}
        for each in heats if caught_up.intersection(fine) else ():
            each.restart()
        if caught_up:
            final.restart()
