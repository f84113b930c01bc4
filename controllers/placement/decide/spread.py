"""Picking clusters one at a time, so that the picks stay even over zones, regions or clouds.

A domain is one value of a topology key. A pick affects every cluster in its domain, so comparing clusters one by one
would be slow. A set of clusters is an integer with a bit for each rank, and a pick is a few ANDs and the lowest bit.
"""

from __future__ import annotations

import math
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence, Set
from functools import reduce
from itertools import islice
from operator import or_

from api.placement import SpreadConstraint
from controllers.placement.decide.fleet import Cluster

Domains = tuple[str | None, ...]
"""A cluster's value for each constraint."""


def domains_of(cluster: Cluster, constraints: Sequence[SpreadConstraint]) -> Domains:
    return tuple(
        (cluster.labels if each.topology_key_type == "Label" else cluster.claims).get(each.topology_key)
        for each in constraints
    )


def _set_of(ranks: Iterable[int]) -> int:
    return reduce(or_, (1 << rank for rank in ranks), 0)


class _Tally:
    """The picks in each domain of one constraint. Clusters without a domain come after all others."""

    def __init__(self, constraint: SpreadConstraint, domains: Mapping[int, str | None]) -> None:
        self._max_skew, self._domains = constraint.max_skew, domains
        self._members = defaultdict[str | None, int](int)
        for rank, domain in domains.items():
            self._members[domain] |= 1 << rank
        self._picks = Counter[str]()
        without_domain = self._members.get(None, 0)
        levels = {0: _set_of(domains) ^ without_domain, math.inf: without_domain}
        self._by_picks = {picks: clusters for picks, clusters in levels.items() if clusters}
        """The clusters, picked or not, whose domain has had that many picks."""

    def within_skew(self) -> int:
        """The clusters that can be picked without exceeding `maxSkew`."""
        limit = min(self._by_picks) + self._max_skew
        return reduce(or_, (clusters for picks, clusters in self._by_picks.items() if picks < limit), 0)

    def best(self, among: int) -> int:
        """The clusters of `among` that would exceed `maxSkew` least."""
        levels = (among & self._by_picks[picks] for picks in sorted(self._by_picks))
        return among & self.within_skew() or next(filter(None, levels))

    def count(self, rank: int) -> None:
        if (domain := self._domains[rank]) is None:
            return
        picks, members = self._picks[domain], self._members[domain]
        self._picks[domain] += 1
        self._by_picks[picks + 1] = self._by_picks.get(picks + 1, 0) | members
        if others := self._by_picks.pop(picks) ^ members:
            self._by_picks[picks] = others


def spread(
    ranked: Sequence[Cluster],
    constraints: Sequence[SpreadConstraint],
    avoided: Set[str],
    desired: int,
    pinned: Set[str] = frozenset(),
) -> list[Cluster]:
    """Picks up to `desired` clusters. The pinned come first, then the least by (avoided, skew per constraint, rank)."""
    strict = [index for index, each in enumerate(constraints) if each.when_unsatisfiable == "DoNotSchedule"]
    if not strict and desired >= len(ranked):
        return list(ranked)
    known: dict[int, Domains] = {}
    for rank, cluster in enumerate(ranked):
        domains = domains_of(cluster, constraints)
        if cluster.name in pinned or all(domains[index] is not None for index in strict):
            known[rank] = domains
    tallies = [
        _Tally(each, {rank: domains[index] for rank, domains in known.items()})
        for index, each in enumerate(constraints)
    ]
    taken = [rank for rank in known if ranked[rank].name in pinned]
    for rank in taken:
        for tally in tallies:
            tally.count(rank)
    preferred = _set_of(rank for rank in known if ranked[rank].name not in avoided)
    order = _picking_order(_set_of(known) ^ _set_of(taken), preferred, tallies, strict)
    return [ranked[rank] for rank in (*taken, *islice(order, max(desired - len(taken), 0)))][:desired]


def _picking_order(left: int, preferred: int, tallies: Sequence[_Tally], strict: Sequence[int]) -> Iterator[int]:
    """Yields the rank of each next pick, until no cluster qualifies."""
    while left:
        allowed = left
        for index in strict:
            allowed &= tallies[index].within_skew()
        if not allowed:
            return
        best = allowed & preferred or allowed
        for tally in tallies:
            best = tally.best(best)
        rank = (best & -best).bit_length() - 1
        yield rank
        left ^= 1 << rank
        for tally in tallies:
            tally.count(rank)
