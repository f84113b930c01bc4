"""Reading our own writes: a key does not run again until the caches hold what its last run wrote."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import anyio
import structlog

from api.machinery.model import Key
from informers.client.client import Write
from informers.clock import Clock
from informers.informer import Informer
from informers.shared import SharedInformers
from manager.controller.workqueue import WorkQueue

log = structlog.get_logger()

PATIENCE = 5.0


@dataclass
class _Hold:
    deadline: float
    priority: int
    missing: Counter[Informer[Any]]


class OwnWrites:
    """Holds the key in the queue, and not a worker, so that other keys go on meanwhile."""

    def __init__(self, informers: SharedInformers, queue: WorkQueue[Key], clock: Clock) -> None:
        self._informers, self._queue, self._clock = informers, queue, clock
        self._holds: dict[Key, _Hold] = {}  # In order of deadline.

    def finish(self, key: Key, priority: int, writes: Sequence[tuple[Write, float]]) -> None:
        """Tells the queue that the key is done, and holds it if one of its writes has yet to arrive."""
        missing = writes and Counter(
            informer
            for write, finished_at in writes
            for informer in self._informers.of_kind(write.object.api)
            if informer.await_write(write, finished_at, partial(self._arrived, key, informer))
        )
        if missing:
            self._holds[key] = _Hold(self._clock.monotonic() + PATIENCE, priority, missing)
        self._queue.done(key, hold=bool(missing))

    async def run(self) -> None:
        """Deals with writes that are overdue. Their key stays held: running it on an old cache is never safe."""
        while True:
            key, hold = next(iter(self._holds.items()), (None, None))
            if (wait := hold.deadline - self._clock.monotonic() if hold else PATIENCE) > 0:
                await anyio.sleep(max(wait, 0.001))
            elif key is not None:
                self._overdue(key)

    def _arrived(self, key: Key, informer: Informer[Any]) -> None:
        missing = self._holds[key].missing
        missing[informer] -= 1
        if not missing.total():
            del self._holds[key]
            self._queue.release(key)

    def _overdue(self, key: Key) -> None:
        now = self._clock.monotonic()
        self._holds[key] = hold = self._holds.pop(key)
        hold.deadline = now + PATIENCE
        self._queue.retry(key, priority=hold.priority)
        for informer in +hold.missing:
            # A watch that is delivering is only behind, and a new one would have as much to catch up on.
            if now - informer.reflector.last_contact >= PATIENCE / 2 and informer.reflector.restart_watch():
                log.warning("a write has not reached the cache; watching anew", kind=informer.scope.resource.api.kind)
