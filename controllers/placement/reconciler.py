"""One pass over a Placement: plan, write the decisions, write the status, and set the timer."""

from __future__ import annotations

from datetime import timedelta

from api import Key, with_metadata
from api.placement import Placement
from controllers.placement.binder import Binder
from controllers.placement.departures import report
from controllers.placement.inputs import Inputs, is_scheduled
from controllers.placement.metrics import Metrics
from controllers.placement.moments import NEVER
from controllers.placement.order import takes_several_writes
from controllers.placement.planner import Outcome, Planner, Unfinished
from controllers.placement.status import status_of, unfinished
from manager import Requeue, Setup

_LONGEST_TIMER = 3600  # Deadlines are times of day, and the queue's clock does not follow when that is set.


class PlacementReconciler:
    def __init__(self, setup: Setup) -> None:
        self._client, self._clock, self._events = setup.client, setup.clock, setup.events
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
        except Unfinished as retry:
            return Requeue(after=timedelta(seconds=retry.seconds))

        placement = await self._client.patch(placement, with_metadata(placement, annotations=outcome.annotations))
        if takes_several_writes(outcome.current, outcome.layout.decisions):
            placement = await self._client.patch_status(placement, unfinished(placement, self._clock.now()))
        await self._bind(placement, outcome)
        status = status_of(
            placement,
            outcome.reach,
            outcome.layout,
            outcome.selection,
            problem=outcome.problem,
            cel_error=outcome.cel_error,
            now=self._clock.now(),
        )
        await self._client.patch_status(placement, status)
        if outcome.deadline == NEVER:
            return None
        return Requeue(after=timedelta(seconds=min(outcome.deadline - self._clock.now().timestamp(), _LONGEST_TIMER)))

    async def _bind(self, placement: Placement, outcome: Outcome) -> None:
        """Reports the clusters that have left, even if a later write fails."""
        unlisted = set[str]()
        try:
            with self._metrics.bind.time():
                desired = outcome.layout.decisions
                await self._binder.bind(placement, outcome.current, desired, outcome.selection, unlisted.update)
        finally:
            departed = {name: cause for name, cause in outcome.departures.items() if name in unlisted}
            report(placement, departed, self._metrics, self._events)
