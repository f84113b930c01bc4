"""A Placement's spec, checked once and put in the form that the scheduler uses."""

from __future__ import annotations

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from api import InvalidSelector, LabelSelector, is_label_value, parse_duration
from api.placement import AddOnScore, GroupSelector, Placement, PlacementSpec, PrioritizerPolicy, Toleration
from controllers.placement.decide.fleet import Cluster
from controllers.placement.decide.scores import BUILT_IN, RESOURCES, Prioritizer
from controllers.placement.decide.spread import domains_of

MOST_SELECTORS = 2000
"""The limit on predicates and decision groups together. Each is tested on every cluster."""
_FEW_SELECTORS = 20


class Misconfigured(Exception):
    """A Placement cannot be scheduled as written. The message names the field at fault."""


@dataclass(frozen=True)
class Matcher:
    """A predicate or a group's selector. `matches` tests labels and claims, and leaves `cel` to the caller."""

    labels: LabelSelector
    claims: LabelSelector | None
    cel: tuple[str, ...] = ()

    def matches(self, cluster: Cluster) -> bool:
        return self.labels.matches(cluster.labels) and (self.claims is None or self.claims.matches(cluster.claims))

    def among(self, clusters: Iterable[Cluster]) -> list[Cluster]:
        """The clusters that match. `matchLabels` rules out most of a fleet, so it is tested first, and inline."""
        required = self.labels.match_labels.items()
        matching = [cluster for cluster in clusters if required <= cluster.labels.items()]
        return list(filter(self.matches, matching)) if self.labels.match_expressions or self.claims else matching


class Policy:
    """A validated spec. Building it raises Misconfigured for any mistake that shows without the CEL library."""

    def __init__(self, placement: Placement) -> None:
        if not is_label_value(placement.name):
            raise Misconfigured("metadata.name: decisions carry it in a label, so it may have at most 63 characters")
        self.spec = spec = placement.spec
        if (spec.number_of_clusters or 0) < 0:
            raise Misconfigured("spec.numberOfClusters: must not be negative")
        strategy = spec.decision_strategy.group_strategy
        if (selectors := len(spec.predicates) + len(strategy.decision_groups)) > MOST_SELECTORS:
            raise Misconfigured(f"spec: {selectors} predicates and decision groups are more than {MOST_SELECTORS}")
        _check_tolerations(spec.tolerations)
        self.predicates = [
            _matcher(f"spec.predicates[{index}].requiredClusterSelector", each, each.cel_selector.cel_expressions)
            for index, each in enumerate(predicate.required_cluster_selector for predicate in spec.predicates)
        ]
        self.expressions = {
            f"spec.predicates[{index}].requiredClusterSelector.celSelector.celExpressions[{place}]": expression
            for index, predicate in enumerate(self.predicates)
            for place, expression in enumerate(predicate.cel)
        }
        """The CEL, by the path of its field."""
        self.cel_reads_scores = any("scores" in expression for expression in self.expressions.values())
        self.constraints = spec.spread_policy.spread_constraints
        self.is_costly = bool(self.constraints) or selectors > _FEW_SELECTORS
        """Whether scheduling can take seconds on a large hub, apart from its CEL."""
        self.sorts_by_score = spec.sort_by == "Score"
        self.score_rate_limit = _rate_limit(spec) if self.sorts_by_score else 0
        prioritizers = _prioritizers(spec.prioritizer_policy)
        order_matters = spec.number_of_clusters is not None or self.constraints or self.sorts_by_score
        self.prioritizers = prioritizers if order_matters else []
        """The list is empty if the result cannot depend on scores."""
        self.reads_usage = any(source == "Balance" for source, _ in self.prioritizers)
        """Whether the result depends on the decisions of other Placements."""
        named = {entry.score_coordinate.built_in for entry in spec.prioritizer_policy.configurations}
        is_steady = any(source == "Steady" and weight > 0 for source, weight in prioritizers)
        self.rebalances = "Balance" in named or not is_steady
        """Whether Balance may displace a selected cluster, and not just steer new picks."""
        path = "spec.decisionStrategy.groupStrategy"
        self._groups = [
            _matcher(f"{path}.decisionGroups[{index}].groupClusterSelector", group.group_cluster_selector)
            for index, group in enumerate(strategy.decision_groups)
        ]
        self.group_names = [*(group.group_name for group in strategy.decision_groups), ""]
        self._group_size = size = strategy.clusters_per_decision_group
        if isinstance(size, str) and not (size.endswith("%") and size[:-1].isdecimal()):
            raise Misconfigured(f"{path}.clustersPerDecisionGroup: write a number without quotes, or a percentage")

    def admitted(self, clusters: Sequence[Cluster]) -> Sequence[Cluster]:
        """The clusters that pass the predicates' label and claim selectors. CEL is not evaluated."""
        if not self.predicates:
            return clusters
        return list(dict.fromkeys(cluster for predicate in self.predicates for cluster in predicate.among(clusters)))

    def group_of(self, cluster: Cluster) -> int:
        """The cluster's decision group, as an index into `group_names`."""
        for index, group in enumerate(self._groups):
            if group.matches(cluster):
                return index
        return len(self._groups)

    def group_size(self, selected: int) -> int:
        size = self._group_size
        if isinstance(size, str):  # Floats round as upstream does, so a migrated hub keeps its groups: 28% of 25 is 8.
            size = math.ceil(int(size[:-1]) / 100 * selected)
        return size if 1 <= size <= selected else selected

    def is_affected_by(self, old: Cluster, new: Cluster) -> bool:
        """Whether this change to a candidate can change the result."""
        admitted = self.admitted((old, new))
        before, after = old in admitted, new in admitted
        if before != after or old.decodable != new.decodable:
            return True
        if not after:
            return False
        if self.expressions and (old.object is not new.object or self.cel_reads_scores):
            return True
        return self._inputs(old) != self._inputs(new)

    def _inputs(self, cluster: Cluster) -> tuple[object, ...]:
        scored: list[object] = []
        for source, _ in self.prioritizers:
            if isinstance(source, AddOnScore):
                scored.append(cluster.scores.get(source.resource_name))
            elif source in RESOURCES:
                scored.append(cluster.allocatable.get(RESOURCES[source]))
        return (
            cluster.taints,
            cluster.has_reported,
            self.group_of(cluster),
            domains_of(cluster, self.constraints),
            scored,
        )


def _matcher(path: str, selector: GroupSelector, cel: tuple[str, ...] = ()) -> Matcher:
    labels, claims = selector.label_selector, LabelSelector(match_expressions=selector.claim_selector.match_expressions)
    for field, each in (("labelSelector", labels), ("claimSelector", claims)):
        try:
            each.check()
        except InvalidSelector as error:
            raise Misconfigured(f"{path}.{field}: {error}") from error
    return Matcher(labels, claims if claims.match_expressions else None, cel)


def _check_tolerations(tolerations: Sequence[Toleration]) -> None:
    for index, toleration in enumerate(tolerations):
        if not toleration.key and toleration.operator != "Exists":
            raise Misconfigured(f"spec.tolerations[{index}].operator: must be Exists when there is no key")
        if toleration.operator == "Exists" and toleration.value:
            raise Misconfigured(f"spec.tolerations[{index}].value: must be empty when the operator is Exists")


def _prioritizers(policy: PrioritizerPolicy) -> list[Prioritizer]:
    if policy.mode not in ("", "Additive", "Exact"):
        raise Misconfigured(f"spec.prioritizerPolicy.mode: {policy.mode!r} is neither Additive nor Exact")
    built_in = {} if policy.mode == "Exact" else {"Steady": 1, "Balance": 1}
    add_ons = []
    for index, entry in enumerate(policy.configurations):
        path, coordinate = f"spec.prioritizerPolicy.configurations[{index}].scoreCoordinate", entry.score_coordinate
        if coordinate.type == "BuiltIn":
            if entry.weight and coordinate.built_in not in BUILT_IN:
                raise Misconfigured(f"{path}.builtIn: {coordinate.built_in!r} is not one of {', '.join(BUILT_IN)}")
            built_in[coordinate.built_in] = entry.weight
        elif entry.weight:
            if coordinate.add_on is None:
                raise Misconfigured(f"{path}.addOn: required when the type is AddOn")
            add_ons.append(Prioritizer(coordinate.add_on, entry.weight))
    return [Prioritizer(name, weight) for name, weight in built_in.items() if weight] + add_ons


def _rate_limit(spec: PlacementSpec) -> float:
    try:
        return parse_duration(spec.score_rate_limit).total_seconds()
    except ValueError as error:
        raise Misconfigured(f"spec.scoreRateLimit: {error}") from error
