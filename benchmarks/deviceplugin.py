"""What Pods cost the device plugin controller in memory: those of its plugins, and everyone else's.

Each figure compares a manager that starts with the Pods already there to one that started before they existed.
"""

from __future__ import annotations

import statistics
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

import click

from api import Json
from controllers.deviceplugin.demo.tour import pod_of
from controllers.deviceplugin.kinds import ADAPTERS
from manager.sandbox import Kube, Sandbox, wait_for

_BUDGET_MIB = 10


class Usage(NamedTuple):
    resident: float
    peak: float
    cached_pods: float


def _measure(sandbox: Sandbox, plugins: list[Json], nodes: int) -> Usage:
    """The median of three starts, once every plugin names that many nodes."""
    runs = []
    for _ in range(3):
        with sandbox.start_manager("deviceplugin") as replica:
            wait_for(
                lambda: all(len(sandbox.admin.refresh(p)["status"].get("nodeNames", ())) == nodes for p in plugins)
            )
            replica.wait_until_idle()
            cached = replica.metric("watchbill_informer_objects", kind="Pod")
            runs.append(Usage(replica.memory(), replica.memory("VmHWM"), cached))
    return Usage(*map(statistics.median, zip(*runs, strict=True)))


def _running(pod: Json) -> Json:
    """With a status as long as a kubelet's."""
    since, container = "2026-01-01T00:00:00Z", pod["spec"]["containers"][0]
    conditions = ("PodReadyToStartContainers", "Initialized", "Ready", "ContainersReady", "PodScheduled")
    state = {
        "name": container["name"],
        "image": container["image"],
        "imageID": f"{container['image']}@sha256:{'0' * 64}",
        "containerID": f"containerd://{'0' * 64}",
        "ready": True,
        "restartCount": 0,
        "state": {"running": {"startedAt": since}},
    }
    status = {
        "phase": "Running",
        "conditions": [{"type": type, "status": "True", "lastTransitionTime": since} for type in conditions],
        "containerStatuses": [state],
    }
    return {**pod, "status": status}


def _unrelated(pod: Json) -> Json:
    metadata = {"name": pod["metadata"]["name"], "namespace": "default", "labels": {"app": "web"}}
    return {**pod, "metadata": metadata}


def _create_all(kube: Kube, pods: list[Json]) -> None:
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(kube.create, pods))


def _report(what: str, before: Usage, after: Usage) -> None:
    resident, peak, pods = (new - old for old, new in zip(before, after, strict=True))
    click.echo(f"{what}: {resident:+.1f} MiB resident, {peak:+.1f} MiB at the peak, {pods:+.0f} Pods cached")


@click.command(help=__doc__)
@click.option("--nodes", default=1000, show_default=True)
@click.option("--kinds", type=click.IntRange(1, len(ADAPTERS)), default=1, show_default=True, help="Plugins on a node.")
def main(nodes: int, kinds: int) -> None:
    with Sandbox() as sandbox:
        sandbox.install("deviceplugin")
        kube, adapters = sandbox.admin, list(ADAPTERS.values())[:kinds]
        plugins = [kube.create({"kind": each.kind.api.kind, "metadata": {"name": "all"}}) for each in adapters]
        empty = _measure(sandbox, plugins, 0)
        click.echo(f"No Pods: {empty.resident:.1f} MiB resident")

        pods = [pod_of(each, f"node-{number}") for each in kube.list("DaemonSet") for number in range(nodes)]
        _create_all(kube, [_running(pod) for pod in pods])
        _report(f"{len(pods)} plugin Pods on {nodes} nodes", empty, loaded := _measure(sandbox, plugins, nodes))

        _create_all(kube, [_unrelated(pod) for pod in pods[:nodes]])
        _report(f"{nodes} other Pods as well", loaded, crowded := _measure(sandbox, plugins, nodes))
    if crowded.cached_pods != loaded.cached_pods:
        raise click.ClickException("other Pods were cached")
    if len(pods) <= 1000 and loaded.resident - empty.resident >= _BUDGET_MIB:
        raise click.ClickException(f"the plugin Pods took {_BUDGET_MIB} MiB or more")


if __name__ == "__main__":
    main()
