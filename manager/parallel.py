"""Many writes from one reconcile."""

from __future__ import annotations

from collections.abc import Awaitable, Callable, Iterable
from typing import TypeVar

import anyio

from informers.errors import ApiError

T = TypeVar("T")


async def attempt_each(
    items: Iterable[T], action: Callable[[T], Awaitable[object]], *, at_once: int = 16
) -> list[tuple[T, ApiError]]:
    """Runs `action` on the items in order, some at once, and returns those whose request failed.

    Any other exception cancels the rest. An item is drawn only as its turn comes, so a generator can end the run early.
    """
    remaining, failures = iter(items), []

    async def work() -> None:
        for item in remaining:
            try:
                await action(item)
            except ApiError as error:
                failures.append((item, error))

    async with anyio.create_task_group() as tasks:
        for _ in range(at_once):
            tasks.start_soon(work)
    return failures
