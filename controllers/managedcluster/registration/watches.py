"""`status.managedNamespaces`: the namespaces that a cluster's sets ask its agent to create."""

from __future__ import annotations

from collections.abc import Collection, Hashable, Iterable

from api import Key
from api.cluster import SET_LABEL, ClusterNamespace, ManagedCluster, ManagedClusterSet
from controllers.managedcluster.membership import by_set_label, is_exclusive, selector_of
from informers import Change
from manager import Cache, Setup

_ANY_CLUSTER = object()


def managed_namespaces(
    cluster: ManagedCluster, sets: Iterable[ManagedClusterSet], unreadable: Collection[str] = ()
) -> tuple[ClusterNamespace, ...]:
    """From the `sets` that it is in. Entries that stay keep the agent's conditions, and so do `unreadable` sets'."""
    have = {(entry.cluster_set, entry.name): entry for entry in cluster.status.managed_namespaces}
    wanted = {(each.name, namespace.name) for each in sets for namespace in each.spec.managed_namespaces}
    wanted.update(pair for pair in have if pair[0] in unreadable)
    return tuple(have.get(pair) or ClusterNamespace(cluster_set=pair[0], name=pair[1]) for pair in sorted(wanted))


def _audience(cluster_set: ManagedClusterSet) -> list[Hashable]:
    """The set label of the clusters that it may hand namespaces to."""
    if cluster_set.deleting or not cluster_set.spec.managed_namespaces or selector_of(cluster_set) is None:
        return []
    return [cluster_set.name if is_exclusive(cluster_set) else _ANY_CLUSTER]


class ManagedNamespaces:
    """A change to a set that has namespaces enqueues its members."""

    def __init__(self, setup: Setup, clusters: Cache[ManagedCluster]) -> None:
        self._enqueue, self._clusters, self._by_label = setup.enqueue, clusters, by_set_label(clusters)
        self._sets = setup.watches(ManagedClusterSet)
        self._by_audience = self._sets.index("namespace-audience", _audience)
        self._sets.on_change(self._set_changed)

    def wanted_on(self, cluster: ManagedCluster) -> tuple[ClusterNamespace, ...]:
        sets = self._by_audience.get(cluster.metadata.labels.get(SET_LABEL))
        sets += (each for each in self._by_audience.get(_ANY_CLUSTER) if _selects(each, cluster))
        return managed_namespaces(cluster, sets, [item.key.name for item in self._sets.unreadable()])

    def _set_changed(self, change: Change[ManagedClusterSet]) -> None:
        old, new = change.old, change.new
        if change.is_sync or (old and new and (old.spec, old.deleting) == (new.spec, new.deleting)):
            return  # At a start every cluster runs anyway.
        for cluster_set in (old, new):
            if cluster_set and _audience(cluster_set):
                for key in self._members(cluster_set):
                    self._enqueue(key)

    def _members(self, cluster_set: ManagedClusterSet) -> Iterable[Key]:
        if is_exclusive(cluster_set):
            return self._by_label.keys(cluster_set.name)
        return (cluster.key for cluster in self._clusters.all() if _selects(cluster_set, cluster))


def _selects(cluster_set: ManagedClusterSet, cluster: ManagedCluster) -> bool:
    """For a set that has an audience, whose selector has therefore been checked."""
    selector = cluster_set.spec.cluster_selector.label_selector
    return selector is not None and selector.matches(cluster.metadata.labels)
