"""A plug-in's part of `watchbill demo`."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import KW_ONLY, dataclass

from manager.sandbox.plane import Sandbox


@dataclass(frozen=True)
class Stage:
    """What a tour is given. The CRDs are installed, and the garbage collector runs."""

    sandbox: Sandbox
    write: Callable[[str], None]

    def say(self, step: str) -> None:
        """Prints what the tour is about to do."""
        self.write(f"  {step}")

    def show(self, text: str) -> None:
        """Prints what the tour has read back from the cluster."""
        for line in text.rstrip().splitlines():
            self.write(f"    | {line}".rstrip())


@dataclass(frozen=True)
class Tour:
    """One scene of `watchbill demo`.

    `play` starts its own managers, waits for each outcome, and raises if one does not come.
    Tours share one sandbox, so each stops its managers and deletes what would show up in the next.
    One that mostly waits is played `alongside` the others, and shown after them.
    """

    title: str
    play: Callable[[Stage], None]
    _: KW_ONLY
    alongside: bool = False
    position: int = 100
    """Lower ones are played first."""
