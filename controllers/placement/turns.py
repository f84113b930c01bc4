"""Fairness between tenants, for the Placements whose cost their author decides."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import contextmanager

from api import Key

_SECONDS_PER_TURN = 0.25


class Turns:
    """One at a time for each namespace. The others wait in the queue, and not in a worker."""

    def __init__(self, enqueue: Callable[[Key], None]) -> None:
        self._enqueue = enqueue
        self._busy: set[str] = set()
        self._waiting: dict[str, dict[Key, None]] = {}

    @contextmanager
    def take(self, key: Key) -> Iterator[bool]:
        """False if another key has the turn. Then this one is enqueued when it is next."""
        namespace = key.namespace
        if namespace in self._busy:
            self._waiting.setdefault(namespace, {})[key] = None
            yield False
            return
        self._busy.add(namespace)
        try:
            yield True
        finally:
            self._busy.remove(namespace)
            self.leave(key)

    def leave(self, key: Key) -> None:
        """For a key that needs no turn now. It may be the one that was called, so the next is called in its place."""
        line = self._waiting.pop(key.namespace, {})
        line.pop(key, None)
        if line and key.namespace not in self._busy:
            del line[following := next(iter(line))]
            self._enqueue(following)
        if line:
            self._waiting[key.namespace] = line

    def patience(self, key: Key) -> float:
        """Seconds after which a key that waits should ask again, in case one that was called never comes."""
        return _SECONDS_PER_TURN * len(self._waiting[key.namespace])
