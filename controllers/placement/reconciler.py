"""Reconciles one Placement: plans, writes the decisions, writes the status, and sets the timer."""

from __future__ import annotations

from datetime import timedelta

from api import Key, with_metadata
from api.placement import Placement
from controllers.placement.decide.layout import takes_several_writes
from controllers.placement.metrics import Metrics
from controllers.placement.planner import Plan, Planner, Postponed
from controllers.placement.status import is_scheduled, status_of, unfinished
from controllers.placement.watches import Watches
from controllers.placement.writes import Binder, report_departures
from manager import Requeue, Setup


class PlacementReconciler:
    """Keeps each Placement's PlacementDecisions and status up to date."""

    def __init__(self, setup: Setup) -> None:
        self._client, self._clock, self._events = setup.client, setup.clock, setup.events
        self._watches, self._metrics = Watches(setup), Metrics(setup.registry)
        self._planner = Planner(setup, self._watches, self._metrics)
        self._binder = Binder(self._watches.decisions, setup.client, setup.events)

    async def reconcile(self, key: Key) -> Requeue | None:
        self._watches.subscriptions.dequeued(key)
        placement = self._watches.placements.get(key)
        if placement is None or not is_scheduled(placement):
            self._planner.forget(key)
            return None
        try:
            plan = await self._planner.plan(placement)
        except Postponed as retry:
            return Requeue(after=timedelta(seconds=retry.seconds))

        placement = await self._client.patch(placement, with_metadata(placement, annotations=plan.annotations))
        if takes_several_writes(plan.current, plan.layout.decisions):
            placement = await self._client.patch_status(placement, unfinished(placement, self._clock.now()))
        await self._bind(placement, plan)
        status = status_of(
            placement, plan.candidates, plan.layout, plan.selection, plan.problem, plan.cel_error, now=self._clock.now()
        )
        await self._client.patch_status(placement, status)
        return Requeue.at(plan.deadline, self._clock)

    async def _bind(self, placement: Placement, plan: Plan) -> None:
        """Writes the decisions, and reports the clusters that have left them even if a later write fails."""
        unlisted = set[str]()
        try:
            with self._metrics.bind.time():
                desired = plan.layout.decisions
                await self._binder.bind(placement, plan.current, desired, plan.selection, unlisted.update)
        finally:
            departed = {name: cause for name, cause in plan.departures.items() if name in unlisted}
            report_departures(placement, departed, self._metrics, self._events)
