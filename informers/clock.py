"""The clock that every duration and timestamp is read from."""

from __future__ import annotations

import time
from datetime import UTC, datetime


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
