"""The writes that a set's works need, and what is remembered of those that failed."""

from __future__ import annotations

from typing import Literal

from api import Model
from controllers.workreplicaset.objects import Work
from controllers.workreplicaset.rollout import State
from informers import ApiError, Conflict, Forbidden, NotFound, TooManyRequests

Action = Literal["start", "relabel", "delete"]
Task = tuple[Action, str]
"""An action and its cluster."""

_FIRST_DELAY, _LONGEST_DELAY = 0.1, 60.0
_LONGEST_CAUSE = 300


class Write(Model):
    """A start creates the work if there is none, and otherwise updates it."""

    action: Action
    cluster: str
    work: Work | None = None
    labels: dict[str, str] = {}

    @property
    def task(self) -> Task:
        return self.action, self.cluster


class Setback(Model):
    """A write failed. Until it is tried again, a cluster that was to be started is in `state`."""

    state: State
    cause: str
    """Empty for a lost race, which is not worth reporting."""
    delay: float
    retry_at: float


def setback_after(error: ApiError, previous: Setback | None, now: float) -> Setback:
    state, cause = _classify(error)
    delay = min(previous.delay * 2, _LONGEST_DELAY) if previous else _FIRST_DELAY
    return Setback(state=state, cause=cause[:_LONGEST_CAUSE], delay=delay, retry_at=now + delay)


def _classify(error: ApiError) -> tuple[State, str]:
    """A cluster gives up its slot only if the write has certainly not happened and is not about to."""
    if isinstance(error, Conflict):
        return State.PENDING, ""
    if isinstance(error, NotFound):
        return State.HOMELESS, "its namespace does not exist"
    if isinstance(error, Forbidden) and "because it is being terminated" in str(error):
        return State.HOMELESS, "its namespace is terminating"
    refused = 400 <= error.code < 500 and not isinstance(error, TooManyRequests)
    return State.REFUSED if refused else State.PENDING, str(error)
