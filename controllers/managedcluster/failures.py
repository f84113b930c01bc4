"""Going on after a refused write, so that one object cannot hold up the others."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager

from informers import ApiError, Conflict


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

    @property
    def cause(self) -> str:
        """The first failure that is worth telling a user. A Conflict is only a race, which the retry settles."""
        return next((str(error) for error in self._errors if not isinstance(error, Conflict)), "")

    def raise_any(self) -> None:
        if self._errors:
            raise ExceptionGroup("some writes failed", self._errors)
