"""Kubernetes Events, recorded without waiting and sent in the background."""

from __future__ import annotations

import re
from collections import deque
from contextlib import suppress

import anyio
import structlog

from api.core import Event, EventSource, ObjectReference, reference_to
from api.model import ObjectMeta, Resource
from api.times import format_time
from informers.client import Client
from informers.clock import Clock
from informers.errors import AlreadyExists, ApiError, NotFound, TransportError
from manager.correlator import Correlator, cut
from manager.election import NotLeading

log = structlog.get_logger()

_BUFFER = 1000
_TRIES, _RETRY_SECONDS = 12, 10
_LONGEST_NAME = 253


class EventSink:
    """One for the process."""

    def __init__(self, client: Client, clock: Clock) -> None:
        self._client, self._clock = client, clock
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
            return
        now = self._clock.now()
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
        if correlated := self._correlator.correlate(event, self._clock.monotonic()):
            self._buffer.append(correlated)
            self._filled.set()

    @property
    def unsent(self) -> list[Event]:
        return list(self._buffer)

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
                return None
        log.warning("an event could not be sent", reason=event.reason)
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
    """A controller's Events. Recording never waits or raises, and when the buffer is full it drops the Event."""

    def __init__(self, sink: EventSink, component: str) -> None:
        self._sink, self._component = sink, component

    def normal(
        self,
        about: Resource | ObjectReference,
        reason: str,
        message: str,
        *,
        action: str = "",
        related: Resource | None = None,
    ) -> None:
        self._record(about, "Normal", reason, message, action, related)

    def warning(
        self,
        about: Resource | ObjectReference,
        reason: str,
        message: str,
        *,
        action: str = "",
        related: Resource | None = None,
    ) -> None:
        self._record(about, "Warning", reason, message, action, related)

    def _record(
        self,
        about: Resource | ObjectReference,
        type: str,
        reason: str,
        message: str,
        action: str,
        related: Resource | None,
    ) -> None:
        subject = about if isinstance(about, ObjectReference) else reference_to(about)
        other = reference_to(related) if related else None
        self._sink.record(self._component, subject, type, reason, message, action=action, related=other)
