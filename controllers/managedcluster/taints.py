"""The taints that tell Placements that a cluster is unavailable or cannot be reached."""

from __future__ import annotations

from datetime import datetime

from api import condition_status, format_time, replace
from api.cluster import AVAILABLE, UNAVAILABLE_TAINT, UNREACHABLE_TAINT, ManagedCluster, Taint
from informers import ApiError
from manager import Writer

_TAINT_FOR = {True: None, False: UNAVAILABLE_TAINT, None: UNREACHABLE_TAINT}


def _is_the_hubs(taint: Taint) -> bool:
    return taint.key in (UNAVAILABLE_TAINT, UNREACHABLE_TAINT) and taint.effect == "NoSelect" and not taint.value


def wanted_taints(cluster: ManagedCluster) -> tuple[Taint, ...]:
    """Users' taints in their order, and the one of the hub's that the Available condition calls for."""
    key = _TAINT_FOR[condition_status(cluster.status.conditions, AVAILABLE)]
    kept = tuple(taint for taint in cluster.spec.taints if not _is_the_hubs(taint) or taint.key == key)
    return kept if key is None or any(map(_is_the_hubs, kept)) else (*kept, Taint(key=key, effect="NoSelect"))


def stamped(taints: tuple[Taint, ...], now: datetime) -> tuple[Taint, ...]:
    """Tolerations count from `timeAdded`, so one that is set never changes."""
    return tuple(taint if taint.time_added else replace(taint, time_added=format_time(now)) for taint in taints)


async def write_taints(client: Writer, live: ManagedCluster, changed: ManagedCluster, now: datetime) -> ManagedCluster:
    """Writes `changed` with the taints that it should have, in one request and only if something differs."""

    def tainted(taints: tuple[Taint, ...]) -> ManagedCluster:
        return replace(changed, spec=replace(changed.spec, taints=taints))

    taints = wanted_taints(live)
    try:
        return await client.patch(live, tainted(stamped(taints, now)))
    except ApiError as error:
        # While Open Cluster Management's mutating webhook is installed, it insists on setting the time itself.
        if error.code != 400 or "timeadded" not in str(error).lower():
            raise
        return await client.patch(live, tainted(taints))
