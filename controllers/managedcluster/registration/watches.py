"""What the registration reads, and which changes enqueue a cluster."""

from __future__ import annotations

from collections.abc import Hashable, Iterator

from api import Key, condition_status, find_condition
from api.cluster import AVAILABLE, HUB_ACCEPTED, SET_LABEL, ManagedCluster, ManagedClusterSet
from controllers.managedcluster.admission import AdmissionCheck
from controllers.managedcluster.registration.decide import EarlierTimes
from controllers.managedcluster.sets import by_set_label, is_exclusive, selector_of
from controllers.managedcluster.shared_writes import Access
from controllers.managedcluster.status import is_held
from informers import Change
from manager import Setup, fields_changed

_ANY_CLUSTER = object()


class Watches:
    """The clusters, their roles and bindings, and the ManagedClusterSets that list namespaces."""

    def __init__(self, setup: Setup) -> None:
        self.clusters = setup.reconciles(ManagedCluster, when=fields_changed(_inputs))
        self.access = Access(setup)
        self.admission = AdmissionCheck(setup, self.clusters)
        self._by_label = by_set_label(self.clusters)
        self.sets = setup.watches(ManagedClusterSet, handler=self._set_changed)
        self._by_audience = self.sets.index("namespace-audience", _set_label_index)
        self.earlier_times = EarlierTimes()
        self.clusters.on_change(self.earlier_times.follow)

    def sets_of(self, cluster: ManagedCluster) -> list[ManagedClusterSet]:
        """The ManagedClusterSets that contain the cluster and list managed namespaces."""
        exclusive = self._by_audience.get(cluster.metadata.labels.get(SET_LABEL))
        return exclusive + [each for each in self._by_audience.get(_ANY_CLUSTER) if _selects(each, cluster)]

    def _set_changed(self, change: Change[ManagedClusterSet]) -> Iterator[Key]:
        """Enqueues the old and the new members of a ManagedClusterSet that lists namespaces."""
        old, new = change.old, change.new
        if change.is_sync or (old and new and (old.spec, old.deleting) == (new.spec, new.deleting)):
            return  # Every cluster is reconciled at the start anyway.
        for cluster_set in (each for each in (old, new) if each and _set_label_index(each)):
            if is_exclusive(cluster_set):
                yield from self._by_label.keys(cluster_set.name)
            else:
                yield from (cluster.key for cluster in self.clusters.all() if _selects(cluster_set, cluster))


def _inputs(cluster: ManagedCluster) -> object:
    """The fields that a reconcile reads. An agent's reports of capacity and claims are not among them."""
    metadata, status = cluster.metadata, cluster.status
    accepted = find_condition(status.conditions, HUB_ACCEPTED)
    return (
        (metadata.labels, metadata.annotations, metadata.finalizers, cluster.spec, status.managed_namespaces),
        (condition_status(status.conditions, AVAILABLE), is_held(cluster)),
        accepted and (accepted.status, accepted.reason),  # An error's message may differ on each retry.
    )


def _set_label_index(cluster_set: ManagedClusterSet) -> list[Hashable]:
    """Indexes a ManagedClusterSet that lists namespaces by the set label of the clusters that it may contain."""
    if cluster_set.deleting or not cluster_set.spec.managed_namespaces or selector_of(cluster_set) is None:
        return []
    return [cluster_set.name if is_exclusive(cluster_set) else _ANY_CLUSTER]


def _selects(cluster_set: ManagedClusterSet, cluster: ManagedCluster) -> bool:
    """The selector must be valid, which `_set_label_index` has checked."""
    selector = cluster_set.spec.cluster_selector.label_selector
    return selector is not None and selector.matches(cluster.metadata.labels)
