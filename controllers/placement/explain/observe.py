"""Reads what the scheduler needs from the API server, runs it, and collects each cluster's reason."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field

import anyio

from api import InvalidSelector, Key, replace
from api.cluster import ManagedCluster, ManagedClusterSet, ManagedClusterSetBinding
from api.placement import (
    PLACEMENT_LABEL,
    AddOnPlacementScore,
    AddOnScore,
    CelSelector,
    Placement,
    PlacementDecision,
    PlacementSpec,
    Predicate,
    RequiredSelector,
)
from controllers.placement.cel.verdicts import PROCESSES, Verdicts
from controllers.placement.decide.candidates import Candidates, bound_sets
from controllers.placement.decide.fleet import DEFAULT_SET, Cluster, Fleet, Usage
from controllers.placement.decide.inputs import LABEL_WAIT_SECONDS, WAITING_FOR_RESTORE, Inputs, inputs_of
from controllers.placement.decide.policy import Misconfigured, Policy
from controllers.placement.decide.scheduler import schedule
from controllers.placement.explain.reasons import SELECTED, CelFailure, Reason, Reasons, outside_the_sets
from informers import Client, Scope, SetAside, Unreadable

_ABSENT = "it does not exist, or is being deleted"
_WAITING_FOR_LABEL = (
    f"Before the scheduler writes this result, it waits up to {LABEL_WAIT_SECONDS} s for the hub to put a cluster that"
    " has no ManagedClusterSet label into the default one. That may change the result."
)


@dataclass
class Explanation:
    """What the scheduler makes of one Placement now. The mappings are by cluster."""

    placement: Placement
    eligible_sets: Sequence[str]
    listed: set[str]
    """The clusters that the decisions list."""
    sets: Mapping[str, list[str]]
    reasons: dict[str, Reason] = field(default_factory=dict)
    problem: str = ""
    """Why the Placement is misconfigured."""
    waiting: str = ""
    """What the scheduler waits for before it writes any decision."""


async def explain(client: Client, placement: Placement, now: float, wanted: Callable[[str], bool]) -> Explanation:
    """Explains the clusters that are `wanted`. Raises ApiError, or Unreadable for one of the Placement's decisions."""
    policy, problem, namespace = None, "", placement.metadata.namespace
    try:
        policy = Policy(placement)
    except Misconfigured as error:
        problem = str(error)
    fleet, deleting = await _fleet(client, policy)
    sets = {item.key.name: item for item in (await client.list(Scope(ManagedClusterSet))).items}
    bound = bound_sets((await client.list(Scope(ManagedClusterSetBinding, namespace))).items, sets.get)
    current, usage = await _decisions(client, placement, policy)
    inputs = inputs_of(placement, current, bound, fleet, has_default_set=DEFAULT_SET in sets, now=now)
    listed, candidates = inputs.listed, inputs.candidates
    found = Explanation(placement, candidates.sets, set(listed), _memberships(fleet, sets))
    found.problem = problem or candidates.problem
    chosen = [cluster for cluster in candidates.clusters.values() if wanted(cluster.name)]
    for name in filter(wanted, {*fleet.clusters, *deleting, *listed} - candidates.clusters.keys()):
        found.reasons[name] = _no_candidate(fleet.clusters.get(name), found, candidates, set(bound))

    if inputs.restore_wait:
        found.waiting = WAITING_FOR_RESTORE
        names = filter(wanted, {*candidates.clusters, *inputs.memory.held})
        found.reasons |= {name: _while_waiting(name, inputs, found.reasons.get(name)) for name in names}
        return found
    found.waiting = _WAITING_FOR_LABEL if candidates.awaits_label else ""
    if policy and not found.problem:
        try:
            observed = inputs.observed(usage, (await _verdicts(policy, candidates.clusters)).known, now)
            reasons = Reasons(
                policy, observed, schedule(policy, observed), await _cel_failures(placement, policy, chosen)
            )
            found.reasons |= {cluster.name: reasons.of(cluster) for cluster in chosen}
        except Misconfigured as error:
            found.problem = str(error)
    if found.problem:
        found.reasons |= {cluster.name: _while_misconfigured(cluster.name in listed) for cluster in chosen}
    return found


def _while_waiting(name: str, inputs: Inputs, excluded: Reason | None) -> Reason:
    """Nothing is written, so the decisions stay as they are. `excluded` says why a cluster is no candidate."""
    if name not in inputs.candidates.clusters:
        detail = f"the Placement waits for it: {excluded.detail if excluded else _ABSENT}"
    elif name in inputs.listed:
        detail = "it keeps its place while the Placement waits"
    else:
        detail = "no cluster is added while the Placement waits"
    return Reason(cause=SELECTED if name in inputs.listed else "WaitingForRestore", detail=detail)


def _while_misconfigured(is_listed: bool) -> Reason:
    if is_listed:
        return Reason(cause=SELECTED, detail="it keeps its place while the Placement is misconfigured")
    return Reason(cause="Misconfigured", detail="no cluster is added while the Placement is misconfigured")


def _no_candidate(cluster: Cluster | None, found: Explanation, candidates: Candidates, bound: set[str]) -> Reason:
    if cluster is None:
        return Reason(cause="ClusterDeleted", detail=_ABSENT)
    if unread := [name for name in found.sets[cluster.name] if name in candidates.sets]:
        return Reason(
            cause="Undecodable", detail=f"the binding of {unread[0]} cannot be decoded, so it adds no cluster"
        )
    return outside_the_sets(cluster, found.sets[cluster.name], bound)


async def _fleet(client: Client, policy: Policy | None) -> tuple[Fleet, set[str]]:
    """The clusters, and the names of those that are being deleted. Scores are read only if they matter."""
    fleet, names = Fleet(), set()
    if policy and (policy.cel_reads_scores or any(isinstance(each.source, AddOnScore) for each in policy.prioritizers)):
        for score in (await client.list(Scope(AddOnPlacementScore))).readable:
            fleet.put_score(score.key, score)
    for item in (await client.list(Scope(ManagedCluster))).items:
        cluster = ManagedCluster(metadata=item.metadata) if isinstance(item, SetAside) else item
        fleet.put_cluster(cluster.name, cluster, decodable=cluster is item)
        names.add(cluster.name)
    return fleet, names - fleet.clusters.keys()


async def _decisions(
    client: Client, placement: Placement, policy: Policy | None
) -> tuple[list[PlacementDecision], Mapping[str, int]]:
    """The Placement's decisions, and the usage by all others. Other namespaces are read only for Balance."""
    balanced = policy and policy.reads_usage
    own, usage = [], Usage()
    for item in (await client.list(Scope(PlacementDecision, None if balanced else placement.key.namespace))).items:
        is_own = Key(item.key.namespace, item.metadata.labels.get(PLACEMENT_LABEL, "")) == placement.key
        if isinstance(item, SetAside):
            if is_own:
                raise Unreadable(PlacementDecision.api, item.key, item.error)
        elif is_own:
            own.append(item)
        else:
            usage.put(item.key, item)
    return own, usage.apart_from(())


def _memberships(fleet: Fleet, sets: Mapping[str, ManagedClusterSet | SetAside]) -> dict[str, list[str]]:
    memberships: dict[str, list[str]] = {name: [] for name in fleet.clusters}
    for name, cluster_set in sorted(sets.items()):
        with suppress(InvalidSelector):
            for member in () if isinstance(cluster_set, SetAside) else fleet.members(cluster_set):
                memberships[member].append(name)
    return memberships


async def _verdicts(policy: Policy, clusters: Mapping[str, Cluster]) -> Verdicts:
    verdicts = Verdicts(policy, anyio.CapacityLimiter(PROCESSES))
    while policy.expressions and not await verdicts.update(clusters):
        pass
    return verdicts


async def _cel_failures(
    placement: Placement, policy: Policy, clusters: Sequence[Cluster]
) -> dict[tuple[str, int], CelFailure]:
    """Evaluates the expressions one at a time, to find the first of each predicate that a cluster fails."""
    failures = {}
    for number, predicate in enumerate(policy.predicates):
        left = {cluster.name: cluster for cluster in predicate.among(clusters) if cluster.decodable}
        for expression in predicate.cel:
            selector = RequiredSelector(cel_selector=CelSelector(cel_expressions=(expression,)))
            alone = replace(placement, spec=PlacementSpec(predicates=(Predicate(required_cluster_selector=selector),)))
            verdicts = await _verdicts(Policy(alone), left)
            for name, verdict in verdicts.known.items():
                if not verdict:
                    error = await verdicts.error_on(name) if verdict is None else ""
                    failures[name, number] = CelFailure(expression, error)
                    del left[name]
    return failures
