"""Which changes enqueue which Placements, and how soon."""

from types import SimpleNamespace

import msgspec
import pytest

from api import Key, with_metadata
from api.cluster import SET_LABEL, ManagedClusterSet
from controllers.placement.decide.candidates import candidates_of
from controllers.placement.decide.fleet import Fleet, Usage
from controllers.placement.decide.policy import Policy
from controllers.placement.watches import Subscriptions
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
    hub = SimpleNamespace(now=0.0, queued=[], fleet=Fleet())
    hub.subscriptions = Subscriptions(hub.fleet, SimpleNamespace(monotonic=lambda: hub.now))

    def enqueue(versions):
        hub.queued += [(key.name, delay.total_seconds()) for key, delay in hub.subscriptions.keys_for(*versions)]

    hub.put_cluster = lambda *args: enqueue(hub.fleet.put_cluster(*args))
    hub.put_score = lambda *args: enqueue(hub.fleet.put_score(*args))
    hub.put_cluster("a", cluster("a", labels=MEMBER).object)
    for name, spec in SPECS.items():
        hub.subscriptions.subscribe(Key("team", name), {"s"}, Policy(placement(**spec)))
    return hub


@pytest.mark.parametrize(
    ("change", "enqueued"),
    [
        ({"version": {"kubernetes": "v2"}}, "cel cel-load"),
        ({"labels": MEMBER | {"other": ""}}, "cel cel-load"),
        ({"labels": MEMBER | {"prod": ""}}, "cel cel-load prod"),
        ({"has": {"cpu": 2}}, "cel cel-load cpu"),
        ({"taints": [taint()]}, "all cel cel-load cpu load"),
        ({"labels": {}}, "all cel cel-load cpu load prod"),
    ],
)
def test_a_cluster_change_enqueues_only_those_who_can_care_and_at_once(hub, change, enqueued):
    hub.put_cluster("a", cluster("a", **{"labels": MEMBER} | change).object)
    assert hub.queued == [(name, 0) for name in enqueued.split()]


def test_a_score_enqueues_those_who_weigh_it_or_read_it_in_cel(hub):
    hub.put_score(Key("a", "load"), cluster("a", scores={"free": 1}).scores["load"])
    assert hub.queued == [("cel-load", 0), ("load", 0)]


def test_a_cluster_in_another_set_enqueues_nobody(hub):
    hub.put_cluster("b", cluster("b", labels={SET_LABEL: "theirs"}).object)
    assert hub.queued == []


def test_a_burst_is_delayed_and_merged_but_a_taint_goes_ahead_of_it(hub):
    for number in range(1000):
        hub.now += 0.001
        hub.put_cluster(f"c{number}", cluster(f"c{number}", labels=MEMBER).object)
    assert len(hub.queued) == len(SPECS)
    hub.queued.clear()
    hub.subscriptions.dequeued(Key("team", "all"))
    hub.put_cluster("last", cluster("last", labels=MEMBER).object)
    hub.put_cluster("a", cluster("a", labels=MEMBER, taints=[taint()]).object)
    assert hub.queued == [("all", pytest.approx(1)), ("all", 0)]


def test_a_cluster_is_out_as_soon_as_it_is_being_deleted(hub):
    hub.put_cluster("a", with_metadata(hub.fleet.clusters["a"].object, deletion_timestamp="2030-01-01T00:00:00Z"))
    assert (hub.fleet.clusters, len(hub.queued)) == ({}, len(SPECS))


def test_an_invalid_or_undecodable_set_evicts_nothing_and_troubles_only_its_users(hub):
    hub.put_cluster("b", cluster("b").object)
    selector = {"selectorType": "LabelSelector", "labelSelector": requiring("n", "Gt", "1")}
    sets = {
        "s": msgspec.convert({"metadata": {"name": "s"}}, ManagedClusterSet),
        "bad": msgspec.convert({"metadata": {"name": "bad"}, "spec": {"clusterSelector": selector}}, ManagedClusterSet),
        "undecodable": None,
    }
    found = {name: candidates_of(placement(clusterSets=[name]), sets, hub.fleet, ["b"]) for name in sets}
    assert {name: ("".join(each.clusters), bool(each.problem)) for name, each in found.items()} == {
        "s": ("a", False),
        "bad": ("ab", True),
        "undecodable": ("b", False),
    }
    assert all(found[name].watched_sets & hub.fleet.sets_of(hub.fleet.clusters["b"]) for name in ("bad", "undecodable"))


def test_balance_counts_follow_decisions_and_leave_out_a_placements_own():
    usage, (ab,), (bc,) = Usage(), run(fleet("ab")).decisions, run(fleet("bc")).decisions
    for name, decision in (("own", ab), ("other", ab), ("other", bc), ("gone", bc), ("gone", None)):
        usage.put(Key("team", name), decision)
    assert +usage.apart_from([ab]) == {"b": 1, "c": 1}
