"""What an agent's report on a work means: how far the cluster is, and which counts of the summary it adds to."""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping
from datetime import datetime

from api import Model
from api.work import APPLIED, AVAILABLE, DEGRADED, PROGRESSING
from controllers.workreplicaset.rollout import Progress, State

UNREPORTED = Progress(state=State.PENDING)


class _Condition(Model):
    type: str
    status: str
    observed_generation: int = 0
    last_transition_time: datetime


class _ManifestReport(Model):
    conditions: tuple[_Condition, ...] = ()


class _ResourceStatus(Model):
    manifests: tuple[_ManifestReport, ...] = ()


class Report(Model):
    """The parts of a work's status that a rollout reads."""

    conditions: tuple[_Condition, ...] = ()
    resource_status: _ResourceStatus = _ResourceStatus()


class Tally(Model):
    updated: bool = False
    applied: bool = False
    available: bool = False
    progressing: bool = False
    degraded: bool = False


def tally_of(report: Report, generation: int) -> Tally:
    true = {condition.type: condition for condition in report.conditions if condition.status == "True"}
    return Tally(
        updated=APPLIED in true and true[APPLIED].observed_generation == generation,
        applied=APPLIED in true,
        available=AVAILABLE in true,
        progressing=PROGRESSING in true,
        degraded=DEGRADED in true,
    )


def progress_of(report: Report, generation: int, *, has_progressing_rule: bool, started: float = math.inf) -> Progress:
    """Only what was judged on this generation counts. `started` is when the generation was written."""
    present = {condition.type for condition in report.conditions}
    fresh = {each.type: each for each in report.conditions if each.observed_generation == generation}
    if APPLIED in fresh and fresh[APPLIED].status == "False":
        # The condition keeps its old time if the generation before could not be applied either.
        failed_at = fresh[APPLIED].last_transition_time.timestamp()
        return Progress(state=State.FAILED, since=max(failed_at, started) if started < math.inf else failed_at)
    # An agent writes Progressing only if a rule tells it how.
    measure = PROGRESSING if has_progressing_rule or PROGRESSING in present else AVAILABLE
    if not _is_true(fresh, APPLIED) or measure not in fresh or (DEGRADED in present and DEGRADED not in fresh):
        return Progress(state=State.PENDING, since=started)
    if _is_true(fresh, DEGRADED) and (measure == AVAILABLE or _is_true(fresh, PROGRESSING)):
        state, clock = State.FAILED, fresh[DEGRADED]
    else:
        succeeded = fresh[measure].status == ("True" if measure == AVAILABLE else "False")
        state, clock = State.DONE if succeeded else State.PROGRESSING, fresh[measure]
    # A condition that keeps its status through an update keeps its old time. Those of the manifests are renewed.
    moments = (condition.last_transition_time.timestamp() for condition in (clock, *_applications(report, generation)))
    return Progress(state=state, since=max(moments))


def _is_true(conditions: Mapping[str, _Condition], type: str) -> bool:
    return type in conditions and conditions[type].status == "True"


def _applications(report: Report, generation: int) -> Iterator[_Condition]:
    for manifest in report.resource_status.manifests:
        for condition in manifest.conditions:
            if condition.type == APPLIED and condition.observed_generation == generation:
                yield condition
