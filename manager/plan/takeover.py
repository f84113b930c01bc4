"""What stands in the way of taking a cluster over: an original that still runs, its webhooks, and missing CRDs."""

from __future__ import annotations

import re
import shlex
from collections.abc import Collection, Iterator, Mapping
from datetime import datetime

from api.core import Lease
from api.webhooks import MutatingWebhookConfiguration, ValidatingWebhookConfiguration
from informers.client.client import Client
from informers.client.scope import Scope
from manager.plugin.plugin import Plugin, load
from manager.plugin.reports import Blocker, Original


async def leases_named(client: Client, name: str) -> list[Lease]:
    return (await client.list(Scope(Lease, fields={"metadata.name": name}))).readable


async def running_original(client: Client, original: Original, ours: Collection[str], now: datetime) -> list[Blocker]:
    """`ours` are the identities of Watchbill's own leaders, which may be holding the original's Lease."""
    return [
        Blocker(
            f"{original.name} is running: {lease.spec.holder_identity} holds the Lease {lease.key}",
            original.stop.format(namespace=shlex.quote(lease.metadata.namespace)),
        )
        for lease in await leases_named(client, original.lease)
        if lease.is_held(now) and lease.spec.holder_identity not in ours
    ]


async def webhooks(client: Client, original: Original) -> list[Blocker]:
    found: list[MutatingWebhookConfiguration | ValidatingWebhookConfiguration] = []
    if original.webhooks:
        found += (await client.list(Scope(MutatingWebhookConfiguration))).readable
        found += (await client.list(Scope(ValidatingWebhookConfiguration))).readable
    return [
        Blocker(
            f"the {obj.api.kind} {obj.name} sends writes to {original.name}, and refuses them once that has stopped",
            shlex.join(["kubectl", "delete", obj.api.kind.lower(), obj.name]),
        )
        for obj in found
        if any(re.search(original.webhooks, name) for name in (obj.name, *(hook.name for hook in obj.webhooks)))
    ]


def missing_crds(resources: Collection[str], chosen: Mapping[str, Plugin]) -> Iterator[Blocker]:
    """The command names only plug-ins that bring one of them, since it replaces all their CRDs."""

    def bring(plugins: Mapping[str, Plugin], resource: str) -> list[str]:
        return [name for name, plugin in plugins.items() if resource in (kind.api.resource for kind in plugin.crds)]

    bringers = {resource: bring(chosen, resource) or bring(load("*"), resource)[:1] for resource in sorted(resources)}
    if names := sorted({name for names in bringers.values() for name in names}):
        printed = shlex.join(["watchbill", "crds", f"--controllers={','.join(names)}"])
        command = f"{printed} | kubectl apply --server-side --force-conflicts -f -"
        yield Blocker("CRDs are missing. The Helm chart installs them, so run this only if you do not use it", command)
    for resource in (resource for resource, names in bringers.items() if not names):
        apply = shlex.join(["kubectl", "apply", "-f", f"{resource}.yaml"])
        yield Blocker(f"CRDs are missing. No controller brings that of {resource}, so get it from its project", apply)
