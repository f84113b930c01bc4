"""Reads the kinds that the plug-ins report on, once or continuously."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import datetime
from typing import Any, TypeVar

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
from manager.election.holders import AttributedLease
from manager.election.tenants import Tenants
from manager.operator import WATCHBILL
from manager.plugin.plugin import Health, Plugin, Report
from manager.status.selection import Selection

_L = TypeVar("_L", bound=Lease)

_LEADER = "leader"
_NOT_SERVED = "its CRD is not installed"
_FORBIDDEN = "listing is forbidden to you"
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
    namespace: str = ""
    """The only namespace that was read, if not all were."""


def _leader(lease: Lease, now: datetime) -> Health:
    spec = lease.spec
    if not spec.holder_identity or not spec.renew_time:
        return Health("Released", "no replica leads", well=False)
    if not lease.is_held(now):
        return Health("Expired", f"{spec.holder_identity} last renewed it {age(spec.renew_time, now)} ago", well=False)
    return Health("Held", f"by {spec.holder_identity}, for {age(spec.acquire_time or spec.renew_time, now)}")


def _upstream(lease: Lease, now: datetime) -> Health:
    detail = f"{lease.spec.holder_identity} holds the upstream operator's Lease: stop that operator to take over"
    return Health("Waiting for upstream", detail, well=False)


def _other_release(lease: Lease, leader: str) -> Health:
    """This counts as healthy, since two releases may share the controllers out, and no Lease says how."""
    detail = (
        f"{lease.spec.holder_identity}, another manager than the leader {leader}, holds the upstream operator's Lease."
        " If both releases enable this controller, the leader cannot run it"
    )
    return Health("Held by another release", detail)


_OWN_LEASE, _UPSTREAM_LEASE = Report(Lease, _leader), Report(Lease, _upstream)


@dataclass(frozen=True)
class _Subject:
    controller: str
    report: Report[Any]
    scope: Scope[Any]
    if_none: str = "none"

    def health(self, item: Resource | SetAside, now: datetime) -> Health:
        if isinstance(item, SetAside):
            return Health("Unreadable", item.error, well=False)
        return self.report.assess(item, now)


@dataclass(frozen=True)
class _Listing:
    """What was read of a subject. `problem` and `failed` are as in `Section`."""

    subject: _Subject
    at: datetime
    """When it was read, and so the time at which it is judged. A Lease could expire while the other kinds are read."""
    items: Sequence[Resource | SetAside] = ()
    problem: str = ""
    failed: bool = False

    def section(self, rows: list[tuple[Key, Health]]) -> Section:
        subject, kind = self.subject, self.subject.report.kind.api
        namespace = (subject.scope.namespace or "") if kind.namespaced and subject.controller != _LEADER else ""
        return Section(subject.controller, kind.kind, rows, self.problem, self.failed, subject.if_none, namespace)


class Survey:
    """Reads the Leases and the selected kinds. A Lease with no namespace is looked for in all namespaces.

    A kind that the user may not list everywhere is listed in `home`, the namespace of their context.
    `operator` is the name of our own program, whose leader may hold upstream's Leases.
    """

    def __init__(
        self,
        plugins: Mapping[str, Plugin],
        leases: Sequence[Key],
        client: Client,
        clock: Clock,
        *,
        selection: Selection = Selection(),  # noqa: B008 (frozen)
        home: str = "default",
        operator: str = WATCHBILL.name,
    ) -> None:
        self._client, self._clock, self._selection, self._home = client, clock, selection, home
        self._subjects = [
            _Subject(
                _LEADER,
                _OWN_LEASE,
                Scope(Lease, key.namespace or None, fields={"metadata.name": key.name}),
                f"no replica leads under the name {key} yet. If yours has another name, pass --leader-election-id",
            )
            for key in leases
            if not (selection.kind or selection.name)
        ]
        self._operator, self._tenants = operator, Tenants(client, clock)
        for name, plugin in plugins.items():
            if plugin.upstream_lease and not (selection.kind or selection.name):
                scope = Scope(AttributedLease, fields={"metadata.name": plugin.upstream_lease})
                self._subjects.append(_Subject(name, _UPSTREAM_LEASE, scope))
            reports = (report for report in plugin.reports if selection.includes(report.kind.api))
            self._subjects += (_Subject(name, report, selection.scope(report.kind)) for report in reports)

    async def once(self) -> list[Section]:
        """Lists each kind once. Raises ApiError if the server cannot be asked."""
        listings = []
        for index, subject in enumerate(self._subjects):
            listing = await self._list(subject)
            is_lease = subject.report in (_OWN_LEASE, _UPSTREAM_LEASE)
            if listing.problem == _FORBIDDEN and not is_lease and _is_everywhere(subject.scope):
                at_home = replace(subject, scope=replace(subject.scope, namespace=self._home))
                if (narrower := await self._list(at_home)).problem != _FORBIDDEN:
                    self._subjects[index], listing = at_home, narrower  # `follow` then watches what may be watched.
            listings.append(listing)
        return await self._sections(listings)

    def why_unanswered(self, sections: Sequence[Section]) -> str:
        """Why these sections do not answer what was asked. It is empty if they do, however unhealthy the objects."""
        if failed := [section.kind for section in sections if section.failed]:
            return f"the API server failed to list {', '.join(failed)}"
        if not sections:
            return "these controllers have no such kind to show"
        problems = {section.problem for section in sections if section.controller != _LEADER} or {sections[0].problem}
        if all(section.problem for section in sections) or (_FORBIDDEN in problems and "" not in problems):
            hint = ". If you have a namespace of your own, name it with -n" if not self._selection.namespace else ""
            return f"nothing could be read{hint if _FORBIDDEN in problems else ''}"
        if self._selection.name and not any(section.rows for section in sections):
            return f"found nothing under the name {Key(self._selection.namespace, self._selection.name)}"
        return ""

    async def _list(self, subject: _Subject) -> _Listing:
        try:
            items = (await self._client.list(subject.scope)).items
        except (TransportError, Unauthorized):
            raise
        except ApiError as error:
            expected = (
                _NOT_SERVED if isinstance(error, NotFound) else _FORBIDDEN if isinstance(error, Forbidden) else ""
            )
            return _Listing(subject, self._clock.now(), problem=expected or str(error), failed=not expected)
        return _Listing(subject, self._clock.now(), items)

    async def _sections(self, listings: Sequence[_Listing]) -> list[Section]:
        """Upstream's Lease is worth a section only while a controller waits for it."""
        own = [lease for each in listings if each.subject.report is _OWN_LEASE for lease in _held(each, Lease)]
        sections = []
        for listing in listings:
            subject, now = listing.subject, listing.at
            if subject.report is not _UPSTREAM_LEASE:
                sections.append(listing.section([(item.key, subject.health(item, now)) for item in listing.items]))
                continue
            held = _held(listing, AttributedLease)
            if rows := [(lease.key, health) for lease in held if (health := await self._wait_for(lease, own, now))]:
                sections.append(listing.section(rows))
        return sections

    async def _wait_for(self, lease: AttributedLease, own: Sequence[Lease], now: datetime) -> Health | None:
        """Why a controller waits for this held Lease, if it does. A leader waits for every holder but itself."""
        if lease.is_held_by_other_than(self._operator, now):
            health = _upstream(lease, now)
        elif leader := await self._leader_other_than(lease.spec.holder_identity, own):
            health = _other_release(lease, leader)
        else:
            return None
        return None if await self._tenants.check(lease.metadata.namespace) else health

    async def _leader_other_than(self, holder: str, own: Sequence[Lease]) -> str:
        for lease in own:
            if lease.spec.holder_identity != holder and not await self._tenants.check(lease.metadata.namespace):
                return lease.spec.holder_identity
        return ""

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
                pairs, now = zip(self._subjects, informers, strict=True), self._clock.now()
                listings = [_Listing(subject, now, _items(each), _problem(each)) for subject, each in pairs]
                show(await self._sections(listings))


def _held(listing: _Listing, kind: type[_L]) -> list[_L]:
    return [item for item in listing.items if isinstance(item, kind) and item.is_held(listing.at)]


def _is_everywhere(scope: Scope[Any]) -> bool:
    return scope.resource.api.namespaced and scope.namespace is None


def _items(informer: Informer[Any]) -> list[Resource | SetAside]:
    return [*informer.store.all(), *informer.store.unreadable()]


def _problem(informer: Informer[Any]) -> str:
    reflector = informer.reflector
    if reflector.absent:
        return _NOT_SERVED
    if reflector.failing_for:
        why = reflector.last_error or "the API server does not answer"
        if reflector.denied and not informer.synced:
            return _FORBIDDEN
        return reflector.denied or f"this may be out of date: {why}"
    return ""
