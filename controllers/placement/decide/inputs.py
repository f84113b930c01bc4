"""What the scheduler starts from. The controller and `explain` both work it out here, so that they cannot disagree."""

from __future__ import annotations

from collections.abc import Mapping, Sequence, Set
from dataclasses import dataclass

from api.cluster import ManagedClusterSet
from api.placement import Placement, PlacementDecision
from controllers.placement.decide.candidates import Candidates, candidates_of
from controllers.placement.decide.fleet import Fleet
from controllers.placement.decide.layout import listed_in
from controllers.placement.decide.memory import CHOSEN_ANNOTATION, Memory, awaits_restore_until, recall
from controllers.placement.decide.scheduler import Observed

LABEL_WAIT_SECONDS = 10  # The default set label never comes if the managedcluster controller is off.
WAITING_FOR_RESTORE = (
    "The Placement looks restored, and some clusters that it had chosen are not candidates yet. It waits for them for "
    f"up to ten minutes. To schedule it now, remove its annotation {CHOSEN_ANNOTATION}."
)


@dataclass(frozen=True, kw_only=True)
class Inputs:
    """One Placement's current and possible clusters, and whether it may be scheduled yet."""

    listed: Set[str]
    """The clusters that the decisions list."""
    memory: Memory
    candidates: Candidates
    restore_wait: float
    """For this many more seconds a restored Placement waits for its clusters, and nothing is written. Else it is 0."""

    def observed(self, usage: Mapping[str, int], verdicts: Mapping[str, bool | None], now: float) -> Observed:
        return Observed(
            candidates=self.candidates.clusters.values(),
            now=now,
            held=self.memory.held,
            awaited=self.memory.awaited,
            usage=usage,
            verdicts=verdicts,
        )


def inputs_of(
    placement: Placement,
    current: Sequence[PlacementDecision],
    bound: Mapping[str, ManagedClusterSet | None],
    fleet: Fleet,
    *,
    has_default_set: bool,
    now: float,
) -> Inputs:
    """`current` are the Placement's decisions, and `bound` is what `bound_sets` gives for its namespace."""
    listed = listed_in(current)
    candidates = candidates_of(placement, bound, fleet, listed, has_default_set=has_default_set)
    return Inputs(
        listed=listed,
        memory=recall(placement, listed, fleet.clusters),
        candidates=candidates,
        restore_wait=max(awaits_restore_until(placement, candidates.clusters) - now, 0),
    )
