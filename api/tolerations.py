"""How a Placement's tolerations apply to a cluster's taints. Times are Unix seconds, which cannot overflow."""

from __future__ import annotations

import math
from collections.abc import Sequence
from contextlib import suppress

from api.cluster import Taint
from api.machinery.times import parse_time
from api.placement import Toleration


def tolerated_until(taint: Taint, tolerations: Sequence[Toleration], *, unstamped: float) -> float:
    """When the last matching toleration runs out. It is minus infinity if none matches.

    A user's taint has no `timeAdded` until the managedcluster controller has stamped it. `unstamped` stands in for it.
    """
    durations = [toleration.toleration_seconds for toleration in tolerations if _matches(toleration, taint)]
    if not durations:
        return -math.inf
    added = unstamped
    with suppress(ValueError):  # The API server accepts the year 0.
        added = parse_time(taint.time_added).timestamp() if taint.time_added else unstamped
    return max(math.inf if seconds is None else added + seconds for seconds in durations)


def _matches(toleration: Toleration, taint: Taint) -> bool:
    if toleration.effect not in ("", taint.effect) or toleration.key not in ("", taint.key):
        return False
    return toleration.operator == "Exists" or (toleration.operator in ("", "Equal") and toleration.value == taint.value)
