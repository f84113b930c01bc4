"""Makes a plan: finds the blockers, applies the files, runs the controllers until they settle, and sums up."""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from datetime import timedelta

import anyio

from api.machinery.conditions import abridged
from api.machinery.model import Key
from api.machinery.times import format_duration
from informers.auth.endpoint import Endpoint
from informers.client.client import Client
from informers.clock import Clock
from manager.controller.workers import Workers
from manager.manager import Manager
from manager.options import Options
from manager.plan import blockers
from manager.plan.apply import Applier
from manager.plan.dryrun import MOST_ROUNDS, DryRun, Outcome, settle
from manager.plan.files import Document
from manager.plan.output import Plan, net_changes
from manager.plan.takeover import TakeOver
from manager.plan.transport import OverlayTransport
from manager.plugin.plugin import PlannedWrite, Plugin, resolved

_FAILING_SECONDS = 10


def restarts(writes: Sequence[PlannedWrite]) -> Iterator[str]:
    """Describes the writes that would stop or restart Pods, whichever controller makes them."""
    for write in writes:
        if write.kind == "Pod" and write.action == "delete":
            yield f"The Pod {write.key} would be deleted."
        elif write.kind in ("DaemonSet", "Deployment") and write.before:
            if write.after is None:
                yield f"The Pods of {write.kind} {write.key} would stop."
            elif write.before["spec"]["template"] != write.after["spec"]["template"]:
                yield f"The Pods of {write.kind} {write.key} would restart."


class Planner:
    """Makes one Plan for a cluster. `account` is whose RBAC permissions to check, if not the caller's."""

    def __init__(
        self, plugins: Mapping[str, Plugin], endpoint: Endpoint, options: Options, account: Key | None, clock: Clock
    ) -> None:
        self._plugins, self._options, self._clock = plugins, options, clock
        self._transport = OverlayTransport(endpoint, clock)
        self._client = Client(self._transport)
        self._manager = Manager(plugins, self._transport, replace(options, leases=(), wait_for_upstream=False), clock)
        self._take_over = TakeOver(plugins, self._client, options, account)
        self._plan = Plan()
        self._unserved: set[str] = set()

    async def run(self, documents: Sequence[Document] = (), default_namespace: str = "default") -> Plan:
        """Makes the plan: of what `documents` would do, if any are given. Raises ApiError if the server is no use."""
        try:
            await self._client.request("GET", "/api")
            await self._take_over.examine(self._manager.settings, self._clock.now())
            runs = await self._take_snapshot()
            outcomes = await settle(runs)
            if documents:
                self._leave_out(outcomes)
                overlay, operator = self._transport.overlay, self._options.operator.name
                applier = Applier(overlay, self._client, self._plan, namespace=default_namespace, operator=operator)
                await applier.apply(documents)
                outcomes = await settle(runs)
        finally:
            await self._transport.drop_idle_connections()
        for name, outcome in outcomes.items():
            self._report(name, outcome)
        self._sum_up()
        if documents:  # The question is then what the files would do, and not how to migrate.
            self._plan.values = {}
        return self._plan

    async def _take_snapshot(self) -> list[DryRun]:
        """Fills the caches and ends their watches, so that from here on only the plan's own writes move them."""
        async with anyio.create_task_group() as tasks:
            tasks.start_soon(self._manager.informers.run)
            usable = [workers for workers in self._manager.workers.values() if await self._is_usable(workers)]
            tasks.cancel_scope.cancel()
        self._transport.feed(self._manager.informers)
        return [DryRun(workers, self._transport) for workers in usable]

    async def _is_usable(self, workers: Workers) -> bool:
        name, sources = workers.controller.name, workers.sources
        failing = await self._wait_for_lists(workers)
        if sources.usable:
            return True
        if absent := sources.absent():
            self._plan.unseen.append(f"{name} was not run, because {absent} is not served.")
            unserved = (each.scope.resource.api for each in self._manager.informers if each.reflector.absent)
            self._unserved.update(sources.required().intersection(kind.resource for kind in unserved))
        else:
            self._plan.errors.append(f"{name} was not run: {failing or sources.problem()}")
        return False

    async def _wait_for_lists(self, workers: Workers) -> str:
        """Waits for as long as the lists make progress. If one keeps failing instead, it returns why."""
        kinds = workers.sources.kinds()
        informers = [each for each in self._manager.informers if each.scope.resource.api.kind in kinds]
        while True:
            with anyio.move_on_after(1):
                await workers.sources.wait_until_settled()
                return ""
            for reflector in (each.reflector for each in informers if not each.synced):
                if not reflector.denied and reflector.errors > 1 and reflector.failing_for >= _FAILING_SECONDS:
                    return reflector.last_error

    def _leave_out(self, outcomes: Mapping[str, Outcome]) -> None:
        """Drops from the plan what the manager would do without the files, and notes how much that is."""
        overlay = self._transport.overlay
        changes, errors = len(net_changes(overlay.writes)), sum(len(each.failed) for each in outcomes.values())
        if changes or errors:
            self._plan.notes.append(
                f"Even without the files, the manager has changes to make ({changes}) or would meet errors ({errors})."
                " This plan starts from there, and a plan without -f shows them."
            )
        for found in (overlay.writes, overlay.unchecked, self._transport.unfollowed):
            found.clear()
        self._manager.events.take_unsent()

    def _report(self, name: str, outcome: Outcome) -> None:
        self._plan.unseen += [f"{name} {key}: {why}" for key, why in sorted(outcome.stuck.items())]
        self._plan.errors += [f"{name} {key}: {why}" for key, why in sorted(outcome.failed.items())]
        if outcome.unsettled:
            keys = abridged([str(key) for key in sorted(outcome.unsettled)], 5)
            self._plan.unseen.append(f"{name} had not settled after {MOST_ROUNDS} rounds, and would go on with {keys}.")
        if outcome.timers:
            after, key = min((after, key) for key, after in outcome.timers.items())
            first = format_duration(timedelta(seconds=math.ceil(after.total_seconds())))
            self._plan.unseen.append(
                f"{name} would set timers, {len(outcome.timers)} in all. The first, for {key}, ends in {first}."
            )

    def _sum_up(self) -> None:
        plan = self._plan
        self._take_over.fill_in(plan, blockers.missing_crds(self._unserved, self._plugins, self._options.operator))
        writes = self._transport.overlay.writes
        plan.changes = net_changes(writes)
        describers = [
            restarts,
            *(resolved(plugin.disruptions) for plugin in self._plugins.values() if plugin.disruptions),
        ]
        plan.disruptions = list(dict.fromkeys(line for describe in describers for line in describe(writes)))
        warnings = (
            f"{event.involved_object.kind} {event.involved_object.name}: {event.reason}: {event.message}"
            for event in self._manager.events.take_unsent()
            if event.type == "Warning"
        )
        plan.warnings = list(dict.fromkeys(warnings))
        plan.server_warnings = sorted(self._transport.warnings)
        for informer in self._manager.informers:
            kind = informer.scope.resource.api.kind
            plan.unseen += [f"{kind} {item.key} cannot be read: {item.error}" for item in informer.store.unreadable()]
        unchecked = self._transport.overlay.unchecked.items()
        plan.unseen += sorted(
            f"The server could not check {each.resource} {each.key}: {why}" for each, why in unchecked
        )
        plan.unseen += sorted(
            f"What follows from a write to {each.path} is unknown." for each in self._transport.unfollowed
        )
