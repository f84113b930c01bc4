"""Fairness between tenants, for the Placements whose cost their author decides."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import contextmanager

from api import Key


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
            if waiting := [each for each in self._waiting.pop(namespace, ()) if each != key]:
                self._enqueue(waiting[0])
                self._waiting[namespace] = dict.fromkeys(waiting[1:])
