"""The real diagnostics of a control-plane node. They change nothing."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import suppress

import aiohttp
import anyio
import icmplib  # type: ignore[import-untyped]
from yarl import URL

from controllers.remediation.peers import DIAGNOSTICS_SECONDS

_PINGS = 3


async def ping(host: str) -> bool:
    """Whether any of three pings comes back."""
    with anyio.move_on_after(DIAGNOSTICS_SECONDS), suppress(icmplib.ICMPLibError, OSError, UnicodeError):
        for _ in range(_PINGS):
            if (await icmplib.async_ping(host, count=1, timeout=DIAGNOSTICS_SECONDS / _PINGS)).is_alive:
                return True
    return False


async def kubelet_answers(hosts: Sequence[str], port: int = 10250) -> bool:
    """Whether any of them gives an HTTP response. A refusal will do, so no credentials are sent."""
    answered = False

    async def attempt(host: str) -> None:
        nonlocal answered
        with suppress(aiohttp.ClientError, OSError, ValueError):
            url = URL.build(scheme="https", host=host, port=port, path="/pods")
            async with session.get(url, ssl=False, allow_redirects=False):
                answered = True
                attempts.cancel_scope.cancel()

    async with aiohttp.ClientSession() as session, anyio.create_task_group() as attempts:
        attempts.cancel_scope.deadline = anyio.current_time() + DIAGNOSTICS_SECONDS
        for host in hosts:
            attempts.start_soon(attempt, host)
    return answered
