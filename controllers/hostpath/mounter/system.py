"""The interface between the mounter and the machine, and its implementation for Linux, which needs root."""

from __future__ import annotations

import os
import signal
import stat
import subprocess
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Protocol

from controllers.hostpath.mounter.decide import CommandResult, Mount, parse_mountinfo

STOP_SIGNALS = {signal.SIGTERM, signal.SIGINT}
_HOST_ENVIRONMENT = {"PATH": "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin", "LC_ALL": "C"}
_SIGNATURE_BYTES = 1 << 20


class System(Protocol):
    """All that the mounter does to the machine. Paths are the host's after the third method. Any may raise OSError."""

    def own_mounts(self) -> list[Mount]: ...

    def own_device(self, path: str) -> str | None:
        """The `major:minor` of a block device in the container, or None for anything else."""

    def kernel_name(self, device: str) -> str: ...

    def mounts(self) -> list[Mount]: ...

    def device(self, path: str) -> str | None: ...

    def resolve(self, path: str) -> str:
        """The path without symbolic links, as the mount table spells it."""

    def make_directory(self, path: str) -> None: ...

    def entries(self, path: str) -> list[str]:
        """The names in a directory. Empty if there is no such directory."""

    def read(self, path: str) -> str:
        """The text of a file. Empty if there is no such file."""

    def write(self, path: str, text: str) -> None:
        """Writes a file, and returns once it would survive a power cut."""

    def read_ends(self, path: str) -> None:
        """Reads the parts of a device in which signatures are kept."""

    def run(self, *command: str) -> CommandResult: ...

    def pause(self) -> bool:
        """Waits for a second. False if the process has been asked to stop."""


def _block_device(path: str) -> str | None:
    if not Path(path).exists():
        return None
    found = Path(path).stat()
    return f"{os.major(found.st_rdev)}:{os.minor(found.st_rdev)}" if stat.S_ISBLK(found.st_mode) else None


class Linux:
    """The real `System`. `host` is where the container has the host's root. The caller must block `STOP_SIGNALS`."""

    def __init__(self, host: str) -> None:
        self._host = host

    def own_mounts(self) -> list[Mount]:
        return parse_mountinfo(Path("/proc/self/mountinfo").read_bytes())

    def own_device(self, path: str) -> str | None:
        return _block_device(path)

    def kernel_name(self, device: str) -> str:
        # Sysfs has the name in /dev, which lsblk's is not for a logical volume. It writes a slash as `!`.
        return Path("/sys/dev/block", device).readlink().name.replace("!", "/")

    def mounts(self) -> list[Mount]:
        return parse_mountinfo(Path(self._host, "proc/1/mountinfo").read_bytes())

    def device(self, path: str) -> str | None:
        with self._on_host():
            return _block_device(path)

    def resolve(self, path: str) -> str:
        with self._on_host():
            return os.path.realpath(path)

    def make_directory(self, path: str) -> None:
        with self._on_host():
            Path(path).mkdir(mode=0o750, parents=True, exist_ok=True)

    def entries(self, path: str) -> list[str]:
        with self._on_host():
            return [each.name for each in Path(path).iterdir()] if Path(path).exists() else []

    def read(self, path: str) -> str:
        with self._on_host():
            return os.fsdecode(Path(path).read_bytes()) if Path(path).exists() else ""

    def write(self, path: str, text: str) -> None:
        with self._on_host():
            with Path(path).open("wb") as file:
                file.write(os.fsencode(text))
                file.flush()
                os.fsync(file.fileno())
            directory = os.open(Path(path).parent, os.O_RDONLY | os.O_DIRECTORY)
            try:
                os.fsync(directory)
            finally:
                os.close(directory)

    def read_ends(self, path: str) -> None:
        with self._on_host(), Path(path).open("rb") as device:
            device.read(_SIGNATURE_BYTES)
            device.seek(max(0, device.seek(0, os.SEEK_END) - _SIGNATURE_BYTES))
            device.read(_SIGNATURE_BYTES)

    def run(self, *command: str) -> CommandResult:
        with self._on_host():
            done = subprocess.run(command, input=b"", capture_output=True, env=_HOST_ENVIRONMENT, check=False)
        return CommandResult(
            done.returncode, done.stdout.decode(errors="replace"), done.stderr.decode(errors="replace")
        )

    def pause(self) -> bool:
        return signal.sigtimedwait(STOP_SIGNALS, 1) is None

    @contextmanager
    def _on_host(self) -> Iterator[None]:
        """Enters the host's root. The block must import no module, since Python's own files are out of reach there."""
        own_root = os.open("/", os.O_RDONLY | os.O_DIRECTORY)
        try:
            os.chroot(self._host)
            try:
                os.chdir("/")
                yield
            finally:
                os.fchdir(own_root)
                os.chroot(".")
        finally:
            os.close(own_root)
