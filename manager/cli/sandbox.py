"""`watchbill sandbox` runs a local control plane with the manager."""

from __future__ import annotations

import shlex
import signal
import time
from contextlib import suppress

import click

from informers.client.errors import ConfigError
from manager.cli.plugins import Chosen, PluginCommand
from manager.sandbox import Sandbox

# Without the node lifecycle controller, which would mark every Node that has no kubelet as unreachable.
_BUILT_IN = "garbagecollector,namespace,serviceaccount,daemonset,deployment,replicaset,job,csrsigning"


@click.command(cls=PluginCommand)
def sandbox(*, controllers: Chosen) -> None:
    """Run a local control plane and the manager until Ctrl-C."""
    for ending in (signal.SIGINT, signal.SIGTERM):  # A script's background job starts with SIGINT ignored.
        signal.signal(ending, signal.default_int_handler)
    names = ",".join(controllers.plugins)
    click.echo("Starting etcd, kube-apiserver, kube-controller-manager and kube-scheduler on 127.0.0.1.")
    with suppress(KeyboardInterrupt), Sandbox() as plane:
        plane.install()
        processes = [plane.etcd, plane.apiserver, plane.start_controller_manager(_BUILT_IN), plane.start_scheduler()]
        manager = plane.start_manager(names, *(f"{flag}={text}" for flag, text in controllers.flags.items()))
        click.echo(
            f"Watchbill is running: {names}. There are no kubelets, so no Pod will start.\n\n"
            f"  export KUBECONFIG={shlex.quote(str(plane.kubeconfig()))}\n"
            f"  {shlex.quote(str(plane.programs / 'kubectl'))} get crds\n\n"
            f"Metrics: http://127.0.0.1:{manager.metrics_port}/metrics\n"
            f"Log:     {manager.process.log}\n\n"
            "Ctrl-C stops it all and deletes its data."
        )
        while not (ended := [process for process in (*processes, manager.process) if not process.running]):
            time.sleep(0.5)
        raise ConfigError(f"{ended[0].log.stem.partition('-')[2]} has exited:\n{ended[0].output()[-2000:]}")
