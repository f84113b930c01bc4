"""All that the agent can do to its machine. It has no defaults: whoever builds an agent says what each part is."""

from __future__ import annotations

from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass
from typing import Protocol

from informers import Clock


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
    """May block. None if there is no usable device."""
    software_reboot: Callable[[], None] | None
    """None if it is disabled. Raises OSError."""


POWERLESS = Power(arm_watchdog=lambda: None, software_reboot=None)


@dataclass(frozen=True, kw_only=True)
class Host:
    power: Power
    clock: Clock
    boot_id: str
    """The kernel's, which the kubelet reports too."""
    uptime: Callable[[], float]
    """Seconds since the machine booted."""
    ping: Callable[[str], Awaitable[bool]]
    kubelet_answers: Callable[[Sequence[str]], Awaitable[bool]]
    """At any of these names and addresses."""
