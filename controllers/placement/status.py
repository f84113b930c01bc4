"""A Placement's status, which describes its decisions and says why they fall short, and its health."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from datetime import datetime

from api import Finding, find_condition, replace, with_condition, with_conditions
from api.decisions import has_outside_scheduler, is_unfinished, signed, unsigned
from api.placement import (
    GROUP_INDEX_LABEL,
    GROUP_NAME_LABEL,
    MISCONFIGURED,
    SATISFIED,
    DecisionGroupStatus,
    Placement,
    PlacementDecision,
    PlacementStatus,
)
from controllers.placement.decide.candidates import Candidates
from controllers.placement.decide.layout import Layout, listed_in
from controllers.placement.decide.scheduler import Selection
from manager import Health

_SCHEDULED = "AllDecisionsScheduled"


def status_of(
    placement: Placement,
    candidates: Candidates,
    layout: Layout,
    selection: Selection | None,
    problem: str = "",
    cel_error: str = "",
    *,
    now: datetime,
) -> PlacementStatus:
    """The status once the decisions are written. A misconfigured Placement has a `problem` and no `selection`."""
    selected = len(listed_in(layout.decisions))
    verdict, explanation = _satisfaction(placement, candidates, selected, selection.lost if selection else {}, problem)
    explanation = signed(
        f"{explanation} CEL failed on {cel_error}." if cel_error else explanation,
        layout.decisions,
        omits_out_of_touch=selection is None or selection.omits_out_of_touch,
    )
    valid = Finding(MISCONFIGURED, False, "Succeedconfigured", "The configuration is valid.")
    findings = [
        Finding(MISCONFIGURED, True, "Misconfigured", problem) if problem else valid,
        Finding(SATISFIED, verdict == _SCHEDULED, verdict, explanation),
    ]
    generation = placement.metadata.generation
    return PlacementStatus(
        number_of_selected_clusters=selected,
        decision_groups=_groups(layout.decisions),
        conditions=with_conditions(placement.status.conditions, findings, now=now, observed_generation=generation),
        last_score_update_time=layout.scores_changed_at,
    )


def unfinished(placement: Placement, now: datetime) -> PlacementStatus:
    """The status while the decisions are being rewritten. An empty status already tells consumers to wait."""
    if placement.status.number_of_selected_clusters is None:
        return placement.status
    conditions = with_condition(
        placement.status.conditions,
        SATISFIED,
        None,
        reason="WritingDecisions",
        message="The decisions are being rewritten, and may be incomplete.",
        now=now,
        observed_generation=placement.metadata.generation,
    )
    return replace(placement.status, conditions=conditions)


def _satisfaction(
    placement: Placement, candidates: Candidates, selected: int, lost: Mapping[str, int], problem: str
) -> tuple[str, str]:
    if not candidates.has_binding:
        return "NoManagedClusterSetBindings", "No ManagedClusterSet that exists is bound to this namespace."
    if not candidates.sets:
        return "NoIntersection", "None of spec.clusterSets is bound to this namespace."
    if not candidates.clusters:
        return "AllManagedClusterSetsEmpty", f"These ManagedClusterSets have no clusters: {', '.join(candidates.sets)}."
    desired = placement.spec.number_of_clusters
    if selected and selected >= (desired or 0) and not problem:
        return _SCHEDULED, "All wanted clusters are selected."
    reason = "NotAllDecisionsScheduled" if selected else "NoManagedClusterMatched"
    if problem:
        return reason, "No cluster is added while the Placement is misconfigured."
    if desired == 0:
        return reason, "spec.numberOfClusters is 0."
    counts = [
        f"Candidates: {len(candidates.clusters)}",
        *(f"lost to {cause}: {count}" for cause, count in lost.items()),
    ]
    return reason, f"Selected {f'{selected} of {desired}' if desired else 'none'}. {'; '.join(counts)}."


def _groups(decisions: Sequence[PlacementDecision]) -> tuple[DecisionGroupStatus, ...]:
    groups: dict[int, list[PlacementDecision]] = {}
    for decision in decisions:
        # A misconfigured Placement keeps the labels that it finds, which may be anything.
        index = decision.metadata.labels.get(GROUP_INDEX_LABEL, "")
        groups.setdefault(int(index) if index.isdecimal() and len(index) < 10 else 0, []).append(decision)
    return tuple(
        DecisionGroupStatus(
            decision_group_index=index,
            decision_group_name=members[0].metadata.labels.get(GROUP_NAME_LABEL, ""),
            cluster_count=sum(len(decision.status.decisions) for decision in members),
            decisions=tuple(decision.name for decision in members),
        )
        for index, members in sorted(groups.items())
    )


def is_scheduled(placement: Placement) -> bool:
    return not placement.deleting and not has_outside_scheduler(placement)


def health(placement: Placement, _: datetime) -> Health:
    """The Placement's line in `watchbill status`."""
    status = placement.status
    satisfied = find_condition(status.conditions, SATISFIED)
    if not is_scheduled(placement):
        return Health("Deleting" if placement.deleting else "Disabled")
    if not satisfied or satisfied.observed_generation not in (0, placement.metadata.generation):
        return Health("Pending", "not scheduled yet", well=False)
    if is_unfinished(placement):
        return Health("Pending", satisfied.message, well=False)
    if problem := misconfiguration(placement):
        return Health("Misconfigured", problem, well=False)
    if satisfied.status != "True":
        return Health("Unsatisfied", unsigned(satisfied.message), well=False)
    return Health("Satisfied", f"{status.number_of_selected_clusters} selected")


def misconfiguration(placement: Placement) -> str:
    condition = find_condition(placement.status.conditions, MISCONFIGURED)
    return condition.message if condition and condition.status == "True" else ""
