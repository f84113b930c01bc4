"""The informer: it keeps a store equal to what a reflector delivers, and tells handlers of each change."""

from __future__ import annotations

import random
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any, Generic

import anyio
import structlog

from api.machinery.model import Key, R
from informers.client.client import Client
from informers.client.decoding import MetadataSharing, SetAside
from informers.client.scope import Scope
from informers.clock import Clock, for_each_yielding
from informers.reflector import Reflector
from informers.store import Store
from informers.writetracker import WriteTracker

log = structlog.get_logger()

_RESYNC_SECONDS = 10 * 3600


@dataclass(frozen=True, slots=True)
class Change(Generic[R]):
    """An add (`old` is None), update or delete (`new` is None), like the events in controller-runtime's `event`."""

    old: R | None
    new: R | None
    is_sync: bool = False
    """True if the object comes from the first list or from a resync."""


class Informer(Generic[R]):
    """Caches one scope and calls handlers on each change, like client-go's `SharedIndexInformer`.

    An event updates the store and its indexes and then calls the handlers, with no await in between.
    """

    def __init__(self, client: Client, scope: Scope[R], clock: Clock) -> None:
        self.scope = scope
        self.store = Store(scope.resource)
        self.reflector = Reflector(client, scope, self, clock)
        self.writes = WriteTracker(scope, self.store, self.reflector)
        self.synced = False
        """True once the first list is stored and handled, as in `HasSynced`. An absent kind has an empty list."""
        self.transform: Callable[[R], R] = lambda obj: obj
        """This function is applied to each object before it is stored."""
        self.independent: bool | None = None
        """True if every reader has declared that it may see a part of a relist. None until the first has declared."""
        self._handlers: list[Callable[[Change[R]], None]] = []
        self._unreadable_handlers: list[Callable[[SetAside, bool], None]] = []
        self._state_handlers: list[Callable[[], None]] = []
        self._state = (False, False, "")
        self._last_readable: dict[Key, R] = {}
        self._sharing = MetadataSharing()

    def on_change(self, handler: Callable[[Change[R]], None]) -> None:
        """Adds a handler, which should only enqueue keys. It first gets an add for each object that is cached.

        An object that becomes undecodable is not reported here, so that nothing takes it for deleted. When it
        is fixed or deleted, `old` is its last decodable version.
        """
        self._handlers.append(handler)
        for obj in self.store.all():
            self._notify([handler], Change(None, obj, is_sync=True))

    def on_unreadable(self, handler: Callable[[SetAside, bool], None]) -> None:
        """Calls `handler(item, True)` for an undecodable version, and with False once it is fixed or deleted."""
        self._unreadable_handlers.append(handler)

    def on_state(self, handler: Callable[[], None]) -> None:
        """Adds a handler for when the informer syncs, its kind comes or goes, or access is denied or restored."""
        self._state_handlers.append(handler)

    async def run(self) -> None:
        async with anyio.create_task_group() as tasks:
            tasks.start_soon(self.reflector.run)
            while True:
                await anyio.sleep(_RESYNC_SECONDS * random.uniform(0.9, 1.1))
                await for_each_yielding(self.store.keys(), self._resync)

    # The reflector calls the next five methods, which are its `Sink`.

    def prepare(self, item: R | SetAside) -> R | SetAside:
        """Stores an independent object as soon as a relist brings it, which spreads the work over the list's pages."""
        item = self._compacted(item)
        if self.independent and self.synced and item is not self.store.peek(item.key):
            self._store(item)
        return item

    async def replace(self, items: list[R | SetAside]) -> None:
        """Stores a complete list. Only the first list and the resync of unchanged objects yield to the event loop.

        A relist's changes are applied without yielding, so no reconcile sees half of them. That could be a state
        that never existed, such as a cluster in neither of two decisions. The exception is an `independent` informer,
        whose new and changed objects `prepare` has stored page by page. Only its deletions are left to apply here.
        """
        unchanged: list[Key] = []
        if self.synced:
            unchanged = self._store_differences(items)
        else:  # No controller runs on this store yet.
            await for_each_yielding(items, self._store)
            self.synced = True
        self.writes.listed()
        self.progressed()
        await for_each_yielding(unchanged, self._resync)

    def put(self, item: R | SetAside) -> None:
        item = self._compacted(item)
        if item is self.store.peek(item.key):
            self._resync(item.key)
        else:
            self._store(item)

    def delete(self, item: R | SetAside) -> None:
        self._remove(item.key)

    def progressed(self) -> None:
        self.writes.version_advanced()
        if (state := (self.synced, self.reflector.absent, self.reflector.denied)) != self._state:
            self._state = state
            self._notify(self._state_handlers)

    def _compacted(self, item: R | SetAside) -> R | SetAside:
        """Returns the stored object if nothing differs, so that a relist does not hold the whole cache twice."""
        if not isinstance(item, SetAside):
            item = self.transform(item)
        # Whole objects are compared, because after a restore from backup a resourceVersion can be given out twice.
        old = self.store.peek(item.key)
        if old is not None and old == item:
            return old
        self._sharing.share(item.metadata)
        return item

    def _store_differences(self, items: list[R | SetAside]) -> list[Key]:
        """Makes the store equal to `items`, and returns the keys of those that were unchanged."""
        # An unchanged item is the stored object itself. Finding it by identity is quick, and this cannot yield.
        stored = {id(self.store.peek(key)): key for key in self.store.keys()}  # noqa: SIM118 (a list)
        changed = {item.key: item for item in items if id(item) not in stored}
        unchanged = [stored.pop(id(item)) for item in items if id(item) in stored]
        for key in stored.values():
            if key not in changed:
                self._remove(key)
        for item in changed.values():
            self._store(item)
        return unchanged

    def _resync(self, key: Key) -> None:
        if (obj := self.store.peek(key)) is not None and not isinstance(obj, SetAside):
            self._notify(self._handlers, Change(obj, obj, is_sync=True))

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
            self._notify(self._unreadable_handlers, stored, True)
        elif isinstance(old, SetAside):
            self._notify(self._unreadable_handlers, old, False)
            self._notify(self._handlers, Change(self._last_readable.pop(key, None), stored))
        else:
            self._notify(self._handlers, Change(old, stored, is_sync=not self.synced))
        self.writes.object_changed(key)

    def _remove(self, key: Key) -> None:
        old = self.store.peek(key)
        self.store.remove(key)
        if isinstance(old, SetAside):
            self._notify(self._unreadable_handlers, old, False)
            old = self._last_readable.pop(key, None)
        if old is not None:
            self._notify(self._handlers, Change(old, None))
        self.writes.object_changed(key)

    def _notify(self, handlers: Iterable[Callable[..., None]], *arguments: Any) -> None:
        for handler in handlers:
            try:
                handler(*arguments)
            except Exception:
                log.exception("an informer's handler failed", kind=self.scope.resource.api.kind)
