"""What `watchbill plan` says about Placements: the upstream controller, and the writes that users would feel."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace

from api import Key, abridged
from api.clustermanager import ClusterManager, carry_over, deployments_of, stop_command
from api.placement import PLACEMENT_LABEL, Placement, PlacementDecision
from controllers.placement.plugin import plugin
from controllers.placement.status import misconfiguration
from manager import Original, PlannedWrite, UpstreamSettings


def _translate(found: UpstreamSettings) -> UpstreamSettings:
    flags, not_replaced = carry_over("placement", found.resources, found.flags)
    return replace(found, flags=flags, not_replaced=not_replaced)


UPSTREAM = Original(
    name="Open Cluster Management's placement controller",
    lease=plugin.upstream_lease,
    stop=stop_command("placement"),
    deployments=deployments_of("placement-controller"),
    resource=ClusterManager,
    translate=_translate,
    also_needs=["hubcertificates"],
)


def disruptions(writes: Sequence[PlannedWrite]) -> Iterator[str]:
    yield from _evictions(writes)
    for write in writes:
        if write.is_a(Placement):
            before, after = (each and misconfiguration(each) for each in write.typed(Placement))
            if after and not before:
                yield f"The Placement {write.key} would be misconfigured, and stop following its clusters: {after}"


def _evictions(writes: Sequence[PlannedWrite]) -> Iterator[str]:
    """Names the clusters that each Placement would drop. A move to another of its decisions does not count."""
    first, last = dict[Key, PlacementDecision | None](), dict[Key, PlacementDecision | None]()
    for write in writes:
        if write.is_a(PlacementDecision):
            old, last[write.key] = write.typed(PlacementDecision)
            first.setdefault(write.key, old)
    before, after = _listed(first.values()), _listed(last.values())
    for key, clusters in sorted(before.items()):
        if names := sorted(clusters - after[key]):
            yield f"The Placement {key} would drop {abridged(names, 10)}."


def _listed(decisions: Iterable[PlacementDecision | None]) -> defaultdict[Key, set[str]]:
    """The clusters that the decisions list, by Placement."""
    listed = defaultdict[Key, set[str]](set)
    for decision in filter(None, decisions):
        if name := decision.metadata.labels.get(PLACEMENT_LABEL):
            listed[Key(decision.metadata.namespace, name)].update(decision.cluster_names)
    return listed
