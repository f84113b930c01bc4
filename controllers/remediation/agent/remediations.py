"""What the agent does with the API server: obey its node's remediations, answer peers, and report readiness."""

from __future__ import annotations

from collections.abc import Awaitable, Callable, Iterable
from contextlib import suppress
from datetime import datetime

import anyio
import structlog
from aiohttp import web

from api import Model, Resource, metadata_only, parse_time
from api.machine import Machine
from api.remediation import Phase, SelfNodeRemediation
from controllers.remediation.agent.decide import Answer
from controllers.remediation.agent.host import Host
from controllers.remediation.agent.node import OwnNode
from controllers.remediation.agent.settings import AgentSettings
from controllers.remediation.names import READINESS_PATH, TIMED_OUT_ANNOTATION
from controllers.remediation.target import NoNodeRef, boots_to_end, owning_machine, target_node
from informers import ApiError, Client, ConfigError, Scope, SetAside, Unreadable
from manager.program import Address, Informer, serve

log = structlog.get_logger()

_LOOK_AGAIN_SECONDS = 5
_RETRY_SECONDS = 5


class SlimStatus(Model):
    """A remediation's status, reduced to its phase."""

    phase: str = ""


class SlimRemediation(Resource, **vars(SelfNodeRemediation.api)):
    """A remediation with its phase and nothing else, so that no other field can make it undecodable."""

    status: SlimStatus = SlimStatus()


def calls_for_reboot(
    remediation: SlimRemediation, *, boot_id: str, reported_boot_id: str, now: datetime, uptime: float
) -> bool:
    """Whether the remediation's node must reboot. `boot_id` is the kernel's, and `reported_boot_id` the kubelet's."""
    if remediation.status.phase != Phase.PRE_REBOOT_COMPLETED:
        return False
    # Deletion alone does not stop the manager from releasing the workloads.
    if remediation.deleting and TIMED_OUT_ANNOTATION in remediation.metadata.annotations:
        return False
    boots = boots_to_end(remediation)
    if boot_id in boots:
        return True
    if boots and reported_boot_id not in boots:
        return False
    # No boot is named, or the kubelet does not report the kernel's ID. Only the clocks can tell if it has rebooted.
    created = remediation.metadata.creation_timestamp
    return created is None or uptime >= (now - parse_time(created)).total_seconds()


async def _target(client: Client, remediation: Resource) -> str | None:
    """The remediation's node, or None if its Machine is gone or names no node. Raises ApiError."""
    key = owning_machine(remediation)
    try:
        machine = await client.get(Machine, key) if key else None
        return target_node(remediation, lambda _: machine)
    except (NoNodeRef, Unreadable, ValueError):
        return None


async def _first_for(node: str, client: Client, remediations: Iterable[Resource]) -> Resource | None:
    """A remediation that targets `node`. If none is found and some target could not be read, raises that ApiError."""
    failure: ApiError | None = None
    for remediation in sorted(remediations, key=lambda remediation: owning_machine(remediation) is not None):
        try:
            if await _target(client, remediation) == node:
                return remediation
        except ApiError as error:
            failure = error
    if failure:
        raise failure
    return None


async def answer_peer(client: Client, timeout: float, node: str, machine: str) -> Answer:
    """Tells a peer, within `timeout`, whether a remediation has requested its reboot.

    The list is read live, since a cache would hide that we are cut off too. A remediation without a phase does not
    count, because it may be waiting for other nodes' reboots.
    """
    try:
        with anyio.fail_after(timeout):
            listing = await client.list(Scope(SlimRemediation))
            started = (item for item in listing.items if isinstance(item, SetAside) or item.status.phase)
            remediations = [Resource(metadata=item.metadata) for item in started]
            owners = (owner for remediation in remediations for owner in remediation.metadata.owner_references)
            if any(owner.kind == Machine.api.kind and owner.name == machine for owner in owners):
                return Answer.UNHEALTHY
            return Answer.UNHEALTHY if await _first_for(node, client, remediations) else Answer.HEALTHY
    except (ApiError, TimeoutError) as error:
        log.info("cannot look up a peer's remediations", node=node, error=str(error) or "timed out")
        if isinstance(error, TimeoutError):
            await client.drop_idle_connections()
        return Answer.API_ERROR


class RemediationWatch:
    """Watches the remediations for one that requests this node's reboot."""

    def __init__(self, client: Client, settings: AgentSettings, host: Host, node: OwnNode) -> None:
        self._client, self._settings, self._host, self._node = client, settings, host, node
        self._informer = Informer(client, Scope(SlimRemediation), host.clock)
        self._changed = anyio.Event()
        self._informer.on_change(lambda _: self._changed.set())

    async def run(self, obey: Callable[[Resource], Awaitable[None]]) -> None:
        """Calls `obey` once for each remediation that calls for this node's reboot."""
        obeyed: set[str] = set()
        async with anyio.create_task_group() as tasks:
            tasks.start_soon(self._informer.run)
            while True:
                with anyio.move_on_after(_LOOK_AGAIN_SECONDS):
                    await self._changed.wait()
                self._changed = anyio.Event()
                if found := await self._find(obeyed):
                    obeyed.add(found.metadata.uid)
                    await obey(found)

    async def _find(self, obeyed: set[str]) -> Resource | None:
        with anyio.move_on_after(self._settings.api_server_timeout.total_seconds() + _LOOK_AGAIN_SECONDS):
            try:
                current = await self._current()
                due = [each for each in current if each.metadata.uid not in obeyed and self._calls_for_reboot(each)]
                return await _first_for(self._settings.node_name, self._client, due)
            except ApiError as error:
                log.warning("cannot tell whether a remediation is for this node", error=str(error))
        return None

    def _calls_for_reboot(self, remediation: SlimRemediation) -> bool:
        host, reported = self._host, self._node.last_seen.status.node_info.boot_id
        now, uptime = host.clock.now(), host.uptime()
        return calls_for_reboot(remediation, boot_id=host.boot_id, reported_boot_id=reported, now=now, uptime=uptime)

    async def _current(self) -> list[SlimRemediation]:
        """Lists live while the watch is broken, since the safe time has no room for its backoff of up to a minute."""
        if self._informer.reflector.failing_for:
            with suppress(ApiError), anyio.move_on_after(self._settings.api_server_timeout.total_seconds()):
                listing = await self._client.list(Scope(SlimRemediation))
                return [each for each in listing.items if not isinstance(each, SetAside)]
        return self._informer.store.all()


async def serve_readiness(client: Client, address: Address, timeout: float) -> None:
    """Serves the readiness probe, which tells the manager whether this agent can see a reboot request.

    A port that is taken leaves the agent unready, and is no reason to let the watchdog reset the node.
    """

    async def answer(_: web.Request) -> web.Response:
        try:
            with anyio.fail_after(timeout):
                await client.latest_version(Scope(metadata_only(SelfNodeRemediation)))
        except (ApiError, TimeoutError) as error:
            if isinstance(error, TimeoutError):
                await client.drop_idle_connections()
            return web.Response(status=503, text=f"cannot list remediations: {str(error) or 'timed out'}")
        return web.Response(text="ok")

    while True:
        app = web.Application()
        app.router.add_get(READINESS_PATH, answer)
        try:
            async with serve(app, address, "the readiness probe"):
                await anyio.sleep_forever()
        except ConfigError as error:
            log.error("this agent stays unready", error=str(error))
            await anyio.sleep(_RETRY_SECONDS)
