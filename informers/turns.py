"""Long loops that share the event loop."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import TypeVar

import anyio.lowlevel

T = TypeVar("T")


async def in_turns(items: Sequence[T], action: Callable[[T], None], *, per_turn: int = 100) -> None:
    """Lets the event loop run now and then. The handlers of 10,000 objects would hold it for most of a second."""
    for number, item in enumerate(items, start=1):
        action(item)
        if number % per_turn == 0:
            await anyio.lowlevel.checkpoint()
