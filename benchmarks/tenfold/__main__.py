"""Plays each workload at its usual size and at ten times that, and compares the manager's CPU time.

A cost that follows the work gives a ratio of 10 or less. Each run has a new control plane and a new manager with
only the controllers concerned, whose start is not counted.
"""

from __future__ import annotations

from collections.abc import Sequence

import anyio
import click

from benchmarks.managers import start_watchbill
from benchmarks.tenfold.workloads import WORKLOADS, Workload
from manager.sandbox import Sandbox
from manager.sandbox.processes import peak_memory


def _measure(workload: Workload, size: int) -> tuple[float, float]:
    """CPU seconds, and the peak of memory."""
    with Sandbox() as sandbox:
        sandbox.install()
        managers = start_watchbill(sandbox, workload.controller)
        steps = workload.play(sandbox, size)
        next(steps)
        before = anyio.run(managers.settle)
        for _ in steps:
            anyio.run(managers.settle)
        return anyio.run(managers.settle) - before, peak_memory(*managers.pids)


@click.command(help=__doc__)
@click.argument("names", nargs=-1, type=click.Choice(list(WORKLOADS)))
def main(names: Sequence[str]) -> None:
    click.echo(f"{'workload':<20}{'size':>8}{'CPU s':>8}{'size':>8}{'CPU s':>8}{'ratio':>8}{'peak MiB':>10}")
    for name in names or WORKLOADS:
        workload = WORKLOADS[name]
        (usual, _), (tenfold, memory) = (_measure(workload, workload.size * factor) for factor in (1, 10))
        figures = f"{workload.size:>8}{usual:>8.2f}{workload.size * 10:>8}{tenfold:>8.2f}{tenfold / usual:>8.1f}"
        click.echo(f"{name:<20}{figures}{memory:>10.0f}")


if __name__ == "__main__":
    main()
