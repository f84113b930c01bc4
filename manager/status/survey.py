"""Reads the kinds that the plug-ins report on: once with lists, or continuously with informers."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import Any

import anyio

from api.core import Lease
from api.machinery.model import Key, Resource
from api.machinery.times import age
from informers.client.client import Client
from informers.client.decoding import SetAside
from informers.client.errors import ApiError, Forbidden, NotFound, TransportError, Unauthorized
from informers.client.scope import Scope
from informers.clock import Clock
from informers.informer import Informer
from informers.shared import SharedInformers
from manager.plugin.plugin import Plugin
from manager.plugin.reports import Health, Report

_NOT_SERVED = "its CRD is not installed"
_REFRESH_SECONDS = 1


@dataclass(frozen=True)
class Section:
    """The health of each object of one kind."""

    controller: str
    kind: str
    rows: list[tuple[Key, Health]]
    problem: str
    """Why there are no rows, or why they may be out of date."""
    failed: bool = False
    """The problem is the server's, and not a missing CRD or permission."""
    if_none: str = "none"


def _leader(lease: Lease, now: datetime) -> Health:
    spec = lease.spec
    if not spec.holder_identity or not spec.renew_time:
        return Health("Released", "no replica leads", well=False)
    if not lease.is_held(now):
        return Health("Expired", f"{spec.holder_identity} last renewed it {age(spec.renew_time, now)} ago", well=False)
    return Health("Held", f"by {spec.holder_identity}, for {age(spec.acquire_time or spec.renew_time, now)}")


@dataclass(frozen=True)
class _Subject:
    controller: str
    report: Report[Any]
    scope: Scope[Any]
    if_none: str = "none"

    def section(
        self, items: Sequence[Resource | SetAside], problem: str, now: datetime, *, failed: bool = False
    ) -> Section:
        rows = [(item.key, self._health(item, now)) for item in items]
        return Section(self.controller, self.report.kind.api.kind, rows, problem, failed, self.if_none)

    def _health(self, item: Resource | SetAside, now: datetime) -> Health:
        if isinstance(item, SetAside):
            return Health("Unreadable", item.error, well=False)
        return self.report.assess(item, now)


class Survey:
    """Reads the Leases and the reported kinds. A Lease with no namespace is looked for in all namespaces."""

    def __init__(self, plugins: Mapping[str, Plugin], leases: Sequence[Key], client: Client, clock: Clock) -> None:
        self._client, self._clock = client, clock
        self._subjects = [
            _Subject(
                "leader",
                Report(Lease, _leader),
                Scope(Lease, key.namespace or None, fields={"metadata.name": key.name}),
                f"no replica leads under the name {key}; see --leader-election-id",
            )
            for key in leases
        ]
        for name, plugin in plugins.items():
            self._subjects += (_Subject(name, report, Scope(report.kind)) for report in plugin.reports)

    async def once(self) -> list[Section]:
        """Lists each kind once. Raises ApiError if the server cannot be asked."""
        sections = []
        for subject in self._subjects:
            try:
                items, problem, failed = (await self._client.list(subject.scope)).items, "", False
            except (TransportError, Unauthorized):
                raise
            except ApiError as error:
                items, problem = [], _NOT_SERVED if isinstance(error, NotFound) else str(error)
                failed = not isinstance(error, NotFound | Forbidden)
            sections.append(subject.section(items, problem, self._clock.now(), failed=failed))
        return sections

    async def follow(self, show: Callable[[list[Section]], None]) -> None:
        """Calls `show` every second, for ever, once each kind has been listed or has failed."""
        shared = SharedInformers(self._client, self._clock)
        informers = [shared.declare(subject.scope) for subject in self._subjects]
        async with anyio.create_task_group() as tasks:
            tasks.start_soon(shared.run)
            while True:
                await anyio.sleep(_REFRESH_SECONDS)
                if not all(each.synced or each.reflector.failing_for or each.reflector.absent for each in informers):
                    continue
                now = self._clock.now()
                show(
                    [
                        subject.section([*informer.store.all(), *informer.store.unreadable()], _problem(informer), now)
                        for subject, informer in zip(self._subjects, informers, strict=True)
                    ]
                )


def _problem(informer: Informer[Any]) -> str:
    reflector = informer.reflector
    if reflector.absent:
        return _NOT_SERVED
    if reflector.failing_for:
        return (
            reflector.denied or f"this may be out of date: {reflector.last_error or 'the API server does not answer'}"
        )
    return ""
