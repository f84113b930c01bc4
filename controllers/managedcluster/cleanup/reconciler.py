"""Reconciles a cluster that is being deleted, or that has vanished."""

from __future__ import annotations

import structlog

from api import Finding, Key, Resource, with_metadata
from api.cluster import ManagedCluster
from api.work import ManifestWork
from controllers.managedcluster.cleanup.contents import Contents
from controllers.managedcluster.cleanup.decide import Observed, Step, is_swept, next_step, next_to_go, remaining
from controllers.managedcluster.cleanup.watches import Watches
from controllers.managedcluster.metrics import swept_works
from controllers.managedcluster.names import ACCESS_FINALIZER, RESOURCE_FINALIZER, WORK_FINALIZER
from controllers.managedcluster.settings import Settings
from controllers.managedcluster.shared_writes import write_condition
from controllers.managedcluster.status import SWEPT, first_error
from manager import Batch, Setup

log = structlog.get_logger()

_WORKS_KEPT = "works are kept though their cluster is missing; restore it, or delete its work RoleBinding"


class Cleanup:
    """Removes the agent's RBAC permissions and empties the namespace, side by side and each under its own finalizer."""

    def __init__(self, setup: Setup) -> None:
        self._client, self._clock, self._events = setup.client, setup.clock, setup.events
        self._watches = Watches(setup)
        self._access = self._watches.access
        self._sweeps = setup.settings(Settings).gates.resource_cleanup
        if self._sweeps:
            self._swept_works = swept_works(setup.registry)

    async def reconcile(self, key: Key) -> None:
        observed, name = await self._observe(key), key.name
        with self._watches.contents_of(name) as contents:
            match next_step(observed):
                case Step.KEEP:
                    self._watches.unfinished.discard(name)
                    await self._release_work_binding(name, contents)
                case Step.REVOKE:
                    await self._revoke(name, contents)
                case Step.CLEAN_UP:
                    self._watches.unfinished.add(name)
                    if await self._clean_up(name, observed.cluster, contents):
                        self._watches.unfinished.discard(name)

    async def _observe(self, key: Key) -> Observed:
        cluster, name, unfinished = self._watches.clusters.get(key), key.name, self._watches.unfinished
        suspected = cluster is None and (name in unfinished or self._access.has_traces_of(name))
        # Works may be deleted because of this answer, so a cache miss is checked with the server.
        vanished = suspected and await self._client.get(ManagedCluster, key) is None
        return Observed(cluster=cluster, vanished=vanished, deleted_here=vanished and self._was_deleted(name))

    def _was_deleted(self, name: str) -> bool:
        binding, unfinished = self._access.work_binding(name), self._watches.unfinished
        return name in unfinished or bool(binding and binding.deleting) or self._access.was_granted_here(name)

    async def _revoke(self, name: str, contents: Contents) -> None:
        works, binding = await contents.of(ManifestWork), self._access.work_binding(name)
        if binding and works:
            if self._events.warn_once(binding, "ClusterMissing", _WORKS_KEPT):
                log.warning(_WORKS_KEPT, cluster=name, cause="ClusterMissing", works=len(works))
        elif binding:
            # The finalizer goes first, since `_was_deleted` would take a terminating binding for proof of a deletion.
            await self._client.delete(await self._client.remove_finalizer(binding, WORK_FINALIZER))
        (await self._access.remove(name, keep_work_binding=True)).raise_errors()

    async def _clean_up(self, name: str, cluster: ManagedCluster | None, contents: Contents) -> bool:
        """Returns True if nothing is left to do. Otherwise the change that it waits for enqueues the cluster again."""
        done, permissions, deletions = set(), await self._access.remove(name), Batch()
        with permissions.attempt():
            released = await self._release_work_binding(name, contents)
            if released and permissions.ok and not await contents.of(ManifestWork):
                done.add(ACCESS_FINALIZER)
        if not self._sweeps or (cluster and is_swept(cluster)):
            done.add(RESOURCE_FINALIZER)
        else:
            finding = await self._sweep(contents, deletions)
            if cluster and finding:
                cluster = await write_condition(self._client, cluster, finding, self._clock.now())
            if finding == SWEPT:
                done.add(RESOURCE_FINALIZER)
        if cluster:
            kept = tuple(finalizer for finalizer in cluster.metadata.finalizers if finalizer not in done)
            await self._client.patch(cluster, with_metadata(cluster, finalizers=kept))
        permissions.raise_errors()
        deletions.raise_errors()
        return done == {ACCESS_FINALIZER, RESOURCE_FINALIZER}

    async def _release_work_binding(self, name: str, contents: Contents) -> bool:
        """Lets a deleted work binding go once no work is left. Returns True if our finalizer no longer holds it."""
        binding = self._access.work_binding(name)
        if binding is None or WORK_FINALIZER not in binding.metadata.finalizers:
            return True
        if not binding.deleting or await contents.of(ManifestWork):
            return False
        await self._client.remove_finalizer(binding, WORK_FINALIZER)
        return True

    async def _sweep(self, contents: Contents, batch: Batch) -> Finding | None:
        """Deletes the objects that are next. Returns the Deleting condition, or None if a lost race left it unknown."""
        finding = None
        with batch.attempt():
            finding = await self._delete_next(contents, batch)
        return Finding(SWEPT.type, False, "DeletingError", cause) if (cause := first_error(batch)) else finding

    async def _delete_next(self, contents: Contents, batch: Batch) -> Finding:
        for kind in self._watches.swept:
            if objects := await contents.of(kind):
                await batch.attempt_each((obj for obj in next_to_go(objects) if not obj.deleting), self._delete)
                return remaining(kind.api.plural, objects)
        return SWEPT

    async def _delete(self, obj: Resource) -> None:
        if await self._client.delete(obj) and obj.api.resource == ManifestWork.api.resource:
            log.info("work deleted", cluster=obj.metadata.namespace, work=obj.name, cause="ClusterDeleted")
            self._swept_works.inc()
