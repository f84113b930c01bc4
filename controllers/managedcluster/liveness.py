"""What one renewal of a cluster's Lease says about the agent's life and about its clock."""

from __future__ import annotations

import math
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime

from api import parse_time
from api.cluster import AVAILABLE, ManagedCluster
from controllers.managedcluster.findings import Finding

SKIP_CLOCK_CHECK = "registration.open-cluster-management.io/skip-clock-sync-check"
_DEFAULT_PERIOD, _PERIODS_OF_GRACE = 60, 5

_CLOCK = "ManagedClusterConditionClockSynced"
IN_SYNC = Finding(_CLOCK, True, "ManagedClusterClockSynced", "The agent's clock agrees with the hub's.")
OUT_OF_SYNC = Finding(_CLOCK, False, "ManagedClusterClockOutOfSync", "The agent's clock is too far from the hub's.")
SILENT = Finding(AVAILABLE, None, "ManagedClusterLeaseUpdateStopped", "The agent has stopped renewing its Lease.")


def grace(cluster: ManagedCluster) -> int:
    """The seconds of silence after which a cluster counts as lost."""
    period = cluster.spec.lease_duration_seconds
    return _PERIODS_OF_GRACE * (period if period > 0 else _DEFAULT_PERIOD)


def skips_clock_check(cluster: ManagedCluster) -> bool:
    return cluster.metadata.annotations.get(SKIP_CLOCK_CHECK) == "true"


@dataclass(frozen=True, slots=True)
class Beat:
    seen: float
    """When the hub first saw this `renewTime`, on its monotonic clock."""
    age: float | None
    """How old the `renewTime` was by then: negative if the agent's clock is fast, and None if there is none."""

    @classmethod
    def of(cls, renew_time: str | None, seen: float, now: datetime) -> Beat:
        with suppress(ValueError):  # Go has a year 0, and Python does not.
            if renew_time:
                return cls(seen, (now - parse_time(renew_time)).total_seconds())
        return cls(seen, None)

    def expiry(self, cluster: ManagedCluster) -> float:
        """On the monotonic clock. A fast clock cannot put it off, and a slow one is ignored on request."""
        if self.age is None:
            return -math.inf
        return self.seen + grace(cluster) - (0 if skips_clock_check(cluster) else max(self.age, 0))

    def clock(self, cluster: ManagedCluster) -> Finding | None:
        if self.age is None:
            return None
        return IN_SYNC if abs(self.age) < grace(cluster) or skips_clock_check(cluster) else OUT_OF_SYNC
