"""What a plug-in tells `watchbill status` about its resources."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import KW_ONLY, dataclass
from datetime import datetime
from typing import Generic

from api.model import R


@dataclass(frozen=True)
class Health:
    """`state` is a word or two, by which objects are counted. `detail` gives the reason, progress or deadline.

    An object that is not `well`, or has work `underway`, is named however many others there are.
    """

    state: str
    detail: str = ""
    _: KW_ONLY
    well: bool = True
    underway: bool = False


@dataclass(frozen=True)
class Report(Generic[R]):
    """A kind, and a pure function from one of its objects and the time of day to its health."""

    kind: type[R]
    health: Callable[[R, datetime], Health]

    def assess(self, obj: R, now: datetime) -> Health:
        """One odd object, such as one with a time in the year 0, must neither hide the others nor fail a scrape."""
        try:
            health = self.health(obj, now)
        except Exception as error:
            return Health("Unreadable", str(error) if isinstance(error, ValueError) else repr(error), well=False)
        return health if isinstance(health, Health) else Health("Unreadable", f"its health is {health!r}", well=False)
