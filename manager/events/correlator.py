"""Keeps repeated, similar and flooding Events from filling the cluster."""

from __future__ import annotations

from collections import OrderedDict
from collections.abc import Callable, Hashable
from dataclasses import dataclass, field
from typing import Generic, TypeVar

from api.core import Event
from api.machinery.model import replace

V = TypeVar("V")

MAX_MESSAGE = 1024
_REMEMBERED = 4096
_SIMILAR_COUNT, _SIMILAR_GAP = 10, 600
_BURST, _REFILL_SECONDS = 25, 300


def cut(message: str) -> str:
    """Shortens the message to MAX_MESSAGE bytes, without splitting a character."""
    return message[:MAX_MESSAGE].encode(errors="replace")[:MAX_MESSAGE].decode(errors="ignore")


class _Recent(Generic[V]):
    """An LRU cache: it forgets the key that was used longest ago."""

    def __init__(self) -> None:
        self._values: OrderedDict[Hashable, V] = OrderedDict()

    def get(self, key: Hashable, first: Callable[[], V]) -> V:
        self._values[key] = value = self._values.pop(key, None) or first()
        if len(self._values) > _REMEMBERED:
            self._values.popitem(last=False)
        return value


@dataclass(slots=True)
class _Similar:
    last: float
    messages: set[int] = field(default_factory=set)


@dataclass(slots=True)
class _Series:
    first: Event
    count: int = 0


@dataclass(slots=True)
class _Bucket:
    last: float
    tokens: float = _BURST


class Correlator:
    """Counts repeated Events, combines similar ones and limits their rate, like client-go's EventCorrelator."""

    def __init__(self) -> None:
        self._similar, self._series, self._buckets = _Recent[_Similar](), _Recent[_Series](), _Recent[_Bucket]()

    def correlate(self, event: Event, now: float) -> Event | None:
        """Returns the Event to store, or None to drop it. A count above 1 means that its name was stored before."""
        about = event.involved_object
        subject = (event.source.component, about.api_version, about.kind, about.namespace, about.name, about.uid)
        identity: Hashable = (subject, event.type, event.reason, event.message)
        if self._is_one_of_many((subject, event.type, event.reason), event.message, now):
            identity = (subject, event.type, event.reason)
            event = replace(event, message=cut(f"(combined from similar events): {event.message}"))
        series = self._series.get(identity, lambda: _Series(event))
        series.count += 1
        if not self._take_token((subject, event.type), now):
            return None
        first = series.first
        return replace(event, metadata=first.metadata, first_timestamp=first.first_timestamp, count=series.count)

    def _is_one_of_many(self, key: Hashable, message: str, now: float) -> bool:
        similar = self._similar.get(key, lambda: _Similar(now))
        if now - similar.last >= _SIMILAR_GAP:
            similar.messages.clear()
        similar.last = now
        if len(similar.messages) < _SIMILAR_COUNT:
            similar.messages.add(hash(message))
        return len(similar.messages) >= _SIMILAR_COUNT

    def _take_token(self, key: Hashable, now: float) -> bool:
        bucket = self._buckets.get(key, lambda: _Bucket(now))
        bucket.tokens, bucket.last = min(_BURST, bucket.tokens + (now - bucket.last) / _REFILL_SECONDS), now
        if bucket.tokens < 1:
            return False
        bucket.tokens -= 1
        return True
