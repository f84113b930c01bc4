"""The resident memory of one remediation agent in a large cluster, before and during an outage of the API server.

The agent runs with --dry-run. All its peers are the agent itself, so it both asks and answers every question.
"""

from __future__ import annotations

import base64
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime
from functools import partial

import click

from api.machinery.model import manifest
from controllers.remediation.config.reconciler import new_certificates
from controllers.remediation.names import AGENT_ACCOUNT, AGENT_LABELS, SECRET_NAME, Variable
from controllers.remediation.plugin import accounts
from controllers.remediation.settings import RemediationSettings
from manager.sandbox import Replica, Sandbox, wait_for
from manager.sandbox.plane import WATCHBILL
from manager.sandbox.processes import free_port
from manager.sandbox.relay import Relay

_ADDRESS = "127.0.0.2"


def _add_node(sandbox: Sandbox, number: int) -> None:
    name = f"node-{number}"
    labels = {f"example.test/label-{index}": f"value-{number}" for index in range(20)}
    sandbox.admin.create({"kind": "Node", "metadata": {"name": name, "labels": labels}})
    container = {"name": "manager", "image": "none", "env": [{"name": each, "value": "1"} for each in Variable]}
    sandbox.admin.create(
        {
            "kind": "Pod",
            "metadata": {"name": name, "namespace": sandbox.namespace, "labels": AGENT_LABELS},
            "spec": {"nodeName": name, "containers": [container]},
            "status": {"phase": "Running", "podIP": _ADDRESS, "podIPs": [{"ip": _ADDRESS}]},
        }
    )


def _start_agent(sandbox: Sandbox, relay: Relay) -> Replica:
    sandbox.admin.apply(*map(manifest, accounts(RemediationSettings(), sandbox.namespace)))
    data = {name: base64.b64encode(pem).decode() for name, pem in new_certificates(datetime.now(UTC)).items()}
    metadata = {"name": SECRET_NAME, "namespace": sandbox.namespace}
    sandbox.admin.create({"kind": "Secret", "metadata": metadata, "data": data})
    environ: dict[str, str] = {
        Variable.NODE_NAME: "node-0",
        Variable.NAMESPACE: sandbox.namespace,
        Variable.HOST_PORT: str(free_port()),
        Variable.API_CHECK_INTERVAL: "1s",
    }
    kubeconfig = sandbox.kubeconfig(sandbox.token_for(AGENT_ACCOUNT), port=relay.port)
    flags = ["--dry-run", f"--bind-address={_ADDRESS}", f"--kubeconfig={kubeconfig}"]
    return Replica(sandbox.spawn("agent", [*WATCHBILL, "remediation", "agent", *flags], environ), "", 0, 0)


@click.command(help=__doc__)
@click.option("--nodes", default=1000, show_default=True)
def main(nodes: int) -> None:
    with Sandbox() as sandbox, Relay(sandbox) as relay:
        sandbox.install("remediation")
        with ThreadPoolExecutor(8) as threads:
            list(threads.map(partial(_add_node, sandbox), range(nodes)))
        with _start_agent(sandbox, relay) as agent:
            wait_for(lambda: any(seen.is_watch and "/pods" in seen.path for seen in relay.requests), "the peers")
            wait_for(lambda: sum("/readyz" in seen.path for seen in relay.requests) > 5, "five checks")
            click.echo(f"{nodes} nodes, at rest: {agent.memory():.0f} MiB")
            relay.down = True
            relay.reset_connections()
            wait_for(lambda: sum(line.get("row") == 6 for line in agent.logs()) >= 5, "five rounds", timeout=180)
            click.echo(f"peak, after five rounds of questions: {agent.memory('VmHWM'):.0f} MiB")


if __name__ == "__main__":
    main()
