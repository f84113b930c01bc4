"""Reconciles a cluster from its creation until its deletion begins."""

from __future__ import annotations

import structlog

from api import Finding, Key, replace
from api.cluster import ManagedCluster, ManagedClusterSet, Taint
from api.rbac import allow
from api.work import ManifestWork
from controllers.managedcluster.metrics import export_cluster_counts
from controllers.managedcluster.names import ACCESS_FINALIZER, DEFAULT_SET, REGISTER_GROUP
from controllers.managedcluster.namespaces import objects_in
from controllers.managedcluster.registration import decide
from controllers.managedcluster.registration.watches import Watches
from controllers.managedcluster.settings import Settings
from controllers.managedcluster.status import first_error, is_denied, with_finding
from informers import ApiError, Conflict
from manager import Batch, Setup

log = structlog.get_logger()


class Registration:
    """Writes a cluster's finalizers and taints, then its agent's RBAC permissions, and then its status."""

    def __init__(self, setup: Setup) -> None:
        self._client, self._clock, self._gates = setup.client, setup.clock, setup.settings(Settings).gates
        self._watches = Watches(setup)
        export_cluster_counts(setup.registry, self._watches.clusters)
        setup.needs(allow("update", REGISTER_GROUP, "managedclusters/accept"))  # Setting a `timeAdded` needs this.
        setup.uses(ManifestWork, "list")
        if self._gates.default_cluster_set:
            setup.uses(ManagedClusterSet, "join:create", names=[DEFAULT_SET])

    async def reconcile(self, key: Key) -> None:
        live, now = self._watches.clusters.get(key), self._clock.now()
        if live is None or live.deleting:
            self._watches.access.forget(key.name)
            return
        earlier, restored = self._watches.earlier_times.of(live), await self._is_restored(live)
        taints = decide.desired_taints(live, restored=restored)
        desired = decide.with_taints(decide.enrolled(live, self._gates, now), taints, earlier, now)
        try:
            cluster = await self._patch(live, desired, taints)
        except ApiError as error:
            if is_denied(live) and not isinstance(error, Conflict):
                await self._write_access_and_status(live)  # A webhook that is down must not keep a denied agent in.
            raise
        if restored:
            log.info("a cluster without status is held until its agent reports", cluster=key.name, cause="Restored")
        await self._write_access_and_status(cluster)

    async def _is_restored(self, cluster: ManagedCluster) -> bool:
        """A cluster that has no status, but has our finalizer or works, has been on a hub before."""
        return decide.may_be_restored(cluster) and (
            ACCESS_FINALIZER in cluster.metadata.finalizers
            or bool(await objects_in(self._client, ManifestWork, cluster.name))
        )

    async def _patch(self, live: ManagedCluster, desired: ManagedCluster, untimed: tuple[Taint, ...]) -> ManagedCluster:
        """Writes `desired`, if it differs. `untimed` are its taints before they got their times."""
        try:
            return await self._client.patch(live, desired)
        except ApiError as error:
            # While Open Cluster Management's mutating webhook is installed, it insists on setting the time itself.
            if error.code != 400 or "timeadded" not in str(error).lower():
                raise
            return await self._client.patch(live, replace(desired, spec=replace(desired.spec, taints=untimed)))

    async def _write_access_and_status(self, cluster: ManagedCluster) -> None:
        unchecked = self._watches.admission.is_missing() and not self._watches.access.is_granted(cluster.name)
        finding, batch = await self._write_access(cluster.name, decide.decide(cluster, unchecked=unchecked))
        before = cluster.status.conditions
        conditions = with_finding(before, finding, self._clock.now()) if finding else before
        undecodable = [item.key.name for item in self._watches.sets.unreadable()]
        namespaces = decide.managed_namespaces(cluster, self._watches.sets_of(cluster), undecodable)
        status = replace(cluster.status, conditions=conditions, managed_namespaces=namespaces)
        await self._client.patch_status(cluster, status)
        if finding and conditions != before:
            log.info("a cluster's acceptance has changed", reason=finding.reason)
        batch.raise_errors()

    async def _write_access(self, name: str, step: decide.Step) -> tuple[Finding | None, Batch]:
        """Carries out the step, and returns what the HubAccepted condition should become, if anything."""
        access = self._watches.access
        if step.action == "wait" or (step.action == "remove leftovers" and not access.has_traces_of(name)):
            return step.finding, Batch()
        if step.action != "grant":
            return step.finding, await (access.deny(name) if step.action == "deny" else access.remove(name))
        if (batch := await access.grant(name)).ok:
            return step.finding, batch
        return decide.not_accepted(cause) if (cause := first_error(batch)) else None, batch
