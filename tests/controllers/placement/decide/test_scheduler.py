"""Predicates, taints, scores and spread."""

import math

import pytest

from controllers.placement.decide.fleet import Cluster
from controllers.placement.decide.policy import Misconfigured, Policy
from tests.controllers.placement.builders import (
    EXACT,
    NOW,
    add_on,
    built_in,
    cluster,
    fleet,
    groups,
    only,
    placement,
    requiring,
    run,
    taint,
    where,
)


def test_one_predicate_must_match_in_all_its_parts():
    clusters = [
        cluster("a", labels={"env": "prod"}, claims={"cloud": "aws"}),
        cluster("b", labels={"env": "prod"}, claims={"cloud": "gcp"}),
        cluster("c", claims={"cloud": "aws"}),
    ]
    both = where(labelSelector={"matchLabels": {"env": "prod"}}, claimSelector=requiring("cloud", "In", "aws"))
    assert run(clusters, predicates=both).names == ["a"]
    assert run(clusters, predicates=both + where(labelSelector=requiring("env", "NotIn", "prod"))).names == ["a", "c"]
    assert run(clusters, predicates=[*both, {}]).names == ["a", "b", "c"]


@pytest.mark.parametrize(
    ("toleration", "tolerated"),
    [
        ({"key": "down", "value": "x"}, True),
        ({"key": "down", "operator": "", "value": "x", "effect": "NoSelect"}, True),
        ({"operator": "Exists"}, True),
        ({"key": "down"}, False),
        ({"key": "other", "operator": "Exists"}, False),
        ({"key": "down", "operator": "In", "value": "x"}, False),
        ({"operator": "Exists", "effect": "NoSelectIfNew"}, False),
        ({"operator": "Exists", "tolerationSeconds": 11}, True),
        ({"operator": "Exists", "tolerationSeconds": 10}, False),
        ({"operator": "Exists", "tolerationSeconds": 2**63 - 1}, True),
        ({"operator": "Exists", "tolerationSeconds": -(2**63)}, False),
    ],
)
def test_a_toleration_must_match_and_be_live(toleration, tolerated):
    assert bool(run([cluster("a", taints=[taint(value="x", age=10)])], tolerations=[toleration]).names) == tolerated


@pytest.mark.parametrize(
    ("effect", "held", "of_one", "of_all"),
    [
        ("NoSelect", "a", "b", "b"),
        ("NoSelect", "", "b", "b"),
        ("NoSelectIfNew", "a", "a", "ab"),
        ("NoSelectIfNew", "", "b", "b"),
        ("PreferNoSelect", "a", "a", "ab"),
        ("PreferNoSelect", "", "b", "ab"),
    ],
)
def test_each_effect_treats_held_and_new_clusters_as_promised(effect, held, of_one, of_all):
    clusters = [cluster("a", taints=[taint(effect)], scores={"free": 100}), cluster("b")]
    assert run(clusters, held=held, numberOfClusters=1, prioritizerPolicy=only(add_on(10))).names == list(of_one)
    assert run(clusters, held=held).names == list(of_all)


def test_the_deadline_is_the_first_taint_whose_last_toleration_lapses():
    tolerations = [{"operator": "Exists", "tolerationSeconds": 60}, {"key": "down", "tolerationSeconds": 300}]
    down, other = taint(age=10), taint(key="other", age=20)
    assert run([cluster("a", taints=[down])], tolerations=tolerations).selection.deadline == NOW + 290
    assert run([cluster("a", taints=[down, other])], tolerations=tolerations).selection.deadline == NOW + 40
    assert run([cluster("a", taints=[taint("NoSelectIfNew")])], tolerations=tolerations).selection.deadline == math.inf


@pytest.mark.parametrize("time", [None, "0000-01-01T00:00:00Z"])
def test_a_taint_without_a_usable_time_counts_as_just_added(time):
    result = run(
        [cluster("a", taints=[taint(timeAdded=time)])], held="a", tolerations=[{"key": "down", "tolerationSeconds": 5}]
    )
    assert (result.names, result.selection.deadline) == (["a"], NOW + 5)


def totals(clusters, *configurations, **options):
    result = run(clusters, numberOfClusters=1, prioritizerPolicy=only(*configurations), **options)
    return list(result.selection.totals.values())


def test_balance_is_relative_to_the_busiest_cluster_of_the_hub():
    assert totals(fleet("abcd"), built_in("Balance"), usage={"b": 1, "c": 2, "d": 3}) == [100, 32, -32, -100]
    assert totals(fleet("a"), built_in("Balance"), usage={"a": 1, "elsewhere": 3}) == [32]


def test_resources_are_scaled_over_the_feasible_clusters_that_report_them():
    clusters = [cluster(name, has={"cpu": cpu}) for name, cpu in zip("abcd", [2, "4000m", "8", "1e.5"], strict=True)]
    clusters += [cluster("e", allocatable={"cpu": "99"}), cluster("f", has={"cpu": "99"}, taints=[taint()])]
    assert totals(clusters, built_in("ResourceAllocatableCPU")) == [-100, -33, 100, 0, 0]
    assert totals([cluster("a", has={"memory": "1Gi"})], built_in("ResourceAllocatableMemory", -2)) == [-200]


def test_the_last_built_in_entry_wins_and_each_add_on_entry_counts():
    entries = built_in("Steady", 5), built_in("Steady", 2), built_in("Spread"), built_in("Typo", 0), add_on(), add_on(2)
    assert totals([cluster("a", scores={"free": 1})], *entries, held="a") == [203]


@pytest.mark.parametrize(("rival", "winner"), [(70, "a"), (71, "b")])
def test_a_rival_must_outweigh_steady(rival, winner):
    clusters = [cluster("a", scores={"free": 20}), cluster("b", scores={"free": rival})]
    assert run(clusters, held="a", numberOfClusters=1, prioritizerPolicy={"configurations": [add_on(2)]}).names == [
        winner
    ]


def test_a_score_expires_on_a_timer():
    clusters = [cluster("a", scores={"free": 1}), cluster("b", scores={"free": 9}, valid_until=NOW + 30)]
    before, after = (
        run(clusters, now=now, numberOfClusters=1, prioritizerPolicy=only(add_on())) for now in (NOW, NOW + 30)
    )
    assert (before.names, before.selection.deadline, before.selection.expired_scores) == (["b"], NOW + 30, False)
    assert (after.names, after.selection.deadline, after.selection.expired_scores) == (["a"], math.inf, True)


def test_scores_are_skipped_when_everything_is_selected_and_names_sort_bytewise():
    result = run(fleet(["n2", "n10", "n1"]))
    assert (result.names, result.selection.totals) == (["n1", "n10", "n2"], {})


def spread_over(key="zone", **fields):
    return {"spreadConstraints": [{"topologyKey": key, "topologyKeyType": "Label", **fields}]}


@pytest.mark.parametrize(
    ("desired", "fields", "picks"),
    [
        (2, {}, "ad"),
        (3, {}, "abd"),
        (4, {}, "abcd"),
        (None, {}, "abcde"),
        (2, {"maxSkew": 2}, "ab"),
        (None, {"whenUnsatisfiable": "DoNotSchedule"}, "abd"),
    ],
)
def test_spread_evens_out_the_picks(desired, fields, picks):
    clusters = [*(cluster(name, labels={"zone": "west" if name == "d" else "east"}) for name in "abcd"), cluster("e")]
    result = run(clusters, numberOfClusters=desired, prioritizerPolicy=EXACT, spreadPolicy=spread_over(**fields))
    assert result.names == list(picks)


def test_an_undecodable_cluster_is_kept_by_its_holder_and_picked_by_nobody():
    clusters = [
        cluster("a", labels={"zone": "x"}, scores={"free": 100}),
        Cluster(cluster("b").object, {}, decodable=False),
    ]
    spec = {
        "numberOfClusters": 1,
        "predicates": where(labelSelector=requiring("zone", "Exists")),
        "prioritizerPolicy": only(add_on()),
        "spreadPolicy": spread_over(whenUnsatisfiable="DoNotSchedule"),
    }
    assert run(clusters, held="b", **spec).names == ["b"]
    assert run(clusters).names == ["a"]


@pytest.mark.parametrize(
    ("spec", "field"),
    [
        ({"predicates": where(labelSelector=requiring("n", "Gt", "1"))}, r"predicates\[0\].*labelSelector"),
        ({"predicates": [{}, *where(claimSelector=requiring("n", "In"))]}, r"predicates\[1\].*claimSelector"),
        ({"predicates": where(claimSelector=requiring("n", "In", "a b"))}, "claimSelector"),
        ({"decisionStrategy": groups(early={"labelSelector": requiring("n", "Exists", "1")})}, r"decisionGroups\[0\]"),
        ({"decisionStrategy": groups("3")}, "clustersPerDecisionGroup"),
        ({"tolerations": [{"value": "x"}]}, r"tolerations\[0\].operator"),
        ({"tolerations": [{"key": "k", "operator": "Exists", "value": "x"}]}, r"tolerations\[0\].value"),
        ({"prioritizerPolicy": {"mode": "Sometimes"}}, "mode"),
        ({"prioritizerPolicy": only(built_in("Cheapest"))}, "builtIn"),
        ({"prioritizerPolicy": only({"scoreCoordinate": {"type": "AddOn"}})}, "addOn"),
        ({"sortBy": "Score", "scoreRateLimit": "9" * 30 + "h"}, "scoreRateLimit"),
        ({"numberOfClusters": -1}, "numberOfClusters"),
        ({"predicates": [{}] * 2000, "decisionStrategy": groups(early={})}, "2001 predicates and decision groups"),
        ({"name": "n" * 64}, "metadata.name"),
    ],
)
def test_a_mistake_is_found_without_clusters_and_its_field_is_named(spec, field):
    with pytest.raises(Misconfigured, match=field):
        Policy(placement(**spec))
