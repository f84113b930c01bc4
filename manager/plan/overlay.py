"""The cluster as a plan sees it: what the server has, under the planned writes, which are kept in memory."""

from __future__ import annotations

import itertools
import re
from collections import defaultdict
from collections.abc import Awaitable, Callable, Iterator, Sequence
from dataclasses import dataclass, field
from uuid import uuid4

import anyio
import msgspec

from api.machinery.model import Json, Key
from api.machinery.times import format_time
from informers.client.errors import AlreadyExists, Conflict, NotFound
from informers.client.transport import Request
from informers.clock import Clock
from manager.plan.admission import Admission, parts_of, with_parts
from manager.plan.merge import merged
from manager.plan.ownership import ANY_KIND, fields_of, without_dropped
from manager.plan.resources import Address, Discovery
from manager.plugin.plugin import PlannedWrite

_FIRST_VERSION = 1 << 62  # No server has counted this far.
_MISSING = re.compile(r'"([^"]+)" not found')


@dataclass
class _Entry:
    """One object. None stands for its absence."""

    stored: Json | None
    """What the server had when the plan first asked."""
    current: Json | None
    managed_fields: Sequence[Json] = ()
    """Those of the stored object, which is kept without them."""
    applied: dict[str, Json] = field(default_factory=dict)
    """For an object that the plan has created: the fields of the last server-side apply to each subresource."""

    @property
    def on_server(self) -> Json | None:
        """The stored object, unless the plan has deleted it."""
        uids = {obj["metadata"]["uid"] if obj else None for obj in (self.stored, self.current)}
        return self.stored if len(uids) == 1 else None


class Overlay:
    """Carries out writes in memory once the server has accepted them as dry runs, and serves reads from the result.

    An object is read from the server only once, so what others write to it later cannot mix with the plan.
    `send` must make a dry run of each write. `observe` gets each version of an object, or None for its absence.
    """

    def __init__(
        self,
        send: Callable[[Request], Awaitable[bytes]],
        observe: Callable[[Address, Json | None], None],
        clock: Clock,
    ) -> None:
        self._send, self._observe, self._clock = send, observe, clock
        self.discovery = Discovery(lambda path: send(Request(method="GET", path=path)))
        self.admission = Admission(send, self.discovery, self._lacks_a_planned_object)
        self.unchecked = self.admission.unchecked
        self.writes: list[PlannedWrite] = []
        """Each write that changed something, in order."""
        self._entries: defaultdict[str, dict[Key, _Entry]] = defaultdict(dict)
        self._created_names: set[str] = set()
        self._locks = defaultdict[Address, anyio.Lock](anyio.Lock)
        self._versions = itertools.count(_FIRST_VERSION)

    async def get(self, address: Address) -> Json | None:
        async with self._locks[address]:
            return (await self._entry(address)).current

    async def stored(self, address: Address) -> Json | None:
        """The object as the server has it, without the planned writes."""
        async with self._locks[address]:
            return (await self._entry(address)).stored

    async def managed_fields(self, address: Address) -> Sequence[Json]:
        """The server's record of who has written which fields. An object that the plan has created has none."""
        async with self._locks[address]:
            entry = await self._entry(address)
            return entry.managed_fields if entry.on_server else ()

    def known(self, collection: Address) -> Iterator[tuple[Key, Json | None]]:
        """The objects of a resource that the plan has read or written, in any namespace."""
        return ((key, entry.current) for key, entry in self._entries[collection.resource].items())

    async def create(self, address: Address, obj: Json, author: str, query: str, *, by_apply: bool = False) -> Json:
        """Creates the object in this collection. `by_apply` says that a server-side apply does so."""
        address = address.at(Key(address.key.namespace, obj["metadata"].get("name", "")))
        async with self._locks[address]:
            entry = self._entries[address.resource].get(address.key)
            if entry and entry.current:
                raise AlreadyExists(f'{address.resource} "{address.key.name}" already exists', 409)
            created = await self.admission.create(address, obj, query, name_is_free=entry is not None)
            metadata = created["metadata"]
            if "uid" not in metadata:  # The server could not be asked.
                name = metadata.get("name") or metadata["generateName"] + uuid4().hex[:5]
                stamps = {"name": name, "uid": str(uuid4()), "generation": 1, "creationTimestamp": self._now()}
                created = _with_metadata(created, **stamps)
            address = address.at(Key(address.key.namespace, created["metadata"]["name"]))
            self._created_names.add(address.key.name)
            entry = self._entries[address.resource].setdefault(address.key, _Entry(None, None))
            entry.applied = {"": fields_of(obj)} if by_apply else {}
            self.writes.append(PlannedWrite(controller=author, before=None, after=created))
            return self._store(address, entry, created)

    async def update(self, address: Address, edit: Callable[[Json], Json], author: str, query: str) -> Json:
        """Changes the object, or the status if the address has a subresource. `edit` must not change its argument."""
        async with self._locks[address]:
            entry, current = await self._existing(address)
            desired = edit(current)
            _check_preconditions(address, current, desired.get("metadata", {}))
            updated = await self.admission.update(address, entry.on_server, current, desired, query)
            old, new = parts_of(current), parts_of(updated)
            if not (changed := [path for path in old | new if old.get(path) != new.get(path)]):
                return current
            is_spec = not address.subresource and any(not path.startswith("/metadata/") for path in changed)
            if is_spec and "generation" in current["metadata"]:
                updated = _with_metadata(updated, generation=current["metadata"]["generation"] + 1)
            self.writes.append(PlannedWrite(controller=author, before=current, after=updated))
            return self._store(address, entry, updated)

    async def merge(self, address: Address, request: Request, author: str, query: str) -> Json:
        """Carries out a server-side apply or a strategic merge patch.

        The server cannot do that for a planned object. There it is a plain merge, after an apply has removed the fields
        that the last one set and it does not.
        """
        async with self._locks[address]:
            entry, _ = await self._existing(address)
        parts = await self.admission.merged_by_server(request, entry.on_server) if entry.on_server else {}
        body, tracked = msgspec.json.decode(request.body), "apply-patch" in request.content_type and not entry.on_server
        owned = entry.applied.get(address.subresource, {}) if tracked else {}

        def edit(current: Json) -> Json:
            plain = merged({}, body, without_dropped(current, body, owned), ANY_KIND)
            return with_parts(plain, parts_of(plain) | parts)

        result = await self.update(address, edit, author, query)
        if tracked:
            entry.applied[address.subresource] = fields_of(body)
        return result

    async def delete(self, address: Address, options: Json, author: str) -> Json:
        """Deletes the object, or marks it while it has finalizers. No garbage collector deletes its dependents."""
        async with self._locks[address]:
            entry, current = await self._existing(address)
            _check_preconditions(address, current, options.get("preconditions", {}))
            if entry.on_server:
                await self.admission.delete(address, entry.on_server, options)
            if "deletionTimestamp" in current["metadata"] and current["metadata"].get("finalizers"):
                return current
            self.writes.append(PlannedWrite(controller=author, before=current, after=None))
            return self._store(address, entry, _with_metadata(current, deletionTimestamp=self._now()), deleting=True)

    def _store(self, address: Address, entry: _Entry, obj: Json, *, deleting: bool = False) -> Json:
        had_finalizers = entry.current and entry.current["metadata"].get("finalizers")
        is_due = deleting or (had_finalizers and "deletionTimestamp" in obj["metadata"])
        obj = _with_metadata(obj, resourceVersion=str(next(self._versions)))
        entry.current = None if is_due and not obj["metadata"].get("finalizers") else obj
        self._observe(address, entry.current)
        return obj

    async def _existing(self, address: Address) -> tuple[_Entry, Json]:
        entry = await self._entry(address)
        if entry.current is None:
            raise not_found(address)
        return entry, entry.current | {"apiVersion": address.api_version}

    async def _entry(self, address: Address) -> _Entry:
        entries = self._entries[address.resource]
        if address.key not in entries:
            try:
                stored = msgspec.json.decode(await self._send(Request(method="GET", path=address.at(address.key).path)))
            except NotFound:
                stored = None
            entries[address.key] = _Entry(stored, stored, stored["metadata"].pop("managedFields", ()) if stored else ())
            self._observe(address, stored)
        return entries[address.key]

    def _lacks_a_planned_object(self, refusal: str) -> bool:
        return not self._created_names.isdisjoint(_MISSING.findall(refusal))

    def _now(self) -> str:
        return format_time(self._clock.now())


def not_found(address: Address) -> NotFound:
    return NotFound(f'{address.resource} "{address.key.name}" not found', 404)


def _check_preconditions(address: Address, current: Json, expected: Json) -> None:
    for name in ("uid", "resourceVersion"):
        if expected.get(name) and expected[name] != current["metadata"][name]:
            raise Conflict(f"{current['kind']} {address.key} has changed: its {name} is not the expected one", 409)


def _with_metadata(obj: Json, **fields: object) -> Json:
    return obj | {"metadata": obj["metadata"] | fields}
