"""Lists a scope, then watches it for ever, and recovers from whatever interrupts that."""

from __future__ import annotations

import math
import random
from typing import Generic, Protocol

import anyio
import structlog

from api.machinery.model import R, Resource
from informers.client.client import Client, Listing
from informers.client.decoding import SetAside, WatchEvent, decode_envelope, decode_object
from informers.client.errors import (
    ApiError,
    Forbidden,
    Gone,
    NotFound,
    TooManyRequests,
    TransportError,
    Unauthorized,
    Unreachable,
    error_from,
)
from informers.client.scope import Scope
from informers.client.transport import Deadline
from informers.clock import Clock

log = structlog.get_logger()

# HTTP/1.1 has no pings. A connection is known to be dead only when it is silent for longer than a whole watch.
_WATCH_SECONDS = (20, 30)
_HEALTHY_WATCH = 1.0
_ABSENT_RETRY = 30.0


class Sink(Protocol[R]):
    """Where a reflector delivers. No method may raise."""

    def prepare(self, item: R | SetAside) -> R | SetAside:
        """What to hold for a listed item until the list is complete."""

    async def replace(self, items: list[R | SetAside]) -> None:
        """Takes what `prepare` gave, and counts as `progressed`."""

    def put(self, item: R | SetAside) -> None: ...
    def delete(self, item: R | SetAside) -> None: ...
    def progressed(self) -> None:
        """The reflector's position or state has changed."""


class _StreamFailed(ApiError):
    """The watch broke in a way that leaves our position in doubt."""


class Reflector(Generic[R]):
    def __init__(self, client: Client, scope: Scope[R], sink: Sink[R], clock: Clock) -> None:
        self._client, self._scope, self._sink, self._clock = client, scope, sink, clock
        self._log = log.bind(resource=scope.resource.api.resource, namespace=scope.namespace or "*")
        self.version = 0
        """The sink has everything up to this resourceVersion."""
        self.listed_at = -math.inf
        """When the last complete list was begun. The sink has every write that was finished by then."""
        self.absent = False
        self.denied = ""
        """Why the server refuses us, while it does."""
        self.lists = self.errors = 0
        self.last_error = ""
        self.last_contact = -math.inf
        self._must_list = True
        self._reconnecting = self._was_gone = False
        self._failing_since: float | None = None
        self._watching_since: float | None = None
        self._continuity = Continuity(clock)
        self._backoff = Backoff()
        self._absent_delay = _ABSENT_RETRY
        self._poked = anyio.Event()
        self._silence: Deadline
        self._restart: anyio.CancelScope
        self._verb = self._last_complaint = ""

    @property
    def failing_for(self) -> float:
        """Seconds since the first of the present run of failures, or 0."""
        return (
            0 if self._failing_since is None or self._watch_lasted() else self._clock.monotonic() - self._failing_since
        )

    @property
    def watched_since(self) -> float | None:
        """The monotonic time since which the scope has been watched without a break, or None during a break.

        A watch that ends on time and is followed by the next at once is no break. Any failure is one. So is a watch
        that is 5 s behind, until one ends on time again.
        """
        return self._continuity.since

    def restart_watch(self) -> bool:
        """Gives up on the connection, and goes on from the same position on a new one. False if there is none."""
        if self._watching_since is None or self._restart.cancel_called:
            return False
        self._restart.cancel()
        return True

    def poke(self) -> None:
        """The kind's CRD has changed. If the kind is absent, look again now."""
        self._absent_delay = 0.05  # The kind is served a moment after its CRD says so.
        self._poked.set()

    async def run(self) -> None:
        while True:
            try:
                if self._reconnecting and not self._must_list:
                    await self._notice_restored_storage()
                if self._must_list:
                    await self._list()
                await self._watch()
            except NotFound:
                await self._wait_for_kind()
            except ApiError as error:
                await anyio.sleep(self._failed(error))

    async def _list(self) -> None:
        self._verb, began = "list", self._clock.monotonic()
        if self.absent:
            self._poked = anyio.Event()
        listing = await self._snapshot()
        if self.absent:
            self._log.info("the kind is served now")
        self.lists += 1
        self._must_list = self._reconnecting = self.absent = False
        self._failing_since = None
        self.version, self.listed_at, self.last_contact = (
            _number(listing.resource_version),
            began,
            self._clock.monotonic(),
        )
        await self._sink.replace(listing.items)

    async def _snapshot(self) -> Listing[R]:
        """Streaming needs a feature gate and a recent etcd, and a proxy may cut it. Pages work everywhere."""
        try:
            return await self._client.streaming_list(self._scope, keep=self._sink.prepare)
        except (NotFound, Unreachable, Unauthorized, TooManyRequests):
            raise
        except ApiError as error:
            self._log.debug("cannot stream the list; asking for pages", error=str(error))
        return await self._client.list(self._scope, keep=self._sink.prepare)

    async def _notice_restored_storage(self) -> None:
        """After a restore from backup our position lies in the future, and a watch from there stays silent."""
        self._verb = "list"
        if _number(await self._client.latest_version(self._scope)) < self.version:
            self._log.warning("the server's storage has gone back in time; listing again")
            self._must_list = True
        self._reconnecting = False

    async def _watch(self) -> None:
        self._verb, seconds, events = "watch", random.randint(*_WATCH_SECONDS), 0
        due, ended_cleanly = self._clock.monotonic() + seconds, False
        self._silence, self._restart = Deadline(seconds + OVERTIME), anyio.CancelScope()
        try:
            with self._restart, self._silence.scope:
                async with self._client.watch(self._scope, str(self.version), seconds, self._heard) as stream:
                    self._watching_since = self._clock.monotonic()
                    self._continuity.opened(due)
                    self._heard()
                    self.denied = ""
                    self._sink.progressed()
                    async for event in stream:
                        self._deliver(event)
                        events += 1
                ended_cleanly = True
            if not ended_cleanly:
                self._log.debug("abandoning a silent watch")
                self._continuity.broke()
                if self._watching_since is None and self._failing_since is None:
                    self._failing_since = self._clock.monotonic()
                await self._client.drop_idle_connections(hurry=not self._restart.cancel_called)
            elif not events and not self._watch_lasted():
                raise _StreamFailed("the watch ended at once")
            else:
                self._continuity.ended()
        except BaseException:
            self._continuity.broke()
            raise
        finally:
            if self._watch_lasted():
                self._backoff.reset()
                self._failing_since, self._last_complaint = None, ""
            self._watching_since = None

    def _heard(self) -> None:
        self.last_contact = self._clock.monotonic()
        self._silence.renew()
        self._continuity.heard()

    def _watch_lasted(self) -> bool:
        return self._watching_since is not None and self._clock.monotonic() - self._watching_since >= _HEALTHY_WATCH

    def _deliver(self, event: WatchEvent) -> None:
        data = bytes(event.object)
        if event.type == "ERROR":
            error = error_from(data)
            raise error if isinstance(error, Gone | TooManyRequests) else _StreamFailed(str(error))
        if event.type == "BOOKMARK":
            self.version = _number(decode_envelope(data, Resource).metadata.resource_version)
        else:
            item = decode_object(data, self._scope.resource)
            self.version = _number(item.metadata.resource_version)
            (self._sink.delete if event.type == "DELETED" else self._sink.put)(item)
        self._sink.progressed()

    async def _wait_for_kind(self) -> None:
        self._must_list, self.denied, self._failing_since = True, "", None
        self.listed_at = self.last_contact = self._clock.monotonic()
        if not self.absent:
            self._log.info("the kind is not served; waiting for its CRD")
            self.absent = True
            await self._sink.replace([])
        self._sink.progressed()
        delay, self._absent_delay = self._absent_delay, min(self._absent_delay * 2, _ABSENT_RETRY)
        with anyio.move_on_after(delay):
            await self._poked.wait()

    def _failed(self, error: ApiError) -> float:
        """Decides whether our position still holds, and returns how long to wait."""
        self.errors += 1
        self.last_error = f"cannot {self._verb} {self._scope.resource.api.resource}: {error}"
        if self._failing_since is None:
            self._failing_since = self._clock.monotonic()
        if isinstance(error, TransportError):
            self._reconnecting = True
        elif isinstance(error, Forbidden | Unauthorized):
            self.denied = self.last_error
            self._sink.progressed()
        elif not isinstance(error, TooManyRequests):
            self._must_list = True
        if isinstance(error, Gone) and not self._was_gone:
            self._backoff.reset()
        self._was_gone = isinstance(error, Gone)
        self._complain(error)
        return self._backoff.next(unreachable=isinstance(error, Unreachable))

    def _complain(self, error: ApiError) -> None:
        """Says each kind of failure once, until a watch works again. The transport reports an unreachable server."""
        complaint = f"{self._verb} {type(error).__name__} {error.code}"
        if complaint == self._last_complaint or isinstance(error, Gone | Unreachable):
            emit = self._log.debug
        else:
            emit = self._log.error if isinstance(error, Forbidden | Unauthorized) else self._log.warning
            self._last_complaint = complaint
        emit(f"cannot {self._verb} {self._scope.resource.api.resource}", verb=self._verb, error=str(error))


def _number(version: str) -> int:
    """Kubernetes guarantees that the resourceVersions of one kind are decimal numbers that compare as such."""
    if not version.isdecimal():
        raise _StreamFailed(f"{version!r} is not a resourceVersion")
    return int(version)


_FIRST, _LONGEST, _LONGEST_WHILE_UNREACHABLE = 0.2, 30.0, 1.0


class Backoff:
    """No wait the first time. Then 0.2 s, doubling to 30 s, plus up to as much again."""

    def __init__(self) -> None:
        self._delay = 0.0
        self._unreachable = False

    def reset(self) -> None:
        self._delay = 0.0

    def next(self, *, unreachable: bool = False) -> float:
        """A refused connection costs the server nothing, so while they last the doubling stops at 1 s."""
        if self._unreachable and not unreachable:
            # A server that has just come up refuses requests for a moment. That is a new streak of failures.
            self._delay = min(self._delay, _FIRST)
        self._unreachable = unreachable
        delay = min(self._delay, _LONGEST_WHILE_UNREACHABLE if unreachable else _LONGEST)
        self._delay = max(_FIRST, delay * 2)
        return delay * random.uniform(1, 2)


OVERTIME = 5
"""How many seconds past its time-out a watch may end and still be on time."""
_LONGEST_PAUSE = 5.0  # Between two watches that still count as one.
_EARLY = 1.0


class Continuity:
    """The server ends a watch at its time-out, and that end arrives behind every event. So its delay shows our lag."""

    def __init__(self, clock: Clock) -> None:
        self._clock = clock
        self._since = self._until = self._due = -math.inf
        self._behind = False

    @property
    def since(self) -> float | None:
        return self._since if self._clock.monotonic() < self._until else None

    def opened(self, due: float) -> None:
        """A watch has begun, which the server will end at `due`."""
        self._due = due
        if not self._behind:
            self._extend(due + OVERTIME)

    def heard(self) -> None:
        """A watch that delivers after it should have ended is behind, and the next one inherits its backlog."""
        if self._clock.monotonic() >= self._due + OVERTIME:
            self._behind = True

    def ended(self) -> None:
        """The server has ended the watch. It does so early to one that cannot keep up, so that is a break too."""
        now = self._clock.monotonic()
        if now < self._due - _EARLY:
            self.broke()
        elif now < self._due + OVERTIME:
            self._behind = False
            self._extend(now + _LONGEST_PAUSE)
        else:
            self._behind = True

    def broke(self) -> None:
        self._until = -math.inf

    def _extend(self, until: float) -> None:
        if self.since is None:
            self._since = self._clock.monotonic()
        self._until = until
