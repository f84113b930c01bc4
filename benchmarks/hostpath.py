"""What one driver Pod's change costs the manager on a large cluster with two pools, and which Pods it caches."""

from __future__ import annotations

import statistics
import time
from collections.abc import Callable
from functools import partial

import click

from controllers.hostpath.demo.simulation import SimulatedNodes
from manager.sandbox import Replica, Sandbox, wait_for
from manager.sandbox.processes import cpu_seconds

_CLAIM = {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "100Gi"}}}
_POOLS = [{"name": name, "path": f"/mnt/{name}", "pvcTemplate": _CLAIM} for name in ("fast", "bulk")]
_OTHER_PODS = 100
_SETTLE_SECONDS = 0.6


def _cost(replica: Replica, change: Callable[[], object]) -> float:
    """Milliseconds of CPU."""
    before = cpu_seconds(replica.process.pid)
    change()
    time.sleep(_SETTLE_SECONDS)
    return (cpu_seconds(replica.process.pid) - before) * 1000


def _add_other_pods(sandbox: Sandbox) -> None:
    """Strangers, Pods with our label in another namespace, and mounters."""
    ours = {"k8s-app": "hostpath-provisioner"}
    kinds = (
        (sandbox.namespace, {"app": "other"}),
        ("default", ours),
        (sandbox.namespace, ours | {"hpp-pool": "fast-hpp"}),
    )
    for namespace, labels in kinds * _OTHER_PODS:
        metadata = {"generateName": "other-", "namespace": namespace, "labels": labels}
        sandbox.admin.create(
            {"kind": "Pod", "metadata": metadata, "spec": {"containers": [{"name": "a", "image": "a"}]}}
        )


@click.command(help=__doc__)
@click.option("--nodes", "count", default=500, show_default=True)
@click.option("--runs", default=10, show_default=True)
def main(count: int, runs: int) -> None:
    with Sandbox() as sandbox:
        sandbox.install("hostpath")
        kube, nodes = sandbox.admin, SimulatedNodes(sandbox.admin, sandbox.namespace)
        names = [f"worker-{number}.rack-{number % 20}.example.test" for number in range(count)]
        nodes.add(*names)
        _add_other_pods(sandbox)
        replica = sandbox.start_manager("hostpath")
        resource = kube.create(
            {"kind": "HostPathProvisioner", "metadata": {"name": "large"}, "spec": {"storagePools": _POOLS}}
        )

        def wait_for_pools(field: str) -> None:
            def counts() -> list[int]:
                return [pool[field] for pool in kube.refresh(resource)["status"]["storagePoolStatuses"]]

            wait_for(lambda: counts() == [count, count], field, timeout=600, interval=1)

        driver = nodes.run_driver(*names)
        wait_for_pools("desiredReady")
        nodes.bind_claims()
        nodes.start_mounters()
        wait_for_pools("currentReady")
        replica.wait_until_idle()

        writes, costs = len(sandbox.writes(replica)), dict[str, list[float]]()
        for name in names[:runs]:
            (pod,) = kube.list("Pod", sandbox.namespace, fields=f"spec.nodeName={name}")
            changes: dict[str, Callable[[], object]] = {
                "changes its status": partial(kube.set_status, pod, {"phase": "Running"}),
                "is deleted": partial(kube.delete, pod, gracePeriodSeconds=0),
                "is created": partial(nodes.add_driver_pod, driver, name),
            }
            for what, change in changes.items():
                costs.setdefault(what, []).append(_cost(replica, change))
        for what, each in costs.items():
            click.echo(f"A driver Pod {what}: median {statistics.median(each):.1f} ms of CPU, worst {max(each):.1f}")
        click.echo(f"Writes meanwhile: {len(sandbox.writes(replica)) - writes}")
        lag = replica.metric("watchbill_event_loop_lag_seconds")
        click.echo(f"Peak memory: {replica.memory('VmHWM'):.0f} MiB. Longest recent stall: {lag * 1000:.0f} ms")


if __name__ == "__main__":
    main()
