"""A set's status. No message holds a time, so a set at rest has a status at rest."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from datetime import datetime
from itertools import chain

from api import age, find_condition, with_condition, without_condition
from api.workreplicaset import (
    MAX_REMOVAL_ANNOTATION,
    REMOVAL_HELD,
    ROLLED_OUT,
    VERIFIED,
    WORKS_APPLIED,
    PlacementSummary,
    ReplicaSetStatus,
    Summary,
)
from controllers.workreplicaset.decide.plan import SUCCEEDED, Plan, Standing
from controllers.workreplicaset.decide.removal import Cause
from controllers.workreplicaset.decide.rollout import State
from controllers.workreplicaset.objects import WorkSet
from manager import Health

EMPTY = "PlacementDecisionEmpty"
IN_TROUBLE = "In trouble:"
UNDECIDED = "Waiting for the decisions of"

_MOST_NAMES = 10
_FAILURES = {State.FAILED, State.TIMED_OUT}
_TROUBLE = {State.FAILED: "failed", State.TIMED_OUT: "timed out", State.SILENT: "canary, silent"}
_UNDER_WAY = {State.PENDING: "pending", State.PROGRESSING: "progressing", State.SOAKING: "soaking"}

_Verdict = tuple[bool, str, str]
"""A condition's status, reason and message."""


def status_of(work_set: WorkSet, plan: Plan, now: datetime) -> ReplicaSetStatus:
    entries = tuple(_entry(standing) for standing in plan.standings if standing.selection.exists)
    summary = Summary(
        **{field: sum(getattr(entry.summary, field) for entry in entries) for field in Summary.__struct_fields__}
    )
    verified, trouble = _verified(plan.standings), _trouble(plan)
    verdicts = {
        VERIFIED: verified,
        ROLLED_OUT: _rolled_out(plan, trouble),
        WORKS_APPLIED: verified if verified[1] == EMPTY else _applied(plan, summary, trouble),
    }
    conditions, generation = work_set.status.conditions, work_set.metadata.generation
    if held := plan.held:
        verdicts[REMOVAL_HELD] = True, "SelectionCollapsed", _hold(held, plan)
    else:
        conditions = without_condition(conditions, REMOVAL_HELD)
    for type, (status, reason, message) in verdicts.items():
        conditions = with_condition(
            conditions, type, status, reason=reason, message=message, now=now, observed_generation=generation
        )
    return ReplicaSetStatus(conditions=conditions, summary=summary, placement_summary=entries)


def name_too_long(work_set: WorkSet, now: datetime) -> ReplicaSetStatus:
    label = work_set.owner_label
    conditions = with_condition(
        tuple(condition for condition in work_set.status.conditions if condition.type == WORKS_APPLIED),
        WORKS_APPLIED,
        False,
        reason="InvalidManifestWorkName",
        message=f"The works' owner label would be {label}, which has {len(label)} characters. The limit is 63.",
        now=now,
        observed_generation=work_set.metadata.generation,
    )
    return ReplicaSetStatus(conditions=conditions)


def health(work_set: WorkSet, now: datetime) -> Health:
    conditions = work_set.status.conditions
    verified, rolled_out, applied = (find_condition(conditions, type) for type in (VERIFIED, ROLLED_OUT, WORKS_APPLIED))
    if since := work_set.metadata.deletion_timestamp:
        return Health(
            "Deleting",
            f"For {age(since, now)}, with the policy {work_set.spec.cascade_deletion_policy}.",
            underway=True,
        )
    if (held := find_condition(conditions, REMOVAL_HELD)) and held.status == "True":
        return Health("Removal held", held.message, well=False)
    if applied and 0 < applied.observed_generation < work_set.metadata.generation:
        return Health("Not seen yet", "Its status is that of an earlier spec.", well=False)
    if not (verified and rolled_out):
        return Health(applied.reason, applied.message, well=False) if applied else Health("Not seen yet", well=False)
    if UNDECIDED in rolled_out.message and (verified.status == "True" or verified.reason == EMPTY):
        return Health("Undecided", rolled_out.message, well=False)
    if verified.status != "True":
        return Health(verified.reason, verified.message, well=verified.reason == EMPTY)
    if IN_TROUBLE in rolled_out.message:
        return Health("In trouble", rolled_out.message, well=False)
    return Health(rolled_out.reason, rolled_out.message, underway=rolled_out.status != "True")


def _entry(standing: Standing) -> PlacementSummary:
    alike, selection = Counter(standing.tallies).items(), standing.selection
    summary = Summary(
        desired_total=len(standing.states),
        total=len(standing.tallies),
        updated=sum(works for tally, works in alike if tally.updated),
        applied=sum(works for tally, works in alike if tally.applied),
        available=sum(works for tally, works in alike if tally.available),
        progressing=sum(works for tally, works in alike if tally.progressing),
        degraded=sum(works for tally, works in alike if tally.degraded),
    )
    ceded = len(selection.clusters) - len(standing.states)
    text = f"{selection.stated_groups} ({summary.total} / {max(selection.stated_clusters - ceded, 0)} clusters applied)"
    return PlacementSummary(name=standing.name, available_decision_groups=text, summary=summary)


def _verified(standings: Sequence[Standing]) -> _Verdict:
    if missing := [standing.name for standing in standings if not standing.selection.exists]:
        return False, "PlacementDecisionNotFound", f"No such Placement: {some_of(missing)}."
    if problems := [f"{standing.name}: {standing.problem}" for standing in standings if standing.problem]:
        return False, "NotAsExpected", f"Nothing is started for {some_of(problems)}."
    if not any(standing.states for standing in standings):
        return False, EMPTY, "No cluster is selected."
    return True, "AsExpected", "Every Placement exists."


def _rolled_out(plan: Plan, trouble: str) -> _Verdict:
    standings = plan.standings
    silent = sorted(cluster for cluster, cause in plan.removals.items() if cause is Cause.OUT_OF_TOUCH)
    kept = f" Works are kept on clusters that are out of touch: {some_of(silent)}." if silent else ""
    if plan.is_complete:
        return True, "Complete", f"Every selected cluster has succeeded.{kept}"
    counts = Counter(chain.from_iterable(standing.states.values() for standing in standings))
    sentences = [f"{sum(counts[state] for state in SUCCEEDED)} of {counts.total()} clusters have succeeded.", trouble]
    if not trouble and (under_way := _clusters_in(standings, _UNDER_WAY)):
        sentences.append(f"Waiting for {some_of(under_way)}.")
    if undecided := [f"{each.name} ({each.selection.incomplete})" for each in standings if each.selection.incomplete]:
        sentences.append(f"{UNDECIDED} {some_of(undecided)}. No work is deleted until then.")
    reason = REMOVAL_HELD if plan.held else "Progressing" if counts or undecided else EMPTY
    return False, reason, " ".join(filter(None, sentences)) + kept


def _hold(held: Sequence[str], plan: Plan) -> str:
    return (
        f"The Placements have dropped more than {plan.limit.percent}% of the set's clusters, so the works on"
        f" {some_of(held)} are frozen and not deleted. To end the hold, have these clusters selected again, delete the"
        f" works by hand, or allow the removal with the annotation {MAX_REMOVAL_ANNOTATION}=100%. {plan.limit.problem}"
    ).rstrip()


def _applied(plan: Plan, summary: Summary, trouble: str) -> _Verdict:
    message = (
        f"Of {summary.total} current works, {summary.available} are available,"
        f" {summary.progressing} progressing and {summary.degraded} degraded. {trouble}"
    ).rstrip()
    if any(not _FAILURES.isdisjoint(standing.states.values()) for standing in plan.standings):
        return False, "NotAsExpected", message
    if 0 < summary.total == summary.available and not summary.progressing and not summary.degraded:
        return True, "AsExpected", message
    return False, "Processing" if summary.progressing and not summary.degraded else "NotAsExpected", message


def _trouble(plan: Plan) -> str:
    unwritable = [
        f"{cluster} (cannot {action}: {setback.cause})"
        for (action, cluster), setback in sorted(plan.setbacks.items())
        if setback.cause
    ]
    absent = [
        f"{cluster} (canary, {fate})"
        for standing in plan.standings
        for cluster, fate in sorted(standing.absent_canaries.items())
    ]
    clusters = absent + _clusters_in(plan.standings, _TROUBLE) + unwritable
    return f"{IN_TROUBLE} {some_of(clusters)}." if clusters else ""


def _clusters_in(standings: Sequence[Standing], words: dict[State, str]) -> list[str]:
    states = chain.from_iterable(standing.states.items() for standing in standings)
    return sorted(f"{cluster} ({words[state]})" for cluster, state in states if state in words)


def some_of(items: Sequence[str]) -> str:
    """The first ten, and how many more."""
    more = len(items) - _MOST_NAMES
    return ", ".join(items[:_MOST_NAMES]) + (f" and {more} more" if more > 0 else "")
