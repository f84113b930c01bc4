"""The tenancy boundary: which clusters a Placement may choose from."""

from __future__ import annotations

from collections.abc import Mapping, Sequence, Set
from dataclasses import dataclass

from api import InvalidSelector
from api.cluster import ManagedClusterSet
from api.placement import Placement
from controllers.placement.decide.fleet import EVERYTHING, Cluster, Fleet


@dataclass(frozen=True, kw_only=True)
class Candidates:
    bound: bool
    """The namespace has a valid binding."""
    sets: Sequence[str]
    """The eligible ones."""
    followed: Set[str]
    """The sets, as `Fleet.sets_of` names them, whose clusters' changes matter."""
    clusters: Mapping[str, Cluster]
    awaits_label: bool = False
    """Decisions have been lost, and a cluster that they may have listed is about to get the default set label."""
    problem: str
    """An eligible set has an invalid selector."""


def candidates_of(
    placement: Placement,
    bound: Mapping[str, ManagedClusterSet | None],
    fleet: Fleet,
    held: Set[str],
    *,
    has_default_set: bool = False,
) -> Candidates:
    """`bound` has the sets of the namespace's valid bindings, with None where the set or its binding is unreadable."""
    named: Set[str] = set(placement.spec.cluster_sets) or bound.keys()
    eligible = sorted(bound.keys() & named)
    candidates: dict[str, Cluster] = {}
    followed, problem = set(eligible), ""
    # With no mutating webhook, a cluster lacks its default set label from a write that drops it until the hub's next.
    unlabelled = [cluster.in_default_set for cluster in fleet.unlabelled()] if has_default_set else []
    defaulted: dict[str, Cluster] = {}
    for name in eligible:
        if (cluster_set := bound[name]) is None:
            # Nothing says that the present selection has left the set, nor that any other cluster is in it.
            candidates |= {each: fleet.clusters[each] for each in held if each in fleet.clusters}
            followed.add(EVERYTHING)
            continue
        try:
            candidates |= fleet.members(cluster_set)
            if unlabelled and (selector := cluster_set.member_selector()):
                defaulted |= {cluster.name: cluster for cluster in unlabelled if selector.matches(cluster.labels)}
        except InvalidSelector as error:
            problem = problem or f"ManagedClusterSet {name}: spec.clusterSelector.labelSelector: {error}"
            candidates |= fleet.clusters
            followed.add(EVERYTHING)
    stated = placement.status.number_of_selected_clusters
    has_lost_decisions = stated is None or stated > len(held)
    awaits_label = has_lost_decisions and any(name not in held and name not in candidates for name in defaulted)
    if defaulted:
        candidates |= {name: cluster for name, cluster in defaulted.items() if name in held}
        followed.add(EVERYTHING)
    return Candidates(
        bound=bool(bound),
        sets=eligible,
        followed=followed,
        clusters=candidates,
        awaits_label=awaits_label,
        problem=problem,
    )
