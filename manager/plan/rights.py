"""Which of the manager's rights are missing, and the command that grants them."""

from __future__ import annotations

import shlex
from collections import defaultdict
from collections.abc import Iterator, Mapping

import msgspec

from api.machinery.model import Key
from api.rbac import (
    ResourceAttributes,
    SelfSubjectAccessReview,
    SelfSubjectAccessReviewSpec,
    SubjectAccessReview,
    SubjectAccessReviewSpec,
)
from informers.client.client import Client
from manager.options import Options
from manager.plugin.permissions import Permissions
from manager.plugin.plugin import Plugin
from manager.plugin.reports import Blocker
from manager.plugin.settings import declared_settings

# Not `watchbill`, which the chart could then not create.
_USERS_ROLE = "watchbill-plan"


async def missing_rights(
    client: Client, needed: Permissions, account: Key | None, plugins: Mapping[str, Plugin], options: Options
) -> list[Blocker]:
    """Of `account`, or else of the user who is asking. `needed` is what the plug-ins declare under the options."""
    missing: defaultdict[str, list[str]] = defaultdict(list)
    for request in _requests(needed):
        if not await _allowed(client, request, account):
            resource = f"{request.resource}.{request.group}".rstrip(".") + f"/{request.subresource}".rstrip("/")
            named, where = f" {request.name}".rstrip(), request.namespace and f" in {request.namespace}"
            missing[resource + named + where].append(request.verb)
    if not missing:
        return []
    listed = "; ".join(f"{', '.join(verbs)} {what}" for what, verbs in missing.items())
    if account:
        return [Blocker(f"the ServiceAccount {account} may not: {listed}", _grant(plugins, options, account.name))]
    commands = [_grant(plugins, options, _USERS_ROLE), *_join_bindings(needed, await _user_name(client))]
    return [Blocker(f"this user may not: {listed}", " && ".join(commands))]


def _grant(plugins: Mapping[str, Plugin], options: Options, account: str) -> str:
    """With the variables spelled out, since the plan may have been given them for one command alone."""
    names = {setting.env for plugin in plugins.values() for _, setting in declared_settings(plugin.settings)}
    variables = [f"{name}={shlex.quote(text)}" for name in sorted(names) if (text := options.environ.get(name))]
    flags = [
        f"--controllers={','.join(plugins)}",
        f"--namespace={options.namespace}",
        f"--service-account={account}",
        *(f"{flag}={text}" for flag, text in options.flags.items()),
        *([f"--leader-election-id={key}" for key in options.leases] or ["--leader-elect=false"]),
        *(["--metrics-secure=true"] if options.metrics_secure else []),
    ]
    return " ".join([*variables, shlex.join(["watchbill", "rbac", *flags]), "| kubectl apply -f -"])


def _join_bindings(needed: Permissions, user: str) -> Iterator[str]:
    for namespace in dict.fromkeys(namespace for namespace, *_ in needed):
        binding = ["rolebinding", f"--namespace={namespace}"] if namespace else ["clusterrolebinding"]
        yield shlex.join(["kubectl", "set", "subject", *binding, _USERS_ROLE, f"--user={user}"])


async def _user_name(client: Client) -> str:
    question = {"apiVersion": "authentication.k8s.io/v1", "kind": "SelfSubjectReview"}
    answer = await client.request("POST", "/apis/authentication.k8s.io/v1/selfsubjectreviews", question)
    return str(msgspec.json.decode(answer)["status"]["userInfo"]["username"])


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
