"""Which Placements a change to a cluster concerns, and how soon they run."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Set
from datetime import timedelta
from typing import NamedTuple

from api import Key
from controllers.placement.cluster import Cluster
from controllers.placement.policy import Policy
from informers import Clock

LONGEST_DELAY = 1.0
_DELAY_PER_CHANGE = 0.02


class Pace:
    """No delay for the first changes of a second, and then more with each, so that a burst merges into few passes."""

    def __init__(self, allowance: int) -> None:
        self._allowance = allowance
        self._recent, self._counted_at = 0.0, 0.0

    def count(self, now: float) -> None:
        self._recent, self._counted_at = self._rate(now) + 1, now

    def delay(self, now: float) -> float:
        return min(LONGEST_DELAY, max(0, self._rate(now) - self._allowance) * _DELAY_PER_CHANGE)

    def _rate(self, now: float) -> float:
        # The cap lets the delay end within a few seconds of even the largest burst.
        return min(self._recent, self._allowance + LONGEST_DELAY / _DELAY_PER_CHANGE) * math.exp(self._counted_at - now)


class _Interest(NamedTuple):
    sets: Iterable[str]
    policy: Policy | None


class Triggers:
    """Each pass says what it reads. Whatever could make that untrue, such as a new binding, starts a pass itself."""

    def __init__(self, enqueue: Callable[[Key, timedelta], None], clock: Clock) -> None:
        self._enqueue, self._clock = enqueue, clock
        self._interests: dict[Key, _Interest] = {}
        self._readers: dict[str, set[Key]] = {}
        self._due: dict[Key, float] = {}
        # Taints are counted apart, so that a stream of scores or labels does not hold up a failover.
        self._taints, self._others = Pace(allowance=20), Pace(allowance=5)

    def reading(self, key: Key, sets: Iterable[str], policy: Policy | None) -> None:
        """Call it with no await after reading the sets. Without a policy, only their membership matters."""
        self.forget(key)
        self._interests[key] = _Interest(sets, policy)
        for name in sets:
            self._readers.setdefault(name, set()).add(key)

    def forget(self, key: Key) -> None:
        self._due.pop(key, None)
        for name in interest.sets if (interest := self._interests.pop(key, None)) else ():
            self._readers[name].remove(key)
            if not self._readers[name]:
                del self._readers[name]

    def starting(self, key: Key) -> None:
        """The queue has handed out the key, and with it any run that was due."""
        self._due.pop(key, None)

    def cluster_changed(self, old: Cluster | None, new: Cluster | None, before: Set[str], after: Set[str]) -> None:
        """`before` and `after` are the cluster's sets."""
        now = self._clock.monotonic()
        pace = self._taints if old and (not new or old.taints != new.taints) else self._others
        due = now + (delay := pace.delay(now))
        concerned = self._readers_of(before ^ after)
        if old and new:
            differs = old.differs_from(new)
            for key in self._readers_of(before & after):
                policy = self._interests[key].policy
                if policy and (differs or policy.expressions) and policy.notices(old, new):
                    concerned.add(key)
        if concerned:
            pace.count(now)
        for key in sorted(key for key in concerned if self._due.get(key, math.inf) > due):
            self._due[key] = due
            self._enqueue(key, timedelta(seconds=delay))

    def recheck(self, key: Key) -> None:
        """For what is nearly always the echo of our own write. Running at once would keep a burst from merging."""
        now = self._clock.monotonic()
        self._enqueue(key, timedelta(seconds=max(0.25, self._taints.delay(now), self._others.delay(now))))

    def _readers_of(self, sets: Iterable[str]) -> set[Key]:
        return {key for name in sets for key in self._readers.get(name, ())}
