"""The count of objects that `status` calls not well, as a metric."""

from __future__ import annotations

from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager
from typing import Generic

from prometheus_client import Gauge

from api.machinery.model import Key, R
from informers.clock import Clock
from informers.store import Store
from informers.turns import in_turns
from manager.plugin.reports import Report

_OBJECTS_PER_TURN = 1000  # Few turns, since on a busy loop each is a wait, and a scrape has a time-out.


class UnwellCount(Generic[R]):
    """Counted at each reading, since health can change with the time alone."""

    def __init__(self, report: Report[R], stores: Sequence[Store[R]], gauge: Gauge, clock: Clock) -> None:
        self._report, self._stores, self._clock = report, stores, clock
        self._taken: int | None = None
        gauge.set_function(self._read)

    @asynccontextmanager
    async def taken_in_turns(self) -> AsyncIterator[None]:
        """Counts ahead for the readings within, which cannot yield and would hold the event loop."""
        now, unwell = self._clock.now(), set[Key]()

        def judge(obj: R) -> None:
            if not self._report.assess(obj, now).well:
                unwell.add(obj.key)

        await in_turns(self._objects(), judge, per_turn=_OBJECTS_PER_TURN)
        self._taken = len(unwell)
        try:
            yield
        finally:
            self._taken = None

    def _read(self) -> int:
        if self._taken is not None:
            return self._taken
        now = self._clock.now()
        return len({obj.key for obj in self._objects() if not self._report.assess(obj, now).well})

    def _objects(self) -> list[R]:
        return [obj for store in self._stores for obj in store.all()]
