"""Which changes start a pass, how soon, and whose turn it is."""

from types import SimpleNamespace

import msgspec
import pytest

from api import Key, with_metadata
from api.cluster import SET_LABEL, ManagedClusterSet
from controllers.placement.decide.candidates import candidates_of
from controllers.placement.decide.fleet import Fleet, Usage
from controllers.placement.decide.policy import Policy
from controllers.placement.planner import Turns
from controllers.placement.watches import LONGEST_DELAY, Triggers
from tests.controllers.placement.builders import (
    add_on,
    built_in,
    cel,
    cluster,
    fleet,
    only,
    placement,
    requiring,
    run,
    taint,
    where,
)

MEMBER = {SET_LABEL: "s"}
SPECS = {
    "all": {},
    "prod": {"predicates": where(labelSelector=requiring("prod", "Exists"))},
    "cpu": {"numberOfClusters": 1, "prioritizerPolicy": only(built_in("ResourceAllocatableCPU"))},
    "load": {"numberOfClusters": 1, "prioritizerPolicy": only(add_on())},
    "cel": {"predicates": cel("true")},
    "cel-load": {"predicates": cel("managedCluster.scores('load') != []")},
}


@pytest.fixture
def hub():
    hub = SimpleNamespace(now=0.0, queued=[])
    hub.triggers = Triggers(
        lambda key, after: hub.queued.append((key.name, after.total_seconds())),
        SimpleNamespace(monotonic=lambda: hub.now),
    )
    hub.fleet = Fleet(lambda old, new: hub.triggers.cluster_changed(old, new, *map(hub.fleet.sets_of, (old, new))))
    hub.fleet.put_cluster("a", cluster("a", labels=MEMBER).object)
    for name, spec in SPECS.items():
        hub.triggers.reading(Key("team", name), {"s"}, Policy(placement(**spec)))
    return hub


@pytest.mark.parametrize(
    ("change", "runs"),
    [
        ({"version": {"kubernetes": "v2"}}, "cel cel-load"),
        ({"labels": MEMBER | {"other": ""}}, "cel cel-load"),
        ({"labels": MEMBER | {"prod": ""}}, "cel cel-load prod"),
        ({"has": {"cpu": 2}}, "cel cel-load cpu"),
        ({"taints": [taint()]}, "all cel cel-load cpu load"),
        ({"labels": {}}, "all cel cel-load cpu load prod"),
    ],
)
def test_a_cluster_change_runs_only_those_who_can_care_and_at_once(hub, change, runs):
    hub.fleet.put_cluster("a", cluster("a", **{"labels": MEMBER} | change).object)
    assert hub.queued == [(name, 0) for name in runs.split()]


def test_a_score_runs_those_who_weigh_it_or_read_it_in_cel(hub):
    hub.fleet.put_score(Key("a", "load"), cluster("a", scores={"free": 1}).scores["load"])
    assert hub.queued == [("cel-load", 0), ("load", 0)]


def test_a_cluster_out_of_reach_runs_nobody(hub):
    hub.fleet.put_cluster("b", cluster("b", labels={SET_LABEL: "theirs"}).object)
    assert hub.queued == []


def test_a_burst_is_delayed_and_merged_but_a_taint_goes_ahead_of_it(hub):
    for number in range(1000):
        hub.now += 0.001
        hub.fleet.put_cluster(f"c{number}", cluster(f"c{number}", labels=MEMBER).object)
    assert len(hub.queued) == len(SPECS)
    hub.queued.clear()
    hub.triggers.starting(Key("team", "all"))
    hub.fleet.put_cluster("last", cluster("last", labels=MEMBER).object)
    hub.fleet.put_cluster("a", cluster("a", labels=MEMBER, taints=[taint()]).object)
    assert hub.queued == [("all", pytest.approx(LONGEST_DELAY)), ("all", 0)]


def test_a_cluster_is_out_as_soon_as_it_is_being_deleted(hub):
    hub.fleet.put_cluster("a", with_metadata(hub.fleet.clusters["a"].object, deletion_timestamp="2030-01-01T00:00:00Z"))
    assert (hub.fleet.clusters, len(hub.queued)) == ({}, len(SPECS))


def test_an_invalid_or_unreadable_set_evicts_nothing_and_troubles_only_its_users(hub):
    hub.fleet.put_cluster("b", cluster("b").object)
    selector = {"selectorType": "LabelSelector", "labelSelector": requiring("n", "Gt", "1")}
    sets = {
        "s": msgspec.convert({"metadata": {"name": "s"}}, ManagedClusterSet),
        "bad": msgspec.convert({"metadata": {"name": "bad"}, "spec": {"clusterSelector": selector}}, ManagedClusterSet),
        "unreadable": None,
    }
    reaches = {name: candidates_of(placement(clusterSets=[name]), sets, hub.fleet, ["b"]) for name in sets}
    assert {name: ("".join(each.clusters), bool(each.problem)) for name, each in reaches.items()} == {
        "s": ("a", False),
        "bad": ("ab", True),
        "unreadable": ("b", False),
    }
    assert all(reaches[name].followed & hub.fleet.sets_of(hub.fleet.clusters["b"]) for name in ("bad", "unreadable"))


def test_balance_counts_follow_decisions_and_leave_out_a_placements_own():
    usage, (ab,), (bc,) = Usage(), run(fleet("ab")).decisions, run(fleet("bc")).decisions
    for name, decision in (("own", ab), ("other", ab), ("other", bc), ("gone", bc), ("gone", None)):
        usage.put(Key("team", name), decision)
    assert +usage.apart_from([ab]) == {"b": 1, "c": 1}


def test_a_namespace_has_one_turn_at_a_time_and_hands_it_on_in_order():
    woken = []
    turns = Turns(woken.append)

    def try_turn(namespace, name):
        with turns.take(Key(namespace, name)) as granted:
            return granted

    with turns.take(Key("busy", "a")):
        assert [try_turn("busy", "b"), try_turn("busy", "c"), try_turn("other", "a")] == [False, False, True]
    assert try_turn("busy", "b")
    assert [key.name for key in woken] == ["b", "c"]


def test_a_key_that_is_called_and_leaves_hands_on_its_turn_and_a_long_line_asks_seldom():
    woken, keys = [], [Key("busy", str(number)) for number in range(100)]
    turns = Turns(woken.append)
    with turns.take(keys[0]):
        for key in keys[1:]:
            with turns.take(key) as granted:
                assert not granted
        assert turns.patience(keys[-1]) > 20
        turns.leave(keys[2])
        assert not woken
    turns.leave(keys[1])
    assert woken == [keys[1], keys[3]]
