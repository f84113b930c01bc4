"""A Placement keeps its choice without its decisions, and through the gaps that the missing webhooks leave."""

from itertools import pairwise

import pytest

from api import with_metadata
from api.addon import LABEL_PREFIX
from api.cluster import AVAILABLE, SET_LABEL, UNREACHABLE_TAINT, ManagedClusterSet
from api.machinery.model import ObjectMeta
from controllers.placement.decide import timestamp_of
from controllers.placement.decide.candidates import candidates_of
from controllers.placement.decide.fleet import DroppedLabels, Fleet
from controllers.placement.decide.memory import annotations_for, awaits_restore_until, recall
from controllers.placement.decide.policy import Policy
from controllers.placement.decide.scheduler import Observed, departures_of, schedule
from tests.controllers.placement.builders import (
    NOW,
    add_on,
    built_in,
    cluster,
    fleet,
    placement,
    requiring,
    run,
    taint,
    where,
)
from tests.support.objects import condition

SCHEDULED = {"numberOfSelectedClusters": 1}
UNREACHABLE = taint(key=UNREACHABLE_TAINT)


class Chooser:
    def __init__(self, **spec):
        self.spec, self.annotations, self.listed = spec, {}, set()

    def choose(self, clusters, *, status=SCHEDULED, **changes):
        asking = with_metadata(placement(status=status, **self.spec | changes), annotations=self.annotations)
        memory = recall(asking, self.listed, {each.name: each for each in clusters})
        observed = Observed(candidates=clusters, now=NOW, held=memory.held, awaited=memory.awaited)
        selection = schedule(Policy(asking), observed)
        self.annotations = annotations_for(asking, memory, selection)
        self.listed = {each.name for each in selection.clusters}
        return "".join(sorted(self.listed))


@pytest.mark.parametrize("left", ["", "d"])
def test_a_lost_decision_does_not_move_a_placement(left):
    chooser = Chooser(numberOfClusters=2)
    chooser.choose(fleet("cd"))
    chooser.listed = set(left)
    assert chooser.choose(fleet("abcd")) == "cd"


def test_whole_decisions_outrank_the_memory_as_after_an_outside_scheduler():
    chooser = Chooser(numberOfClusters=1)
    chooser.choose(fleet("ab"))
    chooser.listed = {"b"}
    assert chooser.choose(fleet("ab")) == "b"


def test_a_cordoned_cluster_survives_a_lost_decision_and_no_other_needs_remembering():
    chooser, clusters = Chooser(), [cluster("a"), cluster("b", taints=[taint("NoSelectIfNew")])]
    chooser.choose(fleet("ab"))
    assert chooser.annotations == {}
    chooser.choose(clusters)
    chooser.listed = set()
    assert chooser.choose(clusters) == "ab"


def test_a_corrected_typo_brings_the_same_cluster_back_but_a_lifted_taint_does_not():
    chooser = Chooser(numberOfClusters=1)
    chooser.choose(fleet("b"))
    assert chooser.choose(fleet("ab"), predicates=where(labelSelector={"matchLabels": {"ty": "po"}})) == ""
    assert chooser.choose(fleet("ab")) == "b"
    assert chooser.choose([cluster("b", taints=[taint()])]) == ""
    assert chooser.choose(fleet("ab")) == "a"


def test_a_restored_choice_waits_for_its_agent_and_fails_over_once_the_hub_gives_up():
    chooser = Chooser(
        numberOfClusters=1,
        predicates=where(claimSelector=requiring("gpu", "Exists")),
        prioritizerPolicy={"configurations": [add_on(10)]},
    )
    chooser.choose([cluster("b", claims={"gpu": "1"})])
    chooser.listed, rival = set(), cluster("a", claims={"gpu": "1"}, scores={"free": 100})
    assert chooser.choose([cluster("a"), cluster("b")], status={}) == "b"
    assert chooser.choose([rival, cluster("b", taints=[UNREACHABLE])]) == "b"
    assert chooser.choose([rival, cluster("b", taints=[UNREACHABLE], conditions=[condition(AVAILABLE, False)])]) == "a"


@pytest.mark.parametrize(
    "state",
    [
        {"taints": [UNREACHABLE | {"effect": "NoSelectIfNew"}], "conditions": [condition(AVAILABLE, "Unknown")]},
        {"taints": [UNREACHABLE], "conditions": [condition(AVAILABLE, True)], "claims": {"gpu": "1"}},
    ],
    ids=["a mass silence", "the taint is about to go"],
)
def test_a_restored_choice_stands_while_the_hub_has_not_given_the_cluster_up(state):
    chooser = Chooser(numberOfClusters=1, predicates=where(claimSelector=requiring("gpu", "Exists")))
    chooser.choose([cluster("b", claims={"gpu": "1"})])
    chooser.choose([cluster("a"), cluster("b")], status={})
    assert chooser.choose([cluster("a", claims={"gpu": "1"}), cluster("b", **state)]) == "b"


@pytest.mark.parametrize("count", [2, 2000], ids=["names", "digests"])
def test_only_a_restored_placement_waits_for_a_remembered_cluster_that_is_no_candidate(count):
    names, chooser = [f"{number:063}" for number in range(count)], Chooser(numberOfClusters=count)
    chooser.choose(fleet(names))

    def until(candidates, status):
        metadata = {"annotations": chooser.annotations, "creation_timestamp": timestamp_of(NOW)}
        return awaits_restore_until(with_metadata(placement(status=status), **metadata), candidates)

    assert until({*names[1:], "another"}, {}) == NOW + 600
    assert until({*names, "another"}, {}) == until(set(), SCHEDULED) == 0
    assert awaits_restore_until(placement(), set()) == 0


def test_ten_thousand_long_names_fit_in_the_annotations():
    names = [f"{number:063}" for number in range(10_001)]
    chooser = Chooser(numberOfClusters=10_000)
    chooser.choose(fleet(names[1:]))
    chooser.listed = set()
    chooser.choose(fleet(names), status={})
    assert chooser.listed == set(names[1:])
    assert sum(map(len, chooser.annotations.values())) < 256 << 10


def test_a_taint_that_has_lost_its_time_neither_evicts_nor_admits():
    clusters = [cluster(name, taints=[taint(age=None)]) for name in "ab"]
    assert run(clusters, held="a", tolerations=[{"operator": "Exists", "tolerationSeconds": 60}]).names == ["a"]


@pytest.mark.parametrize(("has_default_set", "candidates"), [(True, ["a"]), (False, [])])
def test_a_selected_cluster_stays_in_the_default_set_until_the_hub_labels_it_again(has_default_set, candidates):
    hub = Fleet()
    for each in (cluster("a"), cluster("b"), cluster("c", labels={SET_LABEL: "other"})):
        hub.put_cluster(each.name, each.object)
    bound = {"default": ManagedClusterSet(metadata=ObjectMeta(name="default"))}
    assert (
        list(candidates_of(placement(), bound, hub, {"a", "c"}, has_default_set=has_default_set).clusters) == candidates
    )


@pytest.mark.parametrize(("stated", "waits"), [(None, True), (1, True), (0, False)])
def test_lost_decisions_are_not_made_again_while_a_cluster_awaits_the_default_set_label(stated, waits):
    hub = Fleet()
    hub.put_cluster("a", cluster("a").object)
    bound = {"default": ManagedClusterSet(metadata=ObjectMeta(name="default"))}
    candidates = candidates_of(
        placement(status={"numberOfSelectedClusters": stated}), bound, hub, set(), has_default_set=True
    )
    assert (candidates.awaits_label, candidates.clusters) == (waits, {})


@pytest.mark.parametrize(
    ("held", "configured", "chosen"),
    [
        ("a", [], "a"),
        ("", [], "c"),
        ("ab", [], "b"),
        ("a", [built_in("Balance")], "c"),
        ("a", [built_in("Steady", 0)], "c"),
    ],
)
def test_other_placements_decisions_displace_a_cluster_only_where_that_is_asked_for(held, configured, chosen):
    spec = {"numberOfClusters": 1, "prioritizerPolicy": {"configurations": configured}}
    assert run(fleet("abc"), held=held, usage={"a": 2, "b": 1}, **spec).names == [chosen]


def test_each_departure_has_the_first_cause_that_applies():
    prod = {"env": "prod"}
    clusters = [
        cluster("NotInClusterSets"),
        cluster("Predicates", taints=[taint()]),
        cluster("Taint", labels=prod, taints=[taint()]),
        cluster("OutOfTouch", labels=prod, taints=[UNREACHABLE]),
        cluster("Outranked", labels=prod, taints=[taint("PreferNoSelect")]),
    ]
    hub, candidates = ({each.name: each for each in some} for some in (clusters, clusters[1:]))
    policy = Policy(placement(predicates=where(labelSelector={"matchLabels": prod})))
    names = [*hub, "ClusterDeleted"]
    found = departures_of(names, clusters=hub, candidates=candidates, policy=policy, verdicts={}, now=NOW)
    assert [departure.cause for departure in found.values()] == names


def test_add_on_labels_that_go_with_the_set_label_count_until_the_hub_writes_them_again():
    in_set, search = {SET_LABEL: "default"}, f"{LABEL_PREFIX}search"
    written = [in_set | {search: "available"}, {}, in_set, in_set | {search: "unhealthy"}, in_set]
    versions, dropped = [cluster("a", labels=labels).object for labels in written], DroppedLabels()
    seen = [dropped.restore(old, new).metadata.labels.get(search) for old, new in pairwise(versions)]
    assert seen == ["available", "available", "unhealthy", None]
