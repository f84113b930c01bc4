"""What runs in a worker process, under limits that the kernel enforces.

The library counts iterations, but not time or memory, and it cannot be interrupted. A short expression can
double a string forty times, so it runs in a process that may be killed. If that happens, each predicate is evaluated
again in a child process of its own, whose exit status tells an exhausted budget from an accident.
"""

from __future__ import annotations

import os
import resource
import signal
import sys
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from enum import IntEnum
from pathlib import Path
from typing import NamedTuple

CPU_SECONDS = 1.0
MEMORY_MIB = 128
_SLICE_SECONDS = 0.05
_SECONDS_PER_CLUSTER = 5 * CPU_SECONDS


class Lost(Exception):
    """A child process ended for another reason than its budget."""


class _Exit(IntEnum):
    """The exit status with which a child process answers."""

    MATCH = 10
    NO_MATCH = 11
    ERROR = 12
    OUT_OF_MEMORY = 13
    OUT_OF_TIME = -signal.SIGPROF


class Question(NamedTuple):
    """Whether a cluster makes all expressions of some alternative true. The cluster and its scores are JSON."""

    alternatives: Sequence[Sequence[str]]
    cluster: bytes
    scores: bytes


class Answers(NamedTuple):
    """The verdicts of `answer_in_isolation`, and whether some predicate used up its budget."""

    verdicts: list[bool | None]
    exhausted: bool


def first_mistake(expressions: Mapping[str, str]) -> str:
    """Given expressions by field path, names the first that does not compile and says why. Returns "" if all do."""
    from controllers.placement.cel import engine

    with _limits():
        mistakes = (f"{field}: {why}" for field, text in expressions.items() if (why := engine.mistake_in(text)))
        return next(mistakes, "")


def answer(questions: Sequence[Question]) -> list[bool | None]:
    """The verdicts for a slice of the questions. Ends the worker if a budget runs out."""
    from controllers.placement.cel import engine

    with _limits():
        return [engine.verdict(*question) for question in _slice_of(questions)]


def error_in(question: Question) -> str:
    """The text of the error that made the verdict None."""
    from controllers.placement.cel import engine

    with _limits():
        return engine.error_in(*question)


def answer_in_isolation(questions: Sequence[Question]) -> Answers:
    """A slower `answer`, in which a predicate that uses up its budget is only an evaluation error. Raises Lost."""
    from controllers.placement.cel import engine

    engine.mistake_in("true")  # Builds the environment, which every child would otherwise do anew.
    verdicts, exhausted = list[bool | None](), False
    for question in _slice_of(questions):
        exits = set(_exits(question))
        verdicts.append(True if _Exit.MATCH in exits else False if exits == {_Exit.NO_MATCH} else None)
        exhausted |= not exits.isdisjoint((_Exit.OUT_OF_MEMORY, _Exit.OUT_OF_TIME))
    return Answers(verdicts, exhausted)


def _slice_of(questions: Sequence[Question]) -> Iterator[Question]:
    """Yields questions until a slice of time is used up, and at least one."""
    ends = time.monotonic() + _SLICE_SECONDS
    for question in questions:
        yield question
        if time.monotonic() > ends:
            return


def _exits(question: Question) -> Iterator[_Exit]:
    """Yields a child's exit status for each alternative, up to the first that matches."""
    spent = 0.0
    for expressions in question.alternatives:
        if spent >= _SECONDS_PER_CLUSTER:
            yield _Exit.OUT_OF_TIME
            return
        _, status, usage = os.wait4(_fork(question._replace(alternatives=[expressions])), 0)
        spent += usage.ru_utime + usage.ru_stime
        if (code := os.waitstatus_to_exitcode(status)) not in list(_Exit):
            raise Lost(f"exit status {code}")
        yield _Exit(code)
        if code == _Exit.MATCH:
            return


def _fork(question: Question) -> int:
    """Starts a child that answers with its exit status, and returns its process ID."""
    from controllers.placement.cel import engine

    if child := os.fork():
        return child
    try:
        with _limits(on_top=True):
            os._exit({True: _Exit.MATCH, False: _Exit.NO_MATCH, None: _Exit.ERROR}[engine.verdict(*question)])
    finally:
        os._exit(1)  # A child must never return into the worker's loop.


@contextmanager
def _limits(*, on_top: bool = False) -> Iterator[None]:
    """Limits CPU time and memory. `on_top` excludes memory in use, so one tenant's leftovers cannot fail another."""
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    if sys.platform == "linux":  # Elsewhere this limit does not cover mapped memory.
        used = int(Path("/proc/self/statm").read_text().split()[5]) * resource.getpagesize() if on_top else 0
        _, hard = resource.getrlimit(resource.RLIMIT_DATA)
        resource.setrlimit(resource.RLIMIT_DATA, (used + (MEMORY_MIB << 20), hard))
    signal.setitimer(signal.ITIMER_PROF, CPU_SECONDS)  # With no handler, its signal ends the process.
    try:
        yield
    except MemoryError:
        os._exit(_Exit.OUT_OF_MEMORY)
    finally:
        signal.setitimer(signal.ITIMER_PROF, 0)
