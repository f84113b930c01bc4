"""CPU time and memory of processes and their descendants, from Linux's /proc."""

from __future__ import annotations

import os
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path


def _family(pids: Iterable[int]) -> Iterator[Path]:
    for pid in pids:
        yield (process := Path(f"/proc/{pid}"))
        for listing in process.glob("task/*/children"):
            with suppress(FileNotFoundError):  # A thread that has just ended.
                yield from _family(map(int, listing.read_text().split()))


def cpu_seconds(*pids: int) -> float:
    """User and system time, with that of children that have ended."""
    stats = ((process / "stat").read_text().rpartition(")")[2].split() for process in _family(pids))
    return sum(int(ticks) for fields in stats for ticks in fields[11:15]) / os.sysconf("SC_CLK_TCK")


def peak_memory(*pids: int) -> float:
    """The sum of each process's highest resident size, in MiB."""
    statuses = ((process / "status").read_text() for process in _family(pids))
    return sum(int(status.partition("VmHWM:")[2].split()[0]) for status in statuses) / 1024
