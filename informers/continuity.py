"""Since when a scope has been watched without a break. Controllers time an object's silence from that."""

from __future__ import annotations

import math

from informers.clock import Clock

OVERTIME = 5
"""How many seconds past its time-out a watch may end and still be on time."""
_LONGEST_PAUSE = 5.0  # Between two watches that still count as one.
_EARLY = 1.0


class Continuity:
    """The server ends a watch at its time-out, and that end arrives behind every event. So its delay shows our lag."""

    def __init__(self, clock: Clock) -> None:
        self._clock = clock
        self._since = self._until = self._due = -math.inf
        self._behind = False

    @property
    def since(self) -> float | None:
        return self._since if self._clock.monotonic() < self._until else None

    def opened(self, due: float) -> None:
        """A watch has begun, which the server will end at `due`."""
        self._due = due
        if not self._behind:
            self._extend(due + OVERTIME)

    def heard(self) -> None:
        """A watch that delivers after it should have ended is behind, and the next one inherits its backlog."""
        if self._clock.monotonic() >= self._due + OVERTIME:
            self._behind = True

    def ended(self) -> None:
        """The server has ended the watch. It does so early to one that cannot keep up, so that is a break too."""
        now = self._clock.monotonic()
        if now < self._due - _EARLY:
            self.broke()
        elif now < self._due + OVERTIME:
            self._behind = False
            self._extend(now + _LONGEST_PAUSE)
        else:
            self._behind = True

    def broke(self) -> None:
        self._until = -math.inf

    def _extend(self, until: float) -> None:
        if self.since is None:
            self._since = self._clock.monotonic()
        self._until = until
