"""Gathers what a pass decides on. The caches say when to look; what a release or a fence hangs on is read live."""

from __future__ import annotations

import math
from collections.abc import Iterator

import msgspec

from api import Key, Model, Resource, is_dns_subdomain, parse_time
from api.core import Lease
from api.machine import Machine
from api.remediation import CONFIG_NAME, Phase, SelfNodeRemediation, SelfNodeRemediationConfig
from api.scheduling import Node
from controllers.remediation.census import Census
from controllers.remediation.heartbeats import Heartbeat, Heartbeats, Neighbour, has_had_kubelet, reports
from controllers.remediation.milestones import Milestones
from controllers.remediation.names import AGENT_LABELS
from controllers.remediation.occupants import Occupant, VolumeAttachment, why_it_cannot_reboot
from controllers.remediation.places import Places
from controllers.remediation.safetime import MARGIN
from controllers.remediation.settings import agent_namespace
from controllers.remediation.steps import Observed, fenced_node
from controllers.remediation.target import NoNodeRef, named_node, owning_machine, target_node
from informers import Scope
from manager import Cache, Setup

_NODE_LEASES = "kube-node-lease"
_UNDER_WAY = (Phase.PRE_REBOOT_COMPLETED, Phase.REBOOT_COMPLETED)


class ServerVersion(Model):
    major: str
    minor: str

    def numbers(self) -> tuple[int, int]:
        """Managed clusters report a minor version such as `28+`."""
        return int(self.major), int(self.minor.partition("+")[0])


def _subjects(remediation: SelfNodeRemediation) -> Iterator[Key | str]:
    """The key of its Machine or the name of its node, and the node that it has fenced."""
    yield owning_machine(remediation) or named_node(remediation)
    if name := fenced_node(remediation):
        yield name


def _node_of(machine: Machine) -> list[str]:
    return [machine.status.node_ref.name] if machine.status.node_ref else []


class Observer:
    def __init__(self, setup: Setup, remediations: Cache[SelfNodeRemediation]) -> None:
        self._client, self._clock = setup.client, setup.clock
        self._namespace = agent_namespace(setup)
        self._by_subject = remediations.index("subject", _subjects)
        self._configs = setup.watches(
            SelfNodeRemediationConfig,
            lambda _: [remediation.key for remediation in remediations.all()],
            namespace=self._namespace,
            fields={"metadata.name": CONFIG_NAME},
        )
        self._machines = setup.watches(Machine, lambda machine: self._by_subject.keys(machine.key), optional=True)
        self._nodes = setup.watches(Node, lambda node: self._remediations_of(node.name))
        agents = setup.watches(
            Occupant,
            lambda pod: self._remediations_of(pod.spec.node_name),
            namespace=self._namespace,
            labels=AGENT_LABELS,
        )
        self._leases = setup.watches(Lease, namespace=_NODE_LEASES)
        attachments = setup.watches(VolumeAttachment, lambda each: self._remediations_of(each.spec.node_name))
        self._machines_by_node = self._machines.index("node", _node_of)
        self._census = Census(self._nodes, agents)
        self._attachments = attachments.index("node", lambda each: [each.spec.node_name])
        setup.uses(Occupant, "list")

        def watched_since() -> float | None:
            times = [cache.watched_since for cache in (self._leases, self._nodes, agents)]
            return None if None in times else max(time for time in times if time is not None)

        self._heartbeats = Heartbeats(setup.clock, watched_since)
        self._milestones = Milestones(setup.clock)
        self._leases.on_change(self._heartbeats.lease_changed)
        self._nodes.on_change(self._heartbeats.node_changed)
        agents.on_change(self._heartbeats.agent_changed)
        self._nodes.on_change(self._milestones.node_changed)
        remediations.on_change(self._milestones.remediation_changed)
        self._survey: dict[str, Neighbour] = {}
        self._surveyed_at = -math.inf
        self.places = Places(remediations, self._nodes, self._unchanged_target, self._heartbeats.is_live)

    def node_name(self, remediation: Resource) -> str:
        """The node that a pass would work on, or nothing."""
        target = self._target(remediation)
        return fenced_node(remediation) or (target if isinstance(target, str) else "")

    def count_incapable_nodes(self) -> int:
        agents = self._census.agents
        return sum(bool(why_it_cannot_reboot(node, agents.get(node.name))) for node in self._nodes.all())

    async def observe(self, remediation: SelfNodeRemediation, name: str) -> Observed:
        """Leaves out the live reads that the remediation's phase has no use for. `name` is its `node_name`."""
        phase, deadline = remediation.status.phase, remediation.status.time_assumed_rebooted
        now = self._clock.now()  # Read first, so that what is read live and what is decided agree about the deadline.
        node = await self._client.get(Node, Key("", name)) if is_dns_subdomain(name) else None
        starting = node and not (phase and deadline)
        due = node and phase in _UNDER_WAY and deadline and parse_time(deadline) <= now
        releasing = node and phase == Phase.REBOOT_COMPLETED
        pods = await self._pods(name) if starting or due else ()
        siblings = await self._siblings(remediation, name) if node and (remediation.deleting or due) else ()
        kubernetes = await self._server_version() if releasing else (0, 0)
        heartbeat = await self._heartbeat(node) if node and due else Heartbeat()
        # Nothing is awaited from here to the step, so that two reconciles cannot both take the last place.
        live = node is not None and self._heartbeats.is_live(node)
        return Observed(
            now=self._clock.now() if starting else now,
            remediation=remediation,
            node=node,
            pods=pods,
            siblings=siblings,
            kubernetes=kubernetes,
            heartbeat=heartbeat,
            live=live,
            cue_age=self._milestones.cue_age(remediation),
            neighbours=self._neighbours() if heartbeat.silence >= MARGIN else {},
            no_place=self.places.why_none_for(node) if node and live and not phase else "",
            namespace=self._namespace,
            config=self._configs.get(Key(self._namespace, CONFIG_NAME)),
            target=self._target(remediation),
            workers=self._census.workers,
            peers=self._census.peers_of(name),
            attachments=len(self._attachments.keys(name)),
        )

    async def _heartbeat(self, node: Node) -> Heartbeat:
        """A watch that has died unnoticed looks like silence, so the caches must agree with the server."""
        key = Key(_NODE_LEASES, node.name)
        lease = await self._client.get(Lease, key)
        cached_lease, cached_node = self._leases.get(key), self._nodes.get(node.key)
        heartbeat = self._heartbeats.of(node.name)
        versions = {each and each.metadata.resource_version for each in (lease, cached_lease)}
        if len(versions) == 1 and cached_node and reports(cached_node) == reports(node):
            return heartbeat
        return Heartbeat(has_lease=heartbeat.has_lease or lease is not None, renewing=heartbeat.renewing)

    def _neighbours(self) -> dict[str, Neighbour]:
        """One survey serves all remediations for a second, so that many holds cost no more than one."""
        if self._clock.monotonic() - self._surveyed_at >= 1:
            nodes = ((node, self._heartbeats.of(node.name)) for node in self._nodes.all())
            self._survey = {
                node.name: self._heartbeats.as_neighbour(
                    node,
                    has_agent=bool(self._census.agents.keys(node.name)),
                    fenced_for=self._milestones.fenced_for(node, self._remediations_of(node.name)),
                )
                for node, heartbeat in nodes
                if has_had_kubelet(node, heartbeat)
            }
            self._surveyed_at = self._clock.monotonic()
        return self._survey

    def _target(self, remediation: Resource) -> str | NoNodeRef | None:
        try:
            return target_node(remediation, self._machines.get)
        except NoNodeRef as error:
            return error

    def _unchanged_target(self, remediation: Resource) -> str:
        """Nothing if the remediation has stopped because it names no node, or another than it was started for."""
        name = self.node_name(remediation)
        return name if name == self._target(remediation) else ""

    def _remediations_of(self, node: str) -> list[Key]:
        return [key for subject in (node, *self._machines_by_node.keys(node)) for key in self._by_subject.keys(subject)]

    async def _pods(self, node: str) -> tuple[Occupant, ...]:
        """One that cannot be read is still there, and tolerates nothing."""
        listing = await self._client.list(Scope(Occupant, fields={"spec.nodeName": node}))
        return tuple(pod if isinstance(pod, Occupant) else Occupant(metadata=pod.metadata) for pod in listing.items)

    async def _siblings(self, remediation: Resource, node: str) -> tuple[SelfNodeRemediation, ...]:
        """Live, since the cache may not have the finalizer that the pass before this one added to another."""
        keys = set(self._remediations_of(node)) - {remediation.key}
        others = [await self._client.get(SelfNodeRemediation, key) for key in sorted(keys)]
        return tuple(other for other in others if other and self.node_name(other) == node)

    async def _server_version(self) -> tuple[int, int]:
        return msgspec.json.decode(await self._client.request("GET", "/version"), type=ServerVersion).numbers()
