"""A cluster from its creation until it is deleted: finalizers, taints, acceptance and denial."""

from __future__ import annotations

from datetime import datetime

import structlog

from api import Key, condition_status, find_condition, format_time, replace, with_metadata
from api.cluster import AVAILABLE, HUB_ACCEPTED, SET_LABEL, ManagedCluster, ManagedClusterSet
from api.rbac import allow
from controllers.managedcluster.access import Access
from controllers.managedcluster.contents import Watches
from controllers.managedcluster.failures import Failures
from controllers.managedcluster.metrics import count_clusters
from controllers.managedcluster.names import (
    ACCESS_FINALIZER,
    DEFAULT_SET,
    REGISTER_GROUP,
    RESERVED_NAMES,
    RESOURCE_FINALIZER,
)
from controllers.managedcluster.registration.taints import (
    EarlierTimes,
    may_be_restored,
    wanted_taints,
    with_taints,
    write_taints,
)
from controllers.managedcluster.registration.watches import ManagedNamespaces
from controllers.managedcluster.settings import Gates, Settings
from controllers.managedcluster.status import Finding, is_held
from informers import ApiError, Conflict
from manager import Setup

log = structlog.get_logger()

AUTO_ACCEPTED = "open-cluster-management.io/automatically-accepted-on"
ACCEPTED = Finding(HUB_ACCEPTED, True, "HubClusterAdminAccepted", "The hub accepts this cluster's agent.")
DENIED = Finding(HUB_ACCEPTED, False, "HubClusterAdminDenied", "The hub no longer accepts this cluster's agent.")


def is_denied(cluster: ManagedCluster) -> bool:
    """Judged by state, so that a denial counts however far the acceptance got."""
    was_accepted = ACCESS_FINALIZER in cluster.metadata.finalizers or find_condition(
        cluster.status.conditions, HUB_ACCEPTED
    )
    return bool(was_accepted) and not cluster.spec.hub_accepts_client


def enrolled(cluster: ManagedCluster, gates: Gates, now: datetime) -> ManagedCluster:
    """With its finalizers, its set and, if that is automatic, its acceptance."""
    labels, annotations, finalizers = cluster.metadata.labels, cluster.metadata.annotations, cluster.metadata.finalizers
    if gates.default_cluster_set and not labels.get(SET_LABEL):
        labels = labels | {SET_LABEL: DEFAULT_SET}
    if gates.auto_approval and AUTO_ACCEPTED not in annotations:
        annotations = annotations | {AUTO_ACCEPTED: format_time(now)}
        cluster = replace(cluster, spec=replace(cluster.spec, hub_accepts_client=True))
    if gates.resource_cleanup and RESOURCE_FINALIZER not in finalizers:
        finalizers = (*finalizers, RESOURCE_FINALIZER)
    if (cluster.spec.hub_accepts_client or is_denied(cluster)) and ACCESS_FINALIZER not in finalizers:
        finalizers = (*finalizers, ACCESS_FINALIZER)
    return with_metadata(cluster, labels=labels, annotations=annotations, finalizers=finalizers)


def _error(cause: str) -> Finding:
    return Finding(HUB_ACCEPTED, False, "Error", cause, detailed=True)


def _inputs(cluster: ManagedCluster) -> object:
    """All that a reconcile reads. An agent's reports of capacity and claims are not among it."""
    metadata, status = cluster.metadata, cluster.status
    accepted = find_condition(status.conditions, HUB_ACCEPTED)
    return (
        (metadata.labels, metadata.annotations, metadata.finalizers, cluster.spec, status.managed_namespaces),
        (condition_status(status.conditions, AVAILABLE), is_held(cluster)),
        accepted and (accepted.status, accepted.reason),  # An error's message may differ on each retry.
    )


class Registration:
    def __init__(self, setup: Setup) -> None:
        self._client, self._clock, self._gates = setup.client, setup.clock, setup.settings(Settings).gates
        self._clusters = setup.reconciles(ManagedCluster, when=lambda old, new: _inputs(old) != _inputs(new))
        self._access = Access(setup)
        self._namespaces = ManagedNamespaces(setup, self._clusters)
        self._works, self._earlier_times = Watches.shared(setup).works, EarlierTimes()
        self._clusters.on_change(self._earlier_times.follow)
        count_clusters(setup.registry, self._clusters)
        setup.needs(allow("update", REGISTER_GROUP, "managedclusters/accept"))  # It is what allows a `timeAdded`.
        if self._gates.default_cluster_set:
            setup.uses(ManagedClusterSet, "join:create", names=[DEFAULT_SET])

    async def reconcile(self, key: Key) -> None:
        live, now = self._clusters.get(key), self._clock.now()
        if live is None or live.deleting:
            self._access.forget(key.name)
            return
        earlier, restored = self._earlier_times.of(live), await self._is_restored(live)
        taints = wanted_taints(live, restored=restored)
        changed = with_taints(enrolled(live, self._gates, now), taints, earlier, now)
        try:
            cluster = await write_taints(self._client, live, changed, taints)
        except ApiError as error:
            if is_denied(live) and not isinstance(error, Conflict):
                await self._settle(live)  # A webhook that is down must not keep a denied agent in.
            raise
        if restored:
            log.info("a cluster without status is held until its agent reports", cluster=key.name, cause="Restored")
        await self._settle(cluster)

    async def _is_restored(self, cluster: ManagedCluster) -> bool:
        """A cluster that has no status, but has our finalizer or works, has been on a hub before."""
        return may_be_restored(cluster) and (
            ACCESS_FINALIZER in cluster.metadata.finalizers or await self._works.any_in(cluster.name)
        )

    async def _settle(self, cluster: ManagedCluster) -> None:
        finding, failures = await self._apply_rights(cluster)
        before = cluster.status.conditions
        conditions = finding.put_in(before, self._clock.now()) if finding else before
        namespaces = self._namespaces.wanted_on(cluster)
        await self._client.patch_status(
            cluster, replace(cluster.status, conditions=conditions, managed_namespaces=namespaces)
        )
        if finding and conditions != before:
            log.info("a cluster's acceptance has changed", reason=finding.reason)
        failures.raise_any()

    async def _apply_rights(self, cluster: ManagedCluster) -> tuple[Finding | None, Failures]:
        """Also says what the condition should become, if anything."""
        name = cluster.name
        if not cluster.spec.hub_accepts_client and not is_denied(cluster):
            # Any rights are those of an earlier cluster of this name, whose finalizers someone removed.
            return None, await self._access.remove(name) if self._access.has_traces_of(name) else Failures()
        if name in RESERVED_NAMES:
            finding = DENIED if is_denied(cluster) else _error(f"the name {name} is reserved")
            return finding, await self._access.remove(name)
        if is_denied(cluster):
            return DENIED, await self._access.deny(name)
        if failures := await self._access.grant(name):
            return _error(failures.cause) if failures.cause else None, failures
        return ACCEPTED, failures
