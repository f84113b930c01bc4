"""A Placement's status and health."""

from datetime import UTC, datetime

import msgspec
import pytest

from api import find_condition
from api.decisions import unsigned
from api.placement import MISCONFIGURED, SATISFIED
from controllers.placement.decide.candidates import Candidates
from controllers.placement.status import health, status_of
from manager import Health
from tests.controllers.placement.builders import (
    cluster,
    fleet,
    placement,
    requiring,
    run,
    taint,
    where,
)
from tests.support.objects import condition


def satisfied(clusters, *, bound=True, sets=("s",), problem="", **spec):
    result = run(clusters, **spec)
    candidates = Candidates(
        has_binding=bound, sets=sets, watched_sets=set(sets), clusters={c.name: c for c in clusters}, problem=""
    )
    status = status_of(
        placement(**spec), candidates, result.layout, result.selection, problem=problem, now=datetime.now(UTC)
    )
    return find_condition(status.conditions, SATISFIED), status


@pytest.mark.parametrize(
    ("names", "options", "reason"),
    [
        ("", {"bound": False, "sets": ()}, "NoManagedClusterSetBindings"),
        ("", {"sets": ()}, "NoIntersection"),
        ("", {}, "AllManagedClusterSetsEmpty"),
        ("a", {"numberOfClusters": 0}, "NoManagedClusterMatched"),
        ("a", {"numberOfClusters": 2}, "NotAllDecisionsScheduled"),
        ("a", {"problem": "a typo"}, "NotAllDecisionsScheduled"),
        ("a", {}, "AllDecisionsScheduled"),
    ],
)
def test_the_reason_names_the_first_thing_that_is_missing(names, options, reason):
    condition, _ = satisfied(fleet(names), **options)
    assert (condition.reason, condition.observed_generation) == (reason, 1)
    assert condition.status == str(reason == "AllDecisionsScheduled")


def test_an_unsatisfied_placement_counts_what_it_lost():
    clusters = [cluster("a"), cluster("b", taints=[taint()]), cluster("c", labels={"dev": ""})]
    condition, status = satisfied(
        clusters, numberOfClusters=2, predicates=where(labelSelector=requiring("dev", "DoesNotExist"))
    )
    assert unsigned(condition.message) == "Selected 1 of 2. Candidates: 3; lost to predicates: 1; lost to taints: 1."
    assert msgspec.json.decode(msgspec.json.encode(status.decision_groups)) == [
        {"decisionGroupIndex": 0, "decisionGroupName": "", "clusterCount": 1, "decisions": ["web-decision-1"]}
    ]


@pytest.mark.parametrize(
    ("conditions", "expected"),
    [
        ([], Health("Pending", "not scheduled yet", well=False)),
        ([condition(SATISFIED, True, observedGeneration=7)], Health("Pending", "not scheduled yet", well=False)),
        ([condition(SATISFIED, True)], Health("Satisfied", "2 selected")),
        ([condition(SATISFIED, False, message="2 of 3")], Health("Unsatisfied", "2 of 3", well=False)),
        (
            [condition(SATISFIED, False), condition(MISCONFIGURED, True, message="typo")],
            Health("Misconfigured", "typo", well=False),
        ),
    ],
)
def test_a_placement_that_is_unhealthy_says_why(conditions, expected):
    status = {"numberOfSelectedClusters": 2, "conditions": conditions}
    assert health(placement(status=status), datetime.now(UTC)) == expected
