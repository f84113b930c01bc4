"""Kubernetes Events, recorded without waiting, kept from flooding the cluster, and sent in the background."""

from __future__ import annotations

import re
from collections import OrderedDict, deque
from collections.abc import Callable, Hashable
from contextlib import suppress
from dataclasses import dataclass
from typing import Generic, TypeVar

import anyio
import structlog
from prometheus_client import CollectorRegistry, Counter

from api.core import Event, EventSource, ObjectReference, reference_to
from api.machinery.model import Key, ObjectMeta, Resource, replace
from api.machinery.times import Timestamp, format_time
from informers.client.client import Client
from informers.client.errors import AlreadyExists, ApiError, NotFound, TransportError
from informers.clock import Clock
from manager.election.fence import NotLeading

log = structlog.get_logger()

V = TypeVar("V")
Subject = Resource | ObjectReference
"""What an Event is about."""

_BUFFER = 1000  # This many Events may wait to be sent, so that an outage cannot fill the memory.
_TRIES, _RETRY_SECONDS = 12, 10
_LONGEST_NAME = 253
_REMIND_AFTER = 1800  # The server deletes an Event after an hour.
_MOST_WARNINGS = 20_000
MAX_MESSAGE = 1024
_REMEMBERED = 4096
_SIMILAR_COUNT, _SIMILAR_GAP = 10, 600  # As in client-go, the tenth distinct message with one reason is combined.
_BURST, _REFILL_SECONDS = 25, 300


class EventSink:
    """Buffers all Events of the process and sends them in the background, like client-go's EventBroadcaster."""

    def __init__(self, client: Client, clock: Clock, registry: CollectorRegistry | None = None) -> None:
        self._client, self.clock = client, clock
        dropped = Counter("watchbill_events_dropped", "Events that were not stored.", ("cause",), registry=registry)
        self._dropped = {cause: dropped.labels(cause) for cause in ("overflow", "rate", "refused", "unsent")}
        self._correlator = Correlator()
        self._buffer: deque[Event] = deque()
        self._filled, self._drained = anyio.Event(), anyio.Event()
        self._last_stamp = 0

    def record(
        self,
        component: str,
        about: ObjectReference,
        type: str,
        reason: str,
        message: str,
        *,
        action: str = "",
        related: ObjectReference | None = None,
    ) -> None:
        if len(self._buffer) >= _BUFFER:
            self._dropped["overflow"].inc()
            return
        now = self.clock.now()
        self._last_stamp = max(self._last_stamp + 1, int(now.timestamp() * 1e9))
        event = Event(
            # The server takes an Event about a cluster-scoped object only in `default`.
            metadata=ObjectMeta(name=_name(about.name, self._last_stamp), namespace=about.namespace or "default"),
            involved_object=about,
            related=related,
            type=type,
            reason=reason,
            action=action,
            message=cut(message),
            source=EventSource(component=component),
            reporting_component=component,
            first_timestamp=format_time(now),
            last_timestamp=format_time(now),
        )
        if correlated := self._correlator.correlate(event, self.clock.monotonic()):
            self._buffer.append(correlated)
            self._filled.set()
        else:
            self._dropped["rate"].inc()

    def take_unsent(self) -> list[Event]:
        """Empties the buffer of a sink that is not running, and returns its Events."""
        return [self._buffer.popleft() for _ in range(len(self._buffer))]

    async def run(self) -> None:
        while True:
            await self._filled.wait()
            while self._buffer:
                await self._deliver(self._buffer[0])
                self._buffer.popleft()
            self._drained.set()
            self._filled, self._drained = anyio.Event(), anyio.Event()

    async def flush(self) -> None:
        """Waits until the buffer is empty. The caller sets the deadline."""
        if self._buffer:
            await self._drained.wait()

    async def _deliver(self, event: Event) -> None:
        for attempt in range(_TRIES):
            await anyio.sleep(_RETRY_SECONDS if attempt else 0)
            try:
                return await self._store(event)
            except TransportError:
                continue
            except (ApiError, NotLeading, ValueError) as error:
                log.info("an event was refused", reason=event.reason, error=str(error))
                self._dropped["refused"].inc()
                return None
        log.warning("an event could not be sent", reason=event.reason)
        self._dropped["unsent"].inc()
        return None

    async def _store(self, event: Event) -> None:
        if event.count > 1:
            with suppress(NotFound):  # Events expire after an hour.
                patch = {"count": event.count, "lastTimestamp": event.last_timestamp, "message": event.message}
                await self._client.merge_patch(event, patch)
                return
        with suppress(AlreadyExists):  # An earlier try landed, though its reply was lost.
            await self._client.create(event)


def _name(object_name: str, stamp: int) -> str:
    suffix = f".{stamp:x}"
    return re.sub(r"[^a-z0-9]+$", "", object_name[: _LONGEST_NAME - len(suffix)]) + suffix


class Recorder:
    """Records a controller's Events, like client-go's EventRecorder. It never waits or raises: a full buffer drops."""

    def __init__(self, sink: EventSink, component: str) -> None:
        self._sink, self.component = sink, component
        self._warned: OrderedDict[tuple[Key, str], tuple[int, float]] = OrderedDict()

    def normal(
        self, about: Subject, reason: str, message: str, *, action: str = "", related: Resource | None = None
    ) -> None:
        self._record(about, "Normal", reason, message, action, related)

    def warning(
        self, about: Subject, reason: str, message: str, *, action: str = "", related: Resource | None = None
    ) -> None:
        self._record(about, "Warning", reason, message, action, related)

    def warn_once(self, about: Resource, reason: str, message: str) -> bool:
        """Records a Warning for a lasting problem, and says whether it did. Call it in every reconcile that finds one.

        The Warning is recorded again only when its message changes, after `forget`, or after half an hour.
        """
        key, identity, now = (about.key, reason), hash((about.metadata.uid, message)), self._sink.clock.monotonic()
        if (last := self._warned.get(key)) and last[0] == identity and now - last[1] < _REMIND_AFTER:
            return False
        self._warned[key] = identity, now
        self._warned.move_to_end(key)
        if len(self._warned) > _MOST_WARNINGS:
            self._warned.popitem(last=False)
        self.warning(about, reason, message)
        return True

    def forget(self, key: Key, *reasons: str) -> None:
        """Notes that the object's problem has ended, so that `warn_once` reports it if it returns."""
        for reason in reasons:
            self._warned.pop((key, reason), None)

    def _record(
        self, about: Subject, type: str, reason: str, message: str, action: str, related: Resource | None
    ) -> None:
        subject = about if isinstance(about, ObjectReference) else reference_to(about)
        other = reference_to(related) if related else None
        self._sink.record(self.component, subject, type, reason, message, action=action, related=other)


def cut(message: str) -> str:
    """Shortens the message to MAX_MESSAGE bytes, without splitting a character."""
    return message[:MAX_MESSAGE].encode(errors="replace")[:MAX_MESSAGE].decode(errors="ignore")


class _Recent(Generic[V]):
    """An LRU cache: it forgets the key that was used longest ago. It keeps only a key's hash, to save memory."""

    def __init__(self) -> None:
        self._values: OrderedDict[int, V] = OrderedDict()

    def get(self, key: Hashable, first: Callable[[], V]) -> V:
        self._values[hash(key)] = value = self._values.pop(hash(key), None) or first()
        if len(self._values) > _REMEMBERED:
            self._values.popitem(last=False)
        return value


@dataclass(slots=True)
class _Similar:
    last: float
    messages: tuple[int, ...] = ()


@dataclass(slots=True)
class _Series:
    name: str
    first_timestamp: Timestamp | None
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
        series = self._series.get(identity, lambda: _Series(event.name, event.first_timestamp))
        series.count += 1
        if not self._take_token((subject, event.type), now):
            return None
        metadata = replace(event.metadata, name=series.name)
        return replace(event, metadata=metadata, first_timestamp=series.first_timestamp, count=series.count)

    def _is_one_of_many(self, key: Hashable, message: str, now: float) -> bool:
        similar = self._similar.get(key, lambda: _Similar(now))
        if now - similar.last >= _SIMILAR_GAP:
            similar.messages = ()
        similar.last = now
        if len(similar.messages) < _SIMILAR_COUNT and hash(message) not in similar.messages:
            similar.messages += (hash(message),)
        return len(similar.messages) >= _SIMILAR_COUNT

    def _take_token(self, key: Hashable, now: float) -> bool:
        bucket = self._buckets.get(key, lambda: _Bucket(now))
        bucket.tokens, bucket.last = min(_BURST, bucket.tokens + (now - bucket.last) / _REFILL_SECONDS), now
        if bucket.tokens < 1:
            return False
        bucket.tokens -= 1
        return True
