"""An event loop on which time jumps to the next timer, and the clock that goes with it."""

import asyncio
import functools
import selectors
from datetime import UTC, datetime, timedelta

from informers import Clock

EPOCH = datetime(2030, 1, 1, tzinfo=UTC)


class _Selector(selectors.SelectSelector):
    now = 0.0

    def select(self, timeout=None):
        assert timeout is not None, "every task waits, and no timer is set"
        self.now += timeout
        return []


class VirtualLoop(asyncio.SelectorEventLoop):
    def __init__(self):
        self._virtual = _Selector()
        super().__init__(self._virtual)

    def time(self):
        return self._virtual.now


class FakeClock(Clock):
    """Reads the running loop's time. `skew` moves the time of day alone."""

    def __init__(self, skew=0.0):
        self.skew = skew

    def monotonic(self):
        return asyncio.get_running_loop().time()

    def now(self):
        return EPOCH + timedelta(seconds=self.monotonic() + self.skew)


def on_virtual_time(test):
    """Turns an async test into a plain one that runs on a VirtualLoop."""

    @functools.wraps(test)
    def run(*args, **kwargs):
        with asyncio.Runner(loop_factory=VirtualLoop) as runner:
            return runner.run(test(*args, **kwargs))

    return run
