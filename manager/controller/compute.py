"""Keeps a reconcile's long computation from blocking the event loop, which all controllers share."""

from __future__ import annotations

from collections.abc import Callable
from typing import TypeVar

import anyio.to_thread

T = TypeVar("T")


async def compute(work: Callable[[], T], *, in_thread: bool) -> T:
    """Returns `work()`. Set `in_thread` when the input is so large that the call would block the event loop.

    A thread makes the work no faster, but other reconciles and the Lease's renewal go on meanwhile. The caches change
    meanwhile too, so `work` must be a pure function of what was read from them before. A cancellation waits for it.
    Without `in_thread` this is a plain call, which does not yield to the event loop.
    """
    return await anyio.to_thread.run_sync(work) if in_thread else work()
