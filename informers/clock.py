"""The clock that every duration and timestamp is read from."""

from __future__ import annotations

import time
from collections.abc import Callable, Sequence
from datetime import UTC, datetime
from typing import TypeVar

import anyio.lowlevel


class Clock:
    """The machine's clocks. Tests pass a subclass.

    Waiting is left to the event loop, in relative seconds. The loop's own time will not do for reading:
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
    """Lets the event loop run now and then. The handlers of 10,000 objects would hold it for most of a second."""
    for number, item in enumerate(items, start=1):
        action(item)
        if number % yield_every == 0:
            await anyio.lowlevel.checkpoint()
