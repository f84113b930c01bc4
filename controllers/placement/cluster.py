"""One version of a cluster, as the scheduler sees it."""

from __future__ import annotations

from collections.abc import Mapping
from contextlib import suppress
from functools import cached_property, lru_cache

from api import find_condition, parse_quantity, with_metadata
from api.cluster import AVAILABLE, SET_LABEL, ManagedCluster
from api.placement import AddOnPlacementScore

DEFAULT_SET = "default"


@lru_cache(1024)
def _as_float(quantity: int | str) -> float:
    return float(parse_quantity(quantity))


class Cluster:
    """A ManagedCluster with its scores by object name. It never changes, so its identity is its version.

    One that is not `readable` has only its metadata. Those who hold it keep it, and nobody else picks it.
    """

    def __init__(
        self, object: ManagedCluster, scores: Mapping[str, AddOnPlacementScore], *, readable: bool = True
    ) -> None:
        self.object, self.scores, self.readable = object, scores, readable
        self.name, self.labels, self.taints = object.name, object.metadata.labels, object.spec.taints

    @cached_property
    def has_reported(self) -> bool:
        """For a restored cluster: False until its agent has reported and its taint is off, or the hub gives it up."""
        available = find_condition(self.object.status.conditions, AVAILABLE)
        return available is not None and not any(
            taint.is_the_hubs and (available.status == "True" or taint.effect == "NoSelectIfNew")
            for taint in self.taints
        )

    @cached_property
    def in_default_set(self) -> Cluster:
        """The cluster as it will be once the hub has given it the default set label."""
        labelled = with_metadata(self.object, labels=self.labels | {SET_LABEL: DEFAULT_SET})
        return Cluster(labelled, self.scores, readable=self.readable)

    @cached_property
    def claims(self) -> dict[str, str]:
        return {claim.name: claim.value for claim in self.object.status.cluster_claims}

    @cached_property
    def allocatable(self) -> dict[str, float]:
        """CPU and memory, each only if the cluster also reports a capacity for it."""
        status, amounts = self.object.status, dict[str, float]()
        for resource in ("cpu", "memory"):
            if resource in status.allocatable and resource in status.capacity:
                with suppress(ValueError):  # The schema lets through some spellings that are no quantity, like `1e.5`.
                    amounts[resource] = _as_float(status.allocatable[resource])
        return amounts

    def differs_from(self, other: Cluster) -> bool:
        """In anything that a Placement without CEL can depend on."""
        return self._facts() != other._facts()

    def _facts(self) -> tuple[object, ...]:
        status = self.object.status
        reported = status.cluster_claims, status.allocatable, status.capacity
        return self.labels, self.taints, reported, self.scores, self.readable, self.has_reported
