"""Where a watch event becomes a key: the informers that one controller reads, and what their changes enqueue."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from datetime import timedelta
from functools import partial
from typing import Any

import anyio

from api.machinery.model import Key, ObjectMeta, R, Resource
from informers.client.decoding import SetAside
from informers.informer import Change, Informer
from manager.controller.predicates import Trigger
from manager.controller.workqueue import LOW_PRIORITY, WorkQueue

STALE_AFTER = 120

Handler = Callable[[Change[R]], Iterable[Key | tuple[Key, timedelta]]]
"""Turns a change into keys, each perhaps with its own debounce. controller-runtime calls this an EventHandler."""


@dataclass
class _Source:
    informer: Informer[Any]
    optional: bool
    was_absent: bool = False

    def obstacle(self) -> str:
        reflector, resource = self.informer.reflector, self.informer.scope.resource.api.resource
        if reflector.denied:
            return reflector.denied
        if not self.informer.synced:
            return f"{resource} is not listed yet"
        return f"{resource} is not served" if reflector.absent and not self.optional else ""


class Sources:
    """One controller's informers with their handlers, and whether they are synced: controller-runtime's Sources."""

    def __init__(self, queue: WorkQueue[Key]) -> None:
        self._queue = queue
        self._sources: list[_Source] = []
        self._primary: Informer[Any] | None = None
        self._usable, self._paused = True, False
        self._changed = anyio.Event()
        self._always: set[Key] = set()

    @property
    def primary(self) -> type[Resource] | None:
        return self._primary.scope.resource if self._primary else None

    def primary_object(self, key: Key) -> Resource | None:
        """The object that a key stands for, unless it is gone or undecodable."""
        found = self._primary.store.peek(key) if self._primary else None
        return found if isinstance(found, Resource) else None

    @property
    def usable(self) -> bool:
        """Whether the workers may run: each informer is synced, permitted and served if need be."""
        return self._usable

    def pause(self, paused: bool) -> None:
        """Holds the workers, as while upstream leads. The controller stays ready, and keys are still queued."""
        self._paused = paused
        self._update()

    async def wait_until_usable(self) -> None:
        while not self._usable:
            await self._changed.wait()

    async def wait_until_settled(self) -> None:
        """Waits until the server has answered every informer, if only to refuse it."""
        while not all(each.informer.synced or each.informer.reflector.denied for each in self._sources):
            await self._changed.wait()

    def kinds(self) -> set[str]:
        return {source.informer.scope.resource.api.kind for source in self._sources}

    def required(self) -> set[str]:
        """The resources that must be served before the workers run."""
        return {source.informer.scope.resource.api.resource for source in self._sources if not source.optional}

    def absent(self) -> str:
        """The name of a required resource that is not served, or an empty string."""
        missing = (each.informer for each in self._sources if each.informer.reflector.absent and not each.optional)
        return next((informer.scope.resource.api.resource for informer in missing), "")

    def problem(self) -> str:
        """Why the controller is not ready, or an empty string."""
        for source in self._sources:
            if obstacle := source.obstacle():
                return obstacle
            if source.informer.reflector.failing_for >= STALE_AFTER:
                return f"the cache of {source.informer.scope.resource.api.resource} is stale"
        return ""

    def add(self, informer: Informer[Any], *, optional: bool) -> None:
        source = _Source(informer, optional)
        self._sources.append(source)
        self._usable = False
        informer.on_state(partial(self._state_changed, source))

    def always(self, key: Key) -> None:
        """Enqueues a key at the start, and whenever all keys are enqueued, whether or not it has an object."""
        self._always.add(key)
        self._queue.add(key, priority=LOW_PRIORITY)

    def enqueue_own(self, informer: Informer[R], trigger: Trigger[R]) -> None:
        """Enqueues the changed object's own key, like EnqueueRequestForObject."""
        if self._primary:
            raise ValueError("a controller reconciles one kind; declare further ones with `owns` or `watches`")
        self._primary = informer
        self._enqueue(informer, lambda obj: (obj.key,), trigger)
        informer.on_unreadable(lambda item, present: None if present else self._queue.add(item.key))

    def enqueue_owner(self, informer: Informer[R], trigger: Trigger[R]) -> None:
        """Enqueues the key of the changed object's controller, like EnqueueRequestForOwner."""
        if not (primary := self.primary):
            raise ValueError("declare the owner with `reconciles` before the kinds that it owns")

        def owner_of(metadata: ObjectMeta) -> Iterable[Key]:
            if (owner := metadata.controller) and owner.is_a(primary.api):
                yield Key(metadata.namespace if primary.api.namespaced else "", owner.name)

        self._enqueue(informer, lambda obj: owner_of(obj.metadata), trigger)
        informer.on_unreadable(lambda item, _: self._add_all(owner_of(item.metadata), 0))

    def enqueue_mapped(self, informer: Informer[R], keys: Callable[[R], Iterable[Key]], trigger: Trigger[R]) -> None:
        """Enqueues what `keys` gives for the changed object, like EnqueueRequestsFromMapFunc."""
        self._enqueue(informer, keys, trigger)
        self._enqueue_all_for_undecodable(informer)

    def enqueue_handled(self, informer: Informer[R], handler: Handler[R]) -> None:
        def changed(change: Change[R]) -> None:
            for item in handler(change):
                key, after = (item, timedelta()) if isinstance(item, Key) else item
                self._queue.add(key, priority=LOW_PRIORITY if change.is_sync else 0, after=after.total_seconds())

        informer.on_change(changed)
        self._enqueue_all_for_undecodable(informer)

    def _enqueue_all_for_undecodable(self, informer: Informer[R]) -> None:
        known: set[Key] = set()

        def unreadable(item: SetAside, present: bool) -> None:
            # An undecodable object cannot be mapped to keys, so all keys are enqueued when it appears or goes.
            if not present or item.key not in known:
                self.enqueue_everything()
            (known.add if present else known.discard)(item.key)

        informer.on_unreadable(unreadable)

    def enqueue_everything(self) -> None:
        self._add_all([*self._always, *(self._primary.store.keys() if self._primary else ())], LOW_PRIORITY)

    def _enqueue(self, informer: Informer[R], keys: Callable[[R], Iterable[Key]], trigger: Trigger[R]) -> None:
        def changed(change: Change[R]) -> None:
            if (delay := trigger.delay_for(change)) is not None:
                found = dict.fromkeys(key for obj in (change.old, change.new) if obj for key in keys(obj))
                self._add_all(found, LOW_PRIORITY if change.is_sync else 0, delay)

        informer.on_change(changed)

    def _add_all(self, keys: Iterable[Key], priority: int, delay: float = 0) -> None:
        for key in keys:
            self._queue.add(key, priority=priority, after=delay)

    def _state_changed(self, source: _Source) -> None:
        if source.informer.reflector.absent != source.was_absent:
            source.was_absent = not source.was_absent
            self.enqueue_everything()
        self._update()

    def _update(self) -> None:
        self._usable = not self._paused and not any(each.obstacle() for each in self._sources)
        self._changed.set()
        self._changed = anyio.Event()
