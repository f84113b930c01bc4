"""The conditions that the hub writes, before they have a time."""

from __future__ import annotations

from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime
from typing import TypeVar

from api import Condition, condition_status, find_condition, parse_time, replace, with_condition
from api.addon import ManagedClusterAddOn
from api.cluster import AVAILABLE, HUB_ACCEPTED, ManagedCluster, ManagedClusterSet, ManagedClusterSetBinding, Taint
from manager import Writer

Judged = TypeVar("Judged", ManagedCluster, ManagedClusterSet, ManagedClusterSetBinding, ManagedClusterAddOn)


@dataclass(frozen=True)
class Finding:
    """Unless the message is `detailed`, any wording will do, so that what the original hub wrote needs no write."""

    type: str
    status: bool | None
    reason: str
    message: str
    detailed: bool = False

    def is_in(self, conditions: tuple[Condition, ...]) -> bool:
        found = find_condition(conditions, self.type)
        return (
            found is not None
            and (condition_status((found,), self.type), found.reason) == (self.status, self.reason)
            and (not self.detailed or found.message == self.message)
        )

    def put_in(self, conditions: tuple[Condition, ...], now: datetime) -> tuple[Condition, ...]:
        if self.is_in(conditions):
            return conditions
        return with_condition(conditions, self.type, self.status, reason=self.reason, message=self.message, now=now)


async def report(client: Writer, live: Judged, finding: Finding, now: datetime) -> Judged:
    """Writes the condition if it is news. Unlike `Writer.set_condition`, it sets no `observedGeneration`."""
    return await client.patch_status(live, replace(live.status, conditions=finding.put_in(live.status.conditions, now)))


SKIP_CLOCK_CHECK = "registration.open-cluster-management.io/skip-clock-sync-check"
_DEFAULT_PERIOD, _PERIODS_OF_GRACE = 60, 5

_CLOCK = "ManagedClusterConditionClockSynced"
IN_SYNC = Finding(_CLOCK, True, "ManagedClusterClockSynced", "The agent's clock agrees with the hub's.")
OUT_OF_SYNC = Finding(_CLOCK, False, "ManagedClusterClockOutOfSync", "The agent's clock is too far from the hub's.")

# Both have upstream's reason, which other programs look for. The message is therefore what stores the verdict, in the
# same write that makes the cluster Unknown, and it must not be reworded.
_STOPPED = "ManagedClusterLeaseUpdateStopped"
SILENT = Finding(AVAILABLE, None, _STOPPED, "The agent has stopped renewing its Lease.", detailed=True)
HELD = Finding(
    AVAILABLE,
    None,
    _STOPPED,
    "The agent has stopped renewing its Lease, as have most others. The fault may be the hub's, so eviction is held.",
    detailed=True,
)


def period(cluster: ManagedCluster) -> int:
    """The seconds between two renewals."""
    seconds = cluster.spec.lease_duration_seconds
    return seconds if seconds > 0 else _DEFAULT_PERIOD


def grace(cluster: ManagedCluster) -> int:
    """The seconds of silence after which a cluster counts as lost."""
    return _PERIODS_OF_GRACE * period(cluster)


def is_monitored(cluster: ManagedCluster) -> bool:
    """Denied clusters are monitored too, or they would stay Available for ever."""
    return find_condition(cluster.status.conditions, HUB_ACCEPTED) is not None


def is_unknown(cluster: ManagedCluster) -> bool:
    available = find_condition(cluster.status.conditions, AVAILABLE)
    return available is not None and available.status == "Unknown"


def holding_taint(cluster: ManagedCluster) -> Taint | None:
    """The hub's taint, if it has the effect that evicts nothing."""
    return next((each for each in cluster.spec.taints if each.is_the_hubs and each.effect == "NoSelectIfNew"), None)


def is_held(cluster: ManagedCluster) -> bool:
    """Whether the cluster is out of touch but not given up, after a mass silence or a restore from backup."""
    conditions = cluster.status.conditions
    if not cluster.spec.hub_accepts_client or condition_status(conditions, AVAILABLE) is not None:
        return False
    return HELD.is_in(conditions) or (holding_taint(cluster) is not None and not SILENT.is_in(conditions))


def skips_clock_check(cluster: ManagedCluster) -> bool:
    return cluster.metadata.annotations.get(SKIP_CLOCK_CHECK) == "true"


def seconds_since(timestamp: str | None, now: datetime) -> float | None:
    """None if there is no time, or it is one that only Go can read, such as the year 0."""
    with suppress(ValueError):
        if timestamp:
            return (now - parse_time(timestamp)).total_seconds()
    return None


def judge_clock(cluster: ManagedCluster, renew_time: str | None, now: datetime) -> Finding | None:
    """The ClockSynced condition for a renewal that has just arrived."""
    if (age := seconds_since(renew_time, now)) is None:
        return None
    return IN_SYNC if abs(age) < grace(cluster) or skips_clock_check(cluster) else OUT_OF_SYNC
