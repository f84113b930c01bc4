"""What a Placement selects, read from its decisions."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Sequence

from api import Model
from api.placement import GROUP_INDEX_LABEL, GROUP_NAME_LABEL, Placement, PlacementDecision
from api.times import parse_time
from controllers.workreplicaset.rollout import Group

_FIRST_ANSWER_SECONDS = 5


class Selection(Model):
    """The default stands for a Placement that does not exist."""

    exists: bool = False
    groups: tuple[Group, ...] = ()
    """By ascending index. No cluster is in two."""
    stated_clusters: int = 0
    stated_groups: int = 0
    """These two are what the Placement's status says, which may be ahead of its decisions or behind them."""
    known: bool = False
    """Whether the Placement and its decisions could be read. If not, no cluster has been ruled out."""
    partial_until: float = 0
    """A scheduler writes a new Placement's decisions one by one and its count last. It is given until then."""
    lacks_decisions: bool = False
    """Whether the status speaks of whole decisions that were not found."""
    problem: str = ""
    """Why the groups cannot be trusted or, if they are not `known`, cannot be read."""

    @property
    def size(self) -> int:
        return sum(len(group.clusters) for group in self.groups)


def selection_of(placement: Placement | None, decisions: Sequence[PlacementDecision]) -> Selection:
    """A Placement that is deleted in the foreground counts as gone, since its decisions are collected first."""
    if placement is None or (placement.deleting and "foregroundDeletion" in placement.metadata.finalizers):
        return Selection()
    status = placement.status
    named = {name for group in status.decision_groups for name in group.decisions}
    found = {decision.name for decision in decisions}
    misnumbered = next((decision.name for decision in decisions if _index(decision) is None), None)
    return Selection(
        exists=True,
        groups=_groups(decisions),
        stated_clusters=status.number_of_selected_clusters or 0,
        stated_groups=len(status.decision_groups),
        known=True,
        partial_until=_partial_until(placement),
        lacks_decisions=bool(named - found or (status.number_of_selected_clusters and not found)),
        problem=f"the group index of the decision {misnumbered} is not a number" if misnumbered else "",
    )


def _partial_until(placement: Placement) -> float:
    created = placement.metadata.creation_timestamp
    if not created or placement.status.number_of_selected_clusters is not None:
        return 0
    return parse_time(created).timestamp() + _FIRST_ANSWER_SECONDS


def _index(decision: PlacementDecision) -> int | None:
    text = decision.metadata.labels.get(GROUP_INDEX_LABEL) or "0"
    return int(text) if text.isdecimal() else None


def _groups(decisions: Iterable[PlacementDecision]) -> tuple[Group, ...]:
    by_index = defaultdict(list)
    for decision in decisions:
        by_index[_index(decision) or 0].append(decision)
    return without_repeats(
        (
            Group(
                index=index,
                names=frozenset(decision.metadata.labels.get(GROUP_NAME_LABEL, "") for decision in members),
                clusters=tuple(cluster for decision in members for cluster in decision.cluster_names),
            )
            for index, members in sorted(by_index.items())
        ),
        set(),
    )


def without_repeats(groups: Iterable[Group], taken: set[str]) -> tuple[Group, ...]:
    """Leaves each cluster in the first group that has it, unless it is `taken` already. Adds them all to `taken`."""
    kept = []
    for group in groups:
        clusters = tuple(cluster for cluster in dict.fromkeys(group.clusters) if cluster not in taken)
        taken.update(clusters)
        kept.append(Group(index=group.index, names=group.names, clusters=clusters))
    return tuple(kept)
