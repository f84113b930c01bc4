"""A hub as users have it: clusters with labels and claims, add-ons, other tools' works, and many tenants."""

from __future__ import annotations

import itertools
import time
from collections.abc import Callable, Coroutine, Iterable
from typing import Any, TypeVar

import anyio

from api import Json, Key
from api.addon import GROUP as ADD_ON
from api.addon import LABEL_PREFIX
from api.cluster import GROUP
from benchmarks.hub.fleet import WORK, Fleet, condition, each, template, until

T = TypeVar("T")

_LABELS, _CLAIMS, _ADD_ONS, _OTHER_WORKS = 30, 25, 8, 20
_TENANTS, _PLACEMENTS, _SETS = 10, 200, 30
_HEARTBEAT_SECONDS = 60
_FEEDBACK_SECONDS = 3600  # Each of the other works reports a new value this often.

_ANYTHING = {"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": True}}
ADD_ON_CRD: Json = {
    "apiVersion": "apiextensions.k8s.io/v1",
    "kind": "CustomResourceDefinition",
    "metadata": {"name": f"managedclusteraddons.{ADD_ON}"},
    "spec": {
        "group": ADD_ON,
        "scope": "Namespaced",
        "names": {"kind": "ManagedClusterAddOn", "plural": "managedclusteraddons"},
        "versions": [
            {"name": name, "served": True, "storage": stored, "schema": _ANYTHING, "subresources": {"status": {}}}
            for name, stored in (("v1alpha1", True), ("v1beta1", False))
        ],
    },
}
"""A stand-in for the add-on manager's CRD, which serves two versions too."""


def _placement(number: int) -> Json:
    """In turn: a region, the best ten of a region, a zone in groups of a quarter, and a claim."""
    region = {"labelSelector": {"matchLabels": {"region": f"r{number % 10}"}}}
    zone = {"labelSelector": {"matchLabels": {"zone": f"z{number % 25}"}}}
    claim = {"key": "claim-0.example.test", "operator": "In", "values": [f"value-{number % 20}"]}
    by_memory = {"scoreCoordinate": {"type": "BuiltIn", "builtIn": "ResourceAllocatableMemory"}, "weight": 1}
    shapes: list[tuple[Json, Json]] = [
        (region, {}),
        (region, {"numberOfClusters": 10, "prioritizerPolicy": {"mode": "Exact", "configurations": [by_memory]}}),
        (zone, {"decisionStrategy": {"groupStrategy": {"clustersPerDecisionGroup": "25%"}}}),
        ({"claimSelector": {"matchExpressions": [claim]}}, {}),
    ]
    selector, more = shapes[number % len(shapes)]
    return {"predicates": [{"requiredClusterSelector": selector}], **more}


def _feedback(value: int) -> Json:
    applied = [condition(type, True, "Agent", generation=1) for type in ("Applied", "Available")]
    values = [
        {"name": name, "fieldValue": {"type": "Integer", "integer": value}}
        for name in ("ReadyReplicas", "Replicas", "AvailableReplicas")
    ]
    about = {"ordinal": 0, "version": "v1", "kind": "ConfigMap", "resource": "configmaps", "name": "payload"}
    manifest = {"resourceMeta": about, "conditions": applied, "statusFeedback": {"values": values}}
    return {"status": {"conditions": applied, "resourceStatus": {"manifests": [manifest]}}}


async def _paced(items: Iterable[T], request: Callable[[T], Coroutine[Any, Any, None]], *, per_second: float) -> None:
    """Makes the request for one item after the other, again and again."""
    began = time.monotonic()
    async with anyio.create_task_group() as tasks:
        for number, item in enumerate(itertools.cycle(items)):
            await anyio.sleep(max(began + number / per_second - time.monotonic(), 0))
            tasks.start_soon(request, item)


class RealisticFleet(Fleet):
    """Call `join`, start `renew_leases`, and then call `fill`."""

    lease_seconds = _HEARTBEAT_SECONDS

    def labels(self, name: str) -> dict[str, str]:
        number = self._names.index(name)
        others = {f"example.test/label-{index}": f"value-{number % (index + 2)}" for index in range(_LABELS - 3)}
        return {"name": name, "region": f"r{number % 10}", "zone": f"z{number % 25}", **others}

    async def renew_leases(self) -> None:
        await _paced(self._names, self._renew, per_second=self._size / _HEARTBEAT_SECONDS)

    async def report_feedback(self) -> None:
        works = [Key(name, f"other-{index}") for index in range(_OTHER_WORKS) for name in self._names]
        await _paced(works, lambda key: self._report(key, int(time.time())), per_second=len(works) / _FEEDBACK_SECONDS)

    async def fill(self) -> None:
        await each(enumerate(self._names), self._describe)
        await self.untaint()
        await each(self._names, self._install_add_ons)
        last = f"{LABEL_PREFIX}add-on-{_ADD_ONS - 1}"
        await until(lambda: all(c.metadata.labels.get(last) == "available" for c in self._clusters.all()), interval=1)
        await self._add_tenants()
        await each(self._names, self._add_other_works)

    async def _describe(self, numbered: tuple[int, str]) -> None:
        number, name = numbered
        claims = [
            {"name": f"claim-{index}.example.test", "value": f"value-{number % (20 + index)}"}
            for index in range(_CLAIMS)
        ]
        resources = {"cpu": str(8 + number % 64), "memory": f"{32 + number}Gi", "pods": "110"}
        status = {"clusterClaims": claims, "capacity": resources, "allocatable": resources}
        path = f"/apis/{GROUP}/v1/managedclusters/{name}/status"
        await self._patch(path, {"status": status | {"version": {"kubernetes": "v1.34.3"}}})

    async def _install_add_ons(self, cluster: str) -> None:
        kinds = ("Available", "Configured", "ManifestApplied", "RegistrationApplied", "ClusterCertificateRotated")
        status = {"conditions": [condition(type, True, "Agent") for type in kinds], "namespace": "agents"}
        for name in (f"add-on-{index}" for index in range(_ADD_ONS)):
            await self._create(f"{ADD_ON}/v1alpha1", "ManagedClusterAddOn", name, {}, cluster)
            path = f"/apis/{ADD_ON}/v1alpha1/namespaces/{cluster}/managedclusteraddons/{name}/status"
            await self._patch(path, {"status": status})

    async def _add_other_works(self, cluster: str) -> None:
        for index in range(_OTHER_WORKS):
            labels = {"app.kubernetes.io/managed-by": "another-tool", "app.kubernetes.io/name": f"other-{index}"}
            await self._create(f"{WORK}/v1", "ManifestWork", f"other-{index}", template(index), cluster, labels=labels)
            await self._report(Key(cluster, f"other-{index}"), 1)

    async def _report(self, work: Key, value: int) -> None:
        path = f"/apis/{WORK}/v1/namespaces/{work.namespace}/manifestworks/{work.name}/status"
        await self._patch(path, _feedback(value))

    async def _add_tenants(self) -> None:
        await self._add_cluster_set()
        for tenant in (f"tenant-{number}" for number in range(_TENANTS)):
            await self._client.request("POST", "/api/v1/namespaces", {"metadata": {"name": tenant}})
            await self._bind(tenant)
        for number in range(_PLACEMENTS):
            tenant, name = f"tenant-{number % _TENANTS}", f"app-{number}"
            await self._create(f"{GROUP}/v1beta1", "Placement", name, _placement(number), tenant)
            if number < _SETS:
                spec = {"placementRefs": [{"name": name}], "manifestWorkTemplate": template(number)}
                await self._create(f"{WORK}/v1alpha1", "ManifestWorkReplicaSet", name, spec, tenant)

        def selected() -> list[int]:
            placements = (self._placements.get(work_set.key) for work_set in self._sets.all())
            return [one.status.number_of_selected_clusters for one in placements if one]

        # Upstream now and then makes a work twice.
        await until(lambda: len(counts := selected()) == _SETS and all(counts) and sum(counts) <= len(self._works))
        await each(self._works.all(), lambda work: self._report(work.key, 1))
