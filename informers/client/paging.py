"""How many objects to ask for in each page of a list. The API server counts objects, and memory counts bytes."""

from __future__ import annotations

from informers.client.errors import TransportError
from informers.clock import Clock

MAX_PAGE_BYTES = 16 << 20
_FIRST_LIMIT, _MAX_LIMIT = 16, 500
_TARGET_BYTES = 4 << 20
_TARGET_SECONDS = 10  # The server ends any request after a minute, however slow the link is.
_SHRINK = 8


class PageTooLarge(TransportError):
    """The page was abandoned while it arrived."""


class PageSize:
    """Sizes each page by the one before it. One that is too large all the same, or breaks off, is asked for again."""

    def __init__(self, clock: Clock) -> None:
        self._clock = clock
        self.limit = _FIRST_LIMIT
        self._bytes, self._first_byte_at = 0, 0.0

    def received(self, size: int) -> None:
        """Raises PageTooLarge, unless the page has one object and so cannot be smaller."""
        if not self._bytes:
            self._first_byte_at = self._clock.monotonic()
        self._bytes += size
        if self._bytes > MAX_PAGE_BYTES and self.limit > 1:
            raise PageTooLarge(f"a page of {self.limit} objects has over {MAX_PAGE_BYTES >> 20} MiB")

    def completed(self, objects: int) -> None:
        load = max(self._bytes / _TARGET_BYTES, (self._clock.monotonic() - self._first_byte_at) / _TARGET_SECONDS)
        if objects:
            self.limit = max(1, int(min(objects / load, _MAX_LIMIT)))
        self._bytes = 0

    def shrink(self) -> bool:
        """After a failure. False if a smaller page would not help."""
        if not self._bytes or self.limit == 1:
            return False
        self.limit, self._bytes = max(1, self.limit // _SHRINK), 0
        return True
