"""The PlacementDecisions that hold a selection."""

from __future__ import annotations

from collections.abc import Container, Iterator, Mapping, Sequence, Set
from dataclasses import dataclass
from typing import TypeVar

from api import Timestamp, child_of, is_label_value, replace
from api.placement import (
    GROUP_INDEX_LABEL,
    GROUP_NAME_LABEL,
    PLACEMENT_LABEL,
    ClusterDecision,
    Placement,
    PlacementDecision,
    PlacementDecisionStatus,
)
from controllers.placement.moments import NEVER, seconds_of, timestamp_of
from controllers.placement.policy import Policy
from controllers.placement.scheduler import Selection

T = TypeVar("T")

MOST_PER_DECISION = 100
NAME_INFIX = "-decision-"


@dataclass(frozen=True)
class Layout:
    decisions: Sequence[PlacementDecision]
    scores_changed_at: Timestamp | None = None
    deadline: float = NEVER
    """When scores that are held back become due."""


def listed_in(decisions: Sequence[PlacementDecision]) -> Set[str]:
    return {entry.cluster_name for decision in decisions for entry in decision.status.decisions}


def lay_out(
    placement: Placement, policy: Policy, selection: Selection, current: Sequence[PlacementDecision], now: float
) -> Layout:
    if not policy.sorts_by_score:
        return Layout(_decisions(placement, policy, selection, {}))
    scores = {cluster.name: selection.totals.get(cluster.name, 0) for cluster in selection.clusters}
    published = {entry.cluster_name: entry.score for decision in current for entry in decision.status.decisions}
    changed_at, deadline = placement.status.last_score_update_time, NEVER
    if not changed_at or scores != published:
        due = seconds_of(changed_at, default=-NEVER) + policy.score_rate_limit
        if now < due and scores.keys() == published.keys():
            scores, deadline = published, due
        else:
            changed_at = timestamp_of(now)
    return Layout(_decisions(placement, policy, selection, scores), changed_at, deadline)


def preserve(placement: Placement, current: Sequence[PlacementDecision], candidates: Container[str]) -> Layout:
    """For a misconfigured Placement: what it has, without the clusters that its namespace can no longer reach."""
    if not current:
        return Layout([_decision(placement, 1, 0, "", ())] if is_label_value(placement.name) else [])
    decisions = []
    for old in sorted(current, key=lambda decision: (len(decision.name), decision.name)):  # 9 before 10.
        entries = tuple(entry for entry in old.status.decisions if entry.cluster_name in candidates)
        metadata = child_of(placement, old.name, labels=old.metadata.labels)
        decisions.append(PlacementDecision(metadata=metadata, status=replace(old.status, decisions=entries)))
    return Layout(decisions, placement.status.last_score_update_time)


def _decisions(
    placement: Placement, policy: Policy, selection: Selection, scores: Mapping[str, int]
) -> list[PlacementDecision]:
    members: list[list[ClusterDecision]] = [[] for _ in policy.group_names]
    for cluster in sorted(selection.clusters, key=lambda each: -scores[each.name]) if scores else selection.clusters:
        entry = ClusterDecision(cluster_name=cluster.name, reason="", score=scores.get(cluster.name, 0))
        members[policy.group_of(cluster)].append(entry)
    size = policy.group_size(len(selection.clusters))
    groups = [
        (name, group)
        for name, entries in zip(policy.group_names, members, strict=True)
        if entries
        for group in _cut(entries, size)
    ]
    pages = [
        (index, name, page) for index, (name, group) in enumerate(groups) for page in _cut(group, MOST_PER_DECISION)
    ]
    # An empty decision tells consumers "none" from "not yet".
    return [_decision(placement, number, *page) for number, page in enumerate(pages or [(0, "", ())], start=1)]


def _cut(items: Sequence[T], size: int) -> Iterator[Sequence[T]]:
    return (items[start : start + size] for start in range(0, len(items), size))


def _decision(
    placement: Placement, number: int, group_index: int, group_name: str, entries: Sequence[ClusterDecision]
) -> PlacementDecision:
    labels = {PLACEMENT_LABEL: placement.name, GROUP_INDEX_LABEL: str(group_index), GROUP_NAME_LABEL: group_name}
    return PlacementDecision(
        metadata=child_of(placement, f"{placement.name}{NAME_INFIX}{number}", labels=labels),
        status=PlacementDecisionStatus(decisions=tuple(entries)),
    )
