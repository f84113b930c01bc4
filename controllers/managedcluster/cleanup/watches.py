"""What the clean-up reads, and which changes enqueue a cluster."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager

from api import Key, Resource
from api.cluster import ManagedCluster
from api.work import ManifestWork
from controllers.managedcluster.cleanup.contents import Contents, Waiters
from controllers.managedcluster.settings import Settings
from controllers.managedcluster.shared_writes import Access
from informers import Change, Unreadable
from manager import Setup, fields_changed


class Watches:
    """The clusters, their roles and bindings, and the contents of their namespaces."""

    def __init__(self, setup: Setup) -> None:
        settings = setup.settings(Settings)
        self.clusters = setup.reconciles(ManagedCluster, when=fields_changed(_cluster_inputs))
        self.access: Access = Access(setup, self._needs_cleanup)
        self.swept = settings.swept_kinds if settings.gates.resource_cleanup else ()
        for kind in self.swept:
            setup.uses(kind, "delete")
        self._client = setup.client
        kinds: set[type[Resource]] = {*self.swept, ManifestWork}
        self._waiters = {kind: Waiters(setup, kind) for kind in sorted(kinds, key=lambda kind: kind.api.resource)}
        self.unfinished: set[str] = set()
        """The clusters whose clean-up goes on even if they vanish."""
        self.clusters.on_change(self._note_deletion)

    @contextmanager
    def contents_of(self, cluster: str) -> Iterator[Contents]:
        """For one reconcile. Afterwards, a change to whatever it has found enqueues the cluster again."""
        contents = Contents(self._client, cluster)
        yield contents
        for kind, waiters in self._waiters.items():
            waiters.update(cluster, contents.read.get(kind, ()))

    def _needs_cleanup(self, key: Key) -> bool:
        """This is False for nearly every cluster, whose bindings then change without causing a reconcile."""
        try:
            cluster, binding = self.clusters.get(key), self.access.work_binding(key.name)
        except Unreadable:
            return True
        return cluster is None or cluster.deleting or bool(binding and binding.deleting)

    def _note_deletion(self, change: Change[ManagedCluster]) -> None:
        if change.old and not change.new and self.access.has_traces_of(change.old.name):
            self.unfinished.add(change.old.name)


def _cluster_inputs(cluster: ManagedCluster) -> object:
    return cluster.deleting and (True, cluster.metadata.finalizers)
