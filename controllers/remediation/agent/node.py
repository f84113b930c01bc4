"""The agent's own Node, and the annotations on it through which the agent reports to the manager."""

from __future__ import annotations

from collections.abc import Mapping

import anyio
import structlog

from api import Key
from api.scheduling import Node
from controllers.remediation import names
from controllers.remediation.peers import Quorum
from informers import ApiError, Change, Client, Clock, ConfigError, Scope, Unreachable
from manager.program import Informer

log = structlog.get_logger()

_RETRY_SECONDS = 2


async def read_node(client: Client, name: str) -> Node:
    """Raises ConfigError if the Node is missing or cannot be read."""
    try:
        node = await client.get(Node, Key("", name))
    except ApiError as error:
        raise ConfigError(f"cannot read the Node {name}: {error}") from None
    if node is None:
        raise ConfigError(f"there is no Node {name}")
    return node


class OwnNode:
    """Watches the agent's Node, and keeps it annotated with the agent's capability and its list of peers."""

    def __init__(self, client: Client, node: Node, clock: Clock) -> None:
        self._client = client
        self.last_seen = node
        self.quorums: set[Quorum] = set()
        """The peer lists that the Node may hold: the last one written, and later ones whose writes got no reply."""
        self._informer = Informer(client, Scope(Node, fields={"metadata.name": node.name}), clock)
        self._informer.on_change(self._notice)
        self._capability: dict[str, str] = {}
        self._due = anyio.Event()

    @property
    def machine(self) -> str:
        return self.last_seen.metadata.annotations.get(names.MACHINE_ANNOTATION, "").rpartition("/")[2]

    async def begin(self, quorum: Quorum) -> None:
        """Replaces the last agent's list, which the manager would otherwise take for ours. Raises ConfigError."""
        self._quorum = quorum
        try:
            await self._write()
        except ApiError as error:
            raise ConfigError(f"cannot annotate the Node {self.last_seen.name}: {error}") from None

    def announce(self, *, capable: bool, watchdog_timeout: int) -> None:
        """Annotates the Node in the background, and keeps trying."""
        capability = {
            names.REBOOT_CAPABLE_ANNOTATION: str(capable).lower(),
            names.WATCHDOG_TIMEOUT_ANNOTATION: str(watchdog_timeout),
        }
        if capability != self._capability:
            self._capability = capability
            self._due.set()

    def publish(self, quorum: Quorum) -> None:
        """Writes a peer list in the background. The old list stays among the `quorums` until the write succeeds."""
        if quorum != self._quorum:
            self._quorum = quorum
            self._due.set()

    async def withdraw(self) -> None:
        """Tells the manager that nothing fences this node any more. Raises ApiError."""
        await self._annotate({names.REBOOT_CAPABLE_ANNOTATION: "false", names.PEERS_ANNOTATION: None})

    async def run(self) -> None:
        async with anyio.create_task_group() as tasks:
            tasks.start_soon(self._informer.run)
            while True:
                await self._due.wait()
                self._due = anyio.Event()
                try:
                    await self._write()
                except ApiError as error:
                    log.warning("cannot annotate the Node", error=str(error))
                    self._due.set()
                    await anyio.sleep(_RETRY_SECONDS)

    async def _write(self) -> None:
        quorum, before = self._quorum, self.quorums
        self.quorums = before | {quorum}
        try:
            await self._annotate(self._capability | {names.PEERS_ANNOTATION: quorum.encode()})
        except ApiError as error:
            if isinstance(error, Unreachable) or 400 <= error.code < 500:  # It is certain that nothing was stored.
                self.quorums = before
            raise
        self.quorums = {quorum}
        if before != self.quorums:
            log.info("listed peers", workers=quorum.workers, control_plane=quorum.control_plane)

    async def _annotate(self, annotations: Mapping[str, str | None]) -> None:
        await self._client.merge_patch(self.last_seen, {"metadata": {"annotations": annotations}})

    def _notice(self, change: Change[Node]) -> None:
        if change.new:
            self.last_seen = change.new
            # Missing annotations are restored, as when the kubelet has registered anew. Changed values are left
            # alone, or two agents would overwrite each other for ever.
            ours = {*self._capability, names.PEERS_ANNOTATION}
            if not change.is_sync and ours - change.new.metadata.annotations.keys():
                self._due.set()
