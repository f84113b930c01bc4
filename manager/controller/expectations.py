"""Read-your-writes: a key is not reconciled again until the caches show what its last reconcile wrote."""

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

OVERDUE_SECONDS = 5.0


@dataclass
class _Hold:
    """A key that waits, and how many of its writes each informer has yet to receive."""

    deadline: float
    priority: int
    missing: Counter[Informer[Any]]


class OwnWrites:
    """Holds a key in the work queue until its writes arrive, like kube-controller-manager's `ControllerExpectations`.

    No worker waits, so other keys are reconciled meanwhile. Each informer's `WriteTracker` reports the arrivals.
    """

    def __init__(self, informers: SharedInformers, queue: WorkQueue[Key], clock: Clock) -> None:
        self._informers, self._queue, self._clock = informers, queue, clock
        self._holds: dict[Key, _Hold] = {}  # The holds are in order of deadline.

    def finish(self, key: Key, priority: int, writes: Sequence[tuple[Write, float]]) -> None:
        """Tells the queue that the key is done, and holds it if one of its writes has yet to arrive."""
        missing = writes and Counter(
            informer
            for write, finished_at in writes
            for informer in self._informers.of_kind(write.object.api)
            if informer.writes.expect(write, finished_at, partial(self._arrived, key, informer))
        )
        if missing:
            self._holds[key] = _Hold(self._clock.monotonic() + OVERDUE_SECONDS, priority, missing)
        self._queue.done(key, hold=bool(missing))

    async def run(self) -> None:
        """Handles overdue writes. Their key stays held, because reconciling it on a stale cache is never safe."""
        while True:
            key, hold = next(iter(self._holds.items()), (None, None))
            if (wait := hold.deadline - self._clock.monotonic() if hold else OVERDUE_SECONDS) > 0:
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
        hold.deadline = now + OVERDUE_SECONDS
        self._queue.retry(key, priority=hold.priority)
        for informer in +hold.missing:
            # A watch that is delivering is only behind, and a new one would have as much to catch up on.
            if now - informer.reflector.last_contact >= OVERDUE_SECONDS / 2 and informer.reflector.restart_watch():
                log.warning("a write has not reached the cache; watching anew", kind=informer.scope.resource.api.kind)
