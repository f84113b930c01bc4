"""Read-your-writes: knowing when an informer's store shows a write that this process has made."""

from __future__ import annotations

import heapq
import itertools
from collections.abc import Callable
from functools import partial
from typing import Generic, NamedTuple

from api.machinery.model import Key, R
from informers.client.client import Write
from informers.client.scope import Scope
from informers.reflector import Reflector
from informers.store import Store


class _AwaitedState(NamedTuple):
    """A write whose resourceVersion the watch may never deliver, so the cached object is checked instead."""

    is_shown: Callable[[], bool]
    finished_at: float
    arrived: Callable[[], None]


class WriteTracker(Generic[R]):
    """Calls back when a write has reached one store. It does the job of kube-controller-manager's expectations."""

    def __init__(self, scope: Scope[R], store: Store[R], reflector: Reflector[R]) -> None:
        self._scope, self._store, self._reflector = scope, store, reflector
        self._order = itertools.count()
        self._by_version: list[tuple[int, int, float, Callable[[], None]]] = []  # A heap, lowest version first.
        self._by_key: dict[Key, list[_AwaitedState]] = {}

    def expect(self, write: Write, finished_at: float, arrived: Callable[[], None]) -> bool:
        """Returns False if the store has this write already, or never will. Otherwise `arrived` is called later."""
        obj = write.object
        if self._reflector.listed_at > finished_at:
            return False
        version = int(obj.metadata.resource_version or 0)
        # Dropping the last finalizer deletes the object too, and the reply then carries the old resourceVersion.
        removes = write.deleted or (obj.deleting and not obj.metadata.finalizers)
        if removes and not self._shows_removal(write):
            is_shown: Callable[[], bool] = partial(self._shows_removal, write)
        elif write.deleted or version <= self._reflector.version:
            return False
        elif self._scope.covers(obj):
            heapq.heappush(self._by_version, (version, next(self._order), finished_at, arrived))
            return True
        elif self._store.peek(obj.key) is None:
            return False
        else:  # The object has left the scope, by this write or an earlier one, and will arrive as a delete.
            is_shown = partial(self._shows_departure, obj.key, version)
        self._by_key.setdefault(obj.key, []).append(_AwaitedState(is_shown, finished_at, arrived))
        return True

    def object_changed(self, key: Key) -> None:
        for awaited in self._by_key.pop(key, ()):
            if awaited.is_shown() or awaited.finished_at < self._reflector.listed_at:
                awaited.arrived()
            else:
                self._by_key.setdefault(key, []).append(awaited)

    def version_advanced(self) -> None:
        while self._by_version and self._by_version[0][0] <= self._reflector.version:
            heapq.heappop(self._by_version)[3]()

    def listed(self) -> None:
        """A list ends the wait for all earlier writes, since after a restore from backup they may never arrive."""
        for key in list(self._by_key):
            self.object_changed(key)
        waiting, self._by_version = self._by_version, []
        for entry in waiting:
            _, _, finished_at, arrived = entry
            if finished_at < self._reflector.listed_at:
                arrived()
            else:
                heapq.heappush(self._by_version, entry)

    def _shows_removal(self, write: Write) -> bool:
        cached = self._store.peek(write.object.key)
        if cached is None or cached.metadata.uid != write.object.metadata.uid:
            return True
        return cached.metadata.deletion_timestamp is not None and (write.deleted or not cached.metadata.finalizers)

    def _shows_departure(self, key: Key, version: int) -> bool:
        return self._store.peek(key) is None or version <= self._reflector.version
