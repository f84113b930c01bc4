"""The hub's clusters as the scheduler sees them, in indexes that are updated one change at a time."""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping, Sequence
from contextlib import suppress
from functools import cached_property, lru_cache

from api import Key, LabelSelector, find_condition, parse_quantity, with_metadata
from api.addon import LABEL_PREFIX
from api.cluster import AVAILABLE, BY_LABELS, SET_LABEL, ManagedCluster, ManagedClusterSet
from api.placement import AddOnPlacementScore, PlacementDecision

DEFAULT_SET = "default"
EVERYTHING = "*"
"""Stands for a ManagedClusterSet whose members are unknown. No real one can have this name."""
_NO_SCORES: Mapping[str, AddOnPlacementScore] = {}


@lru_cache(1024)
def _as_float(quantity: int | str) -> float:
    return float(parse_quantity(quantity))


class Cluster:
    """One version of a ManagedCluster, with its scores by object name. It never changes, so `is` compares versions.

    An undecodable cluster has only its metadata. Placements that have selected it keep it, and no other picks it.
    """

    def __init__(
        self, object: ManagedCluster, scores: Mapping[str, AddOnPlacementScore], *, decodable: bool = True
    ) -> None:
        self.object, self.scores, self.decodable = object, scores, decodable
        self.name, self.labels, self.taints = object.name, object.metadata.labels, object.spec.taints

    @cached_property
    def has_reported(self) -> bool:
        """After a restore, this is False until the agent has reported and the taint is off, or the hub gives up."""
        available = find_condition(self.object.status.conditions, AVAILABLE)
        return available is not None and not any(
            taint.is_the_hubs and (available.status == "True" or taint.effect == "NoSelectIfNew")
            for taint in self.taints
        )

    @cached_property
    def in_default_set(self) -> Cluster:
        """The cluster as it will be once the hub has given it the default set label."""
        labelled = with_metadata(self.object, labels=self.labels | {SET_LABEL: DEFAULT_SET})
        return Cluster(labelled, self.scores, decodable=self.decodable)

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
        """Whether the two differ in anything that a Placement without CEL can depend on."""
        return self._facts() != other._facts()

    def _facts(self) -> tuple[object, ...]:
        status = self.object.status
        reported = status.cluster_claims, status.allocatable, status.capacity
        return self.labels, self.taints, reported, self.scores, self.decodable, self.has_reported


Versions = tuple[Cluster | None, Cluster | None]
"""A cluster before and after a change."""


class Fleet:
    """The clusters that are not being deleted, with their scores and sets."""

    def __init__(self) -> None:
        self.clusters: dict[str, Cluster] = {}
        self._scores: dict[str, Mapping[str, AddOnPlacementScore]] = {}
        self._by_label: dict[str | None, dict[str, Cluster]] = {}
        self._by_selector: dict[str, tuple[LabelSelector, dict[str, Cluster]]] = {}

    def members(self, cluster_set: ManagedClusterSet) -> Mapping[str, Cluster]:
        """Raises InvalidSelector. The members of a set with a selector are indexed from now until `forget_set`."""
        name = cluster_set.name
        if cluster_set.spec.cluster_selector.selector_type != BY_LABELS:
            return self._by_label.get(name, {})
        if name not in self._by_selector:
            if (selector := cluster_set.member_selector()) is None:
                return {}
            members = {each.name: each for each in self.clusters.values() if selector.matches(each.labels)}
            self._by_selector[name] = selector, members
        return self._by_selector[name][1]

    def unlabelled(self) -> list[Cluster]:
        """The clusters whose set label is missing or empty."""
        return [cluster for label in (None, "") for cluster in self._by_label.get(label, {}).values()]

    def forget_set(self, name: str) -> None:
        self._by_selector.pop(name, None)

    def sets_of(self, cluster: Cluster | None) -> set[str]:
        """The names of the ManagedClusterSets in use that contain this version of a cluster."""
        if cluster is None:
            return set()
        names = {name for name, (selector, _) in self._by_selector.items() if selector.matches(cluster.labels)}
        if (label := cluster.labels.get(SET_LABEL)) and label not in self._by_selector:
            names.add(label)
        return names | {EVERYTHING}

    def put_cluster(self, name: str, cluster: ManagedCluster | None, *, decodable: bool = True) -> Versions:
        """Stores the cluster, or removes it if given None."""
        old, new = self.clusters.get(name), None
        if cluster and not cluster.deleting:
            self.clusters[name] = new = Cluster(cluster, self._scores.get(name, _NO_SCORES), decodable=decodable)
            self._by_label.setdefault(new.labels.get(SET_LABEL), {})[name] = new
        else:
            self.clusters.pop(name, None)
        if old and self._by_label[label := old.labels.get(SET_LABEL)][name] is old:
            del self._by_label[label][name]
            if not self._by_label[label]:
                del self._by_label[label]
        for selector, members in self._by_selector.values():
            if new and selector.matches(new.labels):
                members[name] = new
            else:
                members.pop(name, None)
        return old, new

    def put_score(self, key: Key, score: AddOnPlacementScore | None) -> Versions:
        """Stores the score, or removes it if given None. That makes a new version of its cluster."""
        scores = {name: each for name, each in self._scores.pop(key.namespace, {}).items() if name != key.name}
        if score:
            scores[key.name] = score
        if scores:
            self._scores[key.namespace] = scores
        if cluster := self.clusters.get(key.namespace):
            return self.put_cluster(cluster.name, cluster.object, decodable=cluster.decodable)
        return None, None


class DroppedLabels:
    """Keeps a cluster's add-on labels until they are back, when a GitOps sync drops them along with its set label."""

    def __init__(self) -> None:
        self._dropped: dict[str, dict[str, str]] = {}

    def restore(self, old: ManagedCluster | None, new: ManagedCluster | None) -> ManagedCluster | None:
        """Call it for each change. It returns the new version as the scheduler should see it."""
        dropped = self._dropped.pop(old.name, None) if old else None
        if not (old and new):
            return new
        if not dropped and old.metadata.labels.get(SET_LABEL) and not new.metadata.labels.get(SET_LABEL):
            dropped = _add_on_labels(old)
        if not dropped or _add_on_labels(new):
            return new
        self._dropped[new.name] = dropped
        return with_metadata(new, labels=new.metadata.labels | dropped)


def _add_on_labels(cluster: ManagedCluster) -> dict[str, str]:
    return {key: value for key, value in cluster.metadata.labels.items() if key.startswith(LABEL_PREFIX)}


class Usage:
    """How often the hub's decisions list each cluster."""

    def __init__(self) -> None:
        self._counted: dict[Key, PlacementDecision] = {}
        self._counts = Counter[str]()

    def put(self, key: Key, decision: PlacementDecision | None) -> None:
        """Counts the decision in place of its last version, or stops counting it if given None."""
        old = self._counted.pop(key, None)
        if decision:
            self._counted[key] = decision
            self._counts.update(decision.cluster_names)
        for name in old.cluster_names if old else ():
            self._counts[name] -= 1
            if not self._counts[name]:
                del self._counts[name]

    def apart_from(self, own: Sequence[PlacementDecision]) -> Mapping[str, int]:
        """A copy of the counts that leaves out a Placement's own decisions."""
        counts = self._counts.copy()
        for decision in own:
            counts.subtract(decision.cluster_names)
        return counts
