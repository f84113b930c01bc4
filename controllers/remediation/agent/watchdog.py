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
_WDIOC_GETSUPPORT = _READ | 0x00285700
_WDIOC_GETTIMEOUT = _READ | 0x00045707
_WDIOF_MAGICCLOSE = 0x0100
_INT = struct.Struct("i")
_INFO = struct.Struct("II32s")  # The options, the firmware's version and the identity.
_SOFTDOG = "Software Watchdog"
_MAGIC_CLOSE = b"V"


class Device:
    """An open device. If the process ends without `disarm`, the machine resets."""

    def __init__(self, path: Path, *, nowayout: bool) -> None:
        """Raises OSError, and then leaves nothing armed."""
        self._descriptor = os.open(path, os.O_WRONLY)
        try:
            self.timeout: int = _INT.unpack(fcntl.ioctl(self._descriptor, _WDIOC_GETTIMEOUT, bytes(_INT.size)))[0]
            if self.timeout <= 0:
                raise OSError(f"its time-out is {self.timeout} s")
            options = _INFO.unpack(fcntl.ioctl(self._descriptor, _WDIOC_GETSUPPORT, bytes(_INFO.size)))[0]
            if not (options & _WDIOF_MAGICCLOSE or nowayout):
                raise OSError("it has no magic close, so a crash of the agent would disarm it")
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


def arm(path: Path, *, load_softdog: Callable[[], object], devices: Path, sysfs: Path) -> Device | None:
    """Arms the device at `path` or, if that is missing, busy or unfit, softdog's device in `devices`.

    `sysfs` is the folder of the watchdog class, which describes a device without arming it.
    """
    if device := _open(path, sysfs):
        return device
    try:
        load_softdog()
    except (OSError, SubprocessError) as error:
        log.warning("cannot load softdog", error=str(error))  # It may be built in, or loaded already.
    for entry in sorted(sysfs.glob("watchdog*")):
        if _attribute(entry, "identity") == _SOFTDOG and (device := _open(devices / entry.name, sysfs)):
            return device
    log.error("going on without a watchdog, so this node's workloads will not be released on time alone")
    return None


def _open(path: Path, sysfs: Path) -> Device | None:
    try:
        name = path.resolve(strict=True).name
        entry = sysfs / ("watchdog0" if name == "watchdog" else name)  # The old name stands for the first device.
        # A device that an earlier agent has left running resets the node unless it is fed, so that one is opened.
        if _attribute(entry, "nowayout") != "0" and _attribute(entry, "state") != "active":
            raise OSError(f"{entry / 'nowayout'} is not 0, so stopping the agent could reset the node")
        device = Device(path, nowayout=_attribute(entry, "nowayout") == "1")
    except OSError as error:
        log.warning("cannot use this watchdog", path=str(path), error=str(error))
        return None
    log.info("the watchdog is armed", path=str(path), timeout=device.timeout)
    return device


def _attribute(entry: Path, name: str) -> str | None:
    try:
        return (entry / name).read_text().strip()
    except OSError:
        return None
