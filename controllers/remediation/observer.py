"""Gathers what a pass decides on. The caches say when to look; what a release or a fence hangs on is read live."""

from __future__ import annotations

from collections.abc import Iterator

import msgspec

from api.core import Lease
from api.machine import Machine
from api.model import Key, Model, Resource, metadata_only
from api.remediation import CONFIG_NAME, Phase, SelfNodeRemediation, SelfNodeRemediationConfig
from api.scheduling import Node
from api.selectors import is_dns_subdomain
from controllers.remediation.census import Census
from controllers.remediation.names import AGENT_LABELS, BOOT_ID_ANNOTATION
from controllers.remediation.occupants import Occupant, PhasedPod, VolumeAttachment, why_it_cannot_reboot
from controllers.remediation.settings import agent_namespace
from controllers.remediation.steps import Observed, fenced_node
from controllers.remediation.target import NoNodeRef, named_node, owning_machine, target_node
from informers.scope import Scope
from manager import Cache, Setup

_NODE_LEASES = "kube-node-lease"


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
        self._nodes = setup.watches(metadata_only(Node), lambda node: self._remediations_of(node.name))
        agents = setup.watches(
            PhasedPod,
            lambda pod: self._remediations_of(pod.spec.node_name),
            namespace=self._namespace,
            labels=AGENT_LABELS,
        )
        attachments = setup.watches(VolumeAttachment, lambda each: self._remediations_of(each.spec.node_name))
        self._machines_by_node = self._machines.index("node", _node_of)
        self._census = Census(self._nodes, agents)
        self._attachments = attachments.index("node", lambda each: [each.spec.node_name])
        setup.uses(Occupant, "list")
        setup.uses(Lease, "get", namespace=_NODE_LEASES)

    def node_name(self, remediation: Resource) -> str:
        """The node that a pass would work on, or nothing."""
        target = self._target(remediation)
        return fenced_node(remediation) or (target if isinstance(target, str) else "")

    def count_incapable_nodes(self) -> int:
        agents = self._census.agents
        return sum(bool(why_it_cannot_reboot(node, agents.get(node.name))) for node in self._nodes.all())

    async def observe(self, remediation: SelfNodeRemediation, name: str) -> Observed:
        """Leaves out the live reads that the remediation's phase has no use for. `name` is its `node_name`."""
        phase = remediation.status.phase
        node = await self._client.get(Node, Key("", name)) if is_dns_subdomain(name) else None
        releasing = node and phase == Phase.REBOOT_COMPLETED
        starting = node and not (phase and remediation.status.time_assumed_rebooted)
        waiting = node and phase == Phase.PRE_REBOOT_COMPLETED
        noted_boot = remediation.metadata.annotations.get(BOOT_ID_ANNOTATION)
        return Observed(
            remediation=remediation,
            node=node,
            pods=await self._pods(name) if starting or releasing else (),
            heartbeat=await self._client.get(Lease, Key(_NODE_LEASES, name)) if waiting and noted_boot else None,
            siblings=await self._siblings(remediation, name) if node and remediation.deleting else (),
            kubernetes=await self._server_version() if releasing else (0, 0),
            # What follows is read after the waiting is over.
            namespace=self._namespace,
            config=self._configs.get(Key(self._namespace, CONFIG_NAME)),
            target=self._target(remediation),
            workers=self._census.workers,
            peers=self._census.peers_of(name),
            attachments=len(self._attachments.keys(name)),
            now=self._clock.now(),
        )

    def _target(self, remediation: Resource) -> str | NoNodeRef | None:
        try:
            return target_node(remediation, self._machines.get)
        except NoNodeRef as error:
            return error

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
