"""A ManifestWorkReplicaSet's conditions, summaries and health. No message holds a time, so none needs refreshing."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Sequence
from datetime import UTC, datetime
from functools import partial
from itertools import chain

from api import Finding, abridged, age, find_condition, format_time, replace, with_conditions, without_condition
from api.workreplicaset import (
    DECISION_DELETED,
    MAX_REMOVAL_ANNOTATION,
    PAUSE_AFTER_ANNOTATION,
    PAUSED_ANNOTATION,
    REMOVAL_HELD,
    ROLLBACK_AVAILABLE,
    ROLLED_OUT,
    ROLLOUT_PROGRESSING,
    UNCONFIRMED,
    VERIFIED,
    WORKS_APPLIED,
    Phase,
    PlacementSummary,
    ReplicaSetStatus,
    Summary,
)
from controllers.workreplicaset.decide.release import described
from controllers.workreplicaset.decide.removal import Cause
from controllers.workreplicaset.decide.result import SUCCEEDED, Plan, Rollout
from controllers.workreplicaset.decide.rollout import FAILURES, State
from controllers.workreplicaset.history import revision_hash
from controllers.workreplicaset.objects import WorkSet
from manager import Health

EMPTY = "PlacementDecisionEmpty"
IN_TROUBLE = "In trouble:"
UNDECIDED = "Waiting for the decisions of"

_TROUBLE = {State.FAILED: "failed", State.TIMED_OUT: "timed out", State.SILENT: "canary, silent"}
_UNDER_WAY = {State.PENDING: "pending", State.PROGRESSING: "progressing", State.SOAKING: "soaking"}
_STOPPED: dict[str, str] = {
    Phase.ABORTED: "Aborted",
    Phase.HALTED: "Halted",
    Phase.FAILING: "Failing",
    Phase.PAUSED: "Paused",
    Phase.AWAITING_PROMOTION: "Awaiting promotion",
}

some_of = partial(abridged, most=10)


def status_of(work_set: WorkSet, plan: Plan, now: datetime, *, history_problem: str = "") -> ReplicaSetStatus:
    entries = tuple(_placement_summary(rollout) for rollout in plan.rollouts if rollout.selection.exists)
    summary = Summary(
        **{field: sum(getattr(entry.summary, field) for entry in entries) for field in Summary.__struct_fields__}
    )
    verified, trouble = _verified(plan.rollouts), _trouble(plan)
    applied = verified._replace(type=WORKS_APPLIED) if verified.reason == EMPTY else _applied(plan, summary, trouble)
    findings = [verified, _rolled_out(plan, trouble), applied, _progressing(work_set, plan)]
    conditions, generation = work_set.status.conditions, work_set.metadata.generation
    if plan.held:
        findings.append(_hold(plan))
    else:
        conditions = without_condition(conditions, REMOVAL_HELD)
    if plan.memory.record.completed or history_problem:
        findings.append(_rollback(work_set, plan, history_problem))
    else:
        conditions = without_condition(conditions, ROLLBACK_AVAILABLE)
    conditions = with_conditions(conditions, findings, now=now, observed_generation=generation)
    status = ReplicaSetStatus(conditions=conditions, summary=summary, placement_summary=entries)
    if work_set.has_upstream_crd:
        return status
    abort = plan.release.abort
    return replace(
        status,
        update_revision=revision_hash(work_set, plan.release.update.name),
        current_revision=revision_hash(work_set, plan.memory.record.completed),
        aborted_time=format_time(datetime.fromtimestamp(abort.at, UTC)) if abort else None,
        revision_key=work_set.revision_key,
        rollout_state=work_set.status.rollout_state,
    )


def name_too_long(work_set: WorkSet, now: datetime) -> ReplicaSetStatus:
    label, generation = work_set.owner_label, work_set.metadata.generation
    message = f"The works' owner label would be {label}, which has {len(label)} characters. The limit is 63."
    finding = Finding(WORKS_APPLIED, False, "InvalidManifestWorkName", message)
    kept = tuple(condition for condition in work_set.status.conditions if condition.type == WORKS_APPLIED)
    return ReplicaSetStatus(conditions=with_conditions(kept, [finding], now=now, observed_generation=generation))


def health(work_set: WorkSet, now: datetime) -> Health:
    """The set's row in `watchbill status`."""
    conditions = work_set.status.conditions
    verified, rolled_out, applied = (find_condition(conditions, type) for type in (VERIFIED, ROLLED_OUT, WORKS_APPLIED))
    if since := work_set.metadata.deletion_timestamp:
        policy = work_set.spec.cascade_deletion_policy
        return Health("Deleting", f"For {age(since, now)}, with the policy {policy}.", underway=True)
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
    if (progressing := find_condition(conditions, ROLLOUT_PROGRESSING)) and progressing.reason in _STOPPED:
        is_asked_for = progressing.reason in (Phase.PAUSED, Phase.AWAITING_PROMOTION)
        return Health(_STOPPED[progressing.reason], progressing.message, well=is_asked_for, underway=is_asked_for)
    if IN_TROUBLE in rolled_out.message:
        return Health("In trouble", rolled_out.message, well=False)
    return Health(rolled_out.reason, rolled_out.message, underway=rolled_out.status != "True")


def _placement_summary(rollout: Rollout) -> PlacementSummary:
    alike, selection = Counter(rollout.tallies).items(), rollout.selection
    summary = Summary(
        desired_total=len(rollout.states),
        total=len(rollout.tallies),
        updated=sum(works for tally, works in alike if tally.updated),
        applied=sum(works for tally, works in alike if tally.applied),
        available=sum(works for tally, works in alike if tally.available),
        progressing=sum(works for tally, works in alike if tally.progressing),
        degraded=sum(works for tally, works in alike if tally.degraded) + rollout.failing,
    )
    taken_earlier = len(selection.clusters) - len(rollout.states)  # These belong to an earlier Placement.
    clusters = max(selection.stated_clusters - taken_earlier, 0)
    text = f"{selection.stated_groups} ({summary.total} / {clusters} clusters applied)"
    return PlacementSummary(name=rollout.name, available_decision_groups=text, summary=summary)


def _verified(rollouts: Sequence[Rollout]) -> Finding:
    if missing := [rollout.name for rollout in rollouts if not rollout.selection.exists]:
        return Finding(VERIFIED, False, "PlacementDecisionNotFound", f"No such Placement: {some_of(missing)}.")
    if problems := [f"{rollout.name}: {rollout.problem}" for rollout in rollouts if rollout.problem]:
        return Finding(VERIFIED, False, "NotAsExpected", f"Nothing is started for {some_of(problems)}.")
    if not any(rollout.states for rollout in rollouts):
        return Finding(VERIFIED, False, EMPTY, "No cluster is selected.")
    return Finding(VERIFIED, True, "AsExpected", "Every Placement exists.")


def _rolled_out(plan: Plan, trouble: str) -> Finding:
    rollouts = plan.rollouts
    silent = sorted(cluster for cluster, cause in plan.removals.items() if cause is Cause.OUT_OF_TOUCH)
    kept = f" Works are kept on clusters that are out of touch: {some_of(silent)}." if silent else ""
    if plan.is_complete:
        return Finding(ROLLED_OUT, True, "Complete", f"Every selected cluster has succeeded.{kept}")
    if plan.release.abort:
        return Finding(ROLLED_OUT, False, "RolloutDegraded", f"The rollout was aborted.{kept}")
    counts = Counter(chain.from_iterable(rollout.states.values() for rollout in rollouts))
    sentences = [f"{sum(counts[state] for state in SUCCEEDED)} of {counts.total()} clusters have succeeded.", trouble]
    if not trouble and (under_way := _clusters_in(rollouts, _UNDER_WAY)):
        sentences.append(f"Waiting for {some_of(under_way)}.")
    if undecided := [f"{each.name} ({each.selection.incomplete})" for each in rollouts if each.selection.incomplete]:
        sentences.append(f"{UNDECIDED} {some_of(undecided)}. No work is deleted until then.")
    reason = REMOVAL_HELD if plan.held else "Progressing" if counts or undecided else EMPTY
    return Finding(ROLLED_OUT, False, reason, " ".join(filter(None, sentences)) + kept)


def _progressing(work_set: WorkSet, plan: Plan) -> Finding:
    """Where the rollout stands. The message has the agents' words, for a tenant who cannot read the works."""
    phase, revision = plan.phase, f"The revision {revision_hash(work_set, plan.release.update.name)}"
    if abort := plan.release.abort:
        selected = [plan.works.get(cluster) for rollout in plan.rollouts for cluster in rollout.states]
        back = sum(work is not None and plan.release.is_current(work) for work in selected)
        current = revision_hash(work_set, plan.memory.record.completed)
        sentences = [f"{revision} was aborted.", abort.cause, f"{back} of {len(selected)} clusters have {current}."]
        if unwritable := _unwritable(plan):
            sentences.append(f"{IN_TROUBLE} {some_of(unwritable)}.")
    elif phase in (Phase.HALTED, Phase.FAILING):
        sentences = [f"{revision} {'has halted' if phase is Phase.HALTED else 'cannot complete'}.", *_causes(plan)]
    elif phase is Phase.PAUSED:
        sentences = [f"{revision} is paused by the annotation {PAUSED_ANNOTATION}."]
    elif phase is Phase.AWAITING_PROMOTION:
        groups = some_of(plan.memory.record.awaiting)
        sentences = [f"{revision} waits to be promoted after {groups}, as {PAUSE_AFTER_ANNOTATION} asks."]
    else:
        sentences = [f"{revision} {'has succeeded' if phase is Phase.COMPLETE else 'is being rolled out'}."]
    return Finding(ROLLOUT_PROGRESSING, phase not in _STOPPED, phase.value, " ".join(filter(None, sentences)))


def _causes(plan: Plan) -> Iterator[str]:
    states = chain.from_iterable(rollout.states.items() for rollout in plan.rollouts)
    if failures := {cluster: state for cluster, state in states if state in FAILURES}:
        yield f"It failed on {described(failures, plan.works)}."
    if absent := _absent(plan) + _clusters_in(plan.rollouts, {State.SILENT: _TROUBLE[State.SILENT]}):
        yield f"It waits for {some_of(absent)}."
    if problems := [f"{rollout.name}: {rollout.problem}" for rollout in plan.rollouts if rollout.problem]:
        yield f"Nothing is started for {some_of(problems)}."


def _rollback(work_set: WorkSet, plan: Plan, problem: str) -> Finding:
    """Whether clusters can be given `currentRevision`. `load_memory` reads the checksum back from the message."""
    record, checksum = plan.memory.record, plan.release.current
    revision = f"The current revision is {revision_hash(work_set, record.completed)}" if record.completed else ""
    if checksum:
        revision = f"{revision}, with the checksum sha256:{checksum.hex()}."
    elif revision:
        message = f"{revision}, but neither the status nor a work confirms that. `watchbill rollout undo` can go back."
        return Finding(ROLLBACK_AVAILABLE, False, UNCONFIRMED, message)
    reason = "RevisionNotStored" if problem else "AsExpected"
    return Finding(ROLLBACK_AVAILABLE, not problem, reason, f"{revision} {problem}".strip())


def _hold(plan: Plan) -> Finding:
    if Cause.DECISION_DELETED in plan.removals.values():
        reason, why = DECISION_DELETED, "A PlacementDecision of an outside scheduler has been deleted"
    else:
        reason = "SelectionCollapsed"
        why = f"The set or one of its Placements has dropped more than {plan.limit.percent}% of its clusters"
    message = (
        f"{why}, so the works on {some_of(plan.held)} are frozen and not deleted. To end the hold, have these clusters"
        " selected again, delete the works by hand, allow this removal with `watchbill rollout confirm`, or allow any"
        f" with the annotation {MAX_REMOVAL_ANNOTATION}=100%. {plan.limit.problem}"
    )
    return Finding(REMOVAL_HELD, True, reason, message.rstrip())


def _applied(plan: Plan, summary: Summary, trouble: str) -> Finding:
    message = (
        f"Of {summary.total} current works, {summary.available} are available,"
        f" {summary.progressing} progressing and {summary.degraded} degraded. {trouble}"
    ).rstrip()
    if any(not FAILURES.isdisjoint(rollout.states.values()) for rollout in plan.rollouts):
        return Finding(WORKS_APPLIED, False, "NotAsExpected", message)
    if 0 < summary.total == summary.available and not summary.progressing and not summary.degraded:
        return Finding(WORKS_APPLIED, True, "AsExpected", message)
    reason = "Processing" if summary.progressing and not summary.degraded else "NotAsExpected"
    return Finding(WORKS_APPLIED, False, reason, message)


def _trouble(plan: Plan) -> str:
    clusters = _absent(plan) + _clusters_in(plan.rollouts, _TROUBLE) + _unwritable(plan)
    return f"{IN_TROUBLE} {some_of(clusters)}." if clusters else ""


def _unwritable(plan: Plan) -> list[str]:
    backoffs = sorted(plan.backoffs.items())
    return [f"{cluster} (cannot {action}: {backoff.cause})" for (action, cluster), backoff in backoffs if backoff.cause]


def _absent(plan: Plan) -> list[str]:
    absent = chain.from_iterable(sorted(rollout.absent_canaries.items()) for rollout in plan.rollouts)
    return [f"{cluster} (canary, {reason})" for cluster, reason in absent]


def _clusters_in(rollouts: Sequence[Rollout], words: dict[State, str]) -> list[str]:
    states = chain.from_iterable(rollout.states.items() for rollout in rollouts)
    return sorted(f"{cluster} ({words[state]})" for cluster, state in states if state in words)
