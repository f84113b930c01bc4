"""What one ManifestWorkReplicaSet with a 2 kB manifest costs, against the goals for 1,000 clusters.

The floor is the time that the same creates take from a client with no logic and 16 connections.
"""

from __future__ import annotations

import statistics
import time
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

import click

from api import Json
from api.workreplicaset import OWNER_LABEL, PLACEMENT_NAME_LABEL
from benchmarks.meter import cpu_seconds
from controllers.workreplicaset.simulation import final_report, place, works_of
from manager.sandbox import Replica, Sandbox, wait_for

T = TypeVar("T")

_NAMESPACE = "bench"
_CONNECTIONS = 16
_SINGLE_CHANGES = 10
_MANIFEST = {"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "a"}, "data": {"filler": "x" * 2000}}
_RULE = {"condition": "Progressing", "type": "CEL", "celExpressions": ["has(object.data.busy)"]}
_TEMPLATE = {
    "workload": {"manifests": [_MANIFEST]},
    "manifestConfigs": [{"resourceIdentifier": {"resource": "configmaps", "name": "a"}, "conditionRules": [_RULE]}],
}


class _Bench:
    def __init__(self, sandbox: Sandbox, connections: ThreadPoolExecutor, size: int) -> None:
        self._sandbox, self._kube, self._connections = sandbox, sandbox.admin, connections
        self._clusters = [f"cluster-{number:05}" for number in range(size)]
        self._set = {"kind": "ManifestWorkReplicaSet", "metadata": {"namespace": _NAMESPACE, "name": "app"}}
        self._each([_NAMESPACE, *self._clusters], self._kube.ensure_namespace)
        place(self._kube, _NAMESPACE, "all", {"": self._clusters})

    def _each(self, items: Iterable[T], request: Callable[[T], object]) -> None:
        list(self._connections.map(request, items))

    def _await_summary(self, field: str, count: int) -> None:
        def reached() -> bool:
            return bool(self._kube.refresh(self._set)["status"]["summary"][field] == count)

        wait_for(reached, f"{field} to be {count}", timeout=600, interval=0.05)

    def floor(self) -> float:
        """A manager must not be running, or it would watch these works too."""
        labels = {OWNER_LABEL: f"{_NAMESPACE}.floor", PLACEMENT_NAME_LABEL: "all"}
        works: list[Json] = [
            {
                "kind": "ManifestWork",
                "metadata": {"namespace": cluster, "name": "floor", "labels": labels},
                "spec": _TEMPLATE,
            }
            for cluster in self._clusters
        ]
        began = time.monotonic()
        self._each(works, self._kube.create)
        took = time.monotonic() - began
        self._each(works, self._kube.delete)
        return took

    def fan_out(self) -> float:
        began = time.monotonic()
        self._kube.create(self._set | {"spec": {"placementRefs": [{"name": "all"}], "manifestWorkTemplate": _TEMPLATE}})
        self._await_summary("total", len(self._clusters))
        return time.monotonic() - began

    def withdraw(self) -> None:
        self._kube.delete(self._set)
        wait_for(lambda: not self._kube.list("ManifestWorkReplicaSet"), "the set to go", timeout=600)

    def all_succeed(self) -> None:
        works = works_of(self._kube, self._set).values()
        self._each(works, lambda work: self._kube.set_status(work, final_report(work)))
        self._await_summary("available", len(works))

    def change_one_by_one(self) -> None:
        """Each change has reached the set's status before the next is made."""
        for changed, cluster in enumerate(self._clusters[:_SINGLE_CHANGES], 1):
            (work,) = self._kube.list("ManifestWork", cluster)
            self._kube.set_status(work, final_report(work, healthy=False))
            self._await_summary("progressing", changed)

    def evict(self, manager: Replica) -> float:
        """The median time from a cluster's leaving its decision to its work's being gone."""
        decision, times = self._kube.list("PlacementDecision", _NAMESPACE)[0], []
        for _ in range(5):
            leaver, *others = decision["status"]["decisions"]
            manager.wait_until_idle()
            decision = self._kube.set_status(decision, {"decisions": others})
            began = time.monotonic()
            wait_for(lambda: not self._kube.list("ManifestWork", leaver["clusterName"]), interval=0.003)  # noqa: B023
            times.append(time.monotonic() - began)
        return statistics.median(times)

    def writes_at_rest(self, manager: Replica) -> int:
        manager.wait_until_idle()
        before = len(self._sandbox.writes(manager))
        time.sleep(3)
        manager.restart().wait_until_idle()
        return len(self._sandbox.writes(manager)) - before


def _cpu_of(manager: Replica, stage: Callable[[], T]) -> tuple[float, T]:
    before = cpu_seconds(manager.process.pid)
    result = stage()
    return cpu_seconds(manager.process.pid) - before, result


@click.command(help=__doc__)
@click.option("--clusters", default=1000, show_default=True, type=click.IntRange(min=_SINGLE_CHANGES))
@click.option("--runs", default=3, show_default=True, type=click.IntRange(min=1), help="Of the floor and the fan-out.")
def main(clusters: int, runs: int) -> None:
    with Sandbox() as sandbox, ThreadPoolExecutor(_CONNECTIONS) as connections:
        sandbox.install("workreplicaset,placement")
        bench = _Bench(sandbox, connections, clusters)
        for run in range(1, runs + 1):
            floor = bench.floor()
            with sandbox.start_manager("workreplicaset") as manager:
                cpu, took = _cpu_of(manager, bench.fan_out)
                click.echo(f"Fan-out: {took / floor:.2f} times the floor (goal 1.25); {took:.2f} s, {cpu:.2f} s of CPU")
                if run < runs:
                    bench.withdraw()
                else:
                    _measure_the_rest(bench, manager)


def _measure_the_rest(bench: _Bench, manager: Replica) -> None:
    click.echo(f"All agents report success: {_cpu_of(manager, bench.all_succeed)[0]:.2f} s of CPU (goal 1)")
    cpu = _cpu_of(manager, bench.change_one_by_one)[0] / _SINGLE_CHANGES
    click.echo(f"One work's status changes: {cpu * 1000:.0f} ms of CPU (goal 20)")
    click.echo(f"A cluster that leaves loses its work: after {bench.evict(manager) * 1000:.0f} ms")
    click.echo(f"Peak memory: {manager.memory('VmHWM'):.0f} MiB")
    click.echo(f"At rest, and after a restart: {bench.writes_at_rest(manager)} writes (goal 0)")


if __name__ == "__main__":
    main()
