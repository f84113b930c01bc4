"""Measures managers through the stages of a fleet's life: wall time, their CPU and writes, and their peak memory."""

from __future__ import annotations

import json
import time
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from pathlib import Path

import anyio
import click
import yaml

from benchmarks.hub.fleet import NAMESPACE, Fleet
from benchmarks.meter import cpu_seconds, peak_memory
from informers import Client, Clock
from informers.endpoint import find_endpoint
from informers.transport import Transport
from manager.sandbox import Replica, Sandbox, wait_for
from manager.sandbox.processes import Process

_TOTALLED = ("join", "untaint", "place", "floor", "fan-out", "report", "update", "evict", "rest")
_APART = ("heartbeats", "pending")


@dataclass(frozen=True)
class Measured:
    stage: str
    seconds: float
    cpu_seconds: float
    writes: int
    loop_lag: float | None
    """Watchbill's longest in the last minute."""

    def __str__(self) -> str:
        lag = "" if self.loop_lag is None else f"{self.loop_lag:>10.3f}"
        return f"{self.stage:<12}{self.seconds:>10.3f}{self.cpu_seconds:>10.2f}{self.writes:>10}{lag}"


@dataclass(frozen=True)
class Managers:
    processes: Sequence[Process]
    user: str
    replica: Replica | None = None

    @property
    def pids(self) -> list[int]:
        for process in self.processes:
            if not process.running:
                raise click.ClickException(f"a manager has exited:\n{process.output()[-2000:]}")
        return [process.pid for process in self.processes]

    async def settle(self) -> float:
        """Their CPU time once they are idle, so that the tail of a stage is charged to that stage."""
        before, now = -1.0, cpu_seconds(*self.pids)
        while now - before > 0.03:
            await anyio.sleep(1)
            before, now = now, cpu_seconds(*self.pids)
        return now


def start_watchbill(sandbox: Sandbox, controllers: str, *, own_account: bool = False) -> Managers:
    """By default with the rights of the floor's client, so that the server does the same work for both."""
    if own_account:
        replica = sandbox.start_manager(controllers, "--leader-elect")
        return Managers([replica.process], replica.user, replica)
    flags = (f"--controllers={controllers}", f"--namespace={sandbox.namespace}", "--leader-elect")
    replica = sandbox.run_manager(sandbox.kubeconfig(sandbox.audited["manager"]), *flags)
    wait_for(lambda: replica.metric("leader_election_master_status"), "the manager to lead")
    return Managers([replica.process], "manager", replica)


def _start_others(sandbox: Sandbox, commands: Sequence[str]) -> Managers:
    env = {"KUBECONFIG": str(sandbox.kubeconfig(sandbox.audited["manager"]))}
    return Managers([sandbox.spawn("manager", ["sh", "-c", f"exec {command}"], env) for command in commands], "manager")


async def _measure(sandbox: Sandbox, managers: Managers, clusters: int, stages: Sequence[str]) -> list[Measured]:
    transport = Transport(find_endpoint(str(sandbox.kubeconfig(sandbox.audited["client"]))), Clock())
    fleet, results = Fleet(Client(transport), clusters), []
    async with anyio.create_task_group() as tasks:
        tasks.start_soon(fleet.informers.run)
        cpu, writes = await managers.settle(), len(sandbox.writes(managers.user))
        click.echo(f"{'stage':<12}{'wall s':>10}{'CPU s':>10}{'writes':>10}{'lag s' if managers.replica else '':>10}")
        for stage in stages:
            began = time.monotonic()
            own_time = await getattr(fleet, stage.replace("-", "_"))()
            seconds, before = own_time or time.monotonic() - began, (cpu, writes)
            cpu, writes = await managers.settle(), len(sandbox.writes(managers.user))
            lag = managers.replica.metric("watchbill_event_loop_lag_seconds") if managers.replica else None
            results.append(Measured(stage, seconds, cpu - before[0], writes - before[1], lag))
            click.echo(results[-1])
        tasks.cancel_scope.cancel()
    await transport.drop_idle_connections()
    return results


@click.command(help=__doc__)
@click.option("--clusters", default=1000, show_default=True)
@click.option("--manager", "commands", multiple=True, help="Measure this shell command instead. It gets $KUBECONFIG.")
@click.option(
    "--crds", multiple=True, type=click.Path(exists=True, path_type=Path), help="Install these instead of ours."
)
@click.option(
    "--stage", "stages", multiple=True, type=click.Choice([*_TOTALLED, *_APART]), help="Only these, in this order."
)
@click.option(
    "--own-account", is_flag=True, help="Run Watchbill with only its own rights, and not as an administrator."
)
@click.option("--json", "json_file", type=click.Path(path_type=Path), help="Also write the figures here.")
def main(
    clusters: int,
    commands: Sequence[str],
    crds: Sequence[Path],
    stages: Sequence[str],
    own_account: bool,
    json_file: Path | None,
) -> None:
    with Sandbox() as sandbox:
        files = (file for path in crds for file in (sorted(path.rglob("*.yaml")) if path.is_dir() else [path]))
        sandbox.admin.apply(*(obj for file in files for obj in yaml.safe_load_all(file.read_bytes()) if obj))
        if not crds:
            sandbox.install()
        sandbox.admin.ensure_namespace(NAMESPACE)
        managers = (
            _start_others(sandbox, commands) if commands else start_watchbill(sandbox, "*", own_account=own_account)
        )
        stages = stages or (*_TOTALLED, "heartbeats")
        results = anyio.run(_measure, sandbox, managers, clusters, stages, backend_options={"use_uvloop": True})
        memory = peak_memory(*managers.pids)
    total = sum(result.cpu_seconds for result in results if result.stage in _TOTALLED)
    click.echo(f"CPU from join to rest: {total:.2f} s. Peak resident memory: {memory:.0f} MiB.")
    if json_file:
        figures = {"clusters": clusters, "peak_mib": memory, "stages": [asdict(result) for result in results]}
        json_file.write_text(json.dumps(figures, indent=2) + "\n")


if __name__ == "__main__":
    main()
