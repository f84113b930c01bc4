"""What a cluster's taints mean for one Placement."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import NamedTuple

from api.cluster import Taint
from api.placement import Toleration
from api.tolerations import tolerated_until
from controllers.placement.moments import NEVER


class Effect(NamedTuple):
    removed: bool
    avoided: bool
    """Picked only when the others do not suffice."""
    evicted_at: float
    """When the cluster must leave a selection that holds it."""


def effect_of(
    taints: Iterable[Taint], tolerations: Sequence[Toleration], *, held: bool, awaited: bool = False, now: float
) -> Effect:
    """A `held` cluster is in the current selection. The hub's taint does not evict one that is also `awaited`."""
    in_force, evicted_at = set(), NEVER
    for taint in taints:
        if held and awaited and taint.is_the_hubs:
            continue
        # A taint that has lost its time may be about to get an old one back, so it neither evicts nor admits.
        until = tolerated_until(taint, tolerations, unstamped=now if held or taint.time_added else -NEVER)
        if until <= now:
            in_force.add(taint.effect)
        if taint.effect == "NoSelect":
            evicted_at = min(evicted_at, until)
    return Effect(
        removed="NoSelect" in in_force or ("NoSelectIfNew" in in_force and not held),
        avoided="PreferNoSelect" in in_force and not held,
        evicted_at=evicted_at,
    )
