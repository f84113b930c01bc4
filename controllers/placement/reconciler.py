"""One pass over a Placement: plan, write the decisions, write the status, and set the timer."""

from __future__ import annotations

from datetime import timedelta

from api import Key
from controllers.placement.binder import Binder
from controllers.placement.inputs import Inputs, is_scheduled
from controllers.placement.metrics import Metrics
from controllers.placement.moments import NEVER
from controllers.placement.planner import Planner, Unfinished
from controllers.placement.status import status_of
from manager import Requeue, Setup

_LONGEST_TIMER = 3600  # Deadlines are times of day, and the queue's clock does not follow when that is set.


class PlacementReconciler:
    def __init__(self, setup: Setup) -> None:
        self._client, self._clock = setup.client, setup.clock
        self._inputs, self._metrics = Inputs(setup), Metrics(setup.registry)
        self._planner = Planner(setup, self._inputs, self._metrics)
        self._binder = Binder(self._inputs.decisions, setup.client, setup.events)

    async def reconcile(self, key: Key) -> Requeue | None:
        self._inputs.triggers.starting(key)
        placement = self._inputs.placements.get(key)
        if placement is None or not is_scheduled(placement):
            self._planner.forget(key)
            return None
        try:
            outcome = await self._planner.plan(placement)
        except Unfinished as unfinished:
            return Requeue(after=timedelta(seconds=unfinished.seconds))

        with self._metrics.bind.time():
            await self._binder.bind(placement, outcome.current, outcome.layout.decisions, outcome.selection)
        lost, now = outcome.selection.lost if outcome.selection else {}, self._clock.now()
        status = status_of(placement, outcome.reach, outcome.layout, lost=lost, problem=outcome.problem, now=now)
        await self._client.patch_status(placement, status)
        if outcome.deadline == NEVER:
            return None
        return Requeue(after=timedelta(seconds=min(outcome.deadline - self._clock.now().timestamp(), _LONGEST_TIMER)))
