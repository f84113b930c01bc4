"""The Linux watchdog interface. Opening a device arms it, so nothing here has a default path."""

from __future__ import annotations

import fcntl
import os
import platform
import struct
from collections.abc import Callable
from pathlib import Path
from subprocess import SubprocessError

import structlog

log = structlog.get_logger()

_READ = 0x40000000 if platform.machine().startswith("ppc64") else 0x80000000
_WDIOC_GETTIMEOUT = _READ | 0x00045707
_INT = struct.Struct("i")
_MAGIC_CLOSE = b"V"


class Device:
    """An open device. If the process ends without `disarm`, the machine resets."""

    def __init__(self, path: Path) -> None:
        """Raises OSError, and then leaves nothing armed."""
        self._descriptor = os.open(path, os.O_WRONLY)
        try:
            self.timeout: int = _INT.unpack(fcntl.ioctl(self._descriptor, _WDIOC_GETTIMEOUT, bytes(_INT.size)))[0]
            if self.timeout <= 0:
                raise OSError(f"its time-out is {self.timeout} s")
        except OSError:
            self.disarm()
            raise

    def feed(self) -> None:
        os.write(self._descriptor, b"\0")

    def disarm(self) -> None:
        try:
            os.write(self._descriptor, _MAGIC_CLOSE)
        finally:
            os.close(self._descriptor)


def arm(path: Path, *, load_softdog: Callable[[], object], devices: Path) -> Device | None:
    """The device at `path` or, if there is none, the newest in `devices` once the software watchdog is loaded."""
    try:
        if not path.exists():
            log.info("there is no such watchdog; loading softdog", path=str(path))
            load_softdog()
            path = max(devices.glob("watchdog*"), key=lambda found: found.stat().st_mtime_ns, default=path)
        device = Device(path)
    except (OSError, SubprocessError) as error:
        log.error("going on without a watchdog", path=str(path), error=str(error))
        return None
    log.info("the watchdog is armed", path=str(path), timeout=device.timeout)
    return device
