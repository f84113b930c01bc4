"""Time: the clock that every duration and timestamp is read from, and yielding to the event loop in long loops."""

from __future__ import annotations

import time
from collections.abc import Callable, Sequence
from datetime import UTC, datetime
from typing import TypeVar

import anyio.lowlevel


class Clock:
    """The machine's clocks, like `clock.PassiveClock` in k8s.io/utils. Tests pass a subclass.

    Waiting is left to the event loop, in relative seconds. Never read the loop's own time instead of this one:
    uvloop updates it once an iteration, so it is stale in a process that has just been unfrozen.
    """

    def monotonic(self) -> float:
        """Seconds that only go forward. All durations are measured on this."""
        return time.monotonic()

    def now(self) -> datetime:
        """The time of day, for timestamps in objects."""
        return datetime.now(UTC)


T = TypeVar("T")


async def for_each_yielding(items: Sequence[T], action: Callable[[T], None], *, yield_every: int = 100) -> None:
    """Calls `action` on each item, yielding to the event loop. 10,000 handlers would block it for most of a second."""
    for number, item in enumerate(items, start=1):
        action(item)
        if number % yield_every == 0:
            await anyio.lowlevel.checkpoint()
