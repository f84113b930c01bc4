"""One pass over the install: who is in charge, the writes, and then the status."""

from __future__ import annotations

import dataclasses
from collections.abc import Sequence

from prometheus_client import Gauge

from api import Key, owned_by, replace
from api.hostpath import HostPathProvisioner, HostPathProvisionerSpec, PoolStatus, StoragePool
from controllers.hostpath.decide.served import Served, default_pool, lost_sites, served_pools
from controllers.hostpath.decide.workload import workload_of
from controllers.hostpath.desired.driver import served_by
from controllers.hostpath.desired.install import INSTALL, Install, the_install
from controllers.hostpath.desired.monitoring import READY_GAUGE
from controllers.hostpath.names import FINALIZER
from controllers.hostpath.rivals import Rivals
from controllers.hostpath.settings import Settings
from controllers.hostpath.status import (
    Facts,
    in_charge,
    is_downgrade,
    is_waiting,
    judge,
    news,
    next_status,
    readiness,
    some_of,
    unmounted_pools,
    user_names,
)
from controllers.hostpath.watches import Observed, PoolWatches
from controllers.hostpath.writes.batch import Ledger
from controllers.hostpath.writes.driver import DriverKeeper
from controllers.hostpath.writes.pools import PoolKeeper
from manager import Setup, own_image

_SUCCESSES = {"created": "CreateResourceSuccess", "updated": "UpdateResourceSuccess"}
_FAILURES = {"create": "CreateResourceFailed", "update": "UpdateResourceFailed"}


def _gist(resource: HostPathProvisioner) -> object:
    """All but messages, times and pools.

    A server error that reads differently each time must not defeat the backoff, nor the echo of a count the delay.
    """
    conditions = [(each.type, each.status, each.reason) for each in resource.status.conditions]
    metadata = replace(resource.metadata, resource_version="", generation=0)
    return metadata, resource.spec, replace(resource.status, conditions=(), storage_pool_statuses=()), conditions


def _matters(old: HostPathProvisioner, new: HostPathProvisioner) -> bool:
    return _gist(old) != _gist(new) or old.status.storage_pool_statuses != new.status.storage_pool_statuses


def _is_mounted(observed: Observed) -> bool:
    return bool(observed.mounters) or not all(job.deleting for job in observed.jobs)


class HostPathReconciler:
    """With a single key, every pass sees all that the one before it wrote, on whichever node or pool."""

    def __init__(self, setup: Setup) -> None:
        self._client, self._clock, self._events = setup.client, setup.clock, setup.events
        given, self._manager_namespace = setup.settings(Settings), setup.namespace
        self._settings = replace(
            given,
            namespace=given.namespace or setup.namespace,
            mounter_image=given.mounter_image or own_image(setup.environ),
        )
        self._resources = setup.watches(
            HostPathProvisioner,
            the_install,
            when=_matters,
            delay=lambda: self._watches.delay(),
            can_wait=lambda old, new: _gist(old) == _gist(new),
            writes="patch finalizers:update",
        )
        setup.always(INSTALL)
        self._watches = PoolWatches(setup, self._settings.namespace)
        self._pools = PoolKeeper(self._watches)
        self._driver = DriverKeeper(setup, self._settings.namespace, self._watches.delay)
        self._rivals = Rivals(setup, self._settings.namespace)
        self._served: tuple[object, Served] | None = None
        """The last answer of `served_pools`, after its inputs. It visits every node, so it is not repeated."""
        self._waiting = Gauge(
            "watchbill_hostpath_waiting",
            "1 while a pool is not ready, or a deletion or a change to a pool waits for Pods or Jobs.",
            registry=setup.registry,
        )
        self._ready = Gauge(
            READY_GAUGE, "1 if Available, 0 if not even Progressing, and -1 until known.", registry=setup.registry
        )
        self._ready.set(-1)

    async def reconcile(self, key: Key) -> None:
        resources, unreadable = self._resources.all(), self._resources.unreadable()
        # One that cannot be read keeps its place, so that no other takes over its install.
        active = in_charge([each.metadata for each in resources] + [each.metadata for each in unreadable])
        ledger = Ledger(self._client)
        if not active:
            await self._finish_forced_deletion(ledger)
        for resource in resources:
            if resource.name == active:
                await self._serve(resource, ledger)
        for resource in resources:
            if resource.name != active:
                await self._turn_away(resource, active)
        ledger.raise_errors()

    async def _serve(self, resource: HostPathProvisioner, ledger: Ledger) -> None:
        observed = self._watches.observe(default_pool(resource.spec))
        if rival := self._rivals.problem():
            self._events.warn_once(resource, "OtherNamespace", rival)
            resource = await self._refuse(resource, Facts(other_namespace=rival), observed, ledger)
        elif resource.deleting:
            resource = await self._take_down(resource, observed, ledger)
        else:
            resource = await self._bring_up(resource, observed, ledger)
        self._waiting.set(is_waiting(resource.status))
        if (ready := readiness(resource.status)) is not None:
            self._ready.set(ready)

    async def _bring_up(self, resource: HostPathProvisioner, observed: Observed, ledger: Ledger) -> HostPathProvisioner:
        resource = await self._client.add_finalizer(resource, FINALIZER)
        version, installed = self._settings.version, resource.status.observed_version
        if is_downgrade(installed, version):
            message = f"{installed} is installed, so nothing is changed while HOSTPATH_VERSION is {version}"
            self._events.warn_once(resource, "DowngradeRefused", message)
            # The one exception: a budget that nobody keeps would hold up drains for ever.
            await self._pools.guard.refuse_evictions(self._install(resource), observed, ledger)
            return resource
        if problem := resource.spec.problem():
            return await self._refuse(resource, Facts(spec_problem=problem), observed, ledger)

        install, served = self._serving(resource, observed)
        daemon_sets = await self._driver.converge(install, ledger)
        pools = await self._pools.converge(install, observed, daemon_sets[0], ledger)
        self._announce(resource, ledger)
        if ledger.conflict and not ledger.failures:
            return resource
        held = [site for site in observed.users if site.pool in served.postponed or site.node in served.held_nodes]
        facts = Facts(
            failures=[*map(str, ledger.failures), *pools.clashes],
            pool_problems=pools.problems,
            unbound_claims=pools.unbound_claims,
            unmounted_pools=unmounted_pools(install, pools.statuses),
            daemon_sets=[each for each in daemon_sets if each],
            users=user_names(observed.users, [*held, *pools.held]),
        )
        return await self._report(resource, facts, pools.statuses)

    async def _refuse(
        self, resource: HostPathProvisioner, facts: Facts, observed: Observed, ledger: Ledger
    ) -> HostPathProvisioner:
        await self._pools.guard.protect(self._install(resource), observed, ledger)
        return await self._report(resource, facts, resource.status.storage_pool_statuses)

    async def _take_down(
        self, resource: HostPathProvisioner, observed: Observed, ledger: Ledger
    ) -> HostPathProvisioner:
        """Each step is read off the cluster, so a restart goes on where the last process stopped."""
        install, _ = self._serving(resource, observed)
        users = user_names(observed.users, [site for site in observed.users if site.pool in install.leaving])
        lost = lost_sites(install.spec, resource.status, observed)
        # Judged on what was observed first. By now the cache may show a deletion, and not yet the Job before it.
        if not (users or lost or _is_mounted(observed)):
            await self._pools.guard.protect(install, observed, ledger)
            await self._driver.remove(install, ledger)
            self._announce(resource, ledger)
            return await self._client.remove_finalizer(resource, FINALIZER) if ledger.clean else resource

        driver = self._driver.live()
        frozen = resource.spec.problem() or is_downgrade(resource.status.observed_version, self._settings.version)
        await self._driver.keep_account(install, ledger)
        # The kubelet needs the driver to end a Pod that has one of its volumes. Where no Pod has, it need not roll.
        if driver is None or (users and not frozen):
            driver = (await self._driver.converge(install, ledger))[0]
        await self._pools.converge(install, observed, driver, ledger, lost)
        self._announce(resource, ledger)
        if ledger.conflict and not ledger.failures:
            return resource
        # With no pools in the status, no site counts as lost a second time.
        pools = resource.status.storage_pool_statuses if lost and ledger.failures else ()
        return await self._report(
            resource, Facts(deleting=True, failures=[*map(str, ledger.failures)], users=users), pools
        )

    async def _finish_forced_deletion(self, ledger: Ledger) -> None:
        """Someone has removed the finalizer by hand. The mounters have outlived the resource, and are retired now."""
        self._waiting.set(0)
        install, observed = self._install(None), self._watches.observe("")
        if _is_mounted(observed):
            await self._driver.keep_account(install, ledger)
            await self._pools.converge(install, observed, None, ledger)
        elif self._driver.has_stand_ins() and not observed.users and not self._rivals.problem():
            await self._driver.remove(install, ledger)

    async def _turn_away(self, resource: HostPathProvisioner, active: str) -> None:
        resource = await self._client.remove_finalizer(resource, FINALIZER)
        if not resource.deleting:
            await self._report(resource, Facts(displaced_by=active), ())

    async def _report(
        self, resource: HostPathProvisioner, facts: Facts, pools: tuple[PoolStatus, ...]
    ) -> HostPathProvisioner:
        old, version = resource.status, self._settings.version
        verdict = judge(facts, old.observed_version, version)
        resource = await self._client.patch_status(
            resource, next_status(old, verdict, version, pools, self._clock.now())
        )
        for warning, reason, message in news(old, verdict, version):
            (self._events.warning if warning else self._events.normal)(resource, reason, message)
        return resource

    def _announce(self, resource: HostPathProvisioner, ledger: Ledger) -> None:
        """One Event for all that a pass made. One for each mounter would use up the resource's allowance."""
        for action, subjects in ledger.done.items():
            if subjects:
                self._events.normal(resource, _SUCCESSES[action], f"{action.title()} {some_of(subjects, 16)}")
        for verb, reason in _FAILURES.items():
            # The subjects alone, because a server's error may read differently each time. The status has that.
            if failed := sorted(each.subject for each in ledger.failures if each.verb == verb):
                self._events.warn_once(resource, reason, f"Cannot {verb} {some_of(failed, 3)}")
            else:
                self._events.forget(resource.key, reason)

    def _serving(self, resource: HostPathProvisioner, observed: Observed) -> tuple[Install, Served]:
        driver = self._driver.live()
        running: Sequence[StoragePool] = served_by(driver) if driver else ()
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
            tokens=self._driver.dead_tokens(),
        )
