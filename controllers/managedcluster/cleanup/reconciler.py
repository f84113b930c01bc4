"""A cluster's deletion. Its rights and the contents of its namespace go side by side, each under a finalizer."""

from __future__ import annotations

from datetime import timedelta

import structlog

from api import Key, with_metadata
from api.cluster import ManagedCluster
from controllers.managedcluster.access import Access
from controllers.managedcluster.cleanup.decide import SWEPT, Sweep
from controllers.managedcluster.contents import Watches
from controllers.managedcluster.failures import Failures
from controllers.managedcluster.names import ACCESS_FINALIZER, RESOURCE_FINALIZER, WORK_FINALIZER
from controllers.managedcluster.settings import Settings
from controllers.managedcluster.status import report
from informers import Change, Unreadable
from manager import Setup

log = structlog.get_logger()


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
        self._sweep = Sweep(setup.client, watches.swept, setup.registry) if settings.gates.resource_cleanup else None
        self._unfinished: set[str] = set()
        """Clusters whose clean-up goes on even if they vanish."""
        self._clusters.on_change(self._note_deletion)

    async def reconcile(self, key: Key) -> None:
        cluster, name = self._clusters.get(key), key.name
        if not (cluster.deleting if cluster else await self._has_vanished(key)):
            self._unfinished.discard(name)
            await self._release_work_binding(name)
        elif cluster or self._was_deleted(name):
            self._unfinished.add(name)
            if await self._clean_up(name, cluster):
                self._unfinished.discard(name)
        else:
            await self._revoke_only(name)

    def _note_deletion(self, change: Change[ManagedCluster]) -> None:
        if change.old and not change.new and self._access.has_traces_of(change.old.name):
            self._unfinished.add(change.old.name)

    def _was_deleted(self, name: str) -> bool:
        """Whether a missing cluster is known to have been on this hub. Otherwise a restore may not have reached it."""
        binding = self._access.work_binding(name)
        return name in self._unfinished or bool(binding and binding.deleting) or self._access.was_granted_here(name)

    async def _revoke_only(self, name: str) -> None:
        """Removes the agent's permissions, which return with the cluster, and leaves the namespace's contents."""
        if works := await self._works.of(name):
            log.warning(
                "works are kept though their cluster is missing; restore it, or delete its work RoleBinding",
                cluster=name,
                cause="ClusterMissing",
                works=len(works),
            )
        elif binding := self._access.work_binding(name):
            # The finalizer goes first, since a binding that lingered under it would pass for the sign of a deletion.
            await self._client.delete(await self._client.remove_finalizer(binding, WORK_FINALIZER))
        (await self._access.remove(name, keep_work_binding=True)).raise_any()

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
