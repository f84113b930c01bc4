"""The conditions that the hub writes, before they have a time."""

from __future__ import annotations

from dataclasses import dataclass
from datetime import datetime
from typing import TypeVar

from api import Condition, condition_status, find_condition, replace, with_condition
from api.addon import ManagedClusterAddOn
from api.cluster import ManagedCluster, ManagedClusterSet, ManagedClusterSetBinding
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
