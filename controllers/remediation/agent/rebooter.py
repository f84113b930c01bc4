"""Feeds the watchdog until the node must reboot, and then makes sure that it does."""

from __future__ import annotations

import math
import threading
from collections.abc import Callable

import anyio
import structlog

from controllers.remediation.agent.host import Watchdog
from informers import Clock

log = structlog.get_logger()

_LONGEST_SILENCE = 60
_FALLBACK_AFTER = 30
_TICK = 1


class Rebooter:
    """Feeds and reboots from its own thread, so that a busy event loop delays no feed and a stuck one no reboot.

    A trigger is final. The manager counts on the reset coming one time-out after it, which one more feed would undo.
    """

    def __init__(self, watchdog: Watchdog | None, software_reboot: Callable[[], None] | None, clock: Clock) -> None:
        self._watchdog, self._software_reboot, self._clock = watchdog, software_reboot, clock
        self._lock = threading.Lock()
        self._wake = threading.Event()
        self._triggered = self._stopped = False
        self._heartbeat = clock.monotonic()
        self._feed_due = self._reboot_due = -math.inf

    @property
    def capable(self) -> bool:
        return self._watchdog is not None or self._software_reboot is not None

    @property
    def triggered(self) -> bool:
        return self._triggered

    async def run(self) -> None:
        """Starts the thread, and keeps showing it that the event loop runs. Cancelling this does not disarm."""
        threading.Thread(target=self._work, name="watchdog", daemon=True).start()
        while True:
            self.beat()
            await anyio.sleep(_TICK)

    def beat(self) -> None:
        self._heartbeat = self._clock.monotonic()

    def trigger(self, why: str) -> None:
        """Once this returns, the watchdog is never fed again."""
        with self._lock:
            first, self._triggered = not self._triggered, True
        if first:
            log.warning("rebooting this node" if self.capable else "this node should reboot, but cannot", why=why)
            self._wake.set()

    def stop(self, *, disarm: bool = True) -> None:
        """Stops for an orderly exit. A node that must reboot does so now, and its watchdog is never disarmed."""
        with self._lock:
            self._stopped = True
            if self._triggered:
                self._reboot()  # This cannot wait, because the next agent would feed the watchdog again.
            elif self._watchdog and disarm:
                self._attempt(self._watchdog.disarm, "disarm the watchdog")
        self._wake.set()

    def step(self) -> float:
        """Does what is due, and returns the seconds until it should be called again."""
        with self._lock:
            now = self._clock.monotonic()
            stuck = not self._triggered and now - self._heartbeat >= _LONGEST_SILENCE
            self._triggered |= stuck
            if self._stopped:
                return 0
            if self._triggered and now >= self._reboot_due:
                self._reboot_due = now + _FALLBACK_AFTER
                self._reboot()
            elif not self._triggered and self._watchdog and now >= self._feed_due:
                self._feed_due, self._reboot_due = now + self._watchdog.timeout / 3, now + _FALLBACK_AFTER
                self._attempt(self._watchdog.feed, "feed the watchdog")
            due = self._reboot_due if self._triggered else self._feed_due if self._watchdog else math.inf
        if stuck:  # This is logged last, because the event loop may be stuck on the log.
            log.error(f"the event loop has been silent for {_LONGEST_SILENCE} s, so this node is fencing itself")
        return min(due - now, _TICK)

    def _work(self) -> None:
        while not self._stopped:
            self._wake.clear()
            self._wake.wait(self.step())

    def _reboot(self) -> None:
        if self._software_reboot:
            self._attempt(self._software_reboot, "reboot")

    @staticmethod
    def _attempt(action: Callable[[], None], what: str) -> None:
        try:
            action()
        except OSError as error:
            log.error(f"cannot {what}", error=str(error))
