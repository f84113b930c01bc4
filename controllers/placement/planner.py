"""Works out what a pass should write, without ever holding up the event loop or another tenant for long."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial

import anyio
import anyio.to_thread

from api import Key
from api.placement import Placement, PlacementDecision
from controllers.placement.cel.verdicts import PROCESSES, Verdicts, WorkersLost
from controllers.placement.departures import Departure, departures_of
from controllers.placement.inputs import Inputs
from controllers.placement.layout import Layout, lay_out, listed_in, preserve
from controllers.placement.memory import annotations_for, recall
from controllers.placement.metrics import Metrics
from controllers.placement.moments import NEVER
from controllers.placement.policy import Misconfigured, Policy
from controllers.placement.reach import Reach, reach_of
from controllers.placement.scheduler import Selection, Situation, schedule
from controllers.placement.turns import Turns
from manager import Setup

_LOST_RETRY_SECONDS = 60
_LABEL_PATIENCE_SECONDS = 10  # No label comes if the managedcluster controller is off.


class Unfinished(Exception):
    """Nothing may be written yet. Run again after this many seconds at the latest."""

    def __init__(self, seconds: float) -> None:
        self.seconds = seconds


@dataclass(frozen=True, kw_only=True)
class Outcome:
    current: Sequence[PlacementDecision]
    reach: Reach
    layout: Layout
    annotations: dict[str, str]
    """The Placement's, with what it must remember."""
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
    def __init__(self, setup: Setup, inputs: Inputs, metrics: Metrics) -> None:
        self._inputs, self._metrics, self._clock = inputs, metrics, setup.clock
        self._compiled: dict[Key, _Compiled] = {}
        self._turns = Turns(setup.enqueue)
        self._processes = anyio.CapacityLimiter(PROCESSES)
        self._one_at_a_time = anyio.Lock()

    def forget(self, key: Key) -> None:
        self._compiled.pop(key, None)
        self._turns.leave(key)
        self._inputs.triggers.forget(key)

    async def plan(self, placement: Placement) -> Outcome:
        """Raises Unfinished."""
        compiled = self._compile(placement)
        costly = compiled.policy and (compiled.policy.expressions or compiled.policy.constraints)
        # Taking the lock lets the event loop run. Without it, all workers' passes could add up to one long stall.
        async with self._one_at_a_time:
            if not costly:
                self._turns.leave(placement.key)
                return await self._plan(placement, compiled)
        with self._turns.take(placement.key) as granted:
            if not granted:
                raise Unfinished(self._turns.patience(placement.key))
            return await self._plan(placement, compiled)

    def _compile(self, placement: Placement) -> _Compiled:
        compiled, version = self._compiled.get(placement.key), (placement.metadata.uid, placement.metadata.generation)
        if not compiled or compiled.version != version or compiled.valid_until <= self._now():
            self._compiled[placement.key] = compiled = _Compiled(placement, self._processes)
        return compiled

    async def _plan(self, placement: Placement, compiled: _Compiled) -> Outcome:
        inputs, policy, began = self._inputs, compiled.policy, self._clock.monotonic()
        current = inputs.decisions_of(placement.key)
        listed = listed_in(current)
        memory = recall(placement, listed, inputs.fleet.clusters)
        bound = inputs.bound_sets(placement.metadata.namespace)
        reach = reach_of(placement, bound, inputs.fleet, listed, has_default_set=inputs.has_default_set)
        inputs.triggers.reading(placement.key, reach.followed, policy)
        if not reach.awaits_label:
            compiled.awaits_label_until = None
        else:
            compiled.awaits_label_until = until = compiled.awaits_label_until or began + _LABEL_PATIENCE_SECONDS
            if began < until:
                raise Unfinished(until - began)
        balanced = policy and any(source == "Balance" for source, _ in policy.prioritizers)
        usage = inputs.usage.apart_from(current) if balanced else {}

        up_to_date = True
        if policy and policy.expressions and not reach.problem:
            up_to_date = await self._evaluate_cel(compiled, reach)
        now = self._now()
        explain = partial(departures_of, clusters=inputs.fleet.clusters, candidates=reach.candidates, now=now)
        if not policy or compiled.problem or reach.problem:
            return Outcome(
                current=current,
                reach=reach,
                layout=preserve(placement, current, reach.candidates),
                annotations=placement.metadata.annotations,
                departures=explain(listed - reach.candidates.keys(), policy=None, verdicts={}),
                problem=compiled.problem or reach.problem,
                deadline=compiled.valid_until,
            )

        verdicts = compiled.verdicts.known
        situation = Situation(
            candidates=reach.candidates.values(),
            now=now,
            held=memory.held,
            awaited=memory.awaited,
            usage=usage,
            verdicts=verdicts,
        )
        choose = partial(schedule, policy, situation, self._metrics.step)
        # Spreading over several constraints with thousands of values can take seconds.
        selection = await anyio.to_thread.run_sync(choose) if policy.constraints else choose()
        self._metrics.scheduling.observe(self._clock.monotonic() - began)
        layout = lay_out(placement, policy, selection, current, now)
        deadline = min(selection.deadline, layout.deadline) if up_to_date else now
        return Outcome(
            current=current,
            reach=reach,
            layout=layout,
            annotations=annotations_for(placement, memory, selection),
            departures=explain(listed - listed_in(layout.decisions), policy=policy, verdicts=verdicts),
            selection=selection,
            cel_error=compiled.verdicts.error,
            deadline=deadline,
        )

    async def _evaluate_cel(self, compiled: _Compiled, reach: Reach) -> bool:
        """False if some verdicts are on older versions, as when clusters change faster than they can be judged."""
        try:
            with self._metrics.cel.time():
                up_to_date = await compiled.verdicts.update(reach.candidates)
        except Misconfigured as error:
            compiled.policy, compiled.problem = None, str(error)
            if isinstance(error, WorkersLost):
                compiled.valid_until = self._now() + _LOST_RETRY_SECONDS
            return True
        if len(compiled.verdicts.known) < len(reach.candidates):
            raise Unfinished(0)
        return up_to_date

    def _now(self) -> float:
        return self._clock.now().timestamp()
