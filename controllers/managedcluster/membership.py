"""Which clusters are in which sets, without a walk of the fleet for each change to a cluster."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass

from api import InvalidSelector, Key, LabelSelector
from api.cluster import BY_LABELS, SET_LABEL, ManagedCluster, ManagedClusterSet
from informers import Change, Index, SetAside
from manager import Cache


def is_exclusive(cluster_set: ManagedClusterSet) -> bool:
    return cluster_set.spec.cluster_selector.selector_type != BY_LABELS


def selector_of(cluster_set: ManagedClusterSet) -> LabelSelector | None:
    """None if it selects nothing, as an invalid selector does."""
    try:
        return cluster_set.member_selector()
    except InvalidSelector:
        return None


def by_set_label(clusters: Cache[ManagedCluster]) -> Index[ManagedCluster]:
    return clusters.index("set-label-value", lambda cluster: [cluster.metadata.labels.get(SET_LABEL, "")])


def _matching(selector: LabelSelector, clusters: Iterable[ManagedCluster | SetAside]) -> int:
    return sum(selector.matches(cluster.metadata.labels) for cluster in clusters)


@dataclass
class _Tally:
    selector: LabelSelector
    count: int
    can_follow: bool
    """Not if a cluster was unreadable when it was taken, since that one's next change starts from older labels."""


class MemberCounts:
    """An exclusive set is counted by an index. Any other is counted once, and then follows the changes."""

    def __init__(self, clusters: Cache[ManagedCluster]) -> None:
        self._clusters, self._by_label = clusters, by_set_label(clusters)
        self._tallies: dict[Key, _Tally] = {}
        clusters.on_change(self._follow)

    def count(self, cluster_set: ManagedClusterSet) -> int:
        """Raises InvalidSelector."""
        key, known = cluster_set.key, self._tallies.pop(cluster_set.key, None)
        if (selector := cluster_set.member_selector()) is None:
            return 0
        unreadable = self._clusters.unreadable()
        if is_exclusive(cluster_set):
            return len(self._by_label.keys(key.name)) + _matching(selector, unreadable)
        if not (known and known.can_follow and known.selector == selector):
            known = _Tally(selector, _matching(selector, [*self._clusters.all(), *unreadable]), not unreadable)
        self._tallies[key] = known
        return known.count

    def forget(self, key: Key) -> None:
        self._tallies.pop(key, None)

    def sets_with(self, labels: Mapping[str, str]) -> Iterator[Key]:
        """The sets whose last count includes a cluster with these labels."""
        if name := labels.get(SET_LABEL):
            yield Key("", name)
        yield from (key for key, tally in self._tallies.items() if tally.selector.matches(labels))

    def _follow(self, change: Change[ManagedCluster]) -> None:
        old, new = (cluster.metadata.labels if cluster else None for cluster in (change.old, change.new))
        if old != new:
            for tally in self._tallies.values():
                tally.count += new is not None and tally.selector.matches(new)
                tally.count -= old is not None and tally.selector.matches(old)
