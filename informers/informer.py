"""One scope, mirrored into a store, with handlers that are told of each change."""

from __future__ import annotations

import heapq
import itertools
import random
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any, Generic

import anyio
import structlog
from msgspec.structs import force_setattr

from api.machinery.model import Key, ObjectMeta, R, Resource
from informers.client.client import Client, Write
from informers.client.decoding import SetAside
from informers.client.scope import Scope
from informers.clock import Clock, for_each_yielding
from informers.reflector import Reflector
from informers.store import Store

log = structlog.get_logger()

_RESYNC_SECONDS = 10 * 3600


@dataclass(frozen=True, slots=True)
class Change(Generic[R]):
    """`old` is None for an add, and `new` for a delete. `is_sync`: from the first list, or nothing differs."""

    old: R | None
    new: R | None
    is_sync: bool = False


@dataclass(frozen=True, slots=True)
class _AwaitedState:
    """A write whose resourceVersion the watch may never deliver, so its object is looked at instead."""

    shows: Callable[[], bool]
    finished_at: float
    arrived: Callable[[], None]


class Informer(Generic[R]):
    """For one event the store, its indexes and then the handlers are updated with no await between them."""

    def __init__(self, client: Client, scope: Scope[R], clock: Clock) -> None:
        self.scope = scope
        self.store = Store(scope.resource)
        self.reflector = Reflector(client, scope, self, clock)
        self.synced = False
        """The first list, or the news that the kind is absent, is stored and every handler has had it."""
        self.transform: Callable[[R], R] = lambda obj: obj
        """Applied to each object before it is stored."""
        self._handlers: list[Callable[[Change[R]], None]] = []
        self._unreadable_handlers: list[Callable[[SetAside, bool], None]] = []
        self._state_handlers: list[Callable[[], None]] = []
        self._state = (False, False, "")
        self._order = itertools.count()
        self._awaited_versions: list[tuple[int, int, float, Callable[[], None]]] = []
        self._awaited_states: dict[Key, list[_AwaitedState]] = {}
        self._last_readable: dict[Key, R] = {}
        self._last_metadata = ObjectMeta()

    def on_change(self, handler: Callable[[Change[R]], None]) -> None:
        """A handler only works out keys and enqueues them. One that comes late first gets an add for each object.

        An object that becomes unreadable is not reported here, so that nothing takes it for deleted. When it
        is mended or deleted, `old` is its last readable version.
        """
        self._handlers.append(handler)
        for obj in self.store.all():
            self._call(handler, Change(None, obj, is_sync=True))

    def on_unreadable(self, handler: Callable[[SetAside, bool], None]) -> None:
        """Called with True for each version that is set aside, and with False when it is mended or deleted."""
        self._unreadable_handlers.append(handler)

    def on_state(self, handler: Callable[[], None]) -> None:
        """Called when the informer syncs, its kind comes or goes, or the server begins or ceases to refuse it."""
        self._state_handlers.append(handler)

    async def run(self) -> None:
        async with anyio.create_task_group() as tasks:
            tasks.start_soon(self.reflector.run)
            while True:
                await anyio.sleep(_RESYNC_SECONDS * random.uniform(0.9, 1.1))
                await for_each_yielding(self.store.keys(), self._resync)

    def await_write(self, write: Write, finished_at: float, arrived: Callable[[], None]) -> bool:
        """False if the store has this write already, or will never see it. Otherwise `arrived` is called later."""
        obj = write.object
        if self.reflector.listed_at > finished_at:
            return False
        version = int(obj.metadata.resource_version or 0)
        if _removes(write) and not self._shows_removal(write):
            shows: Callable[[], bool] = partial(self._shows_removal, write)
        elif write.deleted or version <= self.reflector.version:
            return False
        elif self.scope.covers(obj):
            heapq.heappush(self._awaited_versions, (version, next(self._order), finished_at, arrived))
            return True
        elif self.store.peek(obj.key) is None:
            return False
        else:  # It has left the scope, by this write or an earlier one, and will arrive as a delete.
            shows = partial(self._shows_departure, obj.key, version)
        self._awaited_states.setdefault(obj.key, []).append(_AwaitedState(shows, finished_at, arrived))
        return True

    # The rest is the reflector's sink.

    def prepare(self, item: R | SetAside) -> R | SetAside:
        """The stored object itself if nothing differs, so that a relist does not hold the whole cache twice."""
        if not isinstance(item, SetAside):
            item = self.transform(item)
        # Not by resourceVersion alone: after a restore from backup, one number can be given out twice.
        old = self.store.peek(item.key)
        if old is not None and old == item:
            return old
        self._share_with_last(item.metadata)
        return item

    async def replace(self, items: list[R | SetAside]) -> None:
        """Only what cannot mislead a reconcile is done in turns. The differences are stored with no await.

        Half of them could show a state that never was, such as a cluster in neither of two decisions.
        """
        unchanged: list[Key] = []
        if self.synced:
            unchanged = self._store_differences(items)
        else:  # No controller runs on this store yet.
            await for_each_yielding(items, self._store)
            self.synced = True
        self._release_listed_writes()
        self.progressed()
        await for_each_yielding(unchanged, self._resync)

    def put(self, item: R | SetAside) -> None:
        item = self.prepare(item)
        if item is self.store.peek(item.key):
            self._resync(item.key)
        else:
            self._store(item)

    def delete(self, item: R | SetAside) -> None:
        self._remove(item.key)

    def progressed(self) -> None:
        while self._awaited_versions and self._awaited_versions[0][0] <= self.reflector.version:
            heapq.heappop(self._awaited_versions)[3]()
        if (state := (self.synced, self.reflector.absent, self.reflector.denied)) != self._state:
            self._state = state
            for handler in self._state_handlers:
                self._call(handler)

    def _share_with_last(self, metadata: ObjectMeta) -> None:
        """Objects of one scope tend to carry the same labels and finalizers, and one copy of those will do."""
        for name in ("labels", "annotations", "finalizers", "owner_references"):
            if getattr(metadata, name) == (last := getattr(self._last_metadata, name)):
                force_setattr(metadata, name, last)
        self._last_metadata = metadata

    def _store_differences(self, items: list[R | SetAside]) -> list[Key]:
        """Returns the keys of the other items."""
        listed = {item.key: item for item in items}
        for key in self.store.keys():  # noqa: SIM118 (a list)
            if key not in listed:
                self._remove(key)
        unchanged = []
        for key, item in listed.items():
            if item is self.store.peek(key):
                unchanged.append(key)
            else:
                self._store(item)
        return unchanged

    def _resync(self, key: Key) -> None:
        if (obj := self.store.peek(key)) is not None and not isinstance(obj, SetAside):
            self._notify(Change(obj, obj, is_sync=True))

    def _release_listed_writes(self) -> None:
        # After a restore from backup, a write that is waited for may never come.
        for key in list(self._awaited_states):
            self._settle(key)
        waiting, self._awaited_versions = self._awaited_versions, []
        for entry in waiting:
            _, _, finished_at, arrived = entry
            if finished_at < self.reflector.listed_at:
                arrived()
            else:
                heapq.heappush(self._awaited_versions, entry)

    def _store(self, item: R | SetAside) -> None:
        key = item.key
        old = self.store.peek(key)
        if old is not None and old.metadata.uid != item.metadata.uid:
            self._remove(key)
            old = None
        stored = self.store.put(item)
        if isinstance(stored, SetAside):
            log.error("cannot read an object", kind=self.scope.resource.api.kind, object=str(key), error=stored.error)
            if old is not None and not isinstance(old, SetAside):
                self._last_readable[key] = old
            self._notify_unreadable(stored, True)
        elif isinstance(old, SetAside):
            self._notify_unreadable(old, False)
            self._notify(Change(self._last_readable.pop(key, None), stored))
        else:
            self._notify(Change(old, stored, is_sync=not self.synced))
        self._settle(key)

    def _remove(self, key: Key) -> None:
        old = self.store.peek(key)
        self.store.remove(key)
        if isinstance(old, SetAside):
            self._notify_unreadable(old, False)
            old = self._last_readable.pop(key, None)
        if old is not None:
            self._notify(Change(old, None))
        self._settle(key)

    def _shows_removal(self, write: Write) -> bool:
        cached = self.store.peek(write.object.key)
        if cached is None or cached.metadata.uid != write.object.metadata.uid:
            return True
        return cached.metadata.deletion_timestamp is not None and (write.deleted or not cached.metadata.finalizers)

    def _shows_departure(self, key: Key, version: int) -> bool:
        return self.store.peek(key) is None or version <= self.reflector.version

    def _settle(self, key: Key) -> None:
        for awaited in self._awaited_states.pop(key, ()):
            if awaited.shows() or awaited.finished_at < self.reflector.listed_at:
                awaited.arrived()
            else:
                self._awaited_states.setdefault(key, []).append(awaited)

    def _notify(self, change: Change[R]) -> None:
        for handler in self._handlers:
            self._call(handler, change)

    def _notify_unreadable(self, item: SetAside, present: bool) -> None:
        for handler in self._unreadable_handlers:
            self._call(handler, item, present)

    def _call(self, handler: Callable[..., None], *arguments: Any) -> None:
        try:
            handler(*arguments)
        except Exception:
            log.exception("an informer's handler failed", kind=self.scope.resource.api.kind)


def _removes(write: Write) -> bool:
    """Dropping the last finalizer deletes too, and the reply then carries the old resourceVersion."""
    obj: Resource = write.object
    return write.deleted or (obj.deleting and not obj.metadata.finalizers)
