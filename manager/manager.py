"""The manager: builds the controllers from their declarations, and starts and stops everything in order."""

from __future__ import annotations

import socket
from collections.abc import Awaitable, Callable, Mapping
from contextlib import AbstractAsyncContextManager, AsyncExitStack
from functools import partial
from uuid import uuid4

import anyio
import structlog
from anyio.abc import TaskGroup
from prometheus_client import ProcessCollector

from api.core import CustomResourceDefinition, Event, Lease
from api.machinery.model import Key, Model, R, Resource, metadata_only
from api.rbac import SubjectAccessReview, TokenReview
from informers.client.client import Client, Write
from informers.client.decoding import SetAside
from informers.client.errors import ConfigError
from informers.client.scope import Scope
from informers.client.transport import DryRunTransport, Transport
from informers.clock import Clock
from informers.informer import Informer
from informers.shared import SharedInformers
from manager.controller.expectations import OwnWrites
from manager.controller.reconcile import current_reconcile
from manager.controller.sources import Sources
from manager.controller.workers import Workers
from manager.controller.workqueue import WorkQueue
from manager.election.election import Election
from manager.election.lease import LeaseLock
from manager.events.recorder import EventSink, Recorder
from manager.observability.metrics import ControllerMetrics, Metrics, QueueMetrics, UnwellCount
from manager.observability.securemetrics import ScrapeAuthorizer, ServingCertificate
from manager.observability.servers import metrics_app, probes_app, serve
from manager.options import Options
from manager.plugin.permissions import Permissions
from manager.plugin.plugin import Controller, Plugin
from manager.plugin.reports import Report
from manager.plugin.settings import read_settings
from manager.plugin.setup import Setup, Shared
from manager.writes.writer import Writer

log = structlog.get_logger()

_FLUSH_SECONDS = 1


class Manager:
    """Constructing one connects to nothing, and raises ConfigError for whatever can be found wrong by then."""

    def __init__(self, plugins: Mapping[str, Plugin], transport: Transport, options: Options, clock: Clock) -> None:
        self._options, self._clock = options, clock
        self.identity = f"{socket.gethostname()}_{uuid4()}"
        self.permissions = Permissions()
        self.accounts: list[Resource] = []
        """What the plug-ins add to `watchbill rbac`."""
        self.registry = transport.registry
        self._metrics = Metrics(self.registry)
        self._transport = transport
        transport.current_share = lambda: run.controller if (run := current_reconcile.get()) else ""
        self.informers = SharedInformers(Client(self._transport), clock)
        self._election = Election([self._lock(key) for key in options.leases], clock, self._metrics.leading)
        self.events = EventSink(Client(self._transport, fence=self._election.fence), clock, self.registry)
        self._recorder = Recorder(self.events, "watchbill")
        self._stopping = False
        self._around_scrape: list[Callable[[], AbstractAsyncContextManager[None]]] = []
        self.workers: dict[str, Workers] = {}
        self._shared = Shared(
            client=Writer(self._transport, clock, fence=self._election.fence, on_write=self._note_write),
            clock=clock,
            informers=self.informers,
            permissions=self.permissions,
            registry=self.registry,
            namespace=options.namespace,
            environ=options.environ,
            identity="" if isinstance(transport, DryRunTransport) else self.identity,
        )
        self.settings = {
            name: read_settings(each.settings, options.flags, options.environ) for name, each in plugins.items()
        }
        for name, plugin in plugins.items():
            self._add_plugin(plugin, self.settings[name])
        for report in (report for plugin in plugins.values() for report in plugin.reports):
            self._export(report)
        self._declare_own_needs()

    async def run(self, stop: anyio.Event, on_failure: Callable[[], None] = lambda: None) -> None:
        """Returns after a clean stop. Raises, in a group, LeadershipLost or the error of a task that died.

        `on_failure` is called as soon as that happens, before the other tasks have ended.
        """
        try:
            async with AsyncExitStack() as stack:
                certificate = await self._serve(stack)
                async with anyio.create_task_group() as tasks:
                    if certificate:
                        tasks.start_soon(certificate.follow)
                    finished = anyio.Event()
                    tasks.start_soon(_expect, finished, on_failure)
                    await self._run_until(stop, tasks)
                    finished.set()
                    tasks.cancel_scope.cancel()
                with anyio.move_on_after(self._options.timing.request_timeout, shield=True):
                    await self._election.release()
        finally:
            await self._transport.drop_idle_connections()

    async def _run_until(self, stop: anyio.Event, tasks: TaskGroup) -> None:
        for service in (self._election.run, self.events.run, partial(self._metrics.measure_loop_lag, self._clock)):
            tasks.start_soon(service)
        informers = _start(tasks, self.informers.run)
        async with anyio.create_task_group() as work:
            standby = _start(work, partial(self._lead_when_elected, work))
            await stop.wait()
            log.info("stopping")
            self._stopping = True
            standby.cancel()
            for workers in self.workers.values():
                workers.stop()
            # The Lease is still renewed while the running reconciles use their grace period.
            work.cancel_scope.deadline = anyio.current_time() + self._options.graceful_shutdown.total_seconds()
        informers.cancel()
        if self._election.elected.is_set():
            self._announce("stopped leading")
            with anyio.move_on_after(_FLUSH_SECONDS):
                await self.events.flush()

    async def _lead_when_elected(self, work: TaskGroup) -> None:
        await self._election.elected.wait()
        log.info("starting the controllers", controllers=list(self.workers))
        self._announce("became leader")
        for informer in self.informers:
            for item in informer.store.unreadable():
                self._report_unreadable(informer, item, True)
        for workers in self.workers.values():
            work.start_soon(workers.run)

    async def _serve(self, stack: AsyncExitStack) -> ServingCertificate | None:
        options, certificate = self._options, None
        if options.probe_address:
            checks = {name: workers.sources.problem for name, workers in self.workers.items()}
            checks["shutdown"] = lambda: "the manager is stopping" if self._stopping else ""
            await stack.enter_async_context(serve(probes_app(checks), options.probe_address, "the probes"))
        if options.metrics_address:
            authorizer = None
            if options.metrics_secure:
                certificate = ServingCertificate(options.metrics_cert_path, self._clock)
                authorizer = ScrapeAuthorizer(Client(self._transport, timeout=10), self._clock)  # A standby's too.
            app = metrics_app(self.registry, authorizer, self._around_scrape)
            tls = certificate.context if certificate else None
            await stack.enter_async_context(serve(app, options.metrics_address, "the metrics", tls))
        return certificate

    def _add_plugin(self, plugin: Plugin, settings: Model) -> None:
        for controller in plugin.controllers(settings) if callable(plugin.controllers) else plugin.controllers:
            self._add_controller(controller, settings)
        if plugin.accounts:
            self.accounts.extend(plugin.accounts(settings, self._options.namespace))

    def _add_controller(self, controller: Controller, settings: Model) -> None:
        name = controller.name
        if name in self.workers:
            raise ConfigError(f"two controllers are named {name}")
        max_backoff = controller.max_backoff.total_seconds()
        queue = WorkQueue[Key](self._clock, QueueMetrics(self._metrics, name), max_backoff=max_backoff)
        sources, events = Sources(queue), Recorder(self.events, name)
        self.workers[name] = Workers(
            controller,
            controller.build(Setup(self._shared, settings, events, queue, sources)),
            queue=queue,
            sources=sources,
            own_writes=OwnWrites(self.informers, queue, self._clock),
            events=events,
            metrics=ControllerMetrics(self._metrics, name, controller.workers),
            clock=self._clock,
        )

    def _export(self, report: Report[R]) -> None:
        kind = report.kind.api
        if stores := [each.store for each in self.informers.of_kind(kind) if each.scope.resource is report.kind]:
            gauge = self._metrics.unwell.labels(kind.group, kind.kind)
            self._around_scrape.append(UnwellCount(report, stores, gauge, self._clock).taken_in_turns)

    def _lock(self, key: Key) -> LeaseLock:
        client = Client(self._transport, lane="election", timeout=self._options.timing.request_timeout)
        lock = LeaseLock(client, key, self.identity, self._options.timing, self._clock)
        watch = self.informers.declare(Scope(Lease, key.namespace, fields={"metadata.name": key.name}))
        watch.on_change(lambda change: lock.watched(change.new))
        self.permissions.grant_on(Lease.api, "get list watch create update", key.namespace, (key.name,))
        return lock

    def _declare_own_needs(self) -> None:
        self.informers.follow_crds()
        self.permissions.grant_on(CustomResourceDefinition.api, "list watch")
        self.permissions.grant_on(Event.api, "create patch")
        if self._options.metrics_secure:
            self.permissions.grant_on(TokenReview.api, "create")
            self.permissions.grant_on(SubjectAccessReview.api, "create")
        for informer in self.informers:
            informer.on_unreadable(partial(self._report_unreadable, informer))
        self.registry.register(self.informers)
        ProcessCollector(registry=self.registry)

    def _note_write(self, write: Write) -> None:
        if run := current_reconcile.get():
            run.writes.append((write, self._clock.monotonic()))

    def _announce(self, what: str) -> None:
        for lock in self._election.locks:
            self._recorder.normal(lock.seen, "LeaderElection", f"{self.identity} {what}")

    def _report_unreadable(self, informer: Informer[Resource], item: SetAside, present: bool) -> None:
        if present and self._election.elected.is_set():
            about = metadata_only(informer.scope.resource)(metadata=item.metadata)
            self._recorder.warning(about, "Unreadable", f"This object is ignored until it is corrected: {item.error}")


def _start(tasks: TaskGroup, job: Callable[[], Awaitable[None]]) -> anyio.CancelScope:
    """Starts a task that can be cancelled apart from its group."""
    scope = anyio.CancelScope()

    async def run() -> None:
        with scope:
            await job()

    tasks.start_soon(run)
    return scope


async def _expect(finished: anyio.Event, otherwise: Callable[[], None]) -> None:
    try:
        await finished.wait()
    finally:
        if not finished.is_set():
            otherwise()
