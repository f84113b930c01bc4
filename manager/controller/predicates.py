"""Predicates and debouncing: which updates enqueue a key, and how soon."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass
from datetime import timedelta
from typing import Generic

from api.machinery.model import R, Resource, replace
from informers.clock import Clock
from informers.informer import Change

Predicate = Callable[[R, R], bool]
"""Says of the old and new version whether an update enqueues, as in controller-runtime. Adds and deletes always do."""

Debounce = timedelta | Callable[[], timedelta]
"""How long to wait after a change, so that a burst causes one reconcile."""


def generation_changed(old: Resource, new: Resource) -> bool:
    """A predicate like GenerationChangedPredicate. It hides changes to metadata and status, and needs a generation."""
    return old.metadata.generation != new.metadata.generation


def only_status_changed(old: Resource, new: Resource) -> bool:
    """True if the metadata is the same. It needs a kind with a generation and a status subresource."""
    return old.metadata == replace(new.metadata, resource_version=old.metadata.resource_version)


def fields_changed(fields: Callable[[R], object]) -> Predicate[R]:
    """A predicate that passes an update only if `fields` gives another value for the new version."""
    return lambda old, new: fields(old) != fields(new)


def no_updates(old: Resource, new: Resource) -> bool:
    """A predicate that hides every update, so that only adds and deletes enqueue."""
    return False


def debounce_by_size(
    size: Callable[[], int],
    *,
    per_object: timedelta,
    least: timedelta,
    most: timedelta = timedelta.max,
    elapsed: Callable[[], timedelta] = timedelta,
) -> Callable[[], timedelta]:
    """A debounce for a reconcile that visits many objects: the more there are, the longer it waits.

    `elapsed` gives the time since the last reconcile began, if that time should count towards the wait.
    """
    return lambda: max(least, min(per_object * size(), most) - elapsed())


class BurstDebounce:
    """A debounce that is zero for the first `allowance` changes in a second, and then grows with each, to a second."""

    _LONGEST, _PER_CHANGE = 1.0, 0.02

    def __init__(self, clock: Clock, allowance: int) -> None:
        self._clock, self._allowance = clock, allowance
        self._recent, self._counted_at = 0.0, 0.0

    def __call__(self) -> timedelta:
        return timedelta(seconds=min(self._LONGEST, max(0, self._rate() - self._allowance) * self._PER_CHANGE))

    def count(self) -> None:
        """Notes one change."""
        self._recent, self._counted_at = self._rate() + 1, self._clock.monotonic()

    def _rate(self) -> float:
        # The cap lets the wait end within a few seconds of even the largest burst.
        recent = min(self._recent, self._allowance + self._LONGEST / self._PER_CHANGE)
        return recent * math.exp(self._counted_at - self._clock.monotonic())


@dataclass(frozen=True)
class Trigger(Generic[R]):
    """A declaration's predicates and debounce, taken together. `Declaration` describes the fields."""

    when: Predicate[R] | None = None
    delay: Debounce = timedelta()
    can_wait: Predicate[R] | None = None
    is_echo: Predicate[R] | None = None

    def delay_for(self, change: Change[R]) -> float | None:
        """The seconds until the change's keys are reconciled, or None if it enqueues nothing."""
        update = (change.old, change.new) if change.old and change.new and not change.is_sync else None
        if update and ((self.is_echo and self.is_echo(*update)) or (self.when and not self.when(*update))):
            return None
        if self.can_wait and not (update and self.can_wait(*update)):
            return 0
        return (self.delay() if callable(self.delay) else self.delay).total_seconds()
