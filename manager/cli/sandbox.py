"""`watchbill sandbox` runs a local control plane with the manager."""

from __future__ import annotations

import shlex
import signal
import time
from contextlib import suppress

import click

from api.machinery.model import Json
from informers.client.errors import ConfigError
from manager.cli.plugins import Chosen, PluginCommand
from manager.options import Options
from manager.plugin.declarations import declared
from manager.plugin.manifests import definition, definitions
from manager.plugin.plugin import resolved
from manager.sandbox import Sandbox

# Without the node lifecycle controller, which would mark every Node that has no kubelet as unreachable.
_BUILT_IN = "garbagecollector,namespace,serviceaccount,daemonset,deployment,replicaset,job,csrsigning"
# The manager is elected as in a real installation, so that `watchbill status` finds a leader. Its term is long, since
# it has no standby, and losing the Lease on a busy or paused machine would end the sandbox.
_ELECTION = ("--leader-election-lease-duration=25h", "--leader-election-renew-deadline=24h")


@click.command(cls=PluginCommand)
@click.option("--no-manager", is_flag=True, help="Install the CRDs and start no manager, so that you can run your own.")
def sandbox(*, controllers: Chosen, no_manager: bool) -> None:
    """Run a local control plane and the manager until Ctrl-C."""
    for ending in (signal.SIGINT, signal.SIGTERM):  # A script's background job starts with SIGINT ignored.
        signal.signal(ending, signal.default_int_handler)
    names, manifests = ",".join(controllers.plugins), _manifests(controllers)
    click.echo("Starting etcd, kube-apiserver, kube-controller-manager and kube-scheduler on 127.0.0.1.")
    with suppress(KeyboardInterrupt), Sandbox() as plane:
        plane.admin.apply(*manifests)
        processes = [plane.etcd, plane.apiserver, plane.start_controller_manager(_BUILT_IN), plane.start_scheduler()]
        state, details = f"No manager is running. These controllers' CRDs are installed: {names}", ""
        if not no_manager:
            flags = (f"{flag}={text}" for flag, text in controllers.flags.items())
            manager = plane.start_manager(names, "--leader-elect", *flags, run_flags=_ELECTION)
            processes.append(manager.process)
            state = f"Watchbill is running: {names}"
            details = f"Metrics: http://127.0.0.1:{manager.metrics_port}/metrics\nLog:     {manager.process.log}\n\n"
        click.echo(
            f"{state}. There are no kubelets, so no Pod will start.\n\n"
            f"  export KUBECONFIG={shlex.quote(str(plane.kubeconfig()))}\n"
            f"  {shlex.quote(str(plane.programs / 'kubectl'))} get crds\n\n"
            f"{details}Ctrl-C stops it all and deletes its data."
        )
        while not (ended := [process for process in processes if not process.running]):
            for plugin in controllers.plugins.values():
                if plugin.simulation:
                    with suppress(OSError):  # If the API server has exited, the next round says so.
                        resolved(plugin.simulation)(plane.admin)
            time.sleep(0.5)
        raise ConfigError(f"{ended[0].log.stem.partition('-')[2]} has exited:\n{ended[0].output()[-2000:]}")


def _manifests(chosen: Chosen) -> list[Json]:
    """The controllers' CRDs and policies, and any CRD of another controller without which they cannot start."""
    own = definitions(chosen.plugins, chosen.flags)
    workers = declared(chosen.plugins, Options(namespace=Sandbox.namespace, flags=chosen.flags)).workers
    lacking = {resource for each in workers.values() for resource in each.sources.required()}
    lacking -= {obj["metadata"]["name"] for obj in own}
    others = {kind.api.resource: kind for plugin in chosen.operator.plugins.values() for kind in plugin.crds}
    return [*(definition(others[resource]) for resource in sorted(lacking & others.keys())), *own]
