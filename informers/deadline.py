"""The deadline of a request or a watch."""

from __future__ import annotations

import asyncio
import math
from collections.abc import Iterator
from contextlib import contextmanager

import anyio


class Deadline:
    """Cancels `scope`, which its user enters, once `seconds` have passed since the start or the last `renew`."""

    def __init__(self, seconds: float) -> None:
        self.scope = anyio.CancelScope()
        self._seconds = seconds
        self.renew()

    @property
    def allowed(self) -> float:
        return self.scope.deadline - self._since

    def renew(self) -> None:
        self._since = asyncio.get_running_loop().time()
        self.scope.deadline = self._since + self._seconds

    def shorten(self, seconds: float) -> None:
        """Until the next `renew`."""
        self.scope.deadline = min(self.scope.deadline, self._since + seconds)

    @contextmanager
    def suspended(self) -> Iterator[None]:
        """Time does not count within, and starts afresh afterwards."""
        self._since = self.scope.deadline = math.inf
        try:
            yield
        finally:
            self.renew()
