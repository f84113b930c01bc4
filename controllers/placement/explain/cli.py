"""The command `watchbill explain`, and its output."""

from __future__ import annotations

import json
import logging
from collections import Counter
from collections.abc import Collection, Iterator

import anyio
import click
from tabulate import tabulate

from api import Json, Key
from api.placement import Placement
from controllers.placement.explain.observe import Explanation, explain
from controllers.placement.explain.reasons import SELECTED, Reason
from controllers.placement.status import is_scheduled
from informers import ApiError, Client, Clock, ConfigError, Unreadable
from manager.program import (
    NAME,
    NAMESPACE,
    Endpoint,
    Transport,
    cluster_flags,
    configure_logs,
    find_endpoint,
    output_flag,
    printable,
)


@click.group("explain")
def main() -> None:
    """Say why a controller decides as it does."""


@main.command()
@click.argument("name", type=NAME)
@click.option("-n", "--namespace", type=NAMESPACE, help="The Placement's. Else the context's.")
@click.option("--cluster", "clusters", type=NAME, multiple=True, help="Show only this cluster. It may be repeated.")
@cluster_flags
@output_flag
def placement(
    *,
    name: str,
    namespace: str | None,
    clusters: tuple[str, ...],
    kubeconfig: str | None,
    context: str | None,
    output: str,
) -> None:
    """Run the scheduler for a Placement, and show what decides on each cluster. It writes nothing."""
    configure_logs(logging.CRITICAL, "console")
    try:
        endpoint = find_endpoint(kubeconfig, context)
        found = anyio.run(_ask, endpoint, Key(namespace or endpoint.namespace, name), clusters)
    except (ApiError, ConfigError, Unreadable) as error:
        raise click.ClickException(printable(str(error))) from None
    if unknown := sorted(set(clusters) - found.reasons.keys()):
        raise click.ClickException(f"there is no ManagedCluster {', '.join(unknown)}")
    click.echo(json.dumps(as_json(found), indent=2) if output == "json" else "\n".join(as_text(found)))


async def _ask(endpoint: Endpoint, key: Key, clusters: Collection[str]) -> Explanation:
    transport = Transport(endpoint, clock := Clock())
    try:
        client = Client(transport)
        if (asked := await client.get(Placement, key)) is None:
            raise click.ClickException(f"there is no Placement {key.name} in the namespace {key.namespace}")
        return await explain(client, asked, clock.now().timestamp(), lambda name: not clusters or name in clusters)
    finally:
        await transport.drop_idle_connections()


def as_json(found: Explanation) -> Json:
    clusters = [
        {
            "name": name,
            "selected": reason.cause == SELECTED,
            "in_decisions": name in found.listed,
            "sets": found.sets.get(name, []),
            **{field: getattr(reason, field) for field in reason.__struct_fields__},
        }
        for name, reason in _in_order(found)
    ]
    return {
        "namespace": found.placement.key.namespace,
        "name": found.placement.name,
        "scheduled": is_scheduled(found.placement),
        "misconfigured": found.problem,
        "waiting": found.waiting,
        "eligible_sets": list(found.eligible_sets),
        "clusters": clusters,
    }


def as_text(found: Explanation) -> Iterator[str]:
    """Yields the lines. The summary comes last, so that it is still on the screen after a long table."""
    rows = [
        [name, reason.cause, _sets(found, name), reason.rank or "", _score(reason), _detail(found, name, reason)]
        for name, reason in _in_order(found)
    ]
    headers = ["CLUSTER", "RESULT", "SETS", "RANK", "SCORE", "WHY"]
    used = [column for column in range(len(headers)) if any(row[column] for row in rows)]
    cells = [[printable(str(row[column])) for column in used] for row in rows]
    if rows:
        yield tabulate(cells, [headers[column] for column in used], tablefmt="plain", disable_numparse=True) + "\n"
    sets = ", ".join(found.eligible_sets)
    may_use = f"the ManagedClusterSets {sets}" if sets else "no ManagedClusterSet: none that it asks for is bound"
    counts = Counter(row[1] for row in rows)
    yield f"The Placement {found.placement.key} may use {may_use}."
    yield " ".join(f"{cause}: {count}." for cause, count in counts.items()) or "There are no ManagedClusters."
    if found.problem:
        yield printable(f"It is misconfigured: {found.problem}")
    if not is_scheduled(found.placement):
        why = "is being deleted" if found.placement.deleting else "has scheduling disabled by an annotation"
        yield f"It {why}, so its decisions do not follow this result."
    elif found.waiting:
        yield found.waiting


def _in_order(found: Explanation) -> list[tuple[str, Reason]]:
    """The selected clusters come first, and then the others that qualify."""
    last = len(found.sets) + 1
    return sorted(found.reasons.items(), key=lambda item: (item[1].cause != SELECTED, item[1].rank or last, item[0]))


def _sets(found: Explanation, name: str) -> str:
    """The sets that make the cluster a candidate."""
    return ",".join(each for each in found.sets.get(name, ()) if each in found.eligible_sets)


def _score(reason: Reason) -> str:
    parts = ", ".join(f"{name} {score}" for name, score in reason.scores.items())
    return f"{reason.score} ({parts})" if parts else ""


def _detail(found: Explanation, name: str, reason: Reason) -> str:
    is_listed = name in found.listed
    if is_listed == (reason.cause == SELECTED):
        return reason.detail
    return f"{reason.detail} (the decisions {'still list it' if is_listed else 'do not list it yet'})"
