"""How long the manager takes to get back to work after each fault, with its default settings.

Work is a new ManagedCluster, created as the fault strikes or ends. The clock stops when it is tainted.
"""

from __future__ import annotations

import base64
import itertools
import signal
import statistics
import time
from collections.abc import Callable
from datetime import UTC, datetime

import click

from api import Json, parse_time
from api.cluster import ManagedCluster
from api.machinery.crd import crd
from manager.sandbox import Replica, Sandbox, wait_for
from manager.sandbox.relay import Relay

_names = (f"cluster-{number}" for number in itertools.count())


def _add_cluster(sandbox: Sandbox) -> Json:
    return sandbox.admin.create({"kind": "ManagedCluster", "metadata": {"name": next(_names)}, "spec": {}})


def until_work_is_done(sandbox: Sandbox) -> float:
    began, cluster = time.monotonic(), _add_cluster(sandbox)
    wait_for(lambda: sandbox.admin.refresh(cluster)["spec"].get("taints"), interval=0.005, timeout=120)
    return time.monotonic() - began


def _working(sandbox: Sandbox, *flags: str, port: int | None = None) -> Replica:
    replica = sandbox.start_manager("managedcluster", *flags, port=port)
    until_work_is_done(sandbox)
    replica.wait_until_idle()
    return replica


def _hand_over(sandbox: Sandbox, ending: int) -> float:
    flags = ("--leader-elect", f"--leader-election-id={next(_names)}")
    with _working(sandbox, *flags) as leader, sandbox.start_manager("managedcluster", *flags) as standby:
        began = time.monotonic()
        leader.process.signal(ending)
        wait_for(lambda: standby.leading, interval=0.02)  # Or the old leader might still do the work.
        until_work_is_done(sandbox)
        return time.monotonic() - began


def sigterm(sandbox: Sandbox) -> float:
    """Leader gets SIGTERM: seconds until the standby has done new work"""
    return _hand_over(sandbox, signal.SIGTERM)


def sigkill(sandbox: Sandbox) -> float:
    """Leader gets SIGKILL: seconds"""
    return _hand_over(sandbox, signal.SIGKILL)


def frozen(sandbox: Sandbox) -> float:
    """Leader is frozen until deposed, and wakes to 50 new clusters: its writes"""
    flags = ("--leader-elect", f"--leader-election-id={next(_names)}")
    with _working(sandbox, *flags) as leader, sandbox.start_manager("managedcluster", *flags):
        leader.process.signal(signal.SIGSTOP)
        for _ in range(49):
            _add_cluster(sandbox)
        until_work_is_done(sandbox)
        woken = datetime.now(UTC)
        leader.process.signal(signal.SIGCONT)
        if (status := leader.process.wait()) != 1:
            raise RuntimeError(f"the deposed leader exited with {status}")
        writes = sandbox.writes(leader, housekeeping=True)
        return sum(parse_time(write["requestReceivedTimestamp"]) >= woken for write in writes)


def restart(sandbox: Sandbox) -> float:
    """API server is killed, and started 10 s later: seconds from its being ready"""
    with _working(sandbox):
        sandbox.apiserver.kill()
        time.sleep(10)
        sandbox.apiserver.start()
        sandbox.wait_until_ready()
        return until_work_is_done(sandbox)


def reset(sandbox: Sandbox) -> float:
    """Every connection is reset: seconds"""
    with Relay(sandbox) as relay, _working(sandbox, port=relay.port):
        relay.reset_connections()
        return until_work_is_done(sandbox)


def silence(sandbox: Sandbox) -> float:
    """Every connection silently stops delivering: seconds"""
    with Relay(sandbox) as relay, _working(sandbox, port=relay.port):
        relay.silence_connections()
        return until_work_is_done(sandbox)


def late_crds(sandbox: Sandbox) -> float:
    """The CRDs arrive after the manager: seconds from applying them"""
    for cluster in sandbox.admin.list("ManagedCluster"):
        sandbox.admin.patch(cluster, {"metadata": {"finalizers": None}})
    sandbox.admin.delete(crd(ManagedCluster))
    wait_for(lambda: not sandbox.admin.find("CustomResourceDefinition", ManagedCluster.api.resource))
    with sandbox.start_manager("managedcluster", wait=False) as replica:
        wait_for(lambda: "is not served" in replica.probe()[1])
        began = time.monotonic()
        sandbox.admin.apply(crd(ManagedCluster))
        until_work_is_done(sandbox)
        return time.monotonic() - began


def unrelated(sandbox: Sandbox) -> float:
    """120 MB of unrelated Secrets, ConfigMaps and Pods: MiB more at the peak"""
    with _working(sandbox) as replica:
        before = replica.memory("VmHWM")
    sandbox.admin.ensure_namespace(namespace := next(_names))
    text = "x" * 200_000
    container = {"name": "a", "image": "a", "args": [text]}
    for number in range(200):
        metadata = {"name": f"unrelated-{number}", "namespace": namespace}
        sandbox.admin.create({"kind": "ConfigMap", "metadata": metadata, "data": {"a": text}})
        sandbox.admin.create(
            {"kind": "Secret", "metadata": metadata, "data": {"a": base64.b64encode(text.encode()).decode()}}
        )
        sandbox.admin.create({"kind": "Pod", "metadata": metadata, "spec": {"containers": [container]}})
    with _working(sandbox) as replica:
        return replica.memory("VmHWM") - before


_FAULTS: dict[str, Callable[[Sandbox], float]] = {
    fault.__name__: fault for fault in (sigterm, sigkill, frozen, restart, reset, silence, late_crds, unrelated)
}


@click.command(help=__doc__)
@click.argument("faults", nargs=-1, type=click.Choice(list(_FAULTS)))
@click.option("--runs", default=3, show_default=True)
def main(faults: tuple[str, ...], runs: int) -> None:
    with Sandbox() as sandbox:
        sandbox.install()
        for fault in (_FAULTS[name] for name in faults or _FAULTS):
            figures = [fault(sandbox) for _ in range(runs)]
            click.echo(f"{fault.__doc__}: median {statistics.median(figures):.2f}, worst {max(figures):.2f}")


if __name__ == "__main__":
    main()
