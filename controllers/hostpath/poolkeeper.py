"""Carries out the plan for the pools. It never changes or deletes a claim or a storage class."""

from __future__ import annotations

from datetime import timedelta
from typing import Any, NamedTuple

from api import LabelSelector, Resource, metadata_only
from api.hostpath import StoragePool
from api.model import R
from api.pods import Pod
from api.scheduling import HOSTNAME_LABEL, Node
from api.selectors import Requirement
from api.storage import PersistentVolumeClaim, StorageClass
from api.workloads import DaemonSet, Deployment, Job
from controllers.hostpath import pools
from controllers.hostpath.install import Install, the_install
from controllers.hostpath.ledger import Ledger, for_each
from controllers.hostpath.names import APP_LABEL, MANAGED_LABEL, MOUNTER_LABEL
from controllers.hostpath.plan import Fleet, Mounter, Plan, is_mounter, plan_pools
from controllers.hostpath.pools import Site
from controllers.hostpath.poolstatus import PoolReport, report_pools
from informers.errors import Unreadable
from informers.informer import Change
from manager import Cache, Children, Setup, adopt

_LEAST_DELAY, _DELAY_PER_OBJECT = timedelta(milliseconds=100), timedelta(milliseconds=0.5)
_NOT_MOUNTERS = LabelSelector(
    match_labels=APP_LABEL, match_expressions=(Requirement(key=MOUNTER_LABEL, operator="DoesNotExist"),)
)


def _hostname(node: Resource) -> str:
    return node.metadata.labels.get(HOSTNAME_LABEL) or node.name


def _pod_moved(old: Pod, new: Pod) -> bool:
    return (old.spec, old.deleting, old.metadata.controller) != (new.spec, new.deleting, new.metadata.controller)


def _as_found(live: R, wanted: R) -> R:
    return live


class _Rest(NamedTuple):
    """A pass that left nothing to do. It stands while drivers come and go on `nodes` and `inputs` stay equal."""

    inputs: object
    nodes: set[str]
    report: PoolReport


class PoolKeeper:
    def __init__(self, setup: Setup, namespace: str) -> None:
        self._nodes: Cache[Resource] = setup.watches(
            metadata_only(Node), the_install, delay=self.delay, when=lambda old, new: _hostname(old) != _hostname(new)
        )
        self._pods = setup.watches(
            Pod, the_install, delay=self.delay, namespace=namespace, labels=_NOT_MOUNTERS, when=_pod_moved
        )
        # With no selector: a claim that has lost its labels is still in use, and we may not put them back.
        self._claims = setup.owns(
            PersistentVolumeClaim, the_install, delay=self.delay, namespace=namespace, writes="create"
        )
        self._classes = setup.owns(StorageClass, the_install, writes="create")
        self._deployments: Children[Deployment] = setup.owns(
            Deployment, the_install, delay=self.delay, namespace=namespace
        )
        self._jobs = setup.owns(
            Job, the_install, delay=self.delay, namespace=namespace, labels=APP_LABEL | MANAGED_LABEL
        )
        self._changes = 0
        self._rest: _Rest | None = None
        for cache in (self._claims, self._classes, self._deployments, self._jobs):
            cache.on_change(self._count)
        self._checked_for: Install | None = None
        self._checked: dict[Site, tuple[str, str]] = {}
        """The hostname and resourceVersion with which each mounter was as wanted, so a pass need not build them all."""

    def delay(self) -> timedelta:
        """A pass visits every node and mounter, so on a larger cluster more changes must gather for each."""
        return max(_LEAST_DELAY, _DELAY_PER_OBJECT * (len(self._nodes) + len(self._deployments)))

    def mounters(self) -> list[Deployment]:
        return [each for each in self._deployments.all() if is_mounter(each)]

    async def converge(
        self, install: Install, driver: DaemonSet | None, ledger: Ledger
    ) -> tuple[PoolReport, list[str]]:
        """Also returns the clashes. `driver` is None if it could not be written."""
        by_name, fleet = {pool.name: pool for pool in install.spec.storage_pools}, self._fleet(driver)
        inputs = (install, self._changes, fleet.hostnames)
        if self._rest and self._rest.inputs == inputs and fleet.keeps_just(self._rest.nodes):
            return self._rest.report, []
        plan = plan_pools(by_name.values(), fleet)
        await for_each(plan.finished, ledger.delete)
        if driver:  # Otherwise it may go on serving a pool that has left the spec.
            await self._retire(install, plan, fleet, ledger)
        claims = await self._make_storage(install, [(by_name[site.pool], site.node) for site in plan.run], ledger)
        mounters = dict.fromkeys(plan.waiting) | await self._run_mounters(install, by_name, plan.run, fleet, ledger)
        report = report_pools(install.spec, mounters, claims)
        nodes = plan.steady_nodes(sum(pool.pvc_template is not None for pool in by_name.values()))
        self._rest = _Rest(inputs, nodes, report) if nodes and ledger.clean else None
        return report, plan.clashes

    async def retire_all(self, install: Install, ledger: Ledger) -> bool:
        """True once no mounter and no Job is left."""
        fleet = self._fleet(None)
        plan = plan_pools((), fleet)
        await for_each(plan.finished, ledger.delete)
        await self._retire(install, plan, fleet, ledger)
        # Judged on what the pass began with. By now the cache may show a deletion, and not yet the Job before it.
        return not any(map(is_mounter, fleet.deployments)) and all(job.deleting for job in fleet.jobs)

    def _count(self, change: Change[Any]) -> None:
        self._changes += 1

    def _fleet(self, driver: DaemonSet | None) -> Fleet:
        for kind, cache in ((Deployment, self._deployments), (Job, self._jobs)):
            for item in cache.unreadable():
                if APP_LABEL.items() <= item.metadata.labels.items():
                    raise Unreadable(kind.api, item.key, item.error)
        return Fleet(
            hostnames={node.name: _hostname(node) for node in self._nodes.all()},
            driver=driver,
            driver_pods=self._pods.owned_by(driver) if driver else (),
            deployments=self._deployments.all(),
            jobs=self._jobs.all(),
        )

    async def _retire(self, install: Install, plan: Plan, fleet: Fleet, ledger: Ledger) -> None:
        async def unmount(mounter: Mounter) -> None:
            job = pools.cleanup_job(install, *mounter, fleet.hostnames[mounter.site.node])
            # The Job comes first, so that at every moment some object records the mount.
            if await ledger.ensure(self._jobs, job, update=adopt):
                await ledger.delete(mounter.deployment)

        await for_each(plan.unmount, unmount)
        await for_each([mounter.deployment for mounter in plan.drop], ledger.delete)

    async def _make_storage(
        self, install: Install, sites: list[tuple[StoragePool, str]], ledger: Ledger
    ) -> dict[str, PersistentVolumeClaim]:
        """Makes the missing claims and overlay classes, and returns all claims by name."""
        claims = {claim.name: claim for claim in self._claims.all()}
        needed = {pools.claim_name(pool, node): pool for pool, node in sites}

        async def make(name: str) -> None:
            if made := await ledger.ensure(self._claims, pools.claim(install, needed[name], name), update=_as_found):
                claims[name] = made

        await for_each([name for name in needed if name not in claims], make)
        in_use = {pool.name for pool in needed.values()}
        overlays: dict[str, StorageClass] = {}
        for pool in install.spec.storage_pools:
            if pool.shared and pool.name in in_use:
                overlay = pools.overlay_class(pool)
                overlays.setdefault(overlay.name, overlay)
        for overlay in overlays.values():
            await ledger.ensure(self._classes, overlay, update=_as_found)
        return claims

    async def _run_mounters(
        self, install: Install, by_name: dict[str, StoragePool], sites: list[Site], fleet: Fleet, ledger: Ledger
    ) -> dict[Site, Deployment | None]:
        cached = {each.name: each for each in fleet.deployments}
        mounters = {site: cached.get(site.name) for site in sites}
        known = self._checked if install == self._checked_for else {}
        checked = {
            site: known[site]
            for site, live in mounters.items()
            if live and known.get(site) == (fleet.hostnames[site.node], live.metadata.resource_version)
        }

        async def run(site: Site) -> None:
            hostname = fleet.hostnames[site.node]
            wanted = pools.mounter(install, by_name[site.pool], site.node, hostname)
            if live := await ledger.ensure_workload(self._deployments, wanted, install.tokens):
                mounters[site], checked[site] = live, (hostname, live.metadata.resource_version)

        await for_each([site for site in sites if site not in checked], run)
        self._checked_for, self._checked = install, checked
        return mounters
