"""Groups of flags that more than one command takes."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import click

from api.machinery.model import Key
from manager.cli.parameters import NAMESPACE, Parsed, lease_ids, switch
from manager.observability.logs import log_level

Decorator = Callable[[Callable[..., Any]], Any]


def _together(*decorators: Decorator) -> Decorator:
    def decorate(command: Callable[..., Any]) -> Any:
        for decorator in reversed(decorators):
            command = decorator(command)
        return command

    return decorate


cluster_flags = _together(
    click.option("--kubeconfig", metavar="FILE", help="Else $KUBECONFIG, else the Pod's account, else ~/.kube/config."),
    click.option("--context", metavar="NAME", help="The kubeconfig's context to use."),
)
lease_flags = _together(
    click.option(
        "--leader-election-id",
        type=Parsed("[namespace/]name", lease_ids),
        multiple=True,
        default=["watchbill"],
        show_default=True,
        help="The Lease. Repeat it to hold the Leases of other managers too.",
    ),
    click.option("--leader-election-namespace", type=NAMESPACE, help="Where the Lease is.  [default: --namespace]"),
)
metrics_secure_flag = switch("--metrics-secure", "Serve the metrics over TLS, to those who may get /metrics.")
output_flag = click.option("-o", "--output", type=click.Choice(["text", "json"]), default="text", show_default=True)
log_flags = _together(
    click.option("--log-level", "--zap-log-level", type=Parsed("level", log_level), default="info", show_default=True),
    click.option(
        "--log-format", "--zap-encoder", type=click.Choice(["json", "console"]), default="json", show_default=True
    ),
)


def leases(ids: Sequence[Sequence[Key]], default_namespace: str) -> list[Key]:
    return sorted({Key(key.namespace or default_namespace, key.name) for keys in ids for key in keys})
