"""What a Placement selects, read from its decisions."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Sequence
from itertools import chain

from api import Model, condition_status
from api.decisions import has_outside_scheduler, may_omit_out_of_touch, why_incomplete
from api.placement import GROUP_INDEX_LABEL, GROUP_NAME_LABEL, MISCONFIGURED, Placement, PlacementDecision, Toleration
from controllers.workreplicaset.rollout import Group


class Selection(Model):
    """The default stands for a Placement that does not exist."""

    exists: bool = False
    version: str = ""
    """The Placement's resourceVersion."""
    groups: tuple[Group, ...] = ()
    """By ascending index. No cluster is in two."""
    clusters: frozenset[str] = frozenset()
    stated_clusters: int = 0
    stated_groups: int = 0
    """These two are what the Placement's status says, which may be ahead of its decisions or behind them."""
    incomplete: str = "it does not exist"
    """Why a cluster that is not listed may still be wanted. While it is set, no work of the set is deleted."""
    groups_are_whole: bool = False
    """Whether each cluster that is listed is certainly in its own group."""
    problem: str = ""
    """Why the Placement, its decisions or their group indexes cannot be read."""
    has_outside_scheduler: bool = False
    may_omit_out_of_touch: bool = True
    number_of_clusters: int | None = None
    tolerations: tuple[Toleration, ...] = ()
    declared_groups: tuple[str, ...] = ()
    """The names of the groups in the Placement's spec, in their order."""


def undecodable(problem: str) -> Selection:
    return Selection(exists=True, incomplete="it cannot be read", problem=problem)


def selection_of(placement: Placement | None, decisions: Sequence[PlacementDecision]) -> Selection:
    """A Placement that is deleted in the foreground counts as gone, since its decisions are collected first."""
    if placement is None or (placement.deleting and "foregroundDeletion" in placement.metadata.finalizers):
        return Selection()
    spec, status, outside = placement.spec, placement.status, has_outside_scheduler(placement)
    groups, incomplete = _groups(decisions), why_incomplete(placement, decisions)
    clusters = frozenset(chain.from_iterable(group.clusters for group in groups))
    # The decisions of a misconfigured Placement are what is left of an earlier answer. A lost one stays lost.
    misconfigured = not outside and condition_status(status.conditions, MISCONFIGURED)
    misnumbered = next((decision.name for decision in decisions if _index(decision) is None), None)
    declared = () if outside else spec.decision_strategy.group_strategy.decision_groups
    return Selection(
        exists=True,
        version=placement.metadata.resource_version,
        groups=groups,
        clusters=clusters,
        stated_clusters=len(clusters) if outside else status.number_of_selected_clusters or 0,
        stated_groups=len(groups) if outside else len(status.decision_groups),
        incomplete=incomplete or ("it is misconfigured" if misconfigured else ""),
        groups_are_whole=not incomplete,
        problem=f"the group index of the decision {misnumbered} is not a number" if misnumbered else "",
        has_outside_scheduler=outside,
        may_omit_out_of_touch=may_omit_out_of_touch(placement),
        number_of_clusters=spec.number_of_clusters,
        tolerations=spec.tolerations,
        declared_groups=tuple(group.group_name for group in declared),
    )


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
