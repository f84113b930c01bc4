"""What the placement controller costs on a large hub: its start, single taints, and a burst of them.

All clusters are in one set and 20 regions. Each region has a Placement that takes all its clusters and one that
takes its best three. One more takes the whole fleet, and another uses CEL.
"""

from __future__ import annotations

import statistics
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import click

from api import Json
from api.cluster import SET_LABEL
from manager.sandbox import Kube, Replica, Sandbox, wait_for
from manager.sandbox.processes import cpu_seconds, peak_memory

_TEAM, _REGIONS = "team", 20


def _cluster(number: int) -> Json:
    labels = {SET_LABEL: _TEAM, "region": str(number % _REGIONS)}
    return {"kind": "ManagedCluster", "metadata": {"name": f"c{number:05}", "labels": labels}, "spec": {}}


def _specs() -> Iterator[tuple[str, Json]]:
    for region in range(_REGIONS):
        predicates = [{"requiredClusterSelector": {"labelSelector": {"matchLabels": {"region": str(region)}}}}]
        yield f"region-{region}", {"predicates": predicates}
        yield f"best-{region}", {"predicates": predicates, "numberOfClusters": 3}
    yield "whole", {}
    cel = {"celExpressions": ["managedCluster.metadata.labels.region == '0'"]}
    yield "cel", {"predicates": [{"requiredClusterSelector": {"celSelector": cel}}]}


def _populate(kube: Kube, clusters: int) -> None:
    kube.ensure_namespace(_TEAM)
    own = {"name": _TEAM, "namespace": _TEAM}
    kube.create({"kind": "ManagedClusterSet", "metadata": {"name": _TEAM}})
    kube.create({"kind": "ManagedClusterSetBinding", "metadata": own, "spec": {"clusterSet": _TEAM}})
    for name, spec in _specs():
        kube.create({"kind": "Placement", "metadata": own | {"name": name}, "spec": spec})
    _for_each(range(clusters), lambda number: kube.create(_cluster(number)))


def _for_each(numbers: range, request: Callable[[int], object]) -> None:
    with ThreadPoolExecutor(8) as pool:
        list(pool.map(request, numbers))


def _taint(kube: Kube, number: int) -> None:
    kube.patch(_cluster(number), {"spec": {"taints": [{"key": "down", "effect": "NoSelect"}]}})


def _time_to_leave(kube: Kube, number: int) -> float:
    """Of one of the first clusters of a region, from the answer to the taint until that region's decision drops it."""
    name, decision = _cluster(number)["metadata"]["name"], f"region-{number % _REGIONS}-decision-1"
    _taint(kube, number)
    began = time.monotonic()
    wait_for(lambda: name not in str(kube.get("PlacementDecision", decision, _TEAM)["status"]), interval=0.005)
    return time.monotonic() - began


@contextmanager
def _stage(name: str, sandbox: Sandbox, replica: Replica) -> Iterator[None]:
    def counters() -> tuple[float, float, int]:
        passes = replica.metric("controller_runtime_reconcile_total")
        return cpu_seconds(replica.process.pid), passes, len(sandbox.writes(replica))

    before = (0, 0, 0) if name == "start" else counters()
    yield
    replica.wait_until_idle(timeout=300)
    cpu, passes, writes = (new - old for new, old in zip(counters(), before, strict=True))
    lag = replica.metric("watchbill_event_loop_lag_seconds")
    click.echo(
        f"{name:<12}{cpu:6.2f} s CPU {passes:5.0f} passes {writes:6} writes, longest loop lag {lag * 1000:.0f} ms"
    )


@click.command(help=__doc__)
@click.option("--clusters", default=10_000, type=click.IntRange(1000), show_default=True)
def main(clusters: int) -> None:
    with Sandbox() as sandbox:
        sandbox.install("placement")
        _populate(kube := sandbox.admin, clusters)
        with sandbox.start_manager("placement") as replica:
            with _stage("start", sandbox, replica):
                wait_for(lambda: all("status" in each for each in kube.list("Placement", _TEAM)), interval=1)
            with _stage("5 taints", sandbox, replica):
                waits = []
                for number in range(5):
                    waits.append(_time_to_leave(kube, number))
                    replica.wait_until_idle()
            with _stage("500 at once", sandbox, replica):
                _for_each(range(clusters - 500, clusters), lambda number: _taint(kube, number))
                wait_for(
                    lambda: (
                        kube.get("Placement", "whole", _TEAM)["status"]["numberOfSelectedClusters"] == clusters - 505
                    )
                )
            median, worst = statistics.median(waits) * 1000, max(waits) * 1000
            click.echo(f"One taint to the decision: median {median:.0f} ms, worst {worst:.0f} ms.")
            click.echo(f"Peak resident memory, with the CEL workers: {peak_memory(replica.process.pid):.0f} MiB.")


if __name__ == "__main__":
    main()
