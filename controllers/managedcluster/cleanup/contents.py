"""The objects in a cluster's namespace: how the clean-up reads them, and how it waits for them to go.

A hub has tens of thousands of them and seldom deletes a cluster. So they are read from the server and not cached, and
a kind is watched only while some cluster waits for it.
"""

from __future__ import annotations

import asyncio
from collections.abc import Sequence
from datetime import timedelta

import anyio

from api import Key, Resource, metadata_only
from controllers.managedcluster.namespaces import objects_in
from informers import Client, Scope, follow_changes
from manager import Setup

_DEBOUNCE = timedelta(milliseconds=200)  # Objects that go together cause one reconcile, and one write of the status.


class Contents:
    """What one reconcile has read of one namespace. It lists each kind at most once."""

    def __init__(self, client: Client, namespace: str) -> None:
        self._client, self._namespace = client, namespace
        self.read: dict[type[Resource], list[Resource]] = {}

    async def of(self, kind: type[Resource]) -> list[Resource]:
        if kind not in self.read:
            self.read[kind] = await objects_in(self._client, kind, self._namespace)
        return self.read[kind]


class Waiters:
    """The clusters that wait for objects of one kind to go. A change to such an object enqueues its cluster."""

    def __init__(self, setup: Setup, kind: type[Resource]) -> None:
        self._client, self._clock, self._enqueue = setup.client, setup.clock, setup.enqueue
        self._scope = Scope(metadata_only(kind))
        self._waiting: dict[str, int] = {}
        """For each of those clusters, a hash of the objects that its last reconcile found."""
        self._anyone_waits, self._watching = asyncio.Event(), anyio.CancelScope()
        setup.uses(kind, "list watch")
        setup.task(f"watch {kind.api.api_version}/{kind.api.plural}", self._watch)

    def update(self, cluster: str, found: Sequence[Resource]) -> None:
        """Notes what a reconcile has found in the cluster's namespace. The cluster waits if there is anything."""
        before = self._waiting.pop(cluster, None)
        if found:
            self._waiting[cluster] = hash(tuple(obj.metadata.uid for obj in found))
            self._anyone_waits.set()
            if self._waiting[cluster] != before:  # The objects may have changed unheard, and `plan` has no watch.
                self._recheck(cluster)
        elif not self._waiting:
            self._anyone_waits.clear()
            self._watching.cancel()

    async def _watch(self) -> None:
        while True:
            await self._anyone_waits.wait()
            with anyio.CancelScope() as self._watching:
                if self._waiting:
                    await follow_changes(
                        self._client, self._scope, self._clock, changed=self._changed, missed=self._recheck_all
                    )

    def _changed(self, key: Key) -> None:
        if key.namespace in self._waiting:
            self._recheck(key.namespace)

    def _recheck_all(self) -> None:
        for cluster in self._waiting:
            self._recheck(cluster)

    def _recheck(self, cluster: str) -> None:
        self._enqueue(Key("", cluster), after=_DEBOUNCE)
