"""What runs in a worker process, under limits that the kernel enforces.

The library counts iterations, but not time or memory, and it cannot be interrupted. A short expression can
double a string forty times, so it needs a process that can be lost.
"""

from __future__ import annotations

import os
import resource
import signal
import sys
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import NamedTuple

CPU_SECONDS = 1.0
MEMORY_MIB = 128
_SLICE_SECONDS = 0.05


class Question(NamedTuple):
    """Whether a cluster makes all expressions of some alternative true. The cluster and its scores are JSON."""

    alternatives: Sequence[Sequence[str]]
    cluster: bytes
    scores: bytes


def first_mistake(expressions: Mapping[str, str]) -> str:
    """Given expressions by field, the field and the cause for one that does not compile, or nothing."""
    from controllers.placement.cel import engine

    with _limits():
        mistakes = (f"{field}: {why}" for field, text in expressions.items() if (why := engine.mistake_in(text)))
        return next(mistakes, "")


def answer(questions: Sequence[Question]) -> list[bool | None]:
    """The verdicts for as many of the first questions as fit in a slice of time, and for at least one."""
    from controllers.placement.cel import engine

    verdicts, ends = [], time.monotonic() + _SLICE_SECONDS
    with _limits():
        for question in questions:
            verdicts.append(engine.verdict(*question))
            if time.monotonic() > ends:
                break
    return verdicts


@contextmanager
def _limits() -> Iterator[None]:
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    if sys.platform == "linux":  # Elsewhere this limit does not cover mapped memory.
        resource.setrlimit(resource.RLIMIT_DATA, (MEMORY_MIB << 20, MEMORY_MIB << 20))
    signal.setitimer(signal.ITIMER_PROF, CPU_SECONDS)  # With no handler, its signal ends the process.
    try:
        yield
    except MemoryError:
        os._exit(1)  # The memory may have gone to another tenant. Only a new process can tell.
    finally:
        signal.setitimer(signal.ITIMER_PROF, 0)
