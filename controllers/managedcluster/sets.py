"""Whether a set has members, the two sets that always exist, and whether a binding's set does."""

from __future__ import annotations

from contextlib import suppress
from datetime import timedelta

from prometheus_client import Gauge

from api import InvalidSelector, Key, LabelSelector, ObjectMeta, replace
from api.cluster import (
    BY_LABELS,
    GROUP,
    ClusterSelector,
    ManagedCluster,
    ManagedClusterSet,
    ManagedClusterSetBinding,
    ManagedClusterSetSpec,
)
from controllers.managedcluster.membership import MemberCounts
from controllers.managedcluster.names import DEFAULT_SET
from controllers.managedcluster.settings import Settings
from controllers.managedcluster.status import Finding, report
from informers import AlreadyExists
from manager import Setup

AUTOUPDATE = f"{GROUP}/autoupdate"
EMPTY = "ClusterSetEmpty"
_BUILT_IN = {
    DEFAULT_SET: ClusterSelector(),
    "global": ClusterSelector(selector_type=BY_LABELS, label_selector=LabelSelector()),
}
_RECOUNT_DELAY = timedelta(seconds=1)  # A fleet that joins costs each set a write a second, not one for each cluster.

_BOUND = Finding("Bound", True, "ClusterSetBound", "The set exists.")
_UNBOUND = Finding("Bound", False, "ClusterSetNotFound", "There is no set of this name.")


def emptiness(members: int) -> Finding:
    if not members:
        return Finding(EMPTY, True, "NoClusterMatched", "The set has no members.")
    # In the original's form, which makes its counts ours.
    return Finding(EMPTY, False, "ClustersSelected", f"{members} ManagedClusters selected", detailed=True)


class Sets:
    def __init__(self, setup: Setup) -> None:
        self._client, self._clock = setup.client, setup.clock
        self._built_in = _BUILT_IN if setup.settings(Settings).gates.default_cluster_set else {}
        self._sets = setup.reconciles(ManagedClusterSet, writes="status:patch")
        clusters = setup.watches(
            ManagedCluster,
            lambda cluster: self._counts.sets_with(cluster.metadata.labels),
            when=lambda old, new: old.metadata.labels != new.metadata.labels,
            delay=_RECOUNT_DELAY,
        )
        self._counts: MemberCounts = MemberCounts(clusters)
        self._members = Gauge(
            "watchbill_managedclusterset_members", "Clusters in each set.", ("set",), registry=setup.registry
        )
        for name in self._built_in:
            setup.uses(ManagedClusterSet, "create patch", names=self._built_in)
            setup.always(Key("", name))

    async def reconcile(self, key: Key) -> None:
        cluster_set = self._sets.get(key)
        if cluster_set is None:
            self._counts.forget(key)
            self._members.remove(key.name)
            await self._create_if_built_in(key.name)
            return
        cluster_set = await self._reset_if_built_in(cluster_set)
        try:
            finding = emptiness(members := self._counts.count(cluster_set))
        except InvalidSelector as error:
            members, finding = 0, Finding(EMPTY, True, "InvalidSelector", str(error), detailed=True)
        self._members.labels(key.name).set(members)
        await report(self._client, cluster_set, finding, self._clock.now())

    async def _create_if_built_in(self, name: str) -> None:
        if name in self._built_in:
            spec = ManagedClusterSetSpec(cluster_selector=self._built_in[name])
            with suppress(AlreadyExists):  # Then it is on its way to the cache.
                await self._client.create(ManagedClusterSet(metadata=ObjectMeta(name=name), spec=spec))

    async def _reset_if_built_in(self, live: ManagedClusterSet) -> ManagedClusterSet:
        if live.name not in self._built_in or live.metadata.annotations.get(AUTOUPDATE) == "false":
            return live
        spec = replace(live.spec, cluster_selector=self._built_in[live.name])
        return await self._client.patch(live, replace(live, spec=spec))


class SetBindings:
    def __init__(self, setup: Setup) -> None:
        self._client, self._clock = setup.client, setup.clock
        self._bindings = setup.reconciles(ManagedClusterSetBinding, writes="status:patch")
        by_set = self._bindings.index("bound-set-name", lambda binding: [binding.spec.cluster_set])
        self._sets = setup.watches(ManagedClusterSet, lambda each: by_set.keys(each.name), when=lambda old, new: False)

    async def reconcile(self, key: Key) -> None:
        if binding := self._bindings.get(key):
            exists = self._sets.get(Key("", binding.spec.cluster_set)) is not None
            await report(self._client, binding, _BOUND if exists else _UNBOUND, self._clock.now())
