"""The taints that tell Placements that a cluster is unavailable or cannot be reached, and every taint's time."""

from __future__ import annotations

from collections.abc import Mapping
from contextlib import suppress
from datetime import datetime

import msgspec

from api import Key, Timestamp, condition_status, format_time, replace, with_metadata
from api.cluster import AVAILABLE, UNAVAILABLE_TAINT, UNREACHABLE_TAINT, ManagedCluster, Taint
from controllers.managedcluster.names import TAINT_TIMES
from controllers.managedcluster.status import is_held
from informers import ApiError, Change
from manager import Writer

Times = Mapping[str, Timestamp]
"""The `timeAdded` of taints, by `KEY=VALUE:EFFECT`."""


def _identity(taint: Taint) -> str:
    return f"{taint.key}={taint.value}:{taint.effect}"


def may_be_restored(cluster: ManagedCluster) -> bool:
    """Whether the cluster is accepted but has no status, and was not out of touch before. A new one looks the same."""
    unreachable = any(taint.is_the_hubs and taint.key == UNREACHABLE_TAINT for taint in cluster.spec.taints)
    return cluster.spec.hub_accepts_client and not cluster.status.conditions and not unreachable


def wanted_taints(cluster: ManagedCluster, *, restored: bool = False) -> tuple[Taint, ...]:
    """Users' taints in their order, and the one of the hub's that the Available condition calls for.

    A `restored` cluster is held: it has lost its status, which says nothing about its agent.
    """
    key = {True: "", False: UNAVAILABLE_TAINT, None: UNREACHABLE_TAINT}[
        condition_status(cluster.status.conditions, AVAILABLE)
    ]
    effect = "NoSelectIfNew" if restored or is_held(cluster) else "NoSelect"
    kept = tuple(
        each for each in cluster.spec.taints if not each.is_the_hubs or (each.key, each.effect) == (key, effect)
    )
    return kept if not key or any(each.is_the_hubs for each in kept) else (*kept, Taint(key=key, effect=effect))


def recorded_times(cluster: ManagedCluster) -> Times:
    """The times that the hub has given to users' taints. A record that cannot be read counts as empty."""
    with suppress(msgspec.DecodeError):
        times = msgspec.json.decode(cluster.metadata.annotations.get(TAINT_TIMES, "{}"), type=dict[str, datetime])
        return {name: format_time(time) for name, time in times.items() if time.tzinfo and 1 < time.year < 9999}
    return {}


def with_taints(cluster: ManagedCluster, taints: tuple[Taint, ...], earlier: Times, now: datetime) -> ManagedCluster:
    """Gives the cluster these taints, each with a time.

    Tolerations count from `timeAdded`, so a taint that is sent again without it gets its `earlier` time back. An
    annotation records the times that the hub chose, in case that happens while no manager runs.
    """
    stamped = tuple(
        taint if taint.time_added else replace(taint, time_added=earlier.get(_identity(taint), format_time(now)))
        for taint in taints
    )
    recorded = recorded_times(cluster)
    record = {
        _identity(new): new.time_added
        for old, new in zip(taints, stamped, strict=True)
        if not new.is_the_hubs and (not old.time_added or _identity(new) in recorded)
    }
    annotations = {key: value for key, value in cluster.metadata.annotations.items() if key != TAINT_TIMES}
    if record:
        annotations[TAINT_TIMES] = msgspec.json.encode(record, order="sorted").decode()
    return with_metadata(replace(cluster, spec=replace(cluster.spec, taints=stamped)), annotations=annotations)


class EarlierTimes:
    """The times that taints had before a write dropped them, or dropped the hub's own taint whole.

    They are kept in memory because `kubectl replace` drops the annotation as well.
    """

    def __init__(self) -> None:
        self._dropped: dict[Key, Times] = {}

    def follow(self, change: Change[ManagedCluster]) -> None:
        old, new = change.old, change.new
        if old and new and not all(taint.time_added for taint in wanted_taints(new)):
            known = self.of(old)
            times = ((_identity(each), each.time_added or known.get(_identity(each))) for each in wanted_taints(old))
            self._dropped[old.key] = {name: time for name, time in times if time}
        elif old:
            self._dropped.pop(old.key, None)

    def of(self, cluster: ManagedCluster) -> Times:
        return self._dropped[cluster.key] if cluster.key in self._dropped else recorded_times(cluster)


async def write_taints(
    client: Writer, live: ManagedCluster, changed: ManagedCluster, unstamped: tuple[Taint, ...]
) -> ManagedCluster:
    """Writes `changed`, if it differs. `unstamped` are its taints before they got their times."""
    try:
        return await client.patch(live, changed)
    except ApiError as error:
        # While Open Cluster Management's mutating webhook is installed, it insists on setting the time itself.
        if error.code != 400 or "timeadded" not in str(error).lower():
            raise
        return await client.patch(live, replace(changed, spec=replace(changed.spec, taints=unstamped)))
