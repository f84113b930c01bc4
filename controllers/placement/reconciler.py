"""One pass over a Placement: plan, write the decisions, write the status, and set the timer."""

from __future__ import annotations

from datetime import timedelta

from api import Key, with_metadata
from api.placement import Placement
from controllers.placement.decide import NEVER
from controllers.placement.decide.layout import takes_several_writes
from controllers.placement.metrics import Metrics
from controllers.placement.planner import Plan, Planner, Unfinished
from controllers.placement.status import is_scheduled, status_of, unfinished
from controllers.placement.watches import Watches
from controllers.placement.writes import Binder, report
from manager import Requeue, Setup

_LONGEST_TIMER = 3600  # Deadlines are times of day, and the queue's clock does not follow when that is set.


class PlacementReconciler:
    def __init__(self, setup: Setup) -> None:
        self._client, self._clock, self._events = setup.client, setup.clock, setup.events
        self._watches, self._metrics = Watches(setup), Metrics(setup.registry)
        self._planner = Planner(setup, self._watches, self._metrics)
        self._binder = Binder(self._watches.decisions, setup.client, setup.events)

    async def reconcile(self, key: Key) -> Requeue | None:
        self._watches.triggers.starting(key)
        placement = self._watches.placements.get(key)
        if placement is None or not is_scheduled(placement):
            self._planner.forget(key)
            return None
        try:
            plan = await self._planner.plan(placement)
        except Unfinished as retry:
            return Requeue(after=timedelta(seconds=retry.seconds))

        placement = await self._client.patch(placement, with_metadata(placement, annotations=plan.annotations))
        if takes_several_writes(plan.current, plan.layout.decisions):
            placement = await self._client.patch_status(placement, unfinished(placement, self._clock.now()))
        await self._bind(placement, plan)
        status = status_of(
            placement,
            plan.candidates,
            plan.layout,
            plan.selection,
            problem=plan.problem,
            cel_error=plan.cel_error,
            now=self._clock.now(),
        )
        await self._client.patch_status(placement, status)
        if plan.deadline == NEVER:
            return None
        return Requeue(after=timedelta(seconds=min(plan.deadline - self._clock.now().timestamp(), _LONGEST_TIMER)))

    async def _bind(self, placement: Placement, plan: Plan) -> None:
        """Reports the clusters that have left, even if a later write fails."""
        unlisted = set[str]()
        try:
            with self._metrics.bind.time():
                desired = plan.layout.decisions
                await self._binder.bind(placement, plan.current, desired, plan.selection, unlisted.update)
        finally:
            departed = {name: cause for name, cause in plan.departures.items() if name in unlisted}
            report(placement, departed, self._metrics, self._events)
