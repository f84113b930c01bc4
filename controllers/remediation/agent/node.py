"""The agent's own Node, and what it tells the manager there."""

from __future__ import annotations

import anyio
import structlog

from api.model import Key
from api.scheduling import Node
from controllers.remediation.names import MACHINE_ANNOTATION, REBOOT_CAPABLE_ANNOTATION, WATCHDOG_TIMEOUT_ANNOTATION
from informers import ApiError, Change, Client, Clock, ConfigError, Scope
from informers.informer import Informer

log = structlog.get_logger()

_RETRY_SECONDS = 2


async def read_node(client: Client, name: str) -> Node:
    """Raises ConfigError."""
    try:
        node = await client.get(Node, Key("", name))
    except ApiError as error:
        raise ConfigError(f"cannot read the Node {name}: {error}") from None
    if node is None:
        raise ConfigError(f"there is no Node {name}")
    return node


class OwnNode:
    def __init__(self, client: Client, node: Node, clock: Clock) -> None:
        self._client = client
        self.last_seen = node
        self._informer = Informer(client, Scope(Node, fields={"metadata.name": node.name}), clock)
        self._informer.on_change(self._notice)
        self._wanted: dict[str, str] = {}
        self._due = anyio.Event()

    @property
    def machine(self) -> str:
        return self.last_seen.metadata.annotations.get(MACHINE_ANNOTATION, "").rpartition("/")[2]

    @property
    def promises_reboot(self) -> bool:
        return self.last_seen.metadata.annotations.get(REBOOT_CAPABLE_ANNOTATION) == "true"

    def announce(self, *, capable: bool, watchdog_timeout: int) -> None:
        """Annotates the Node in the background, and keeps trying."""
        wanted = {REBOOT_CAPABLE_ANNOTATION: str(capable).lower(), WATCHDOG_TIMEOUT_ANNOTATION: str(watchdog_timeout)}
        if wanted != self._wanted:
            self._wanted = wanted
            self._due.set()

    async def run(self) -> None:
        async with anyio.create_task_group() as tasks:
            tasks.start_soon(self._informer.run)
            while True:
                await self._due.wait()
                self._due = anyio.Event()
                try:
                    await self._client.merge_patch(self.last_seen, {"metadata": {"annotations": self._wanted}})
                except ApiError as error:
                    log.warning("cannot annotate the Node", error=str(error))
                    self._due.set()
                    await anyio.sleep(_RETRY_SECONDS)

    def _notice(self, change: Change[Node]) -> None:
        if change.new:
            self.last_seen = change.new
            # As when the kubelet has registered anew. Other values stay: two agents must not write in turns for ever.
            if not change.routine and self._wanted.keys() - change.new.metadata.annotations.keys():
                self._due.set()
