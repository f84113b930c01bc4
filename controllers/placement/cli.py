"""What `watchbill plan` says about Placements: the upstream controller, and the writes that users would feel."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Sequence

from api import Key, abridged
from api.placement import PLACEMENT_LABEL, Placement, PlacementDecision
from controllers.placement.status import misconfiguration
from manager import Original, PlannedWrite

UPSTREAM = Original(
    name="Open Cluster Management's placement controller",
    lease="placement-lock",
    # The cluster-manager operator would restore the Deployment, so the operator is stopped first.
    stop="kubectl --namespace open-cluster-management scale deployment cluster-manager --replicas=0 && "
    "kubectl --namespace {namespace} scale deployment cluster-manager-placement-controller --replicas=0",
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
    before, after = defaultdict[Key, set[str]](set), dict[Key, PlacementDecision | None]()
    for write in writes:
        if write.is_a(PlacementDecision):
            old, after[write.key] = write.typed(PlacementDecision)
            if old and (name := old.metadata.labels.get(PLACEMENT_LABEL)):
                before[Key(write.key.namespace, name)].update(old.cluster_names)
    for new in filter(None, after.values()):
        before[Key(new.metadata.namespace, new.metadata.labels.get(PLACEMENT_LABEL, ""))] -= set(new.cluster_names)
    for key, leaving in sorted(before.items()):
        if names := sorted(leaving):
            yield f"The Placement {key} would drop {abridged(names, 10)}."
