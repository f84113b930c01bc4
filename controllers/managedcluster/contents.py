"""What is in the clusters' namespaces, for a clean-up that must go on while some kind cannot be listed."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from contextlib import suppress
from datetime import timedelta

from api import Key, Resource, metadata_only
from api.addon import ADD_ON_VERSIONS, ManagedClusterAddOn
from api.work import ManifestWork
from controllers.managedcluster.names import PRIORITY
from controllers.managedcluster.settings import Settings
from informers import Change, NotFound, Scope, SetAside
from manager import Setup

_SETTLE = timedelta(milliseconds=200)  # Objects that go together cost one look, and one new count in the status.
_POLL = timedelta(seconds=5)

Wake = Callable[[Key, timedelta], None]
"""Asks for another look at a cluster, after a time."""


def _inputs(obj: Resource | None) -> object:
    return obj and (obj.deleting, obj.metadata.finalizers, obj.metadata.annotations.get(PRIORITY))


class Contents:
    """The objects of one kind."""

    def __init__(self, setup: Setup, kind: type[Resource], wake: Wake, *, writes: str = "") -> None:
        self._client, self._wake, self.resource = setup.client, wake, kind.api.plural
        # Add-ons are cached with their status anyway, and everything else as metadata alone.
        versions: Sequence[type[Resource]] = ADD_ON_VERSIONS if kind is ManagedClusterAddOn else [metadata_only(kind)]
        self._caches = {metadata_only(each): setup.watches(each, optional=True, writes=writes) for each in versions}
        for cache in self._caches.values():
            cache.on_change(self._changed)
            cache.on_unreadable(lambda item, _: wake(Key("", item.key.namespace), _SETTLE))

    def _changed(self, change: Change[Resource]) -> None:
        if (obj := change.new or change.old) and _inputs(change.old) != _inputs(change.new):
            self._wake(Key("", obj.metadata.namespace), _SETTLE)

    async def any_in(self, namespace: str) -> bool:
        """The server is asked only while no cache is filled."""
        served = [cache for cache in self._caches.values() if cache.served]
        return any(cache.in_namespace(namespace) for cache in served) if served else bool(await self.of(namespace))

    async def of(self, namespace: str) -> list[Resource]:
        """Nothing if the kind is not served. What follows cannot be undone, so "none" is checked with the server."""
        served = {view: cache for view, cache in self._caches.items() if cache.served}
        for view, cache in (served or self._caches).items():
            unreadable = [item for item in cache.unreadable() if item.key.namespace == namespace]
            # A cache that is still being filled may lack the objects that must go first.
            found: list[Resource | SetAside] = [*cache.in_namespace(namespace), *unreadable] if served else []
            with suppress(NotFound):  # The version is not served, or the kind has no namespaces.
                if not found and (found := (await self._client.list(Scope(view, namespace))).items):
                    self._wake(Key("", namespace), _POLL)  # A watch that lacks them may not report their going.
                return [view(metadata=item.metadata) for item in found]
        return []


class Watches:
    """A controller waits for all that it watches, so these watches have one to themselves, which does nothing else."""

    def __init__(self, setup: Setup) -> None:
        settings = setup.settings(Settings)
        self.listeners: list[Wake] = []
        self.works = Contents(setup, ManifestWork, self._wake)
        kinds = settings.swept_kinds if settings.gates.resource_cleanup else ()
        self.swept = [Contents(setup, kind, self._wake, writes="delete") for kind in kinds]

    @classmethod
    def shared(cls, setup: Setup) -> Watches:
        """They belong to the first controller that asks."""
        return setup.once(cls)

    async def reconcile(self, key: Key) -> None:
        """It has no keys."""

    def _wake(self, key: Key, after: timedelta) -> None:
        for listener in self.listeners:
            listener(key, after)
