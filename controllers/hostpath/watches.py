"""What the controller reads about the pools, and which changes enqueue the install."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from datetime import timedelta
from typing import Any

from api import Key, LabelSelector, Model, Requirement, Resource
from api.pods import Pod
from api.scheduling import HOSTNAME_LABEL
from api.storage import PersistentVolume, PersistentVolumeClaim, StorageClass
from api.workloads import Deployment, Job, PodDisruptionBudget
from controllers.hostpath.decide.claims import Storage
from controllers.hostpath.decide.observed import (
    INLINE,
    UserPod,
    Users,
    claims_served,
    claims_used,
    find_users,
    needed_by_workloads,
)
from controllers.hostpath.decide.workload import NodeView
from controllers.hostpath.desired.install import INSTALL, the_install
from controllers.hostpath.desired.pools import Site, is_mounter
from controllers.hostpath.names import APP_LABEL, MANAGED_LABEL, MOUNTER_LABEL
from informers import Change, Scope, Unreadable
from manager import Cache, Children, Setup, any_object

_LEAST_DELAY, _DELAY_PER_OBJECT = timedelta(milliseconds=100), timedelta(milliseconds=0.5)
_MOUNTERS = LabelSelector(match_expressions=(Requirement(key=MOUNTER_LABEL, operator="Exists"),))
_NOT_MOUNTERS = LabelSelector(
    match_labels=APP_LABEL, match_expressions=(Requirement(key=MOUNTER_LABEL, operator="DoesNotExist"),)
)


class _Terminated(Model):
    exit_code: int = 0
    message: str = ""


class _ContainerState(Model):
    terminated: _Terminated | None = None


class _ContainerStatus(Model):
    ready: bool = False
    state: _ContainerState = _ContainerState()
    last_state: _ContainerState = _ContainerState()


class _MounterStatus(Model):
    container_statuses: tuple[_ContainerStatus, ...] = ()


class MounterPod(Pod, api_version="v1", kind="Pod", plural="pods"):
    status: _MounterStatus = _MounterStatus()

    @property
    def failure(self) -> str:
        """The error with which the mounter last exited. Empty if it is ready."""
        states = (
            state
            for each in self.status.container_statuses
            if not each.ready
            for state in (each.state, each.last_state)
        )
        ends = (state.terminated for state in states)
        message = next((end.message.strip() for end in ends if end and end.exit_code), "")
        return message.partition("Error: ")[2].partition("\n")[0]


@dataclass(frozen=True, kw_only=True, eq=False)
class Observed:
    """It compares by identity, and is built anew only after a change. So work that follows from it can be kept."""

    hostnames: Mapping[str, str] = field(default_factory=dict)
    """For every Node, by its name."""
    needed_nodes: Sequence[NodeView] = ()
    """The Nodes of the `needed` sites."""
    mounters: Sequence[Deployment] = ()
    mounter_pods: Sequence[MounterPod] = ()
    jobs: Sequence[Job] = ()
    storage: Storage = field(default_factory=Storage)
    users: Users = field(default_factory=dict)
    needed: frozenset[Site] = frozenset()
    """See `needed_by_workloads`."""


def _hostname(node: Resource) -> str:
    return node.metadata.labels.get(HOSTNAME_LABEL) or node.name


def _node_changed(old: NodeView, new: NodeView) -> bool:
    return (old.metadata.labels, old.spec.taints) != (new.metadata.labels, new.spec.taints)


def _pod_moved(old: Pod, new: Pod) -> bool:
    return (old.spec, old.deleting, old.metadata.controller) != (new.spec, new.deleting, new.metadata.controller)


def _mounter_pod_changed(old: MounterPod, new: MounterPod) -> bool:
    return _pod_moved(old, new) or (old.failure, old.metadata.labels) != (new.failure, new.metadata.labels)


def _use_changed(old: UserPod, new: UserPod) -> bool:
    return claims_used(old) != claims_used(new)


class PoolWatches:
    def __init__(self, setup: Setup, namespace: str) -> None:
        self._client, self._namespace = setup.client, namespace
        self._nodes: Cache[NodeView] = setup.watches(NodeView, the_install, delay=self.delay, when=_node_changed)
        self.driver_pods = setup.watches(
            Pod, the_install, delay=self.delay, namespace=namespace, labels=_NOT_MOUNTERS, when=_pod_moved
        )
        self._mounter_pods = setup.watches(
            MounterPod,
            the_install,
            delay=self.delay,
            namespace=namespace,
            labels=_MOUNTERS,
            when=_mounter_pod_changed,
            writes="patch",
        )
        # With no selector: a claim that has lost its labels is still in use.
        self.claims = setup.owns(
            PersistentVolumeClaim,
            the_install,
            delay=self.delay,
            namespace=namespace,
            writes="create patch",
            adopt_if=any_object,
        )
        self._volumes = setup.watches(PersistentVolume, the_install, delay=self.delay, writes="patch")
        self.classes = setup.owns(StorageClass, the_install, writes="create", adopt_if=any_object)
        self.deployments: Children[Deployment] = setup.owns(
            Deployment, the_install, delay=self.delay, namespace=namespace
        )
        ours = APP_LABEL | MANAGED_LABEL
        self.jobs = setup.owns(Job, the_install, delay=self.delay, namespace=namespace, labels=ours)
        self.budgets = setup.owns(PodDisruptionBudget, the_install, delay=self.delay, namespace=namespace, labels=ours)
        self._pods = setup.watches(UserPod, self._if_user, delay=self.delay, when=_use_changed)
        self._pods_by_claim = self._pods.index("claim", claims_used)
        self._volumes_by_claim = self._volumes.index("hostpath-claim", claims_served)

        self._last: Observed | None = None
        self._default_pool = ""
        for cache in (self.claims, self._volumes, self.classes, self.deployments, self.jobs, self.budgets):
            cache.on_change(self._forget)
        self._mounter_pods.on_change(self._forget)
        self._pods.on_change(self._forget_if_user)
        self._nodes.on_change(self._forget_if_node_changed)

    def delay(self) -> timedelta:
        """A reconcile visits every node and mounter, so a larger cluster needs a longer debounce."""
        return max(_LEAST_DELAY, _DELAY_PER_OBJECT * (len(self._nodes) + len(self.deployments)))

    def observe(self, default_pool: str) -> Observed:
        """Raises Unreadable if one of our own objects cannot be decoded, since it would look like an absence."""
        for kind, cache in ((Deployment, self.deployments), (Job, self.jobs), (PersistentVolumeClaim, self.claims)):
            for item in cache.unreadable():
                if APP_LABEL.items() <= item.metadata.labels.items():
                    raise Unreadable(kind.api, item.key, item.error)
        hostnames = {node.name: _hostname(node) for node in self._nodes.all()}
        if self._last and (self._default_pool, self._last.hostnames) == (default_pool, hostnames):
            return self._last
        claims = (INLINE, *self._volumes_by_claim.values())
        pods = (pod for claim in claims for pod in self._pods_by_claim.get(claim) if pod.spec.node_name in hostnames)
        users = find_users(pods, self._volumes_by_claim.get, default_pool)
        needed = frozenset(needed_by_workloads(users, self._namespace))
        needed_on = {site.node for site in needed}
        observed = Observed(
            hostnames=hostnames,
            needed_nodes=[node for node in self._nodes.all() if node.name in needed_on],
            mounters=[each for each in self.deployments.all() if is_mounter(each)],
            mounter_pods=self._mounter_pods.all(),
            jobs=self.jobs.all(),
            storage=Storage(self.claims.all(), self._volumes.all(), self.classes.all()),
            users=users,
            needed=needed,
        )
        self._last, self._default_pool = observed, default_pool
        return observed

    async def in_use_now(self, node: str) -> set[Site]:
        """Asks the API server, because a cache that lags behind is no evidence that a pool is free."""
        listing = await self._client.list(Scope(UserPod, fields={"spec.nodeName": node}))
        return set(find_users(listing.readable, self._volumes_by_claim.get, self._default_pool))

    def _if_user(self, pod: UserPod) -> list[Key]:
        uses = any(claim == INLINE or self._volumes_by_claim.keys(claim) for claim in claims_used(pod))
        return [INSTALL] if uses else []

    def _forget(self, change: Change[Any]) -> None:
        self._last = None

    def _forget_if_node_changed(self, change: Change[NodeView]) -> None:
        if change.old and change.new and _node_changed(change.old, change.new):
            self._last = None

    def _forget_if_user(self, change: Change[UserPod]) -> None:
        same = change.old and change.new and not _use_changed(change.old, change.new)
        if not same and any(self._if_user(pod) for pod in (change.old, change.new) if pod):
            self._last = None
