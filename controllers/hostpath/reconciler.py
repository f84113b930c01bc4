"""Reconciles the install: chooses the active HostPathProvisioner, observes, writes, and then reports its status."""

from __future__ import annotations

import dataclasses

from api import Key, abridged, owned_by, replace
from api.hostpath import HostPathProvisioner, HostPathProvisionerSpec, PoolStatus
from controllers.hostpath import status
from controllers.hostpath.decide.observed import Observed, active_resource
from controllers.hostpath.decide.served import Served, default_pool, lost_sites, served_pools, workload_of
from controllers.hostpath.desired.driver import served_by
from controllers.hostpath.desired.install import Install, RemadeAccounts
from controllers.hostpath.metrics import Metrics
from controllers.hostpath.names import FINALIZER
from controllers.hostpath.settings import Settings
from controllers.hostpath.status import Facts, is_downgrade, user_names
from controllers.hostpath.watches import Watches
from controllers.hostpath.writes.batch import Writes
from controllers.hostpath.writes.driver import DriverWriter
from controllers.hostpath.writes.pools import PoolWriter
from manager import Setup, own_image

_SUCCESSES = {"created": "CreateResourceSuccess", "updated": "UpdateResourceSuccess"}
_FAILURES = {"create": "CreateResourceFailed", "update": "UpdateResourceFailed"}


def _has_mounters_or_jobs(observed: Observed) -> bool:
    return bool(observed.mounters) or not all(job.deleting for job in observed.jobs)


class HostPathReconciler:
    """The controller has a single key, so each reconcile sees all that the last one wrote, on any node or pool."""

    def __init__(self, setup: Setup) -> None:
        self._client, self._clock, self._events = setup.client, setup.clock, setup.events
        given, self._manager_namespace = setup.settings(Settings), setup.namespace
        self._settings = replace(
            given,
            namespace=given.namespace or setup.namespace,
            mounter_image=given.mounter_image or own_image(setup.environ),
        )
        self._watches = Watches(setup, self._settings.namespace)
        self._driver = DriverWriter(self._watches, self._settings.namespace)
        self._pools = PoolWriter(self._watches)
        self._metrics = Metrics(setup.registry)
        self._served: tuple[object, Served] | None = None
        """The last inputs and result of `served_pools`, which visits every node and so is worth caching."""

    async def reconcile(self, key: Key) -> None:
        resources, undecodable = self._watches.resources.all(), self._watches.resources.unreadable()
        # An undecodable resource can still be the active one, so that no other takes over its install.
        active = active_resource([each.metadata for each in resources] + [each.metadata for each in undecodable])
        writes = Writes(self._client)
        if not active:
            await self._finish_forced_deletion(writes)
        for resource in resources:
            if resource.name == active:
                await self._reconcile_active(resource, writes)
        for resource in resources:
            if resource.name != active:
                await self._reject_duplicate(resource, active)
        writes.raise_errors()

    async def _reconcile_active(self, resource: HostPathProvisioner, writes: Writes) -> None:
        observed = self._watches.observe(default_pool(resource.spec))
        if other := self._watches.other_install():
            self._events.warn_once(resource, "OtherNamespace", other)
            resource = await self._refuse(resource, Facts(other_namespace=other), observed, writes)
        elif resource.deleting:
            resource = await self._finalize(resource, observed, writes)
        else:
            resource = await self._apply(resource, observed, writes)
        self._metrics.waiting.set(status.is_waiting(resource.status))
        if (ready := status.readiness(resource.status)) is not None:
            self._metrics.ready.set(ready)

    async def _apply(self, resource: HostPathProvisioner, observed: Observed, writes: Writes) -> HostPathProvisioner:
        """Installs or updates the driver and the pools. Returns the updated resource."""
        resource = await self._client.add_finalizer(resource, FINALIZER)
        version, installed = self._settings.version, resource.status.observed_version
        if is_downgrade(installed, version):
            message = f"{installed} is installed, so nothing is changed while HOSTPATH_VERSION is {version}"
            self._events.warn_once(resource, "DowngradeRefused", message)
            # Only the PodDisruptionBudgets are still updated, because a stale one would hold up drains for ever.
            await self._pools.refuse_evictions(self._install(resource), observed, writes)
            return resource
        if problem := resource.spec.problem():
            return await self._refuse(resource, Facts(spec_problem=problem), observed, writes)

        install, served = self._served_install(resource, observed)
        daemon_sets = await self._driver.converge(install, writes)
        pools = await self._pools.converge(install, observed, daemon_sets[0], writes)
        self._record_events(resource, writes)
        if writes.only_conflicts:
            return resource
        held = [site for site in observed.users if site.pool in served.postponed or site.node in served.held_nodes]
        facts = Facts(
            failures=[*writes.messages(), *pools.clashes],
            pool_problems=pools.problems,
            unbound_claims=pools.unbound_claims,
            unmounted_pools=status.unmounted_pools(install, pools.statuses),
            daemon_sets=[each for each in daemon_sets if each],
            users=user_names(observed.users, [*held, *pools.held]),
        )
        return await self._report(resource, facts, pools.statuses)

    async def _refuse(
        self, resource: HostPathProvisioner, facts: Facts, observed: Observed, writes: Writes
    ) -> HostPathProvisioner:
        """Reports why the spec is not applied. The pools that exist are still protected."""
        await self._pools.protect(self._install(resource), observed, writes)
        return await self._report(resource, facts, resource.status.storage_pool_statuses)

    async def _finalize(self, resource: HostPathProvisioner, observed: Observed, writes: Writes) -> HostPathProvisioner:
        """Takes the next step of a deletion. The step is read from the cluster, so a restart loses no progress."""
        install, _ = self._served_install(resource, observed)
        users = user_names(observed.users, [site for site in observed.users if site.pool in install.leaving])
        lost = lost_sites(install.spec, resource.status, observed)
        # Use `observed`: the live caches may show a mounter gone but not yet its clean-up Job, as if unmounted.
        if not (users or lost or _has_mounters_or_jobs(observed)):
            await self._pools.protect(install, observed, writes)
            await self._driver.remove(install, writes)
            self._record_events(resource, writes)
            return await self._client.remove_finalizer(resource, FINALIZER) if writes.ok else resource

        driver = self._watches.driver()
        frozen = resource.spec.problem() or is_downgrade(resource.status.observed_version, self._settings.version)
        await self._driver.keep_account(install, writes)
        # Pods with our volumes cannot end without the driver. Create it if it is gone, but update it only for them.
        if driver is None or (users and not frozen):
            driver = (await self._driver.converge(install, writes))[0]
        await self._pools.converge(install, observed, driver, writes, lost)
        self._record_events(resource, writes)
        if writes.only_conflicts:
            return resource
        # `lost_sites` reads these counts. Keep them only to retry a failed write, or it finds the same sites again.
        pools = resource.status.storage_pool_statuses if lost and writes.failures else ()
        return await self._report(resource, Facts(deleting=True, failures=writes.messages(), users=users), pools)

    async def _finish_forced_deletion(self, writes: Writes) -> None:
        """Retires the mounters that have outlived a resource whose finalizer someone removed by hand."""
        self._metrics.waiting.set(0)
        install, observed = self._install(None), self._watches.observe("")
        if _has_mounters_or_jobs(observed):
            await self._driver.keep_account(install, writes)
            await self._pools.converge(install, observed, None, writes)
        elif self._driver.has_stand_ins() and not observed.users and not self._watches.other_install():
            await self._driver.remove(install, writes)

    async def _reject_duplicate(self, resource: HostPathProvisioner, active: str) -> None:
        resource = await self._client.remove_finalizer(resource, FINALIZER)
        if not resource.deleting:
            await self._report(resource, Facts(displaced_by=active), ())

    async def _report(
        self, resource: HostPathProvisioner, facts: Facts, pools: tuple[PoolStatus, ...]
    ) -> HostPathProvisioner:
        old, version = resource.status, self._settings.version
        verdict = status.judge(facts, old.observed_version, version)
        resource = await self._client.patch_status(
            resource, status.next_status(old, verdict, version, pools, self._clock.now())
        )
        for warning, reason, message in status.events_for(old, verdict, version):
            (self._events.warning if warning else self._events.normal)(resource, reason, message)
        return resource

    def _record_events(self, resource: HostPathProvisioner, writes: Writes) -> None:
        """Records one Event for all that was written, since one for each mounter would hit the Event rate limit."""
        for action, subjects in writes.done.items():
            if subjects:
                self._events.normal(resource, _SUCCESSES[action], f"{action.title()} {abridged(subjects, 16)}")
        actions = [each.action.split(" ", 1) for each in writes.failures]
        for verb, reason in _FAILURES.items():
            # The Event names only the objects, since a server's error may vary each time. The status has the error.
            if failed := sorted(subject for tried, subject in actions if tried == verb):
                self._events.warn_once(resource, reason, f"Cannot {verb} {abridged(failed, 3)}")
            else:
                self._events.forget(resource.key, reason)

    def _served_install(self, resource: HostPathProvisioner, observed: Observed) -> tuple[Install, Served]:
        driver = self._watches.driver()
        running = served_by(driver) if driver else ()
        workload = workload_of(driver) if driver else None
        inputs = (resource.spec, resource.deleting, running, workload, observed)
        if not self._served or self._served[0] != inputs:
            self._served = (
                inputs,
                served_pools(resource.spec, running, observed, workload=workload, deleting=resource.deleting),
            )
        served = self._served[1]
        install = dataclasses.replace(
            self._install(resource),
            spec=served.spec,
            leaving=served.leaving,
            awaited=served.awaited,
            unrecorded=served.unrecorded,
        )
        return install, served

    def _install(self, resource: HostPathProvisioner | None) -> Install:
        return Install(
            owner=owned_by(resource) if resource and not resource.deleting else None,
            spec=resource.spec if resource else HostPathProvisionerSpec(),
            settings=self._settings,
            manager_namespace=self._manager_namespace,
            accounts=RemadeAccounts.among(self._watches.accounts.all()),
        )
