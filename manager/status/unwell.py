"""The count of objects that `status` calls not well, as a metric."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Generic

from prometheus_client import Gauge

from api.model import Key, R
from informers.clock import Clock
from informers.store import Store
from informers.turns import in_turns
from manager.status.report import Report

_OBJECTS_PER_TURN = 1000  # Few turns, since on a busy loop each is a wait, and a scrape has a time-out.


class UnwellCount(Generic[R]):
    def __init__(self, report: Report[R], stores: Sequence[Store[R]], gauge: Gauge, clock: Clock) -> None:
        self._report, self._stores, self._gauge, self._clock = report, stores, gauge, clock

    async def refresh(self) -> None:
        """Before each scrape, since health can change with the time alone."""
        now, unwell = self._clock.now(), set[Key]()

        def judge(obj: R) -> None:
            if not self._report.assess(obj, now).well:
                unwell.add(obj.key)

        await in_turns([obj for store in self._stores for obj in store.all()], judge, per_turn=_OBJECTS_PER_TURN)
        self._gauge.set(len(unwell))
