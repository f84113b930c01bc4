"""What blocks a take-over: a running upstream operator, its webhooks, missing CRDs and missing RBAC permissions."""

from __future__ import annotations

import re
import shlex
from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from datetime import datetime

import msgspec

from api.machinery.crd import Policy
from api.machinery.model import Key
from api.rbac import (
    ResourceAttributes,
    SelfSubjectAccessReview,
    SelfSubjectAccessReviewSpec,
    SubjectAccessReview,
    SubjectAccessReviewSpec,
)
from api.webhooks import MutatingWebhookConfiguration, ValidatingWebhookConfiguration
from informers.client.client import Client
from informers.client.scope import Scope
from manager.election.holders import AttributedLease
from manager.operator import Operator
from manager.options import Options
from manager.plugin.permissions import Permissions
from manager.plugin.plugin import Blocker, Original, Plugin
from manager.plugin.settings import declared_settings


async def leases_named(client: Client, name: str) -> list[AttributedLease]:
    return (await client.list(Scope(AttributedLease, fields={"metadata.name": name}))).readable


def running_upstream(
    upstream: Original, leases: Sequence[AttributedLease], operator: str, now: datetime
) -> list[Blocker]:
    """Finds upstream by its Leases, other than those that our own `operator` holds."""
    return [
        Blocker(
            f"{upstream.name} is running: {lease.spec.holder_identity} holds the Lease {lease.key}",
            upstream.stop.format(namespace=shlex.quote(lease.metadata.namespace)),
        )
        for lease in leases
        if lease.is_held_by_other_than(operator, now)
    ]


async def webhooks(client: Client, upstream: Original, policies: Sequence[Policy]) -> list[Blocker]:
    """Finds the operator's webhook configurations. `policies` are those that take their place."""
    found: list[MutatingWebhookConfiguration | ValidatingWebhookConfiguration] = []
    if upstream.webhooks:
        found += (await client.list(Scope(MutatingWebhookConfiguration))).readable
        found += (await client.list(Scope(ValidatingWebhookConfiguration))).readable
    effect, guard = f"sends writes to {upstream.name}, and refuses them once that has stopped", ""
    if upstream.webhooks_run_apart:
        effect = "has a server of its own, and guards the cluster until our admission policies do: delete it last"
        if names := [policy.name for policy in policies]:  # The command deletes nothing if it is run too early.
            guard = shlex.join(["kubectl", "get", "validatingadmissionpolicybindings", *names]) + " && "
    return [
        Blocker(
            f"the {obj.api.kind} {obj.name} {effect}",
            guard + shlex.join(["kubectl", "delete", obj.api.kind.lower(), obj.name]),
        )
        for obj in found
        if any(re.search(upstream.webhooks, name) for name in (obj.name, *(hook.name for hook in obj.webhooks)))
    ]


def missing_crds(resources: Collection[str], chosen: Mapping[str, Plugin], operator: Operator) -> Iterator[Blocker]:
    """Says how to install these CRDs. The command names only plug-ins that bring one, since it replaces all theirs."""

    def bring(plugins: Mapping[str, Plugin], resource: str) -> list[str]:
        return [name for name, plugin in plugins.items() if resource in (kind.api.resource for kind in plugin.crds)]

    bringers = {
        resource: bring(chosen, resource) or bring(operator.plugins, resource)[:1] for resource in sorted(resources)
    }
    if names := sorted({name for names in bringers.values() for name in names}):
        printed = shlex.join([operator.name, "crds", f"--controllers={','.join(names)}"])
        command = f"{printed} | kubectl apply --server-side --force-conflicts -f -"
        chart = ". The Helm chart installs them, so run this only if you do not use it"
        yield Blocker("CRDs are missing" + (chart if operator.name == "watchbill" else ""), command)
    for resource in (resource for resource, names in bringers.items() if not names):
        apply = shlex.join(["kubectl", "apply", "-f", f"{resource}.yaml"])
        yield Blocker(f"CRDs are missing. No controller brings that of {resource}, so get it from its project", apply)


async def missing_permissions(
    client: Client, needed: Permissions, account: Key | None, plugins: Mapping[str, Plugin], options: Options
) -> list[Blocker]:
    """Checks which of the `needed` permissions `account` lacks or, without an account, the user who is asking."""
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
    role = f"{options.operator.name}-plan"  # With the manager's name, a chart could not create the manager's own role.
    commands = [_grant(plugins, options, role), *_join_bindings(needed, role, await _user_name(client))]
    return [Blocker(f"this user may not: {listed}", " && ".join(commands))]


def _grant(plugins: Mapping[str, Plugin], options: Options, account: str) -> str:
    """The command that grants the permissions. It repeats the variables, which may have been set for `plan` alone."""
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
    return " ".join([*variables, shlex.join([options.operator.name, "rbac", *flags]), "| kubectl apply -f -"])


def _join_bindings(needed: Permissions, role: str, user: str) -> Iterator[str]:
    for namespace in dict.fromkeys(namespace for namespace, *_ in needed):
        binding = ["rolebinding", f"--namespace={namespace}"] if namespace else ["clusterrolebinding"]
        yield shlex.join(["kubectl", "set", "subject", *binding, role, f"--user={user}"])


async def _user_name(client: Client) -> str:
    question = {"apiVersion": "authentication.k8s.io/v1", "kind": "SelfSubjectReview"}
    answer = await client.request("POST", "/apis/authentication.k8s.io/v1/selfsubjectreviews", question)
    return str(msgspec.json.decode(answer)["status"]["userInfo"]["username"])


def _requests(needed: Permissions) -> Iterator[ResourceAttributes]:
    for namespace, group, path, names, verbs in needed:
        resource, _, sub = path.partition("/")
        for name in names or ("",):
            for verb in verbs:
                yield ResourceAttributes(
                    namespace=namespace or "", group=group, resource=resource, subresource=sub, name=name, verb=verb
                )


async def _allowed(client: Client, request: ResourceAttributes, account: Key | None) -> bool:
    if account is None:
        review = SelfSubjectAccessReview(spec=SelfSubjectAccessReviewSpec(resource_attributes=request))
        return (await client.create(review)).status.allowed
    user = f"system:serviceaccount:{account.namespace}:{account.name}"
    groups = ("system:authenticated", "system:serviceaccounts", f"system:serviceaccounts:{account.namespace}")
    question = SubjectAccessReviewSpec(user=user, groups=groups, resource_attributes=request)
    return (await client.create(SubjectAccessReview(spec=question))).status.allowed
