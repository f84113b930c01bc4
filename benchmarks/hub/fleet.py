"""The users and agents of a fleet. Each stage is a method, which returns when the managers have done their part."""

from __future__ import annotations

import statistics
import time
from collections.abc import Awaitable, Callable, Iterable
from datetime import UTC, datetime
from typing import TypeVar

import anyio

from api import Json, Key, Model, Resource, condition_status, format_time
from api.cluster import AVAILABLE, GROUP, ManagedCluster
from api.core import Lease
from api.machinery.times import format_micro_time
from informers import Client, Clock, Scope
from informers.client.scope import object_path
from informers.shared import SharedInformers
from manager import attempt_each

T = TypeVar("T")

NAMESPACE = "bench"
_CONNECTIONS = 16
_WORK = "work.open-cluster-management.io"
_STAGE_SECONDS = 3600
_DRAIN = {"spec": {"taints": [{"key": "upkeep", "effect": "NoSelect"}]}}


class _Work(Resource, api_version=f"{_WORK}/v1", kind="ManifestWork", plural="manifestworks"):
    pass


class _Summary(Model):
    available: int = 0


class _SetStatus(Model):
    summary: _Summary = _Summary()


class _Set(Resource, api_version=f"{_WORK}/v1alpha1", kind="ManifestWorkReplicaSet", plural="manifestworkreplicasets"):
    status: _SetStatus = _SetStatus()


class _PlacementStatus(Model):
    number_of_selected_clusters: int = 0


class _Placement(Resource, api_version=f"{GROUP}/v1beta1", kind="Placement", plural="placements"):
    status: _PlacementStatus = _PlacementStatus()


def _template(version: int) -> Json:
    metadata = {"name": "payload", "namespace": "default"}
    data = {"version": str(version), "filler": "x" * 2000}
    return {"workload": {"manifests": [{"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata, "data": data}]}}


def _condition(type: str, status: bool, reason: str, generation: int = 0) -> Json:
    fields = {"type": type, "status": str(status), "reason": reason, "message": ""}
    return fields | {"lastTransitionTime": format_time(datetime.now(UTC)), "observedGeneration": generation}


async def _each(items: Iterable[T], request: Callable[[T], Awaitable[object]]) -> None:
    if failures := await attempt_each(items, request, at_once=_CONNECTIONS):
        raise failures[0][1]


async def until(condition: Callable[[], bool], interval: float = 0.02) -> None:
    with anyio.fail_after(_STAGE_SECONDS):
        while not condition():  # noqa: ASYNC110 (it looks at several caches)
            await anyio.sleep(interval)


class Fleet:
    """It follows the cluster with watches and counting indexes, so that waiting costs the same in every stage."""

    def __init__(self, client: Client, size: int) -> None:
        self._client, self._size = client, size
        self._names = [f"cluster-{number:05}" for number in range(size)]
        self.informers = SharedInformers(client, Clock())
        self._clusters = self.informers.declare(Scope(ManagedCluster)).store
        self._by_state = self._clusters.index("state", lambda cluster: [self._state(cluster)])
        self._works = self.informers.declare(Scope(_Work)).store
        self._by_generation = self._works.index("generation", lambda work: [work.metadata.generation])
        self._sets = self.informers.declare(Scope(_Set)).store
        self._placements = self.informers.declare(Scope(_Placement)).store

    @staticmethod
    def _state(cluster: ManagedCluster) -> tuple[bool, bool]:
        return bool(condition_status(cluster.status.conditions, "HubAcceptedManagedCluster")), bool(cluster.spec.taints)

    async def _all_are(self, *, accepted: bool, tainted: bool) -> None:
        await until(lambda: len(self._by_state.keys((accepted, tainted))) == self._size)

    async def _create(
        self, api_version: str, kind: str, name: str, spec: Json, namespace: str = "", **metadata: Json
    ) -> None:
        path = f"/apis/{api_version}{namespace and f'/namespaces/{namespace}'}/{kind.lower()}s"
        body = {"apiVersion": api_version, "kind": kind, "metadata": {"name": name, **metadata}, "spec": spec}
        await self._client.request("POST", path, body)

    async def _add_clusters(self, names: Iterable[str], *, accepted: bool) -> None:
        spec = {"hubAcceptsClient": accepted, "leaseDurationSeconds": _STAGE_SECONDS}
        await _each(names, lambda name: self._create(f"{GROUP}/v1", "ManagedCluster", name, spec))
        await self._all_are(accepted=accepted, tainted=True)

    async def _report_available(self, name: str) -> None:
        cluster = self._clusters.get(Key("", name))
        assert cluster
        types = [condition.type for condition in cluster.status.conditions]
        operation, where = ("replace", types.index(AVAILABLE)) if AVAILABLE in types else ("add", "-")
        patch = {
            "op": operation,
            "path": f"/status/conditions/{where}",
            "value": _condition(AVAILABLE, True, "Agent"),
        }
        await self._client.json_patch(cluster, [patch], subresource="status")

    async def join(self) -> None:
        await self._add_clusters(self._names, accepted=True)

    async def untaint(self) -> None:
        await _each(self._names, self._report_available)
        await self._all_are(accepted=True, tainted=False)

    async def place(self) -> None:
        selector = {"clusterSelector": {"selectorType": "LabelSelector", "labelSelector": {}}}
        await self._create(f"{GROUP}/v1beta2", "ManagedClusterSet", "all", selector)
        await self._create(f"{GROUP}/v1beta2", "ManagedClusterSetBinding", "all", {"clusterSet": "all"}, NAMESPACE)
        await self._create(f"{GROUP}/v1beta1", "Placement", "all", {}, NAMESPACE)
        await until(
            lambda: any(each.status.number_of_selected_clusters == self._size for each in self._placements.all())
        )

    async def floor(self) -> float:
        """Returns the time of the creates alone."""
        spec, labels = _template(0), {f"{_WORK}/floor-set": f"{NAMESPACE}.app", f"{_WORK}/floor-placement": "all"}
        began = time.monotonic()
        await _each(
            self._names, lambda name: self._create(f"{_WORK}/v1", "ManifestWork", "floor", spec, name, labels=labels)
        )
        await until(lambda: len(self._works) == self._size)
        took = time.monotonic() - began
        await _each(self._works.all(), self._client.delete)
        await until(lambda: not self._works)
        return took

    async def fan_out(self) -> None:
        spec = {"placementRefs": [{"name": "all"}], "manifestWorkTemplate": _template(1)}
        await self._create(f"{_WORK}/v1alpha1", "ManifestWorkReplicaSet", "app", spec, NAMESPACE)
        await until(lambda: len(self._works) == self._size)

    async def report(self) -> None:
        conditions = [_condition(type, True, "Agent", generation=1) for type in ("Applied", "Available")]
        patch = {"status": {"conditions": conditions}}
        await _each(self._works.all(), lambda work: self._client.merge_patch(work, patch, subresource="status"))
        await until(lambda: self._sets.all()[0].status.summary.available == self._size)

    async def update(self) -> None:
        await self._client.merge_patch(self._sets.all()[0], {"spec": {"manifestWorkTemplate": _template(2)}})
        await until(lambda: len(self._by_generation.keys(2)) == self._size)

    async def evict(self) -> float:
        """Drains nine clusters, spread over the fleet, by a user's taint. Returns the median time."""
        times = []
        for name in self._names[:: max(self._size // 9, 1)][:9]:
            await anyio.sleep(1)  # Each eviction starts from rest.
            path = object_path(ManagedCluster.api, Key("", name))
            began, left = time.monotonic(), len(self._works) - 1
            await self._client.request("PATCH", path, _DRAIN, content_type="application/merge-patch+json")
            await until(lambda: len(self._works) == left, interval=0.002)  # noqa: B023 (awaited here)
            times.append(time.monotonic() - began)
        return statistics.median(times)

    async def rest(self) -> None:
        await anyio.sleep(5)

    async def heartbeats(self) -> None:
        async def renew(name: str) -> None:
            patch = {"spec": {"renewTime": format_micro_time(datetime.now(UTC))}}
            path = object_path(Lease.api, Key(name, "managed-cluster-lease"))
            await self._client.request("PATCH", path, patch, content_type="application/merge-patch+json")

        await _each(self._names, renew)

    async def pending(self) -> None:
        await self._add_clusters((f"new-{name}" for name in self._names), accepted=False)
