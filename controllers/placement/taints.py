"""What a cluster's taints mean for one Placement."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import NamedTuple

from api.cluster import Taint
from api.placement import Toleration
from controllers.placement.moments import NEVER, seconds_of


class Effect(NamedTuple):
    removed: bool
    avoided: bool
    """Picked only when the others do not suffice."""
    evicted_at: float
    """When the cluster must leave a selection that holds it."""


def effect_of(taints: Iterable[Taint], tolerations: Sequence[Toleration], *, held: bool, now: float) -> Effect:
    """`held`: the cluster is in the current selection."""
    in_force, evicted_at = set(), NEVER
    for taint in taints:
        until = _tolerated_until(taint, tolerations, now)
        if until <= now:
            in_force.add(taint.effect)
        if taint.effect == "NoSelect":
            evicted_at = min(evicted_at, until)
    return Effect(
        removed="NoSelect" in in_force or ("NoSelectIfNew" in in_force and not held),
        avoided="PreferNoSelect" in in_force and not held,
        evicted_at=evicted_at,
    )


def _tolerated_until(taint: Taint, tolerations: Sequence[Toleration], now: float) -> float:
    durations = [toleration.toleration_seconds for toleration in tolerations if _matches(toleration, taint)]
    if not durations:
        return -NEVER
    # A user's taint has no time until the managedcluster controller has stamped it.
    added = seconds_of(taint.time_added, default=now)
    return max(NEVER if seconds is None else added + seconds for seconds in durations)


def _matches(toleration: Toleration, taint: Taint) -> bool:
    if toleration.effect not in ("", taint.effect) or toleration.key not in ("", taint.key):
        return False
    return toleration.operator == "Exists" or (toleration.operator in ("", "Equal") and toleration.value == taint.value)
