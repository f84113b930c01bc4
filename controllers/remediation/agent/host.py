"""The agent's interface to its machine, and the real diagnostics of a control-plane node, which change nothing."""

from __future__ import annotations

from collections.abc import Awaitable, Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Protocol

import aiohttp
import anyio
import icmplib  # type: ignore[import-untyped]
from yarl import URL

from controllers.remediation.peers import DIAGNOSTICS_SECONDS
from informers import Clock

_PINGS = 3


class Watchdog(Protocol):
    """An armed watchdog. Its methods raise OSError."""

    timeout: int
    """Seconds from the last feed to the reset."""

    def feed(self) -> None: ...
    def disarm(self) -> None: ...


@dataclass(frozen=True, kw_only=True)
class Power:
    """The ways to reset the machine."""

    arm_watchdog: Callable[[], Watchdog | None]
    """It may block, and returns None if there is no usable device."""
    software_reboot: Callable[[], None] | None
    """This is None if software reboots are disabled. It raises OSError."""


POWERLESS = Power(arm_watchdog=lambda: None, software_reboot=None)


@dataclass(frozen=True, kw_only=True)
class Host:
    """All that the agent can do to its machine. It has no defaults: whoever builds an agent must supply each part."""

    power: Power
    clock: Clock
    boot_id: str
    """The kernel's boot ID, which the kubelet reports too."""
    uptime: Callable[[], float]
    """Seconds since the machine booted."""
    ping: Callable[[str], Awaitable[bool]]
    kubelet_answers: Callable[[Sequence[str]], Awaitable[bool]]
    """Whether the kubelet answers at any of these names and addresses."""


async def ping(host: str) -> bool:
    """Whether any of three pings comes back."""
    with anyio.move_on_after(DIAGNOSTICS_SECONDS), suppress(icmplib.ICMPLibError, OSError, UnicodeError):
        for _ in range(_PINGS):
            if (await icmplib.async_ping(host, count=1, timeout=DIAGNOSTICS_SECONDS / _PINGS)).is_alive:
                return True
    return False


async def kubelet_answers(hosts: Sequence[str], port: int = 10250) -> bool:
    """Whether any of the hosts gives an HTTP response. A refusal will do, so no credentials are sent."""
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
