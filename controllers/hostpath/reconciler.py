"""One pass over the install: who is in charge, the writes, and then the status."""

from __future__ import annotations

from prometheus_client import Gauge

from api import Key, replace
from api.hostpath import HostPathProvisioner, PoolStatus
from api.model import owned_by
from controllers.hostpath.driverkeeper import DriverKeeper
from controllers.hostpath.install import INSTALL, Install, the_install
from controllers.hostpath.ledger import Ledger
from controllers.hostpath.monitoring import READY_GAUGE
from controllers.hostpath.names import FINALIZER
from controllers.hostpath.poolkeeper import PoolKeeper
from controllers.hostpath.settings import Settings
from controllers.hostpath.status import Facts, in_charge, is_downgrade, judge, news, next_status, readiness, some_of
from manager import Setup
from manager.image import own_image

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
            delay=lambda: self._pools.delay(),
            can_wait=lambda old, new: _gist(old) == _gist(new),
            writes="patch finalizers:update",
        )
        setup.always(INSTALL)
        self._pools = PoolKeeper(setup, self._settings.namespace)
        self._driver = DriverKeeper(setup, self._settings.namespace, self._pools)
        self._ready = Gauge(
            READY_GAUGE, "1 if Available, 0 if not even Progressing, and -1 until known.", registry=setup.registry
        )
        self._ready.set(-1)
        self._warned: set[tuple[str, str, str]] = set()
        """The warnings that still apply and that the status has no record of."""

    async def reconcile(self, key: Key) -> None:
        resources, unreadable = self._resources.all(), self._resources.unreadable()
        # One that cannot be read keeps its place, so that no other takes over its install.
        active = in_charge([each.metadata for each in resources] + [each.metadata for each in unreadable])
        ledger = Ledger(self._client)
        for resource in resources:
            if resource.name == active:
                await (self._take_down if resource.deleting else self._bring_up)(resource, ledger)
        for resource in resources:
            if resource.name != active:
                await self._turn_away(resource, active)
        ledger.raise_errors()

    async def _bring_up(self, resource: HostPathProvisioner, ledger: Ledger) -> None:
        resource = await self._client.add_finalizer(resource, FINALIZER)
        version, observed = self._settings.version, resource.status.observed_version
        if is_downgrade(observed, version):
            message = f"{observed} is installed, so nothing is changed while HOSTPATH_VERSION is {version}"
            self._warn_once(resource, {("DowngradeRefused", observed): message})
        elif problem := resource.spec.problem():
            resource = await self._report(resource, Facts(spec_problem=problem), resource.status.storage_pool_statuses)
        else:
            resource = await self._converge(resource, ledger)
        if (ready := readiness(resource.status)) is not None:
            self._ready.set(ready)

    async def _converge(self, resource: HostPathProvisioner, ledger: Ledger) -> HostPathProvisioner:
        install = self._install(resource)
        daemon_sets = await self._driver.converge(install, ledger)
        pools, clashes = await self._pools.converge(install, daemon_sets[0], ledger)
        self._announce(resource, ledger)
        if ledger.conflict and not ledger.failures:
            return resource
        facts = Facts(
            failures=[*map(str, ledger.failures), *clashes],
            unbound_claims=pools.unbound_claims,
            daemon_sets=[each for each in daemon_sets if each],
        )
        return await self._report(resource, facts, pools.statuses)

    async def _take_down(self, resource: HostPathProvisioner, ledger: Ledger) -> None:
        """Each step is read off the cluster, so a restart goes on where the last process stopped."""
        install = self._install(resource)
        if not await self._pools.retire_all(install, ledger):
            await self._driver.keep_account(install, ledger)
        else:
            await self._driver.remove(install, ledger)
            if ledger.clean:
                await self._client.remove_finalizer(resource, FINALIZER)
        self._announce(resource, ledger)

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
        failed = (each for each in ledger.failures if each.verb in _FAILURES)
        self._warn_once(resource, {(_FAILURES[each.verb], each.subject): str(each) for each in failed})

    def _warn_once(self, resource: HostPathProvisioner, warnings: dict[tuple[str, str], str]) -> None:
        """`warnings` are all that apply now, by reason and subject."""
        uid = resource.metadata.uid
        fresh: dict[str, list[str]] = {}
        for (reason, subject), message in warnings.items():
            if (uid, reason, subject) not in self._warned:
                fresh.setdefault(reason, []).append(message)
        for reason, messages in fresh.items():
            self._events.warning(resource, reason, some_of(messages, 3))
        self._warned = {(uid, *warning) for warning in warnings}

    def _install(self, resource: HostPathProvisioner) -> Install:
        return Install(
            owner=owned_by(resource),
            spec=resource.spec,
            settings=self._settings,
            manager_namespace=self._manager_namespace,
            tokens=self._driver.dead_tokens(),
        )
