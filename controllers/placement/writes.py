"""Writes a Placement's decisions, and records the Events."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence

import structlog

from api import LabelSelector, metadata_only
from api.placement import PLACEMENT_LABEL, Placement, PlacementDecision, PlacementDecisionStatus
from controllers.placement.decide.layout import write_order
from controllers.placement.decide.scheduler import Departure, Selection
from controllers.placement.metrics import Metrics
from informers import AlreadyExists, Conflict, Scope
from manager import Children, Recorder, Writer, adopt

_LONGEST_SCORES = 1000


class Binder:
    def __init__(self, decisions: Children[PlacementDecision], client: Writer, events: Recorder) -> None:
        self._decisions, self._client, self._events = decisions, client, events

    async def bind(
        self,
        placement: Placement,
        current: Sequence[PlacementDecision],
        wanted: Sequence[PlacementDecision],
        selection: Selection | None,
        unlisted: Callable[[Iterable[str]], None],
    ) -> None:
        """Stops at the first failed write, so that every later one can rely on those before it.

        `unlisted` is given the clusters that each write has taken out of a decision.
        """
        live = {decision.name: decision for decision in current}
        if len(current) > 1 and _lists(current) != _lists(wanted):
            await self._confirm(placement, current)
        record = self._events.warning if selection and selection.expired_scores else self._events.normal
        totals = selection.totals if selection else {}
        for version in write_order(current, wanted):
            stored = live.get(version.name) or await self._claim(placement, version)
            if stored.status != version.status:
                before, stored = stored, await self._client.patch_status(stored, version.status)
                unlisted(set(before.cluster_names).difference(version.cluster_names))
                message = f"Wrote {len(version.status.decisions)} clusters to {version.name}."
                record(placement, "DecisionUpdate", message, action="DecisionUpdated", related=stored)
                if totals:
                    self._events.normal(placement, "ScoreUpdate", _pairs(totals), action="ScoreUpdated", related=stored)
                    totals = {}
            # The label comes after the list, so that consumers never see the old list of a decision that is taken over.
            live[version.name] = await self._client.patch(stored, adopt(stored, version))
        for name in sorted(live.keys() - {decision.name for decision in wanted}):
            await self._remove(placement, live[name])
            unlisted(live[name].cluster_names)

    async def _confirm(self, placement: Placement, current: Sequence[PlacementDecision]) -> None:
        """A resourceVersion guards the decision that a cluster leaves, but not the one that is to keep it.

        The cache may lack a write to that one: one whose reply was lost, or the last of a former leader.
        """
        labels = LabelSelector(match_labels={PLACEMENT_LABEL: placement.name})
        stored = await self._client.list(Scope(metadata_only(PlacementDecision), placement.metadata.namespace, labels))
        cached = {decision.metadata.resource_version for decision in current}
        if {item.metadata.resource_version for item in stored.items} != cached:
            raise Conflict("the cache has yet to hear of a write to the decisions", 409)

    async def _remove(self, placement: Placement, surplus: PlacementDecision) -> None:
        if surplus.metadata.finalizers:  # It will linger, and must not hold on to clusters meanwhile.
            surplus = await self._client.patch_status(surplus, PlacementDecisionStatus(decisions=()))
        if not surplus.deleting and await self._client.delete(surplus):
            self._events.normal(
                placement, "DecisionDelete", f"Deleted {surplus.name}.", action="DecisionDeleted", related=surplus
            )

    async def _claim(self, placement: Placement, version: PlacementDecision) -> PlacementDecision:
        """The decision of this name that lacks the Placement's label, or a new and empty one."""
        if stored := self._decisions.get(version.key):
            return stored
        try:
            stored = await self._client.create(PlacementDecision(metadata=version.metadata))
        except AlreadyExists as error:
            raise Conflict(str(error), error.code) from error
        self._events.normal(
            placement, "DecisionCreate", f"Created {stored.name}.", action="DecisionCreated", related=stored
        )
        return stored


def _lists(decisions: Sequence[PlacementDecision]) -> dict[str, PlacementDecisionStatus]:
    return {decision.name: decision.status for decision in decisions}


def _pairs(totals: Mapping[str, int]) -> str:
    text = ""
    for name, total in totals.items():
        if len(text) > _LONGEST_SCORES:
            break
        text += f"{name}:{total} "
    return text.rstrip()[:_LONGEST_SCORES]


log = structlog.get_logger()

_MOST_NAMES = 10


def report(placement: Placement, departed: Mapping[str, Departure], metrics: Metrics, events: Recorder) -> None:
    if not departed:
        return
    named = []
    for cluster, (cause, detail) in sorted(departed.items()):
        log.info("cluster left the Placement", cluster=cluster, cause=cause, **({"taint": detail} if detail else {}))
        metrics.departures.labels(cause).inc()
        named.append(f"{cluster} ({cause} {detail})" if detail else f"{cluster} ({cause})")
    more = f" and {len(named) - _MOST_NAMES} more" if len(named) > _MOST_NAMES else ""
    events.normal(placement, "ClustersLeft", f"No longer selected: {', '.join(named[:_MOST_NAMES])}{more}.")
