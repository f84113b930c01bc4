"""How long a reflector waits between failed attempts."""

from __future__ import annotations

import random

_FIRST, _LONGEST, _LONGEST_WHILE_UNREACHABLE = 0.2, 30.0, 1.0


class Backoff:
    """No wait the first time. Then 0.2 s, doubling to 30 s, plus up to as much again."""

    def __init__(self) -> None:
        self._delay = 0.0
        self._unreachable = False

    def reset(self) -> None:
        self._delay = 0.0

    def next(self, *, unreachable: bool = False) -> float:
        """A refused connection costs the server nothing, so while they last the doubling stops at 1 s."""
        if self._unreachable and not unreachable:
            # A server that has just come up refuses requests for a moment. That is a new streak of failures.
            self._delay = min(self._delay, _FIRST)
        self._unreachable = unreachable
        delay = min(self._delay, _LONGEST_WHILE_UNREACHABLE if unreachable else _LONGEST)
        self._delay = max(_FIRST, delay * 2)
        return delay * random.uniform(1, 2)
