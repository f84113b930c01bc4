"""`watchbill status` shows who leads, and how each controller's resources are doing."""

from __future__ import annotations

import json
import logging
import shutil
from collections.abc import Mapping
from contextlib import suppress

import anyio
import click

from api.machinery.model import Key, Kind
from informers.client.client import Client
from informers.client.errors import ApiError
from informers.client.transport import Transport
from informers.clock import Clock
from manager.cli.flags import NAMESPACE, cluster_flags, lease_flags, leases, output_flag
from manager.cli.plugins import Chosen, PluginCommand, chosen_plugins
from manager.observability.logs import configure_logs
from manager.plugin.plugin import Plugin
from manager.status.output import as_json, as_text
from manager.status.selection import parse_selection
from manager.status.survey import Section, Survey

_MOST_ROWS = 8


def _kinds(plugins: Mapping[str, Plugin]) -> list[Kind]:
    return [report.kind.api for plugin in plugins.values() for report in plugin.reports]


def _complete_kinds(ctx: click.Context, _: click.Parameter, typed: str) -> list[str]:
    return [kind.plural for kind in _kinds(chosen_plugins(ctx)) if kind.plural.startswith(typed)]


@click.command(cls=PluginCommand)
@click.argument("what", nargs=-1, metavar="[KIND] [NAME]", shell_complete=_complete_kinds)
@cluster_flags
@click.option("-n", "--namespace", type=NAMESPACE, help="Show only this namespace. Else all that you may read.")
@lease_flags
@output_flag
@click.option("--all", "everything", is_flag=True, help="Name every object, however many there are.")
@click.option(
    "-w", "--watch", is_flag=True, help="Keep it up to date until Ctrl-C. JSON comes as one line for each change."
)
def status(
    *,
    controllers: Chosen,
    what: tuple[str, ...],
    kubeconfig: str | None,
    context: str | None,
    namespace: str | None,
    leader_election_id: list[list[Key]],
    leader_election_namespace: str | None,
    output: str,
    everything: bool,
    watch: bool,
) -> None:
    """Show who leads, and how each controller's resources are doing.

    KIND is any name that kubectl has for it, and NAME may be NAMESPACE/NAME. It exits with 1 if it could read nothing,
    if no object has that name, or if the server failed.
    """
    try:
        selection = parse_selection(what, namespace or "", _kinds(controllers.plugins))
    except ValueError as error:
        raise click.UsageError(str(error)) from None
    most_rows = None if everything or selection.name else _MOST_ROWS
    configure_logs(logging.CRITICAL, "console")
    endpoint, shown = controllers.endpoint(kubeconfig, context), ""

    def show(sections: list[Section]) -> None:
        nonlocal shown
        if selection.name:
            sections = [section for section in sections if section.rows] or sections
        if output == "json":
            text = json.dumps(as_json(sections), indent=None if watch else 2)
        else:
            width = shutil.get_terminal_size((120, 24)).columns
            text = "\n".join(as_text(sections, most_rows=most_rows, width=width))
        if text != shown:
            if watch and output == "text":
                click.clear()
            click.echo(shown := text)

    async def survey() -> None:
        transport = Transport(endpoint, Clock())
        own_leases = leases(leader_election_id, leader_election_namespace or "")
        reader = Survey(
            controllers.plugins,
            own_leases,
            Client(transport),
            controllers.operator.clock,
            selection=selection,
            home=endpoint.namespace,
            operator=controllers.operator.name,
        )
        try:
            show(sections := await reader.once())
            if watch:
                await reader.follow(show)
            elif problem := reader.why_unanswered(sections):
                raise click.ClickException(problem)
        finally:
            await transport.drop_idle_connections()

    try:
        with suppress(KeyboardInterrupt):
            anyio.run(survey)
    except ApiError as error:
        raise click.ClickException(str(error)) from None
