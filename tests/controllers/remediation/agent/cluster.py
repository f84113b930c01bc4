"""Real agents on recording machines, each at its own loopback address, over links that can be cut."""

import itertools
from contextlib import AsyncExitStack, suppress
from datetime import timedelta
from functools import partial

import anyio
import msgspec

from api import replace
from controllers.remediation.agent.agent import Agent
from controllers.remediation.agent.settings import AgentSettings
from controllers.remediation.names import AGENT_LABELS, PEERS_ANNOTATION, REBOOT_CAPABLE_ANNOTATION
from controllers.remediation.peers import Quorum
from manager.sandbox.processes import free_port
from manager.sandbox.relay import Relay
from tests.controllers.remediation.agent.fakes import RecordingMachine
from tests.support.live import ShiftedClock, endpoint_of, unique, until

CONFIG = {"apiCheckInterval": "1s", "maxApiErrorThreshold": 2, "peerDialTimeout": "2s"}
_SETTINGS = AgentSettings(
    api_check_interval=timedelta(seconds=1), max_api_errors=2, peer_dial_timeout=timedelta(seconds=60)
)


def pod(name, namespace, node, *, address=None, labels=None):
    status = {"phase": "Running"} | ({"podIP": address, "podIPs": [{"ip": address}]} if address else {})
    spec = {"nodeName": node, "containers": [{"name": "main", "image": "none"}]}
    metadata = {"name": name, "namespace": namespace, "labels": labels or {}}
    return {"kind": "Pod", "metadata": metadata, "spec": spec, "status": status}


class WatchedAgent(Agent):
    def __init__(self, *arguments, **options):
        super().__init__(*arguments, **options)
        self.verdicts = []

    def conclude(self, verdict):
        super().conclude(verdict)
        self.verdicts.append((verdict.row, verdict.healthy))


class Member:
    """A node. Each has a port of its own, which it also dials, so a relay can tell who calls."""

    def __init__(self, cluster, address, relay, machine):
        self._cluster, self.address, self.api, self.machine = cluster, address, relay, machine
        self.name, self.port = unique("node"), free_port()
        self.stop, self.stopped = anyio.Event(), anyio.Event()
        self.isolated = False

    @property
    def annotations(self):
        return self._cluster.admin.get("Node", self.name)["metadata"]["annotations"]

    @property
    def listed(self):
        return msgspec.json.decode(self.annotations[PEERS_ANNOTATION], type=Quorum)

    @property
    def triggered(self):
        return self.agent._rebooter.triggered

    def lose_api_server(self):
        self.api.down = True
        self.api.reset_connections()

    async def next_verdict(self):
        """The next one that the error count does not settle."""
        seen = len(self.agent.verdicts)
        return await until(lambda: next((verdict for verdict in self.agent.verdicts[seen:] if verdict[0] != 1), None))

    async def run(self):
        await self.agent.run(self.stop)
        self.stopped.set()


class Cluster(AsyncExitStack):
    def __init__(self, sandbox, token):
        super().__init__()
        self.sandbox, self.admin, self._token = sandbox, sandbox.admin, token
        self.clock, self.members = ShiftedClock(), []

    async def __aenter__(self):
        await super().__aenter__()
        self.callback(self._delete_objects)
        self._relays = await self.enter_async_context(AsyncExitStack())
        self._links = await self.enter_async_context(anyio.create_task_group())
        self.callback(self._links.cancel_scope.cancel)
        self._agents = await self.enter_async_context(anyio.create_task_group())
        self.callback(lambda: [member.stop.set() for member in self.members])
        return self

    def add(self, *, labels=None, annotations=None, settings=None, **machine):
        """Its Node and its agent's Pod exist, but the agent does not run yet."""
        relay, address = self._relays.enter_context(Relay(self.sandbox)), f"127.0.0.{len(self.members) + 2}"
        member = Member(self, address, relay, RecordingMachine(self.clock, **machine))
        metadata = {"name": member.name, "labels": labels or {}, "annotations": annotations or {}}
        status = {"addresses": [{"type": "InternalIP", "address": address}]}
        member.node = self.admin.create({"kind": "Node", "metadata": metadata, "status": status})
        member.pod = self.admin.create(
            pod(member.name, self.sandbox.namespace, member.name, address=address, labels=AGENT_LABELS)
        )
        own = {"node_name": member.name, "namespace": self.sandbox.namespace, "port": member.port, **(settings or {})}
        endpoint = endpoint_of(self.sandbox, relay.port, authorization=f"Bearer {self._token}")
        member.agent = WatchedAgent(replace(_SETTINGS, **own), endpoint, member.machine.host, listen_on=address)
        self.members.append(member)
        return member

    def launch(self, member):
        self._agents.start_soon(member.run)

    async def start(self):
        """Returns the members once each is announced and knows the others."""
        for caller, called in itertools.permutations(self.members, 2):
            listener = await anyio.create_tcp_listener(local_host=called.address, local_port=caller.port)
            await self._relays.enter_async_context(listener)
            self._links.start_soon(listener.serve, partial(_carry, caller, called))
        for member in self.members:
            self.launch(member)
        for member in self.members:
            await until(
                lambda m=member: m.machine.armed and m.agent._link and REBOOT_CAPABLE_ANNOTATION in m.annotations
            )
            await until(lambda m=member: m.agent.quorums() == {m.listed} and self._lists_everyone(m))
        return self.members

    def _lists_everyone(self, member):
        others = [other for other in self.members if other is not member]
        expected = {
            other.name for other in others if member.agent.is_control_plane() or not other.agent.is_control_plane()
        }
        return {*member.listed.workers, *member.listed.control_plane} == expected

    def request_reboot(self, name, **metadata):
        return self.admin.set_status(self.remediate(name, **metadata), {"phase": "Pre-Reboot-Completed"})

    def remediate(self, name, **metadata):
        spec = {"remediationStrategy": "ResourceDeletion"}
        metadata = {"name": name, "namespace": "default", **metadata}
        return self.admin.create({"kind": "SelfNodeRemediation", "metadata": metadata, "spec": spec})

    def _delete_objects(self):
        for kind in ("SelfNodeRemediation", "Pod", "Node"):
            for obj in self.admin.list(kind):
                self.admin.patch(obj, {"metadata": {"finalizers": None}})
                with suppress(LookupError):
                    self.admin.delete(obj, gracePeriodSeconds=0)


def known_peers(member):
    peers = member.agent.peers()
    return {peer.address for peer in peers.workers + peers.control_plane}


async def _carry(caller, called, incoming):
    async def pump(source, sink):
        with suppress(anyio.BrokenResourceError, anyio.ClosedResourceError):
            async for data in source:
                if not (caller.isolated or called.isolated):
                    await sink.send(data)
        pumps.cancel_scope.cancel()

    with suppress(OSError):
        async with (
            incoming,
            await anyio.connect_tcp(called.address, called.port) as outgoing,
            anyio.create_task_group() as pumps,
        ):
            pumps.start_soon(pump, incoming, outgoing)
            pumps.start_soon(pump, outgoing, incoming)
