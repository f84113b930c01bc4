"""Rollout strategies: which clusters to start next, given the progress of each. Times are Unix seconds."""

from __future__ import annotations

import math
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from enum import StrEnum, auto

from api import Model, parse_duration
from api.workreplicaset import (
    ALL,
    NO_DEADLINE,
    PER_GROUP,
    PROGRESSIVE,
    MandatoryGroup,
    PerGroupSettings,
    ProgressiveSettings,
    RolloutStrategy,
)


class State(StrEnum):
    """How far one cluster is in a rollout."""

    WAITING = auto()
    """The work is missing or outdated."""
    REFUSED = auto()
    """The server has refused to write the work, as when the namespace is missing."""
    PENDING = auto()
    """The work is written, and the agent has not reported on this generation yet."""
    PROGRESSING = auto()
    FAILED = auto()
    TIMED_OUT = auto()
    SILENT = auto()
    """The cluster is a canary and is out of touch, whatever it last reported."""
    SOAKING = auto()
    DONE = auto()


_BUSY = {State.PENDING, State.PROGRESSING, State.SOAKING}
_HOLDS_A_SLOT = _BUSY | {State.FAILED}
_HOLDS_ITS_GROUP = _BUSY | {State.WAITING}
_FAILURES = {State.FAILED, State.TIMED_OUT}
_ON_DEADLINE = {State.PENDING, State.PROGRESSING, State.FAILED}


class Progress(Model):
    """A cluster's state before timers apply, so never TIMED_OUT or SOAKING. No timer runs if `since` is infinity."""

    state: State
    since: float = math.inf

    def has_failed(self, deadline: float, now: float) -> bool:
        return self.state is State.FAILED or (self.state in _ON_DEADLINE and self.since + deadline <= now)


class Group(Model):
    """A decision group of a Placement."""

    index: int
    names: frozenset[str] = frozenset()
    clusters: tuple[str, ...]

    def is_named_by(self, entry: MandatoryGroup) -> bool:
        return entry.group_name in self.names if entry.group_name else entry.group_index == self.index


class Amount(Model):
    """A number of clusters, or a percentage of them."""

    number: int = 0
    percent: bool = False

    def of(self, clusters: int, *, fallback: int) -> int:
        """The amount out of `clusters`, rounded up. It is `fallback` if that is below 1 or above `clusters`."""
        size = (self.number * clusters + 99) // 100 if self.percent else self.number
        return size if 0 < size <= clusters else fallback


class Strategy(Model):
    """A parsed `rolloutStrategy`. `soak` is its minSuccessTime, and `deadline` its progressDeadline."""

    type: str = ALL
    soak: float = 0
    deadline: float = math.inf
    max_failures: Amount = Amount()
    max_concurrency: Amount = Amount()
    mandatory: tuple[MandatoryGroup, ...] = ()


class Step(Model):
    """The clusters to start, and the states before that. `wake_at` is when the next soak or deadline ends."""

    states: dict[str, State]
    start: list[str]
    wake_at: float


def parse_strategy(written: RolloutStrategy) -> Strategy:
    """Parses a strategy, or raises ValueError with a message that names the field."""
    by_type = {ALL: written.all, PROGRESSIVE: written.progressive, PER_GROUP: written.progressive_per_group}
    if (settings := by_type.get(written.type)) is None:
        raise ValueError(f"type: {written.type!r} is none of {', '.join(by_type)}")
    deadline = settings.progress_deadline
    concurrency = settings.max_concurrency if isinstance(settings, ProgressiveSettings) else 0
    return Strategy(
        type=written.type,
        soak=_seconds("minSuccessTime", settings.min_success_time),
        deadline=math.inf if deadline == NO_DEADLINE else _seconds("progressDeadline", deadline),
        max_failures=_amount("maxFailures", settings.max_failures),
        max_concurrency=_amount("maxConcurrency", concurrency),
        mandatory=settings.mandatory_decision_groups if isinstance(settings, PerGroupSettings) else (),
    )


def _seconds(field: str, text: str) -> float:
    try:
        return parse_duration(text).total_seconds()
    except ValueError as error:
        raise ValueError(f"{field}: {error}") from None


def _amount(field: str, value: int | str) -> Amount:
    if match := re.fullmatch(r"(-?[0-9]+)(%?)", str(value)):
        return Amount(number=int(match[1]), percent=bool(match[2]))
    raise ValueError(f"{field}: {value!r} is neither a number nor a percentage")


def advance(groups: Sequence[Group], progress: Mapping[str, Progress], strategy: Strategy, now: float) -> Step:
    """Decides the next step. `groups` ascend by index, and `progress` has exactly their clusters."""
    states, wake_at = _apply_timers(progress, strategy, now)
    return Step(states=states, start=list(_starts(groups, states, strategy)), wake_at=wake_at)


def _apply_timers(progress: Mapping[str, Progress], strategy: Strategy, now: float) -> tuple[dict[str, State], float]:
    states, wake_at = {}, math.inf
    for cluster, observed in progress.items():
        state = observed.state
        if state in _ON_DEADLINE:
            if (end := observed.since + strategy.deadline) > now:
                wake_at = min(wake_at, end)
            else:
                state = State.TIMED_OUT
        # Without a soak time, an agent whose clock runs ahead must not cause one.
        elif strategy.soak > 0 and state is State.DONE and (end := observed.since + strategy.soak) > now:
            state, wake_at = State.SOAKING, min(wake_at, end)
        states[cluster] = state
    return states, wake_at


def _starts(groups: Sequence[Group], states: Mapping[str, State], strategy: Strategy) -> Iterator[str]:
    if strategy.type == ALL:
        yield from _waiting(states, states)
        return
    rest = []
    for group in groups:
        if not any(map(group.is_named_by, strategy.mandatory)):
            rest.append(group)
        elif _count(group.clusters, states, {State.DONE}) < len(group.clusters):
            yield from _waiting(group.clusters, states)
            return
    yield from (_fill_slots if strategy.type == PROGRESSIVE else _start_next_group)(rest, states, strategy)


def _fill_slots(groups: Sequence[Group], states: Mapping[str, State], strategy: Strategy) -> list[str]:
    rest = [cluster for group in groups for cluster in group.clusters]
    if _count(rest, states, _FAILURES) > strategy.max_failures.of(len(states), fallback=0):
        return []
    free = strategy.max_concurrency.of(len(rest), fallback=len(rest)) - _count(rest, states, _HOLDS_A_SLOT)
    return _waiting(rest, states)[: max(free, 0)]


def _start_next_group(groups: Sequence[Group], states: Mapping[str, State], strategy: Strategy) -> list[str]:
    for group in groups:
        tolerated = strategy.max_failures.of(len(group.clusters), fallback=0)
        if _count(group.clusters, states, _HOLDS_ITS_GROUP) or _count(group.clusters, states, _FAILURES) > tolerated:
            return _waiting(group.clusters, states)
    return []


def _waiting(clusters: Iterable[str], states: Mapping[str, State]) -> list[str]:
    return sorted(cluster for cluster in clusters if states[cluster] is State.WAITING)


def _count(clusters: Iterable[str], states: Mapping[str, State], counted: set[State]) -> int:
    return sum(states[cluster] in counted for cluster in clusters)
