"""`watchbill demo` plays each controller's tour in a sandbox."""

from __future__ import annotations

import sys
import threading
import time
from collections.abc import Callable
from queue import SimpleQueue

import click

from informers.client.errors import ConfigError
from manager.cli.plugins import Chosen, PluginCommand
from manager.plugin.plugin import resolved
from manager.sandbox import Refused, Sandbox, Stage, Tour


@click.command(cls=PluginCommand)
def demo(*, controllers: Chosen) -> None:
    """Show each controller at work on a local control plane.

    Exits with 0 only if everything that it set out to show has happened.
    """
    tours = [tour for plugin in controllers.plugins.values() for tour in resolved(plugin.tours)]
    tours.sort(key=lambda tour: tour.position)
    if not tours:
        raise ConfigError("these controllers have no tour")
    began = time.monotonic()
    click.echo("Starting a real etcd, kube-apiserver and kube-controller-manager on 127.0.0.1.")
    click.echo("Kubelets and the agents of remote clusters are simulated. Lines with | are read from the cluster.")
    with Sandbox() as sandbox:
        sandbox.install()  # All of them, since a tour may run other controllers beside its own.
        sandbox.start_controller_manager()
        waiting = [_play_alongside(tour, sandbox) for tour in tours if tour.alongside]
        passed = [_play(tour, Stage(sandbox, click.echo)) for tour in tours if not tour.alongside]
        passed += [show() for show in waiting]
    click.echo(f"\n{sum(passed)} of {len(tours)} tours went as described, in {time.monotonic() - began:.0f} s.")
    sys.exit(0 if all(passed) else 1)


def _play(tour: Tour, stage: Stage) -> bool:
    stage.write(f"\n{click.style(tour.title, bold=True)}")
    try:
        tour.play(stage)
    except (TimeoutError, RuntimeError, Refused, ConfigError) as error:
        stage.write(click.style(f"  FAILED: {error}", fg="red"))
        return False
    return True


def _play_alongside(tour: Tour, sandbox: Sandbox) -> Callable[[], bool]:
    """Starts the tour. The function that is returned shows its lines, waits for the rest, and says how it went."""
    lines: SimpleQueue[str | bool] = SimpleQueue()

    def play() -> None:
        passed = False
        try:
            passed = _play(tour, Stage(sandbox, lines.put))
        finally:
            lines.put(passed)

    def show() -> bool:
        while isinstance(line := lines.get(), str):
            click.echo(line)
        return line

    threading.Thread(target=play, daemon=True).start()
    return show
