"""Which clusters a Placement selects, and what each ManagedCluster says about removing its works."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from itertools import chain

from api import Model, condition_status
from api.cluster import AVAILABLE, ManagedCluster, Taint
from api.decisions import has_outside_scheduler, is_signed, may_omit_out_of_touch, why_incomplete
from api.placement import GROUP_INDEX_LABEL, GROUP_NAME_LABEL, MISCONFIGURED, Placement, PlacementDecision, Toleration
from controllers.workreplicaset.decide.rollout import Group


class Selection(Model):
    """The clusters that one Placement selects. The default value stands for a Placement that does not exist."""

    exists: bool = False
    version: str = ""
    """The Placement's resourceVersion."""
    groups: tuple[Group, ...] = ()
    """The decision groups, by ascending index. No cluster is in two."""
    clusters: frozenset[str] = frozenset()
    stated_clusters: int = 0
    stated_groups: int = 0
    """The stated counts come from the Placement's status, which may be ahead of its decisions or behind them."""
    incomplete: str = "it does not exist"
    """Why the decisions may lack a selected cluster. Unless this is empty, no work of the set is deleted."""
    groups_are_whole: bool = False
    """Whether each cluster that is listed is certainly in its own group."""
    problem: str = ""
    """Why the Placement, its decisions or their group indexes cannot be read."""
    has_outside_scheduler: bool = False
    is_signed: bool = False
    """Watchbill's scheduler wrote the decisions. It lists only clusters that have a ManagedCluster."""
    decision_sizes: tuple[int, ...] = ()
    """How many clusters each decision lists."""
    may_omit_out_of_touch: bool = True
    number_of_clusters: int | None = None
    tolerations: tuple[Toleration, ...] = ()
    declared_groups: tuple[str, ...] = ()
    """The names of the groups in the Placement's spec, in their order."""


def undecodable(problem: str) -> Selection:
    return Selection(exists=True, incomplete="it cannot be read", problem=problem)


def selection_of(placement: Placement | None, decisions: Sequence[PlacementDecision]) -> Selection:
    """Reads the decisions. A Placement in foreground deletion counts as gone, since its decisions go first."""
    if placement is None or (placement.deleting and "foregroundDeletion" in placement.metadata.finalizers):
        return Selection()
    spec, status, outside = placement.spec, placement.status, has_outside_scheduler(placement)
    groups, incomplete = _groups(decisions), why_incomplete(placement, decisions)
    clusters = frozenset(chain.from_iterable(group.clusters for group in groups))
    # The decisions of a misconfigured Placement are left from an earlier schedule, and a lost one is not rewritten.
    misconfigured = not outside and condition_status(status.conditions, MISCONFIGURED)
    misnumbered = next((decision.name for decision in decisions if _index(decision) is None), None)
    declared = () if outside else spec.decision_strategy.group_strategy.decision_groups
    return Selection(
        exists=True,
        version=placement.metadata.resource_version,
        groups=groups,
        clusters=clusters,
        stated_clusters=len(clusters) if outside else status.number_of_selected_clusters or 0,
        stated_groups=len(groups) if outside else len(status.decision_groups),
        incomplete=incomplete or ("it is misconfigured" if misconfigured else ""),
        groups_are_whole=not incomplete,
        problem=f"the group index of the decision {misnumbered} is not a number" if misnumbered else "",
        has_outside_scheduler=outside,
        is_signed=is_signed(placement),
        decision_sizes=tuple(len(decision.status.decisions) for decision in decisions),
        may_omit_out_of_touch=may_omit_out_of_touch(placement),
        number_of_clusters=spec.number_of_clusters,
        tolerations=spec.tolerations,
        declared_groups=tuple(group.group_name for group in declared),
    )


def _index(decision: PlacementDecision) -> int | None:
    text = decision.metadata.labels.get(GROUP_INDEX_LABEL) or "0"
    return int(text) if text.isdecimal() else None


def _groups(decisions: Iterable[PlacementDecision]) -> tuple[Group, ...]:
    by_index = defaultdict(list)
    for decision in decisions:
        by_index[_index(decision) or 0].append(decision)
    return without_repeats(
        (
            Group(
                index=index,
                names=frozenset(decision.metadata.labels.get(GROUP_NAME_LABEL, "") for decision in members),
                clusters=tuple(cluster for decision in members for cluster in decision.cluster_names),
            )
            for index, members in sorted(by_index.items())
        ),
        set(),
    )


def without_repeats(groups: Iterable[Group], taken: set[str]) -> tuple[Group, ...]:
    """Leaves each cluster in the first group that has it, unless it is `taken` already. Adds them all to `taken`."""
    kept = []
    for group in groups:
        clusters = tuple(cluster for cluster in dict.fromkeys(group.clusters) if cluster not in taken)
        taken.update(clusters)
        kept.append(Group(index=group.index, names=group.names, clusters=clusters))
    return tuple(kept)


class Contact(Model):
    """Whether a ManagedCluster is in touch with the hub, and whether an administrator has asked to empty it."""

    out_of_touch: bool = False
    """Available is not True, or the hub's taint is still on."""
    returned_at: float = -math.inf
    """When this process last saw a cluster that has works come back in touch."""
    deleted: bool = False
    denied: bool = False
    drains: tuple[Taint, ...] = ()
    """The users' taints that have the effect NoSelect."""


UNDECODABLE = Contact(out_of_touch=True)


class Contacts(Model):
    """The contact of every cluster. A name with no ManagedCluster has no entry, and counts as in touch."""

    by_cluster: Mapping[str, Contact] = {}
    watched_since: float = -math.inf
    """Since when the ManagedClusters have been watched without a break. A return before that may have been missed."""
    is_snapshot: bool = False
    """These are read for `watchbill plan`, which reports the outcome and does not wait for anything."""

    def is_out_of_touch(self, cluster: str) -> bool:
        return (contact := self.by_cluster.get(cluster)) is not None and contact.out_of_touch


def contact_after(
    previous: Contact | None, cluster: ManagedCluster | None, *, has_works: bool, now: float
) -> Contact | None:
    """The contact once this version of a cluster has been observed. A `cluster` of None is its observed deletion."""
    if cluster is None:
        return Contact(deleted=True) if has_works else None
    taints = cluster.spec.taints
    out_of_touch = not condition_status(cluster.status.conditions, AVAILABLE) or any(
        taint.is_the_hubs for taint in taints
    )
    returned_at = previous.returned_at if previous else -math.inf
    if previous and previous.out_of_touch and not out_of_touch and has_works:
        returned_at = now
    return Contact(
        out_of_touch=out_of_touch,
        returned_at=returned_at,
        deleted=cluster.deleting,
        denied=not cluster.spec.hub_accepts_client,
        drains=tuple(taint for taint in taints if taint.effect == "NoSelect" and not taint.is_the_hubs),
    )
