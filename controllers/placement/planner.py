"""Feeds the pure scheduler from the caches and CEL, without blocking the event loop or another tenant for long."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial

import anyio

from api import Key
from api.placement import Placement, PlacementDecision
from controllers.placement.cel.verdicts import PROCESSES, Verdicts, WorkersLost
from controllers.placement.decide import NEVER
from controllers.placement.decide.candidates import Candidates
from controllers.placement.decide.inputs import LABEL_WAIT_SECONDS, WAITING_FOR_RESTORE, inputs_of
from controllers.placement.decide.layout import Layout, lay_out, listed_in, preserve
from controllers.placement.decide.memory import annotations_for
from controllers.placement.decide.policy import Misconfigured, Policy
from controllers.placement.decide.scheduler import Departure, Selection, departures_of, schedule
from controllers.placement.metrics import Metrics
from controllers.placement.watches import Watches
from manager import Setup, compute

_MANY_CANDIDATES = 2000
_LOST_RETRY_SECONDS = 60
_SECONDS_PER_WAITER = 0.25


class Postponed(Exception):
    """Nothing may be written yet. The Placement must be reconciled again within this many seconds."""

    def __init__(self, seconds: float) -> None:
        self.seconds = seconds


@dataclass(frozen=True, kw_only=True)
class Plan:
    """What one reconcile should write, given the `current` decisions."""

    current: Sequence[PlacementDecision]
    candidates: Candidates
    layout: Layout
    annotations: dict[str, str]
    """All of the Placement's annotations, with the new selection remembered."""
    departures: Mapping[str, Departure]
    selection: Selection | None = None
    cel_error: str = ""
    problem: str = ""
    """Why the Placement is misconfigured. Then there is no selection."""
    deadline: float = NEVER


class _Compiled:
    """What is kept for one generation of a Placement: its policy or its problem, and its CEL verdicts."""

    def __init__(self, placement: Placement, processes: anyio.CapacityLimiter) -> None:
        self.version = placement.metadata.uid, placement.metadata.generation
        self.policy: Policy | None = None
        self.problem, self.valid_until = "", NEVER
        self.awaits_label_until: float | None = None
        try:
            self.policy = Policy(placement)
        except Misconfigured as error:
            self.problem = str(error)
        else:
            self.verdicts = Verdicts(self.policy, processes)


class Planner:
    """Makes the Plan for a Placement, and writes nothing."""

    def __init__(self, setup: Setup, watches: Watches, metrics: Metrics) -> None:
        self._watches, self._metrics, self._clock, self._events = watches, metrics, setup.clock, setup.events
        self._compiled: dict[Key, _Compiled] = {}
        self._namespace_lock = NamespaceLock(setup.enqueue)
        self._processes = anyio.CapacityLimiter(PROCESSES)
        self._one_at_a_time = anyio.Lock()

    def forget(self, key: Key) -> None:
        self._compiled.pop(key, None)
        self._namespace_lock.withdraw(key)
        self._watches.subscriptions.unsubscribe(key)

    async def plan(self, placement: Placement) -> Plan:
        """Raises Postponed."""
        compiled = self._compile(placement)
        costly = compiled.policy and (compiled.policy.expressions or compiled.policy.is_costly)
        # Taking the lock yields to the event loop. Otherwise all workers' reconciles could add up to one long stall.
        async with self._one_at_a_time:
            if not costly:
                self._namespace_lock.withdraw(placement.key)
                return await self._plan(placement, compiled)
        with self._namespace_lock.try_acquire(placement.key) as acquired:
            if not acquired:
                raise Postponed(self._namespace_lock.retry_after(placement.key))
            return await self._plan(placement, compiled)

    def _compile(self, placement: Placement) -> _Compiled:
        compiled, version = self._compiled.get(placement.key), (placement.metadata.uid, placement.metadata.generation)
        if not compiled or compiled.version != version or compiled.valid_until <= self._now():
            self._compiled[placement.key] = compiled = _Compiled(placement, self._processes)
        return compiled

    async def _plan(self, placement: Placement, compiled: _Compiled) -> Plan:
        watches, policy, began = self._watches, compiled.policy, self._clock.monotonic()
        current = watches.decisions_of(placement.key)
        bound, has_default_set = watches.bound_sets(placement.metadata.namespace), watches.has_default_set
        inputs = inputs_of(placement, current, bound, watches.fleet, has_default_set=has_default_set, now=self._now())
        listed, candidates = inputs.listed, inputs.candidates
        watches.subscriptions.subscribe(placement.key, candidates.watched_sets, policy)
        if inputs.restore_wait:
            self._events.warn_once(placement, "WaitingForRestore", WAITING_FOR_RESTORE)
            raise Postponed(inputs.restore_wait)
        if not candidates.awaits_label:
            compiled.awaits_label_until = None
        else:
            compiled.awaits_label_until = until = compiled.awaits_label_until or began + LABEL_WAIT_SECONDS
            if began < until:
                raise Postponed(until - began)
        usage = watches.usage.apart_from(current) if policy and policy.reads_usage else {}

        up_to_date = True
        if policy and policy.expressions and not candidates.problem:
            up_to_date = await self._evaluate_cel(compiled, candidates)
        now = self._now()
        explain = partial(departures_of, clusters=watches.fleet.clusters, candidates=candidates.clusters, now=now)
        if not policy or compiled.problem or candidates.problem:
            return Plan(
                current=current,
                candidates=candidates,
                layout=preserve(placement, current, candidates.clusters),
                annotations=placement.metadata.annotations,
                departures=explain(listed - candidates.clusters.keys(), policy=None, verdicts={}),
                problem=compiled.problem or candidates.problem,
                deadline=compiled.valid_until,
            )

        verdicts = compiled.verdicts.known
        observed = inputs.observed(usage, verdicts, now)
        is_long = policy.is_costly or len(candidates.clusters) > _MANY_CANDIDATES
        selection = await compute(partial(schedule, policy, observed, self._metrics.step), in_thread=is_long)
        self._metrics.scheduling.observe(self._clock.monotonic() - began)
        layout = await compute(partial(lay_out, placement, policy, selection, current, now), in_thread=is_long)
        deadline = min(selection.deadline, layout.deadline) if up_to_date else now
        return Plan(
            current=current,
            candidates=candidates,
            layout=layout,
            annotations=annotations_for(placement, inputs.memory, selection),
            departures=explain(listed - listed_in(layout.decisions), policy=policy, verdicts=verdicts),
            selection=selection,
            cel_error=compiled.verdicts.error,
            deadline=deadline,
        )

    async def _evaluate_cel(self, compiled: _Compiled, candidates: Candidates) -> bool:
        """Returns False if some verdicts are outdated, as when clusters change faster than CEL can be evaluated."""
        try:
            with self._metrics.cel.time():
                up_to_date = await compiled.verdicts.update(candidates.clusters)
        except Misconfigured as error:
            compiled.policy, compiled.problem = None, str(error)
            if isinstance(error, WorkersLost):
                compiled.valid_until = self._now() + _LOST_RETRY_SECONDS
            return True
        if len(compiled.verdicts.known) < len(candidates.clusters):
            raise Postponed(0)
        return up_to_date

    def _now(self) -> float:
        return self._clock.now().timestamp()


class NamespaceLock:
    """Lets each namespace plan one costly Placement at a time. The others wait in the queue, and hold no worker."""

    def __init__(self, enqueue: Callable[[Key], None]) -> None:
        self._enqueue = enqueue
        self._busy: set[str] = set()
        self._waiting: dict[str, dict[Key, None]] = {}

    @contextmanager
    def try_acquire(self, key: Key) -> Iterator[bool]:
        """Yields False if another key holds the lock. This key is then enqueued when it is next in line."""
        namespace = key.namespace
        if namespace in self._busy:
            self._waiting.setdefault(namespace, {})[key] = None
            yield False
            return
        self._busy.add(namespace)
        try:
            yield True
        finally:
            self._busy.remove(namespace)
            self.withdraw(key)

    def withdraw(self, key: Key) -> None:
        """Takes a key out of the line. It may already have been woken, so the next waiter is woken too."""
        line = self._waiting.pop(key.namespace, {})
        line.pop(key, None)
        if line and key.namespace not in self._busy:
            del line[following := next(iter(line))]
            self._enqueue(following)
        if line:
            self._waiting[key.namespace] = line

    def retry_after(self, key: Key) -> float:
        """The seconds after which a waiter should try again, in case a key that was woken never takes the lock."""
        return _SECONDS_PER_WAITER * len(self._waiting[key.namespace])
