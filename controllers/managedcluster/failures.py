"""Going on after a refused write, so that one object cannot hold up the others."""

from __future__ import annotations

from collections.abc import Awaitable, Callable, Iterable, Iterator
from contextlib import contextmanager
from typing import TypeVar

from informers import ApiError, Conflict, NotFound
from manager import attempt_each

T = TypeVar("T")


class Failures:
    def __init__(self) -> None:
        self._errors: list[ApiError] = []

    def __bool__(self) -> bool:
        return bool(self._errors)

    @contextmanager
    def noted(self) -> Iterator[None]:
        try:
            yield
        except ApiError as error:
            self._errors.append(error)

    async def attempt(self, items: Iterable[T], write: Callable[[T], Awaitable[object]]) -> None:
        self._errors += (error for _, error in await attempt_each(items, write))

    @property
    def cause(self) -> str:
        """The first failure that is worth telling a user. An object that has changed or gone is only a race."""
        return next((str(error) for error in self._errors if not isinstance(error, Conflict | NotFound)), "")

    def raise_any(self) -> None:
        if self._errors:
            raise ExceptionGroup("some writes failed", self._errors)
