"""Telling a change to what a Placement selects from a cluster's move between its decisions."""

from __future__ import annotations

from collections import Counter

from api import Key, ObjectMeta
from api.placement import PLACEMENT_LABEL, PlacementDecision


def placement_of(decision: ObjectMeta) -> Key:
    return Key(decision.namespace, decision.labels.get(PLACEMENT_LABEL, ""))


class Listings:
    """How many decisions of each Placement list each cluster.

    Decisions are pages of one sorted list, so a single cluster that comes or goes rewrites every later page.
    """

    def __init__(self) -> None:
        self._counts: dict[Key, Counter[str]] = {}

    def replace(self, old: PlacementDecision | None, new: PlacementDecision | None) -> bool:
        """True if some cluster got its first listing, or lost its last."""
        came = new is not None and self._add(new)
        went = old is not None and self._remove(old)
        return came or went

    def _add(self, decision: PlacementDecision) -> bool:
        counts = self._counts.setdefault(placement_of(decision.metadata), Counter())
        before = len(counts)
        counts.update(decision.cluster_names)
        return len(counts) > before

    def _remove(self, decision: PlacementDecision) -> bool:
        counts = self._counts.pop(placement := placement_of(decision.metadata), Counter[str]())
        before = len(counts)
        for name in decision.cluster_names:
            counts[name] -= 1
            if not counts[name]:
                counts.pop(name)
        if counts:
            self._counts[placement] = counts
        return len(counts) < before
