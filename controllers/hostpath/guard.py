"""Protects what the pools already have. It needs no valid spec, so it also runs while nothing else is changed."""

from __future__ import annotations

from api import with_metadata
from api.storage import PersistentVolumeClaim
from controllers.hostpath import pools
from controllers.hostpath.claims import recorded, retained
from controllers.hostpath.install import Install
from controllers.hostpath.ledger import Ledger, for_each
from controllers.hostpath.names import MOUNTER_LABEL, POOL_SUFFIX, SITE_LABEL
from controllers.hostpath.observed import MounterPod, Observed, PoolWatches
from controllers.hostpath.pools import Site


class Guard:
    def __init__(self, watches: PoolWatches) -> None:
        self._budgets = watches.budgets
        self._done: tuple[Observed, dict[str, PersistentVolumeClaim]] | None = None

    async def protect(self, install: Install, observed: Observed, ledger: Ledger) -> dict[str, PersistentVolumeClaim]:
        """Returns the claims as they now are, by name."""
        if self._done and self._done[0] is observed:
            return self._done[1]
        await self.refuse_evictions(install, observed, ledger)
        claims = await self._keep_data(observed, ledger)
        self._done = (observed, claims) if ledger.clean else None
        return claims

    async def refuse_evictions(self, install: Install, observed: Observed, ledger: Ledger) -> None:
        """A mounter has a PodDisruptionBudget for as long as a workload needs it."""
        needed = {each.name: each for each in observed.mounters if pools.site_of(each) in observed.needed}

        def site_of(pod: MounterPod) -> Site:
            return Site(pod.metadata.labels[MOUNTER_LABEL].removesuffix(POOL_SUFFIX), pod.spec.node_name)

        async def label(pod: MounterPod) -> None:
            await ledger.patch(pod, with_metadata(pod, labels=pod.metadata.labels | {SITE_LABEL: site_of(pod).name}))

        # The Pods of an older mounter lack the label that the budget selects, and may have to run for a long time yet.
        older = (pod for pod in observed.mounter_pods if SITE_LABEL not in pod.metadata.labels)
        await for_each([pod for pod in older if site_of(pod) in observed.needed], label)
        budgets = [pools.budget(install, each) for each in needed.values() if not each.deleting]
        await for_each(budgets, lambda budget: ledger.ensure(self._budgets, budget))
        ours = (each for each in self._budgets.all() if pools.is_budget(each))
        await for_each([each for each in ours if each.name not in needed], ledger.delete)

    async def _keep_data(self, observed: Observed, ledger: Ledger) -> dict[str, PersistentVolumeClaim]:
        """Records on each claim whether it has been mounted, and has its volume outlive it."""
        storage, claims = observed.storage, dict(observed.storage.claims)
        pool_names, ready = dict(storage.claim_pools), set()
        for mounter in observed.mounters:
            if claim := claims.get(pools.claim_name_of(mounter)):
                pool_names.setdefault(claim.name, pools.pool_of(mounter))
                if mounter.status.ready_replicas and pools.claim_uid_of(mounter) in ("", claim.metadata.uid):
                    ready.add(claim.name)

        async def keep(name: str) -> None:
            claims[name] = wanted = recorded(storage.claims[name], pool_names[name], ready=name in ready)
            await ledger.patch(storage.claims[name], wanted)
            if volume := storage.volume_of(wanted):
                await ledger.patch(volume, retained(volume, wanted))

        await for_each(list(pool_names), keep)
        return claims
