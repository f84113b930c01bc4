"""What stands in the way of taking a cluster over: an original that still runs, its webhooks, and missing rights."""

from __future__ import annotations

import re
import shlex
from collections import defaultdict
from collections.abc import Collection, Iterator
from datetime import datetime

from api.core import Lease
from api.model import Key
from api.rbac import (
    ResourceAttributes,
    SelfSubjectAccessReview,
    SelfSubjectAccessReviewSpec,
    SubjectAccessReview,
    SubjectAccessReviewSpec,
)
from api.webhooks import MutatingWebhookConfiguration, ValidatingWebhookConfiguration
from informers.client import Client
from informers.scope import Scope
from manager.permissions import Permissions
from manager.plan.findings import Blocker, Original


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


async def missing_rights(client: Client, needed: Permissions, account: Key | None, grant: str) -> list[Blocker]:
    """Of `account`, or else of the user who is asking. `grant` is the command that gives them all."""
    missing: defaultdict[str, list[str]] = defaultdict(list)
    for request in _requests(needed):
        if not await _allowed(client, request, account):
            resource = f"{request.resource}.{request.group}".rstrip(".") + f"/{request.subresource}".rstrip("/")
            named, where = f" {request.name}".rstrip(), request.namespace and f" in {request.namespace}"
            missing[resource + named + where].append(request.verb)
    if not missing:
        return []
    who = f"the ServiceAccount {account}" if account else "this user"
    return [
        Blocker(f"{who} may not: " + "; ".join(f"{', '.join(verbs)} {what}" for what, verbs in missing.items()), grant)
    ]


def _requests(needed: Permissions) -> Iterator[ResourceAttributes]:
    for namespace, group, path, names, verbs in needed:
        resource, _, subresource = path.partition("/")
        for name in names or ("",):
            for verb in verbs:
                yield ResourceAttributes(
                    namespace=namespace or "",
                    group=group,
                    resource=resource,
                    subresource=subresource,
                    name=name,
                    verb=verb,
                )


async def _allowed(client: Client, request: ResourceAttributes, account: Key | None) -> bool:
    if account is None:
        review = SelfSubjectAccessReview(spec=SelfSubjectAccessReviewSpec(resource_attributes=request))
        return (await client.create(review)).status.allowed
    user = f"system:serviceaccount:{account.namespace}:{account.name}"
    groups = ("system:authenticated", "system:serviceaccounts", f"system:serviceaccounts:{account.namespace}")
    question = SubjectAccessReviewSpec(user=user, groups=groups, resource_attributes=request)
    return (await client.create(SubjectAccessReview(spec=question))).status.allowed
