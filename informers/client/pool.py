"""A pool of HTTP connections whose idle members can be dropped."""

from __future__ import annotations

import asyncio
import socket
from collections import Counter
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import Any

import aiohttp
import anyio

_KEEP_ALIVE = 30


def _socket(address: aiohttp.AddrInfoType) -> socket.socket:
    family, kind, protocol, _, _ = address
    connection = socket.socket(family, kind, protocol)
    connection.setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, True)
    for name in ("TCP_KEEPIDLE", "TCP_KEEPALIVE", "TCP_KEEPINTVL"):  # macOS has the second for the first.
        if hasattr(socket, name):
            connection.setsockopt(socket.IPPROTO_TCP, getattr(socket, name), _KEEP_ALIVE)
    return connection


class _IgnoreAbandonedHandshakes:
    """Hides the error that uvloop reports when a connect is cancelled just as its TLS handshake ends."""

    def __init__(self, loop: asyncio.AbstractEventLoop) -> None:
        self._otherwise = loop.get_exception_handler() or type(loop).default_exception_handler

    def __call__(self, loop: asyncio.AbstractEventLoop, context: dict[str, Any]) -> None:
        if "SSL protocol" not in context["message"] or "the handler is closed" not in str(context.get("exception")):
            self._otherwise(loop, context)


class Pool:
    """Reuses connections. aiohttp cannot close just the idle ones, so `drop_idle` retires the whole session."""

    def __init__(self) -> None:
        self._current: aiohttp.ClientSession | None = None
        self._users: Counter[aiohttp.ClientSession] = Counter()

    @asynccontextmanager
    async def session(self) -> AsyncIterator[aiohttp.ClientSession]:
        if self._current is None:
            loop = asyncio.get_running_loop()
            if not isinstance(loop.get_exception_handler(), _IgnoreAbandonedHandshakes):
                loop.set_exception_handler(_IgnoreAbandonedHandshakes(loop))
            self._current = aiohttp.ClientSession(
                connector=aiohttp.TCPConnector(limit=0, socket_factory=_socket),
                cookie_jar=aiohttp.DummyCookieJar(),
                timeout=aiohttp.ClientTimeout(total=None, connect=10),
                trust_env=False,
            )
        session = self._current
        self._users[session] += 1
        try:
            yield session
        finally:
            self._users[session] -= 1
            if session is not self._current:
                await self._close_if_unused(session)

    async def drop_idle(self) -> None:
        """Makes later requests use new connections. The old ones are closed after the last request in flight."""
        retired, self._current = self._current, None
        if retired:
            await self._close_if_unused(retired)

    async def _close_if_unused(self, session: aiohttp.ClientSession) -> None:
        if not self._users[session]:
            del self._users[session]
            with anyio.move_on_after(0.2, shield=True):  # A dead peer never answers the TLS shutdown.
                await session.close()
