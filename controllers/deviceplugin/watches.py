"""What the controller of one kind reads, and which changes enqueue which resource."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from datetime import timedelta
from typing import Generic

from api import Key, LabelSelector, Requirement
from api.pods import Pod
from api.workloads import DaemonSet
from controllers.deviceplugin.adapter import Adapter, P
from manager import Cache, Setup, debounce_by_size, fields_changed


class Watches(Generic[P]):
    """The caches of the resources, of all DaemonSets, and of the Pods whose `app` label is one of `apps`."""

    def __init__(self, setup: Setup, adapter: Adapter[P], apps: Sequence[str], namespace: str, optional: bool) -> None:
        self._adapter, self._namespace = adapter, namespace
        # Some clusters demand `finalizers:update` for an owner reference with `blockOwnerDeletion`.
        writes = "patch status:patch finalizers:update"
        self.resources = setup.reconciles(adapter.kind, optional=optional, writes=writes, ignore_echo=True)
        # Every DaemonSet is cached, since ours may have any name, namespace and labels.
        self.daemon_sets = setup.owns(DaemonSet, self._keys_of_daemon_set)
        self._by_uid = self.daemon_sets.index("uid", lambda each: (each.metadata.uid,))
        self.pods: Cache[Pod] = setup.watches(
            Pod,
            self._keys_of_pod,
            labels=LabelSelector(match_expressions=(Requirement(key="app", operator="In", values=tuple(apps)),)),
            when=fields_changed(lambda pod: (pod.spec.node_name, pod.metadata.controller)),
            # `status.nodeNames` is written whole, so with more Pods we wait longer and batch more changes.
            delay=debounce_by_size(
                lambda: len(self.pods), per_object=timedelta(milliseconds=0.5), least=timedelta(milliseconds=250)
            ),
        )

    def _keys_of_daemon_set(self, daemon_set: DaemonSet) -> Iterator[Key]:
        """The resource that controls the DaemonSet, and the one that would give its own DaemonSet that name."""
        if (owner := daemon_set.metadata.controller) and owner.is_a(self._adapter.kind.api):
            yield Key("", owner.name)
        prefix = f"{self._adapter.app}-"
        if daemon_set.metadata.namespace == self._namespace and daemon_set.name.startswith(prefix):
            yield Key("", daemon_set.name.removeprefix(prefix))

    def _keys_of_pod(self, pod: Pod) -> Iterator[Key]:
        if owner := pod.metadata.controller:
            for daemon_set in self._by_uid.get(owner.uid):
                yield from self._keys_of_daemon_set(daemon_set)
