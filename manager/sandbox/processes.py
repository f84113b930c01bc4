"""Child processes that cannot outlive their parent, and their CPU time and memory on Linux."""

from __future__ import annotations

import os
import random
import signal
import socket
import subprocess
import time
from collections import deque
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from pathlib import Path

_REAP = 'read -r _; kill -s KILL -- "-$1" 2>/dev/null; rm -rf "$2" 2>/dev/null || { sleep 1; rm -rf "$2"; }'
_MOST_CLAIMS = 64
_claims = deque[int]()


def free_port() -> int:
    """A free port below the kernel's ephemeral range, so that no outgoing connection takes it before it is bound.

    Until then an abstract socket of its name keeps other callers off it, in any process.
    """
    while True:
        port = random.SystemRandom().randrange(10_000, 32_000)
        with socket.socket() as probe, socket.socket(socket.AF_UNIX) as claim, suppress(OSError):
            claim.bind(f"\0watchbill-port-{port}")
            probe.bind(("127.0.0.1", port))
            _claims.append(claim.detach())
            if len(_claims) > _MOST_CLAIMS:
                os.close(_claims.popleft())
            return port


class Process:
    """A child whose output goes to `log`."""

    def __init__(self, argv: Sequence[str], log: Path, env: Mapping[str, str] | None, group: int) -> None:
        self.argv, self.log, self._env, self._group = argv, log, env, group
        self.start()

    def start(self) -> None:
        """Starts it, or after it has ended starts it again."""
        with self.log.open("ab") as log:
            self._child = subprocess.Popen(
                self.argv, stdin=subprocess.DEVNULL, stdout=log, stderr=log, env=self._env, process_group=self._group
            )

    @property
    def pid(self) -> int:
        return self._child.pid

    @property
    def running(self) -> bool:
        return self._child.poll() is None

    def output(self) -> str:
        return self.log.read_text(errors="replace")

    def signal(self, number: int) -> None:
        self._child.send_signal(number)

    def wait(self, timeout: float = 60) -> int:
        """Waits for the process to end, and returns its exit status."""
        return self._child.wait(timeout)

    def stop(self) -> int:
        """Sends SIGTERM, and returns the exit status."""
        self.signal(signal.SIGTERM)
        return self.wait()

    def kill(self) -> None:
        self._child.kill()
        self._child.wait()


class ProcessGroup:
    """Processes that end with ours: a shell reads a pipe from us, and at its end kills them and removes `folder`."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._members: list[Process] = []
        self._leader = subprocess.Popen(["cat"], stdin=subprocess.PIPE, stdout=subprocess.DEVNULL, process_group=0)
        self._reaper = subprocess.Popen(
            ["sh", "-c", _REAP, "reaper", str(self._leader.pid), os.fspath(folder)],
            stdin=subprocess.PIPE,
            start_new_session=True,
        )

    def spawn(self, name: str, argv: Sequence[str], env: Mapping[str, str] | None = None) -> Process:
        log = self._folder / f"{len(self._members)}-{name}.log"
        self._members.append(Process(argv, log, env, self._leader.pid))
        return self._members[-1]

    def close(self) -> None:
        for member in reversed(self._members):
            member.kill()
        self._reaper.communicate()
        self._leader.communicate()


def cpu_seconds(*pids: int) -> float:
    """User and system time of these processes and their descendants, those that have ended included."""
    return sum(_own_cpu(pid) + _cpu_of_ended_children(pid) for pid in _family(pids))


def memory(pid: int, field: str) -> float:
    """A figure from /proc in MiB. `VmRSS` is the resident size, and `VmHWM` its peak."""
    return int(Path(f"/proc/{pid}/status").read_text().partition(f"{field}:")[2].split()[0]) / 1024


def peak_memory(*pids: int) -> float:
    """The sum of the peaks of these processes and their descendants, in MiB."""
    return sum(memory(pid, "VmHWM") for pid in _family(pids))


def _family(pids: Iterable[int]) -> Iterator[int]:
    for pid in pids:
        yield pid
        for listing in Path(f"/proc/{pid}").glob("task/*/children"):
            with suppress(FileNotFoundError):  # A thread that has just ended.
                yield from _family(map(int, listing.read_text().split()))


def _own_cpu(pid: int) -> float:
    """Reads the clock of clock_getcpuclockid(3), which counts nanoseconds where /proc counts hundredths."""
    return time.clock_gettime(~pid << 3 | 2)


def _cpu_of_ended_children(pid: int) -> float:
    fields = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()
    return sum(map(int, fields[13:15])) / os.sysconf("SC_CLK_TCK")
