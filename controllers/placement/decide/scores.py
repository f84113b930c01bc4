"""The prioritizers. Each gives a cluster -100 to 100, with the same rounding as Open Cluster Management."""

from __future__ import annotations

from collections.abc import Mapping, Sequence, Set
from typing import NamedTuple

from api import unix_seconds
from api.placement import AddOnScore
from controllers.placement.decide import NEVER
from controllers.placement.decide.fleet import Cluster

RESOURCES = {"ResourceAllocatableCPU": "cpu", "ResourceAllocatableMemory": "memory"}
BUILT_IN = ("Steady", "Balance", *RESOURCES, "Spread")


class Prioritizer(NamedTuple):
    """The name of a built-in prioritizer, or an add-on's score, with its weight."""

    source: str | AddOnScore
    weight: int

    @property
    def name(self) -> str:
        source = self.source
        return source if isinstance(source, str) else f"AddOn/{source.resource_name}/{source.score_name}"


class Scores(NamedTuple):
    """One prioritizer's scores, in the order of the clusters."""

    values: list[int]
    expired: bool = False
    """Whether an add-on's score was past its `validUntil`, and so counted as 0."""
    valid_until: float = NEVER


def scores_from(
    source: str | AddOnScore, clusters: Sequence[Cluster], *, held: Set[str], usage: Mapping[str, int], now: float
) -> Scores:
    """`usage` says how often other Placements' decisions list each cluster."""
    if isinstance(source, AddOnScore):
        return _add_on(source, clusters, now)
    if source in RESOURCES:
        return Scores(_allocatable(RESOURCES[source], clusters))
    if source == "Steady":
        return Scores([100 if cluster.name in held else 0 for cluster in clusters])
    if source == "Balance":
        return Scores(_balance(usage, clusters))
    return Scores([0] * len(clusters))  # Spread: the work is done by `spreadPolicy`.


def _balance(usage: Mapping[str, int], clusters: Sequence[Cluster]) -> list[int]:
    counts = {*usage.values(), 0}
    most = max(counts)
    score_of = {count: 2 * int(100 * (0.5 - count / most)) if count else 100 for count in counts}
    return [score_of[usage.get(cluster.name, 0)] for cluster in clusters]


def _allocatable(resource: str, clusters: Sequence[Cluster]) -> list[int]:
    amounts = [cluster.allocatable.get(resource) for cluster in clusters]
    known = [amount for amount in amounts if amount is not None]
    low, high = min(known, default=0), max(known, default=0)
    return [
        0 if amount is None else 100 if high == low else int(((amount - low) / (high - low) - 0.5) * 2 * 100)
        for amount in amounts
    ]


def _add_on(source: AddOnScore, clusters: Sequence[Cluster], now: float) -> Scores:
    values, expired, valid_until = [], False, NEVER
    for cluster in clusters:
        value = 0
        if offer := cluster.scores.get(source.resource_name):
            until = unix_seconds(offer.status.valid_until, default=NEVER)
            if until <= now:
                expired = True
            else:
                valid_until = min(valid_until, until)
                value = next((score.value for score in offer.status.scores if score.name == source.score_name), 0)
        values.append(value)
    return Scores(values, expired, valid_until)
