"""What a reconciler is, and how it tells the runtime what should happen next."""

from __future__ import annotations

import math
from contextvars import ContextVar
from dataclasses import dataclass, field
from datetime import timedelta
from functools import cached_property
from typing import TYPE_CHECKING, Protocol
from uuid import uuid4

from api.machinery.model import Key

if TYPE_CHECKING:
    from informers.client.client import Write
    from informers.clock import Clock
    from manager.writes.damping import WriteSlowed


@dataclass(frozen=True, kw_only=True)
class Requeue:
    """Run this key again after a time. An event that comes first cancels the timer, so return it on every run."""

    after: timedelta

    @classmethod
    def at(cls, deadline: float, clock: Clock) -> Requeue | None:
        """A timer for a time of day, in Unix seconds, or None for infinity.

        It waits an hour at most, because the queue's monotonic clock does not follow when the time of day is set.
        """
        wait = deadline - clock.now().timestamp()
        return None if wait == math.inf else cls(after=timedelta(seconds=min(max(wait, 0), 3600)))


class TerminalError(Exception):
    """Trying again cannot help. The key runs again on its next event."""


class Reconciler(Protocol):
    async def reconcile(self, key: Key) -> Requeue | None:
        """Makes the cluster agree with the object of this key, which may be gone. Raise to be retried."""


@dataclass
class Reconcile:
    """One call of `reconcile`."""

    controller: str
    key: Key
    writes: list[tuple[Write, float]] = field(default_factory=list)
    """Each with the time at which it was answered."""
    slowed: list[WriteSlowed] = field(default_factory=list)
    """The writes that damping held back."""

    @cached_property
    def id(self) -> str:
        return str(uuid4())


current_reconcile: ContextVar[Reconcile | None] = ContextVar("current_reconcile", default=None)
"""Tasks that a reconcile starts inherit it, so their log lines and writes count as its own."""
