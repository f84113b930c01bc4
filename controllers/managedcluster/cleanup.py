"""A cluster's deletion. Its rights and the contents of its namespace go side by side, each under a finalizer."""

from __future__ import annotations

from datetime import timedelta

from api import Key, with_metadata
from api.cluster import ManagedCluster
from controllers.managedcluster.access import Access
from controllers.managedcluster.contents import Watches
from controllers.managedcluster.failures import Failures
from controllers.managedcluster.findings import report
from controllers.managedcluster.names import ACCESS_FINALIZER, RESOURCE_FINALIZER, WORK_FINALIZER
from controllers.managedcluster.settings import Settings
from controllers.managedcluster.sweep import SWEPT, Sweep
from informers import Unreadable
from manager import Setup


def _inputs(cluster: ManagedCluster) -> object:
    return cluster.deleting and (True, cluster.metadata.finalizers)


def _is_swept(cluster: ManagedCluster) -> bool:
    return RESOURCE_FINALIZER not in cluster.metadata.finalizers and SWEPT.is_in(cluster.status.conditions)


class Cleanup:
    def __init__(self, setup: Setup) -> None:
        self._client, self._clock, settings = setup.client, setup.clock, setup.settings(Settings)
        self._clusters = setup.reconciles(ManagedCluster, when=lambda old, new: _inputs(old) != _inputs(new))
        self._access: Access = Access(setup, self._has_work)
        watches = Watches.shared(setup)
        watches.listeners.append(self._wake)
        self._enqueue, self._works = setup.enqueue, watches.works
        self._sweep = Sweep(setup.client, watches.swept) if settings.gates.resource_cleanup else None
        self._unfinished: set[str] = set()
        """Clusters whose clean-up goes on even if they vanish. After a restart, their leftover rights tell."""

    async def reconcile(self, key: Key) -> None:
        cluster, name = self._clusters.get(key), key.name
        if cluster.deleting if cluster else await self._has_vanished(key):
            self._unfinished.add(name)
            if await self._clean_up(name, cluster):
                self._unfinished.discard(name)
        else:
            self._unfinished.discard(name)
            await self._release_work_binding(name)

    def _has_work(self, key: Key) -> bool:
        """False for nearly every cluster, whose rights and works then come and go without a run."""
        try:
            cluster, binding = self._clusters.get(key), self._access.work_binding(key.name)
        except Unreadable:
            return True
        return cluster is None or cluster.deleting or bool(binding and binding.deleting)

    def _wake(self, key: Key, after: timedelta) -> None:
        if self._has_work(key):
            self._enqueue(key, after=after)

    async def _has_vanished(self, key: Key) -> bool:
        """Works will be deleted on the strength of this, so the cache's word is not enough."""
        suspected = key.name in self._unfinished or self._access.has_traces_of(key.name)
        return suspected and await self._client.get(ManagedCluster, key) is None

    async def _clean_up(self, name: str, cluster: ManagedCluster | None) -> bool:
        """True if nothing is left to do. Otherwise the change that is waited for runs it again."""
        done = set()
        rights = await self._access.remove(name)
        with rights.noted():
            if await self._release_work_binding(name) and not rights and not await self._works.of(name):
                done.add(ACCESS_FINALIZER)
        contents = Failures()
        if self._sweep is None or (cluster and _is_swept(cluster)):
            done.add(RESOURCE_FINALIZER)
        else:
            finding, contents = await self._sweep.advance(name)
            if cluster and finding:
                cluster = await report(self._client, cluster, finding, self._clock.now())
            if finding == SWEPT:
                done.add(RESOURCE_FINALIZER)
        if cluster:
            kept = tuple(finalizer for finalizer in cluster.metadata.finalizers if finalizer not in done)
            await self._client.patch(cluster, with_metadata(cluster, finalizers=kept))
        rights.raise_any()
        contents.raise_any()
        return done == {ACCESS_FINALIZER, RESOURCE_FINALIZER}

    async def _release_work_binding(self, name: str) -> bool:
        """Lets a deleted binding go once the agent has no work left to release. True if we hold it no longer."""
        binding = self._access.work_binding(name)
        if binding is None or WORK_FINALIZER not in binding.metadata.finalizers:
            return True
        if not binding.deleting or await self._works.of(name):
            return False
        await self._client.remove_finalizer(binding, WORK_FINALIZER)
        return True
