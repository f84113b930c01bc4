"""What large objects, and a webhook that hangs, cost the other controllers."""

from __future__ import annotations

import random
import socket
import time
from collections.abc import Callable

import click

from api import Json
from benchmarks.faults import until_work_is_done
from controllers.workreplicaset.demo.simulation import place
from manager.sandbox import Sandbox, wait_for
from manager.sandbox.processes import cpu_seconds

_WORK = "work.open-cluster-management.io"
_CONTROLLERS = "managedcluster,workreplicaset"  # The decisions are written by hand.


def _roll_out(sandbox: Sandbox, name: str, size: int) -> Json:
    data = {"text": random.Random(0).randbytes(size // 2).hex()}
    manifest = {"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": name, "namespace": "a"}, "data": data}
    spec = {"placementRefs": [{"name": "all"}], "manifestWorkTemplate": {"workload": {"manifests": [manifest]}}}
    metadata = {"name": name, "namespace": "default"}
    return sandbox.admin.create({"kind": "ManifestWorkReplicaSet", "metadata": metadata, "spec": spec})


def _place(sandbox: Sandbox, clusters: int) -> None:
    names = [f"placed-{number}" for number in range(clusters)]
    for name in names:
        sandbox.admin.ensure_namespace(name)
    place(sandbox.admin, "default", "all", {"": names})


def webhook(sandbox: Sandbox, _: int) -> str:
    """Five rollouts to 50 clusters wait for a webhook that never answers"""
    _place(sandbox, 50)
    with socket.create_server(("127.0.0.1", 0), backlog=1000) as hung, sandbox.start_manager(_CONTROLLERS) as replica:
        hook = {
            "name": "hung.example.test",
            "admissionReviewVersions": ["v1"],
            "sideEffects": "None",
            "timeoutSeconds": 30,
            "clientConfig": {"url": f"https://127.0.0.1:{hung.getsockname()[1]}"},
            "rules": [
                {"apiGroups": [_WORK], "apiVersions": ["*"], "operations": ["*"], "resources": ["manifestworks"]}
            ],
        }
        sandbox.admin.create(
            {"kind": "ValidatingWebhookConfiguration", "metadata": {"name": "hung"}, "webhooks": [hook]}
        )
        until_work_is_done(sandbox)
        time.sleep(2)  # Until the server has the webhook.
        for number in range(5):
            _roll_out(sandbox, f"app-{number}", 100)
        wait_for(lambda: replica.metric("controller_runtime_active_workers", controller="workreplicaset") >= 4)
        time.sleep(2)
        worst = max(until_work_is_done(sandbox) for _ in range(5))
        if sandbox.admin.list("ManifestWork"):
            raise RuntimeError("the webhook has not held the works back")
        return f"the slowest of five taints takes {worst:.2f} s"


def large(sandbox: Sandbox, kilobytes: int) -> str:
    """500 large works"""
    _place(sandbox, 500)
    work_set = _roll_out(sandbox, "large", kilobytes * 1000)
    with sandbox.start_manager(_CONTROLLERS) as replica:
        wait_for(
            lambda: replica.metric("watchbill_informer_objects", kind="ManifestWork") >= 500, timeout=900, interval=1
        )
        wait_for(lambda: sandbox.admin.refresh(work_set).get("status"), timeout=900, interval=1)
        first_peak, began = replica.memory("VmHWM"), time.monotonic()
        replica.process.kill()
        replica.process.start()
        wait_for(lambda: replica.probe()[0] == 200, "the manager to be ready", timeout=900, interval=0.5)
        replica.wait_until_idle()
        return (
            f"at {kilobytes} kB each, the peak is {first_peak:.0f} MiB while they are made, and "
            f"{replica.memory('VmHWM'):.0f} MiB at the next start, which takes {time.monotonic() - began:.0f} s "
            f"and {cpu_seconds(replica.process.pid):.1f} s of CPU"
        )


_LOADS: dict[str, Callable[[Sandbox, int], str]] = {load.__name__: load for load in (webhook, large)}


@click.command(help=__doc__)
@click.argument("loads", nargs=-1, type=click.Choice(list(_LOADS)))
@click.option("--kilobytes", default=480, show_default=True, help="The size of each large work.")
def main(loads: tuple[str, ...], kilobytes: int) -> None:
    for load in (_LOADS[name] for name in loads or _LOADS):
        with Sandbox() as sandbox:
            sandbox.install()
            click.echo(f"{load.__doc__}: {load(sandbox, kilobytes)}")


if __name__ == "__main__":
    main()
