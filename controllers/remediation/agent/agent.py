"""Puts the agent's parts together, and runs them."""

from __future__ import annotations

from contextlib import suppress
from functools import partial

import anyio
import structlog
from prometheus_client import CollectorRegistry

from api import Key, Resource, format_duration, metadata_only
from api.core import Secret
from api.remediation import CONFIG_NAME, SelfNodeRemediationConfig
from controllers.remediation.agent.check import ApiCheck, api_failure
from controllers.remediation.agent.decide import Answer, Verdict
from controllers.remediation.agent.host import Host
from controllers.remediation.agent.node import OwnNode, read_node
from controllers.remediation.agent.peers import PeerDirectory, Peers, Survey
from controllers.remediation.agent.protocol import PeerLink
from controllers.remediation.agent.rebooter import Rebooter
from controllers.remediation.agent.remediations import RemediationWatch, answer_peer, serve_readiness
from controllers.remediation.agent.settings import AgentSettings
from controllers.remediation.names import SECRET_NAME
from controllers.remediation.peers import Quorum, is_control_plane
from informers import ApiError, Client, Forbidden, NotFound, Unauthorized, Unreadable
from manager import Recorder
from manager.program import Address, Endpoint, EventSink, Transport

log = structlog.get_logger()

_REQUEST_SECONDS = 20
_RETRY_SECONDS = 5
_FLUSH_SECONDS = 1
_RESIGN_SECONDS = 3
_SURVEY_DEBOUNCE = 1


class Agent:
    """The program on each node, which reboots the node when a remediation asks for it or when it is cut off.

    `listen_on` is an IP address, or "" for all of them. Raises ConfigError if the credentials are unusable.
    """

    def __init__(self, settings: AgentSettings, endpoint: Endpoint, host: Host, *, listen_on: str) -> None:
        self._settings, self._host, self._address = settings, host, Address(listen_on, settings.port)
        self._transport = Transport(endpoint, host.clock, CollectorRegistry())
        self._check_transport = Transport(endpoint, host.clock, CollectorRegistry())
        longest = max(settings.api_server_timeout, settings.peer_api_server_timeout).total_seconds()
        self._client = Client(self._transport, timeout=max(_REQUEST_SECONDS, longest))
        self._sink = EventSink(self._client, host.clock)
        self._events = Recorder(self._sink, "SelfNodeRemediation")
        self._directory = PeerDirectory(self._client, settings, host.clock, self._hasten_survey)
        self._survey_due = anyio.Event()
        self._check = ApiCheck(self, settings)
        self._link: PeerLink | None = None
        self._pinged_at_start = False

    async def run(self, stop: anyio.Event) -> None:
        """Only `stop` disarms the watchdog. After a failure nobody would fence this node, so it is left to reset."""
        try:
            # This comes before anything is armed, or a node that boots into a partition would reboot for ever.
            node = await read_node(self._client, self._settings.node_name)
            if not stop.is_set():
                self._node = OwnNode(self._client, node, self._host.clock)
                await self._node.begin(Quorum(boot_id=self._host.boot_id, min_peers=self._settings.min_peers))
                await self._guard(stop)
        finally:
            await self._transport.drop_idle_connections()

    async def _guard(self, stop: anyio.Event) -> None:
        settings, host = self._settings, self._host
        watchdog = await anyio.to_thread.run_sync(host.power.arm_watchdog)
        self._rebooter = Rebooter(watchdog, host.power.software_reboot, host.clock)
        async with anyio.create_task_group() as tasks:
            tasks.start_soon(self._rebooter.run)
            tasks.start_soon(self._sink.run)
            tasks.start_soon(self._node.run)
            tasks.start_soon(self._directory.run)
            tasks.start_soon(self._serve_peers, watchdog.timeout if watchdog else 0)
            tasks.start_soon(RemediationWatch(self._client, settings, host, self._node).run, self._obey)
            tasks.start_soon(self._check.run)
            tasks.start_soon(self._list_peers)
            if settings.readiness_port:
                address = Address(self._address.host, settings.readiness_port)
                tasks.start_soon(serve_readiness, self._client, address, settings.api_server_timeout.total_seconds())
            tasks.start_soon(self._note_first_ping)
            tasks.start_soon(self._report_raised_timeout)
            await stop.wait()
            tasks.cancel_scope.cancel()
        self._rebooter.stop(disarm=not self._rebooter.triggered and await self._resign())

    async def _resign(self) -> bool:
        """Whether the manager can know that this agent has stopped. If it cannot, it still counts on the watchdog."""
        try:
            with anyio.fail_after(_RESIGN_SECONDS):
                await self._node.withdraw()
        except (Unauthorized, Forbidden, NotFound):
            pass  # The agent is unready then, or has no Node.
        except (ApiError, TimeoutError) as error:
            if not self._directory.is_deleted(self._settings.node_name):
                log.error("cannot tell the manager of this stop, so a watchdog stays armed", error=repr(error))
                return False
        return True

    async def _list_peers(self) -> None:
        survey = Survey(self.ask)
        while True:
            with anyio.move_on_after(self._settings.api_check_interval.total_seconds()):
                await self._survey_due.wait()
                await anyio.sleep(_SURVEY_DEBOUNCE)
            self._survey_due = anyio.Event()
            if self._link and not self._check.failing:
                await survey.take(peers := self.peers())
                quorum = Quorum(
                    boot_id=self._host.boot_id,
                    min_peers=self._settings.min_peers,
                    workers=survey.answering(peers.workers),
                    control_plane=survey.answering(peers.control_plane),
                )
                self._node.publish(quorum)

    def _hasten_survey(self) -> None:
        self._survey_due.set()

    async def _serve_peers(self, watchdog_timeout: int) -> None:
        """The node counts as capable only once it can talk to its peers, since it cannot fence itself safely before."""
        answer = partial(answer_peer, self._client, self._settings.api_server_timeout.total_seconds())
        while True:
            try:
                link = await self._read_link()
                async with link.serve(self._address, answer):
                    self._link = link
                    self._hasten_survey()
                    self._node.announce(capable=self._rebooter.capable, watchdog_timeout=watchdog_timeout)
                    log.info("answering peers", address=str(self._address), capable=self._rebooter.capable)
                    await anyio.sleep_forever()
            except (ApiError, Unreadable, OSError, ValueError) as error:
                log.error("cannot talk to peers", error=str(error))
                self._node.announce(capable=False, watchdog_timeout=watchdog_timeout)
                await anyio.sleep(_RETRY_SECONDS)

    async def _read_link(self) -> PeerLink:
        key = Key(self._settings.namespace, SECRET_NAME)
        if (secret := await self._client.get(Secret, key)) is None:
            raise ValueError(f"there is no Secret {key}")
        dial, answer = self._settings.peer_dial_timeout, self._settings.answer_timeout
        return PeerLink(secret, dial_timeout=dial.total_seconds(), answer_timeout=answer.total_seconds())

    async def _obey(self, remediation: Resource) -> None:
        why = f"the remediation {remediation.key} asks for it"
        try:
            if self._rebooter.capable:
                self._events.normal(self._node.last_seen, "NodeReboot", f"Rebooting, because {why}")
            with anyio.move_on_after(_FLUSH_SECONDS):  # A software reboot leaves no time afterwards.
                await self._sink.flush()
        finally:
            self._rebooter.trigger(why)

    async def _note_first_ping(self) -> None:
        if host := self._settings.ping_host:
            self._pinged_at_start = await self._host.ping(host)
            if not self._pinged_at_start:
                log.warning("this host name or address answers no ping, so diagnostics leave it out", host=host)

    async def _report_raised_timeout(self) -> None:
        configured, effective = self._settings.peer_request_timeout, self._settings.answer_timeout
        if effective != configured:
            message = (
                f"peerRequestTimeout of {format_duration(configured)} leaves a peer no time to give up on the "
                f"API server, so agents wait {format_duration(effective)}"
            )
            log.warning(message)
            key = Key(self._settings.namespace, CONFIG_NAME)
            with suppress(ApiError):
                if config := await self._client.get(metadata_only(SelfNodeRemediationConfig), key):
                    self._events.warning(config, "PeerTimeoutAdjusted", message)

    # The remaining methods implement `CheckContext`.

    def is_control_plane(self) -> bool:
        return is_control_plane(self._node.last_seen.metadata.labels)

    def peers(self) -> Peers:
        return self._directory.peers(self._node.last_seen)

    def quorums(self) -> set[Quorum]:
        return self._node.quorums

    async def api_failure(self) -> ApiError | None:
        return await api_failure(self._check_transport, self._settings.api_server_timeout.total_seconds())

    async def ask(self, address: str) -> Answer | None:
        if self._link is None:
            return None
        return await self._link.ask(Address(address, self._settings.port), self._settings.node_name, self._node.machine)

    async def diagnostics_pass(self) -> bool:
        node = self._node.last_seen
        hosts = list(dict.fromkeys([node.name, *(entry.address for entry in node.status.addresses)]))
        probes = {"kubelet": partial(self._host.kubelet_answers, hosts)}
        if self._pinged_at_start:
            probes["ping"] = partial(self._host.ping, self._settings.ping_host)
        failed = []

        async def run(name: str) -> None:
            if not await probes[name]():
                failed.append(name)

        async with anyio.create_task_group() as tasks:
            for name in probes:
                tasks.start_soon(run, name)
        log.info("diagnostics", ran=list(probes), failed=failed)
        return not failed

    def conclude(self, verdict: Verdict) -> None:
        situation = verdict.row.name.lower().replace("_", " ")
        log.info("verdict", healthy=verdict.healthy, row=verdict.row.value, situation=situation)
        if not verdict.healthy:
            self._rebooter.trigger(situation)
