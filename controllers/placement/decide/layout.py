"""The PlacementDecisions that hold a selection, and the order in which to write them."""

from __future__ import annotations

from collections import defaultdict, deque
from collections.abc import Container, Iterator, Mapping, Sequence, Set
from dataclasses import dataclass
from typing import TypeVar

from api import Timestamp, child_of, is_label_value, replace, unix_seconds
from api.placement import (
    GROUP_INDEX_LABEL,
    GROUP_NAME_LABEL,
    PLACEMENT_LABEL,
    ClusterDecision,
    Placement,
    PlacementDecision,
    PlacementDecisionStatus,
)
from controllers.placement.decide import NEVER, timestamp_of
from controllers.placement.decide.policy import Policy
from controllers.placement.decide.scheduler import Selection

T = TypeVar("T")

MOST_PER_DECISION = 100
NAME_INFIX = "-decision-"


@dataclass(frozen=True)
class Layout:
    """The desired decisions of a Placement."""

    decisions: Sequence[PlacementDecision]
    scores_changed_at: Timestamp | None = None
    deadline: float = NEVER
    """When the scores that `scoreRateLimit` holds back may be published."""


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
        due = unix_seconds(changed_at, default=-NEVER) + policy.score_rate_limit
        if now < due and scores.keys() == published.keys():
            scores, deadline = published, due
        else:
            changed_at = timestamp_of(now)
    return Layout(_decisions(placement, policy, selection, scores), changed_at, deadline)


def preserve(placement: Placement, current: Sequence[PlacementDecision], candidates: Container[str]) -> Layout:
    """A misconfigured Placement keeps its decisions, and loses only the clusters that are no longer candidates."""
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
    # An empty decision lets consumers tell "no clusters" from "not scheduled yet".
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


def takes_several_writes(current: Sequence[PlacementDecision], desired: Sequence[PlacementDecision]) -> bool:
    """Whether a consumer could see the decisions in a state that is neither the current nor the desired one."""
    old, new = ({decision.name: decision for decision in each} for each in (current, desired))
    writes = len(old.keys() - new.keys())
    for name, decision in new.items():
        stored = old.get(name)
        writes += stored is None or stored.status != decision.status
        writes += stored is None or not decision.metadata.labels.items() <= stored.metadata.labels.items()
    return writes > 1


def write_order(
    current: Sequence[PlacementDecision], desired: Sequence[PlacementDecision]
) -> Iterator[PlacementDecision]:
    """The versions to write, ending for each decision with the desired one. Delete surplus decisions afterwards.

    Consumers delete the workload of a cluster that no decision lists, however briefly. So a decision waits for those
    that take over its clusters. Where they wait for each other, one first lists its new clusters beside its old ones.
    """
    old, new = ({decision.name: decision for decision in each} for each in (current, desired))
    changing = [decision for name, decision in new.items() if name not in old or old[name].status != decision.status]
    arriving: dict[str, str] = {}  # For each cluster, the decision that should list it and does not yet.
    for decision in changing:
        present = old[decision.name].cluster_names if decision.name in old else ()
        arriving |= dict.fromkeys(set(decision.cluster_names).difference(present), decision.name)
    waits_for: dict[str, set[str]] = {}
    waiters = defaultdict[str, list[str]](list)
    for decision in changing:
        present = old[decision.name].cluster_names if decision.name in old else ()
        waits_for[decision.name] = {arriving[cluster] for cluster in present if cluster in arriving}
        for taker in sorted(waits_for[decision.name]):
            waiters[taker].append(decision.name)

    ready = deque(name for name, takers in waits_for.items() if not takers)
    awaited = iter(list(waiters))
    while ready or waiters:
        if ready:
            yield new[name := ready.popleft()]
        else:
            name = next(each for each in awaited if each in waiters)
            leaving = (entry for entry in old[name].status.decisions if entry.cluster_name in arriving)
            yield replace(
                new[name], status=replace(new[name].status, decisions=(*new[name].status.decisions, *leaving))
            )
        for waiter in waiters.pop(name, ()):
            waits_for[waiter].remove(name)
            if not waits_for[waiter]:
                ready.append(waiter)
    yield from (decision for name, decision in new.items() if name not in waits_for)  # Only labels or owner can differ.
