"""What a take-over needs: the chart values that match upstream, and the blockers in the order of docs/migrating.md."""

from __future__ import annotations

import re
import shlex
from collections.abc import Awaitable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from datetime import datetime
from enum import IntEnum, auto

from api.machinery.model import Key, Model, metadata_only
from api.workloads import Deployment
from informers.client.client import Client
from informers.client.errors import ApiError
from informers.client.scope import Scope
from manager.election.holders import AttributedLease
from manager.election.tenants import Tenants
from manager.options import Options
from manager.plan import blockers
from manager.plan.deployed import UpstreamReader
from manager.plan.output import Plan
from manager.plan.pruning import pruned_fields
from manager.plan.values import MatchingValues
from manager.plugin.declarations import Declarations
from manager.plugin.plugin import Blocker, Original, Plugin, UpstreamSettings, resolved


class _Step(IntEnum):
    """The steps of a migration. A webhook that outlives its operator guards the cluster until the install is done."""

    PREPARE = auto()
    STOP = auto()
    DELETE_DEAD_WEBHOOKS = auto()
    INSTALL = auto()
    DELETE_LIVE_WEBHOOKS = auto()


class TakeOver:
    """Examines the upstream operators and the RBAC permissions, and fills in those parts of a Plan.

    `account` is whose permissions to check, those on `options.leases` included.
    """

    def __init__(self, plugins: Mapping[str, Plugin], client: Client, options: Options, account: Key | None) -> None:
        self._plugins, self._client, self._options, self._account = plugins, client, options, account
        self._upstreams = {name: each for name, plugin in plugins.items() if (each := resolved(plugin.original))}
        self._steps: dict[_Step, list[Blocker]] = {step: [] for step in _Step}
        self._matching = MatchingValues(options)
        self._tenants = Tenants(client, options.operator.clock)
        self._unchecked: list[str] = []
        self._unread: list[str] = []

    async def examine(self, settings: Mapping[str, Model], now: datetime) -> None:
        ours, deployments = self._options.operator.name, await self._deployments()
        for name, upstream in self._upstreams.items():
            await self._read_settings(name, self._plugins[name], deployments, settings[name])
            if upstream.blockers:
                left = upstream.blockers(self._client, settings[name])
                await self._ask(_Step.PREPARE, f"what {upstream.name} has left", left)
            pruned = pruned_fields(self._client, self._plugins[name].crds)
            await self._ask(_Step.PREPARE, f"the CRDs of {upstream.name}", pruned)
            with self._checking(f"whether {upstream.name} runs"):
                self._steps[_Step.STOP] += blockers.running_upstream(upstream, await self._leases(upstream), ours, now)
            step = _Step.DELETE_LIVE_WEBHOOKS if upstream.webhooks_run_apart else _Step.DELETE_DEAD_WEBHOOKS
            webhooks = blockers.webhooks(self._client, upstream, self._plugins[name].policies)
            await self._ask(step, f"the webhooks of {upstream.name}", webhooks)
        needed = {name for upstream in self._upstreams.values() for name in upstream.also_needs}
        for name in sorted(needed & self._options.operator.plugins.keys() - self._plugins.keys()):
            await self._read_settings(name, self._options.operator.plugins[name], deployments, None)
        await self._ask(_Step.INSTALL, "the RBAC permissions", self._missing_permissions())

    def fill_in(self, plan: Plan, missing_crds: Iterable[Blocker]) -> None:
        self._steps[_Step.INSTALL] += missing_crds
        plan.blockers = list(dict.fromkeys(blocker for step in _Step for blocker in self._steps[step]))
        plan.values, plan.unchecked = self._matching.values, self._unchecked
        plan.unseen += [f"The values leave out {what}." for what in dict.fromkeys(self._unread)]
        if missing := self._matching.missing():
            plan.unseen.append(f"This plan lacks settings of upstream's. To see their effect, add: {missing}")

    async def _read_settings(self, name: str, plugin: Plugin, deployments: list[Key], planned: Model | None) -> None:
        """`planned` are the settings that the plan is made with, if the plug-in is part of it."""
        if not (upstream := resolved(plugin.original)) or not upstream.deployments:
            return
        with self._checking(f"the settings of {upstream.name}"):
            reader = UpstreamReader(self._client, upstream)
            found = await reader.read(await self._its_deployments(upstream, deployments))
            self._unread += reader.unread
            if not found:
                return
            refusals = self._matching.add(name, plugin, found, planned)
            self._matching.add_variables(upstream, found)
            self._steps[_Step.PREPARE] += _unmatched(name, upstream, found, refusals)
            for lease in await self._leases(upstream):
                self._matching.add_lease(lease.key)

    async def _leases(self, upstream: Original) -> list[AttributedLease]:
        named = await blockers.leases_named(self._client, upstream.lease)
        return [lease for lease in named if not await self._tenants.check(lease.metadata.namespace)]

    async def _its_deployments(self, upstream: Original, deployments: list[Key]) -> list[Key]:
        """A tenant's Deployment of the same name must not choose our images, or whose clusters are approved."""
        named = [key for key in deployments if re.search(upstream.deployments, str(key))]
        tenants = [key for key in named if await self._tenants.check(key.namespace)]
        self._unread += [f"the Deployment {key}, since that namespace is a tenant's" for key in tenants]
        return [key for key in named if key not in tenants]

    async def _deployments(self) -> list[Key]:
        if any(upstream.deployments for upstream in self._upstreams.values()):
            with self._checking("upstream's Deployments"):
                return sorted(each.key for each in (await self._client.list(Scope(metadata_only(Deployment)))).items)
        return []

    async def _missing_permissions(self) -> list[Blocker]:
        """Checks RBAC. Only the manager's account needs permissions on the Leases, which a plan never takes."""
        options = self._options if self._account else replace(self._options, leases=(), metrics_secure=False)
        needed = Declarations(self._plugins, options).permissions
        return await blockers.missing_permissions(self._client, needed, self._account, self._plugins, options)

    async def _ask(self, step: _Step, what: str, question: Awaitable[Iterable[Blocker]]) -> None:
        with self._checking(what):
            self._steps[step] += await question

    @contextmanager
    def _checking(self, what: str) -> Iterator[None]:
        try:
            yield
        except ApiError as error:
            self._unchecked.append(f"Cannot check {what}: {error}")


def _unmatched(name: str, upstream: Original, found: UpstreamSettings, refusals: Iterable[str]) -> Iterator[Blocker]:
    """Names what no value can match, each with the command that edits it where upstream has it from."""
    edits = [shlex.join(["kubectl", "edit", each.api.resource, each.name]) for each in found.resources]
    if key := found.deployment:
        edits.append(shlex.join(["kubectl", "--namespace", key.namespace, "edit", "deployment", key.name]))
    advice = f"Change that, or keep upstream and leave {name} out"
    for feature in found.not_replaced:
        yield Blocker(f"{upstream.name} uses {feature}, which is not replaced. {advice}", edits[0])
    for refusal in refusals:
        yield Blocker(f"{upstream.name} has a setting that {name} refuses ({refusal}). {advice}", edits[-1])
