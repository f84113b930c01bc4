"""Groups, decisions, published scores and the order of writes."""

import pytest

from api import manifest
from api.placement import GROUP_INDEX_LABEL, GROUP_NAME_LABEL
from controllers.placement.decide import timestamp_of
from controllers.placement.decide.layout import preserve, write_order
from tests.controllers.placement.builders import (
    NOW,
    add_on,
    cluster,
    fleet,
    groups,
    only,
    placement,
    requiring,
    run,
)


def outline(decisions):
    return [
        (
            each.name,
            each.metadata.labels[GROUP_INDEX_LABEL],
            each.metadata.labels[GROUP_NAME_LABEL],
            "".join(each.cluster_names),
        )
        for each in decisions
    ]


def test_decisions_count_from_one_and_groups_from_zero_with_named_groups_first():
    clusters = [cluster("e", labels={"ring": "0"}), cluster("d", labels={"ring": "1"}), *fleet("cba")]
    strategy = groups(
        2,
        canary={"labelSelector": requiring("ring", "In", "0")},
        unused={"claimSelector": requiring("none", "Exists")},
        early={"labelSelector": requiring("ring", "Exists")},
    )
    assert outline(run(clusters, decisionStrategy=strategy).decisions) == [
        ("web-decision-1", "0", "canary", "e"),
        ("web-decision-2", "1", "early", "d"),
        ("web-decision-3", "2", "", "ab"),
        ("web-decision-4", "3", "", "c"),
    ]


@pytest.mark.parametrize(
    ("count", "size", "lengths"),
    [
        (5, "50%", [3, 2]),
        (25, "28%", [8, 8, 8, 1]),
        (3, 0, [3]),
        (3, -1, [3]),
        (3, 9, [3]),
        (260, 150, [100, 50, 100, 10]),
    ],
)
def test_groups_are_cut_to_their_size_and_decisions_to_a_hundred(count, size, lengths):
    decisions = run(fleet(f"c{n}" for n in range(count)), decisionStrategy=groups(size)).decisions
    assert [len(each.cluster_names) for each in decisions] == lengths


def test_nothing_selected_is_one_empty_decision():
    assert outline(run([], decisionStrategy=groups(early={})).decisions) == [("web-decision-1", "0", "", "")]


def test_scores_are_published_in_order_and_changes_are_held_back():
    def published(values, current=(), age=None):
        clusters = [cluster(name, scores={"free": value}) for name, value in values.items()]
        status = {"lastScoreUpdateTime": None if age is None else timestamp_of(NOW - age)}
        return run(clusters, current=current, status=status, sortBy="Score", prioritizerPolicy=only(add_on())).layout

    first = published({"a": 0, "b": 5})
    assert manifest(first.decisions[0])["status"]["decisions"] == [
        {"clusterName": "b", "reason": "", "score": 5},
        {"clusterName": "a", "reason": ""},
    ]
    assert first.scores_changed_at == timestamp_of(NOW)
    held = published({"a": 9, "b": 5}, first.decisions, age=20)
    assert (held.decisions, held.scores_changed_at, held.deadline) == (
        first.decisions,
        timestamp_of(NOW - 20),
        NOW + 40,
    )
    due = published({"a": 9, "b": 5}, first.decisions, age=60)
    assert (due.decisions[0].cluster_names, due.scores_changed_at) == (["a", "b"], timestamp_of(NOW))
    assert published({"a": 9, "b": 5, "c": 7}, first.decisions, age=1).decisions[0].cluster_names == ["a", "c", "b"]
    assert published({"a": 0, "b": 5}, first.decisions, age=999).scores_changed_at == timestamp_of(NOW - 999)


def test_a_typo_keeps_every_decision_but_for_clusters_that_are_no_longer_candidates():
    current = run(fleet("abcdefghijk"), decisionStrategy=groups(1)).decisions
    kept = preserve(placement(), sorted(current, key=lambda each: each.name), "bcdefghijk").decisions
    assert outline(kept) == [("web-decision-1", "0", "", ""), *outline(current[1:])]
    assert outline(preserve(placement(), [], "a").decisions) == [("web-decision-1", "0", "", "")]
    assert preserve(placement("n" * 64), [], "a").decisions == []


def writes(old, new):
    before, after = (run(fleet(names), decisionStrategy=groups(2)).decisions for names in (old, new))
    return [(each.name[-1], "".join(each.cluster_names)) for each in write_order(before, after)]


def test_a_shift_costs_one_write_for_each_decision():
    assert writes("bcde", "abcde") == [("3", "e"), ("2", "cd"), ("1", "ab")]
    assert writes("abcde", "bcde") == [("1", "bc"), ("2", "de")]


def test_a_trade_first_lists_old_and_new_together():
    before = run(fleet("ab"), decisionStrategy=groups(1)).decisions
    after = run(
        [cluster("a"), cluster("b", labels={"x": ""})],
        decisionStrategy=groups(xs={"labelSelector": requiring("x", "Exists")}),
    )
    assert [each.cluster_names for each in write_order(before, after.decisions)] == [["a", "b"], ["b"], ["a"]]
