"""The command `watchbill remediation`, which starts the agent."""

from __future__ import annotations

import ipaddress
import sys

import click

from informers import ConfigError
from manager.program import Parsed, cluster_flags, configure_logs, log_flags, switch

_IP_ADDRESS = Parsed("ip", lambda text: str(ipaddress.ip_address(text)))


@click.group()
def remediation() -> None:
    """The node-side programs of Self Node Remediation."""


@remediation.command()
@switch("--dry-run", "Log each verdict, but open no device, reboot nothing, and mark the node as unable to reboot.")
@click.option("--bind-address", type=_IP_ADDRESS, help="Where to answer peers.  [default: every address]")
@cluster_flags
@log_flags
def agent(
    *,
    dry_run: bool,
    bind_address: str | None,
    kubeconfig: str | None,
    context: str | None,
    log_level: int,
    log_format: str,
) -> None:
    """Guard this node, and REBOOT IT when it is found unhealthy.

    It is configured by the environment that the manager gives its DaemonSet. If it is killed, the watchdog resets
    the machine. Anywhere but on a node, use --dry-run.
    """
    from controllers.remediation.agent.main import main

    configure_logs(log_level, log_format)
    try:
        sys.exit(main(kubeconfig=kubeconfig, context=context, listen_on=bind_address or "", dry_run=dry_run))
    except ConfigError as error:
        raise click.ClickException(str(error)) from None
