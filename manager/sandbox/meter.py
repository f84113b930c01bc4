"""CPU time and memory of other processes, on Linux."""

from __future__ import annotations

import os
import time
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path


def cpu_seconds(*pids: int) -> float:
    """User and system time of these processes and their descendants, those that have ended included."""
    return sum(_own_cpu(pid) + _cpu_of_ended_children(pid) for pid in _family(pids))


def memory(pid: int, field: str) -> float:
    """MiB. `VmRSS` is the resident size, and `VmHWM` its peak."""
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
    """From the clock that clock_getcpuclockid(3) names, which counts nanoseconds where /proc counts hundredths."""
    return time.clock_gettime(~pid << 3 | 2)


def _cpu_of_ended_children(pid: int) -> float:
    fields = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()
    return sum(map(int, fields[13:15])) / os.sysconf("SC_CLK_TCK")
