"""One Lease: acquiring it, renewing it, and releasing it."""

from __future__ import annotations

import math
import random
from dataclasses import dataclass
from datetime import timedelta

import anyio
import msgspec
import structlog

from api.core import Lease
from api.machinery.model import Json, Key, ObjectMeta, manifest
from api.machinery.times import format_duration, format_micro_time
from informers.client.client import Client
from informers.client.decoding import decode_envelope
from informers.client.errors import AlreadyExists, ApiError, ConfigError, Conflict, NotFound, Unreachable
from informers.client.scope import collection_path, object_path
from informers.clock import Clock

log = structlog.get_logger()

_JITTER = 1.2
_RELEASE_TRIES = 3


class LeadershipLost(Exception):
    """A Lease was taken or could not be renewed. The process must stop at once, and never campaign again."""


@dataclass(frozen=True, kw_only=True)
class Timing:
    """The three durations of client-go's LeaderElectionConfig.

    Raises ConfigError unless the leader has time to retry, and gives up before anyone may take over.
    """

    lease_duration: timedelta = timedelta(seconds=15)
    renew_deadline: timedelta = timedelta(seconds=10)
    retry_period: timedelta = timedelta(seconds=2)

    def __post_init__(self) -> None:
        if not self.lease_duration > self.renew_deadline > _JITTER * self.retry_period > timedelta():
            duration, deadline, retry = map(format_duration, vars(self).values())
            raise ConfigError(
                f"leader election needs lease duration ({duration}) > renew deadline ({deadline}) "
                f"> 1.2 x retry period ({retry}) > 0"
            )

    @property
    def request_timeout(self) -> float:
        return max(self.renew_deadline.total_seconds() / 2, 1)


class LeaseLock:
    """Acquires, renews and releases one Lease, like client-go's LeaseLock.

    The times in a Lease come from other machines' clocks, so they are only ever compared with each other.
    """

    def __init__(self, client: Client, key: Key, identity: str, timing: Timing, clock: Clock) -> None:
        self._client, self._identity, self._timing, self._clock = client, identity, timing, clock
        self._retry_period = timing.retry_period.total_seconds()
        self._log = log.bind(lease=str(key))
        self.key = key
        self.observed = Lease()
        """The newest version that we know of."""
        self.held_until = -math.inf
        self._changed_at = -math.inf
        self._stored: Json | None = None  # It is kept whole, because a PUT must carry the fields that we do not model.
        self._wake = anyio.Event()
        self._claimed = False  # A claim has been sent, and nothing since says that it failed.
        self._new_holder = ""
        self._last_error = ""

    def watched(self, lease: Lease | None) -> None:
        """Takes a version from the watch, which may be older than a request's reply. None means it was deleted."""
        if lease is None:
            self._wake.set()
        elif int(lease.metadata.resource_version) > int(self.observed.metadata.resource_version or 0):
            self._observe(lease)

    async def acquire(self) -> None:
        """Returns once the Lease is ours. No error ends the attempt."""
        while True:
            self._wake = anyio.Event()
            try:
                await self._read()
                if self._holder == self._identity or self._clock.monotonic() >= self._free_at:
                    await self._claim()
                    return
                failed = False
            except ApiError as error:
                self._log_failure("cannot acquire the Lease", error)
                failed = True
            pause = self._retry_period * random.uniform(1, 1 + _JITTER)
            until_free = self._free_at - self._clock.monotonic()
            with anyio.move_on_after(pause if failed and until_free <= 0 else min(pause, until_free + 0.001)):
                await self._wake.wait()

    async def keep(self) -> None:
        """Renews for ever. Raises LeadershipLost."""
        try:
            while True:
                with anyio.move_on_after(self.held_until - self._clock.monotonic()) as deadline:
                    with anyio.move_on_after(self._retry_period):
                        await self._wake.wait()
                    self._wake = anyio.Event()
                    await self._renew()
                self._check_held(deadline.cancelled_caught)
        except LeadershipLost as error:
            self.held_until = -math.inf
            # This is logged at once, since a process that is slow to unwind is ended before it can log more.
            log.warning("lost the Lease", lease=str(self.key), why=str(error))
            raise

    async def release(self) -> None:
        """Gives the Lease up, if it is still ours. Call it after `keep` and all writers have ended."""
        self.held_until = -math.inf
        if not self._claimed:
            return
        now = format_micro_time(self._clock.now())
        for _ in range(_RELEASE_TRIES):
            try:
                await self._read()
                if self._stored and self._holder == self._identity:
                    # The server refuses a duration of 0.
                    await self._write(holderIdentity="", leaseDurationSeconds=1, acquireTime=now, renewTime=now)
            except Conflict:  # A renewal that was cancelled has landed after all.
                continue
            except ApiError as error:
                self._log_failure("cannot release the Lease; it will expire", error)
            return

    @property
    def _holder(self) -> str:
        return self.observed.spec.holder_identity

    @property
    def _free_at(self) -> float:
        """When the Lease may be taken. A deleted one must run out too, since its holder may not have noticed yet."""
        return self._changed_at + self.observed.spec.lease_duration_seconds if self._holder else -math.inf

    def _check_held(self, timed_out: bool = False) -> None:
        if self._new_holder:
            raise LeadershipLost(f"the Lease {self.key} now belongs to {self._new_holder}")
        if timed_out or self._clock.monotonic() >= self.held_until:
            deadline = format_duration(self._timing.renew_deadline)
            raise LeadershipLost(f"the Lease {self.key} could not be renewed for {deadline}")

    async def _renew(self) -> None:
        try:
            self._check_held()
            try:
                await self._claim()
            except (Conflict, AlreadyExists, NotFound):
                await self._read()
                self._check_held()
                await self._claim()
        except ApiError as error:
            self._log_failure("cannot renew the Lease", error)

    async def _claim(self) -> None:
        await self._client.authenticate()  # First, so that a slow exec plugin does not shorten the term that we claim.
        sent, now = self._clock.monotonic(), format_micro_time(self._clock.now())
        duration = math.ceil(self._timing.lease_duration.total_seconds())
        spec: Json = {"holderIdentity": self._identity, "leaseDurationSeconds": duration, "renewTime": now}
        if self._stored is None:
            spec |= {"acquireTime": now, "leaseTransitions": 0}
        elif self._stored["spec"].get("holderIdentity") != self._identity:
            spec |= {"acquireTime": now, "leaseTransitions": self._stored["spec"].get("leaseTransitions", 0) + 1}
        self._claimed = True
        await self._write(**spec)
        if not self._new_holder:  # The watch may have overtaken the reply.
            self.held_until = sent + self._timing.renew_deadline.total_seconds()
        self._last_error = ""

    async def _read(self) -> None:
        try:
            self._remember(await self._client.request("GET", object_path(Lease.api, self.key)))
        except NotFound:
            self._stored = None

    async def _write(self, **spec: object) -> None:
        if self._stored is None:
            new = manifest(Lease(metadata=ObjectMeta(name=self.key.name, namespace=self.key.namespace)))
            method, path, body = "POST", collection_path(Lease.api, self.key.namespace), new | {"spec": spec}
        else:
            body = self._stored | {"spec": self._stored["spec"] | spec}
            method, path = "PUT", object_path(Lease.api, self.key)
        self._remember(await self._client.request(method, path, body))

    def _remember(self, reply: bytes) -> None:
        lease = decode_envelope(reply, Lease)
        self._stored = {"spec": {}} | msgspec.json.decode(reply)
        self._observe(lease)

    def _observe(self, lease: Lease) -> None:
        before = self.observed.spec
        self.observed = lease
        if lease.spec != before:
            self._changed_at = self._clock.monotonic()
        if self._holder not in (before.holder_identity, self._identity):
            self._log.info("the Lease has changed hands", holder=self._holder)
            if self.held_until > -math.inf:
                self._new_holder = self._holder or "nobody"
            self.held_until, self._claimed = -math.inf, False
            self._wake.set()

    def _log_failure(self, what: str, error: ApiError) -> None:
        """Logs each failure once. A lost race is not a failure, and the transport reports an unreachable server."""
        quiet = isinstance(error, Conflict | AlreadyExists | Unreachable) or str(error) == self._last_error
        (self._log.debug if quiet else self._log.error)(what, error=str(error))
        self._last_error = str(error)
