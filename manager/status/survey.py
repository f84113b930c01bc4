"""Reads the kinds that the plug-ins report on, once or continuously, and shows them as text or JSON."""

from __future__ import annotations

import textwrap
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import datetime
from itertools import groupby, zip_longest
from typing import Any

import anyio
import click
from tabulate import tabulate

from api.core import Lease
from api.machinery.model import Json, Key, Resource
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
from manager.observability.logs import printable
from manager.operator import WATCHBILL
from manager.plugin.plugin import Health, Plugin, Report
from manager.status.selection import Selection

_LEADER = "leader"
_NOT_SERVED = "its CRD is not installed"
_FORBIDDEN = "listing is forbidden to you"
_REFRESH_SECONDS = 1
_LONGEST_DETAIL = 400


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

    def section(
        self, items: Sequence[Resource | SetAside], problem: str, now: datetime, *, failed: bool = False
    ) -> Section:
        rows = [(item.key, self._health(item, now)) for item in items]
        kind = self.report.kind.api
        namespace = (self.scope.namespace or "") if kind.namespaced and self.controller != _LEADER else ""
        return Section(self.controller, kind.kind, rows, problem, failed, self.if_none, namespace)

    def _health(self, item: Resource | SetAside, now: datetime) -> Health:
        if isinstance(item, SetAside):
            return Health("Unreadable", item.error, well=False)
        return self.report.assess(item, now)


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
        self._own_leases: list[Lease] = []
        """Those that the current round has read. They are the first subjects, and so are known to the others."""
        for name, plugin in plugins.items():
            if plugin.upstream_lease and not (selection.kind or selection.name):
                scope = Scope(AttributedLease, fields={"metadata.name": plugin.upstream_lease})
                self._subjects.append(_Subject(name, _UPSTREAM_LEASE, scope))
            reports = (report for report in plugin.reports if selection.includes(report.kind.api))
            self._subjects += (_Subject(name, report, selection.scope(report.kind)) for report in reports)

    async def once(self) -> list[Section]:
        """Lists each kind once. Raises ApiError if the server cannot be asked."""
        sections, self._own_leases = [], []
        for index, subject in enumerate(self._subjects):
            section = await self._list(subject)
            is_lease = subject.report in (_OWN_LEASE, _UPSTREAM_LEASE)
            if section.problem == _FORBIDDEN and not is_lease and _is_everywhere(subject.scope):
                at_home = replace(subject, scope=replace(subject.scope, namespace=self._home))
                if (narrower := await self._list(at_home)).problem != _FORBIDDEN:
                    self._subjects[index], section = at_home, narrower  # `follow` then watches what may be watched.
            sections.append(section)
        return self._shown(sections)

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

    async def _list(self, subject: _Subject) -> Section:
        try:
            return await self._section(subject, (await self._client.list(subject.scope)).items, "")
        except (TransportError, Unauthorized):
            raise
        except ApiError as error:
            expected = (
                _NOT_SERVED if isinstance(error, NotFound) else _FORBIDDEN if isinstance(error, Forbidden) else ""
            )
            return subject.section([], expected or str(error), self._clock.now(), failed=not expected)

    async def _section(self, subject: _Subject, items: Sequence[Resource | SetAside], problem: str) -> Section:
        """Of upstream's Leases it keeps those that a controller waits for."""
        now = self._clock.now()
        if subject.report is _OWN_LEASE:
            self._own_leases += (item for item in items if isinstance(item, Lease))
        if subject.report is not _UPSTREAM_LEASE:
            return subject.section(items, problem, now)
        held = (item for item in items if isinstance(item, AttributedLease) and item.is_held(now))
        rows = [(lease.key, health) for lease in held if (health := await self._wait_for(lease, now))]
        return replace(subject.section([], problem, now), rows=rows)

    async def _wait_for(self, lease: AttributedLease, now: datetime) -> Health | None:
        """Why a controller waits for this held Lease, if it does. A leader waits for every holder but itself."""
        if lease.is_held_by_other_than(self._operator, now):
            health = _upstream(lease, now)
        elif leader := await self._leader_other_than(lease.spec.holder_identity, now):
            health = _other_release(lease, leader)
        else:
            return None
        return None if await self._tenants.check(lease.metadata.namespace) else health

    async def _leader_other_than(self, holder: str, now: datetime) -> str:
        for own in self._own_leases:
            is_other = own.is_held(now) and own.spec.holder_identity != holder
            if is_other and not await self._tenants.check(own.metadata.namespace):
                return own.spec.holder_identity
        return ""

    def _shown(self, sections: Sequence[Section]) -> list[Section]:
        """Upstream's Lease is worth a section only while a controller waits for it."""
        pairs = zip(self._subjects, sections, strict=True)
        return [section for subject, section in pairs if section.rows or subject.report is not _UPSTREAM_LEASE]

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
                pairs, self._own_leases = zip(self._subjects, informers, strict=True), []
                sections = [await self._section(subject, _items(each), _problem(each)) for subject, each in pairs]
                show(self._shown(sections))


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


def as_json(sections: Sequence[Section]) -> Json:
    kinds = [
        {
            "controller": section.controller,
            "kind": section.kind,
            "namespace": section.namespace,
            "problem": section.problem,
            "objects": [{"namespace": key.namespace, "name": key.name, **vars(health)} for key, health in section.rows],
        }
        for section in sections
    ]
    return {"kinds": kinds}


def as_text(sections: Sequence[Section], *, most_rows: int | None, width: int) -> Iterator[str]:
    """Each kind is summed up by state. Of more than `most_rows` objects, only some that need a look are named."""
    for controller, group in groupby(sections, lambda section: section.controller):
        yield click.style(controller, bold=True)
        filled, empty = [], defaultdict(list)
        for section in group:
            if section.rows:
                filled.append(section)
            else:
                empty[section.problem or section.if_none + _where(section)].append(section.kind)
        for section in filled:
            yield from _kind(section, most_rows, width)
        yield from (printable(f"  {', '.join(kinds)}: {why}") for why, kinds in empty.items())


def _where(section: Section) -> str:
    return section.namespace and f" in {section.namespace}"


def _kind(section: Section, most_rows: int | None, width: int) -> Iterator[str]:
    states = Counter(health.state for _, health in section.rows).most_common()
    summary = ", ".join(f"{count:,} {state}" for state, count in states)
    yield printable(f"  {section.kind}{_where(section)}: {summary}" + (section.problem and f" ({section.problem})"))
    rows = sorted(section.rows, key=_rank)
    if most_rows is not None and len(rows) > most_rows:
        rows = [row for row in rows if not row[1].well or row[1].underway]
    if not rows:
        return
    named = sorted(_interleave_states(rows)[:most_rows], key=_rank)
    cells = [[printable(text) for text in (str(key), health.state, health.detail)] for key, health in named]
    room = max(width - 8 - sum(max(len(row[column]) for row in cells) for column in (0, 1)), 30)
    for row in cells:
        whole = most_rows is None or len(row[2]) <= _LONGEST_DETAIL
        row[2] = textwrap.fill(row[2] if whole else f"{row[2][:_LONGEST_DETAIL]}...", room)
    yield textwrap.indent(tabulate(cells, tablefmt="plain", disable_numparse=True), "    ")
    if left := len(rows) - len(cells):
        yield f"    and {left:,} more that are not well or not done; --all shows every object"


def _rank(row: tuple[Key, Health]) -> tuple[bool, bool, Key]:
    key, health = row
    return health.well, not health.underway, key


def _interleave_states(rows: Sequence[tuple[Key, Health]]) -> list[tuple[Key, Health]]:
    """Alternates between the states, so that a hundred objects in one state do not hide the only one in another."""
    by_state = defaultdict(list)
    for row in rows:
        by_state[row[1].state].append(row)
    return [row for turn in zip_longest(*by_state.values()) for row in turn if row]
