"""The pure functions that say what a cluster, its rights and its namespace should become."""

from types import SimpleNamespace

import msgspec
import pytest
from hypothesis import given
from hypothesis import strategies as st

from api import Key, LabelSelector, ObjectMeta, Resource, replace
from api.addon import ManagedClusterAddOn
from api.cluster import BY_LABELS, HUB_ACCEPTED, SET_LABEL, ManagedCluster, ManagedClusterSet
from api.rbac import ClusterRole, RoleBinding, allow
from controllers.managedcluster.addons import LABEL_PREFIX, with_add_on_labels
from controllers.managedcluster.cleanup.decide import next_to_go, priority, remaining
from controllers.managedcluster.membership import MemberCounts
from controllers.managedcluster.names import ACCESS_FINALIZER, PRIORITY, RESOURCE_FINALIZER
from controllers.managedcluster.rbac import Grant, cluster_of, restore_binding, restore_role
from controllers.managedcluster.registration.reconciler import ACCEPTED, AUTO_ACCEPTED, enrolled, is_denied
from controllers.managedcluster.registration.watches import managed_namespaces
from controllers.managedcluster.settings import Gates
from controllers.managedcluster.status import HELD, SILENT
from informers import Clock, Scope
from informers.client.decoding import SetAside
from informers.informer import Informer
from manager import Cache
from tests.controllers.managedcluster.hub import HOLD, ROLE, typed
from tests.support.objects import condition
from tests.support.virtual_time import EPOCH


@pytest.mark.parametrize(("given_set", "wanted"), [(None, "default"), ("", "default"), ("blue", "blue")])
def test_a_pending_cluster_gets_one_finalizer_and_a_set(given_set, wanted):
    labels = {} if given_set is None else {SET_LABEL: given_set}
    after = enrolled(typed(labels=labels, metadata={"finalizers": [HOLD]}), Gates(), EPOCH)
    assert (after.metadata.labels, after.metadata.finalizers) == ({SET_LABEL: wanted}, (HOLD, RESOURCE_FINALIZER))
    assert not after.spec.hub_accepts_client


def test_with_the_gates_off_a_pending_cluster_is_left_as_it_is():
    assert enrolled(typed(), Gates(default_cluster_set=False, resource_cleanup=False), EPOCH) == typed()


def test_automatic_acceptance_happens_once_so_that_a_denial_sticks():
    gates = Gates(auto_approval=True)
    after = enrolled(typed(), gates, EPOCH)
    assert (after.spec.hub_accepts_client, after.metadata.annotations) == (
        True,
        {AUTO_ACCEPTED: "2030-01-01T00:00:00Z"},
    )
    assert ACCESS_FINALIZER in after.metadata.finalizers
    denied = replace(after, spec=replace(after.spec, hub_accepts_client=False))
    assert enrolled(denied, gates, EPOCH) == denied


def test_a_cluster_is_denied_if_any_trace_of_an_acceptance_is_left():
    assert not is_denied(typed())
    assert is_denied(typed(metadata={"finalizers": [ACCESS_FINALIZER]}))
    assert is_denied(typed(status={"conditions": [condition(HUB_ACCEPTED, False, "Error")]}))


def test_another_hubs_wording_and_order_are_no_difference():
    theirs = typed(status={"conditions": [condition(HUB_ACCEPTED, True, ACCEPTED.reason, message="Theirs")]})
    assert ACCEPTED.put_in(theirs.status.conditions, EPOCH) == theirs.status.conditions
    role, binding = Grant("a", {}).role(), Grant("a", {}).work_binding()
    shuffled = replace(role, rules=tuple(replace(rule, verbs=rule.verbs[::-1]) for rule in role.rules[::-1]))
    assert restore_role(shuffled, role) == shuffled
    assert restore_binding(swapped := replace(binding, subjects=binding.subjects[::-1]), binding) == swapped
    assert restore_role(replace(role, rules=(*role.rules, allow("get", "", "secrets"))), role) == role


def test_only_the_exact_names_belong_to_a_cluster():
    def owner(name, namespace=""):
        obj = SimpleNamespace(name=name, metadata=ObjectMeta(namespace=namespace))
        obj.api = (RoleBinding if namespace else ClusterRole).api
        return list(cluster_of(obj))

    assert owner(f"{ROLE}a") == owner(f"{ROLE}a:work", "a") == owner(f"{ROLE}a:registration", "a") == [Key("", "a")]
    assert (
        owner("a") == owner(ROLE) == owner(f"{ROLE}a:b") == owner(f"{ROLE}a:work", "b") == owner(f"{ROLE}a", "a") == []
    )


def item(name="a", rank=None, **metadata):
    return Resource(metadata=ObjectMeta(name=name, annotations={} if rank is None else {PRIORITY: rank}, **metadata))


@pytest.mark.parametrize(("text", "rank"), [("100", 100), ("+7", 7), ("0" * 5000 + "7", 7), ("0", 0)])
def test_a_priority_is_a_number_from_0_to_100(text, rank):
    assert priority(item(rank=text)) == rank


@pytest.mark.parametrize("text", [None, "", "101", "-1", " 5", "5\n", "1_0", "1.0", "\u0665", "9" * 5000])
def test_any_other_priority_is_0(text):
    assert priority(item(rank=text)) == 0


def test_a_higher_priority_waits_for_objects_that_are_still_terminating():
    first = [item("a", deletion_timestamp="2030-01-01T00:00:00Z"), item("b", "high"), item("c", "0")]
    assert next_to_go([item("d", "1"), *first]) == first


def test_the_message_counts_what_is_left_and_names_five_that_block():
    objects = [*(item(name) for name in "abcdef"), item("g", finalizers=(HOLD,)), item("later", "9")]
    assert remaining("manifestworks", objects).message == (
        f"manifestworks: 8 left, 1 with finalizers. Waiting for g ({HOLD}), a, b, c, d and 2 more."
    )


def cluster_set(name, **spec):
    return msgspec.convert({"metadata": {"name": name}, "spec": spec}, ManagedClusterSet)


def test_managed_namespaces_are_sorted_and_those_that_stay_keep_the_agents_conditions():
    entries = [
        {"clusterSet": owner, "name": name, "conditions": [condition("NamespaceAvailable", True)]}
        for owner, name in (("blue", "web"), ("blue", "old"), ("odd", "x"))
    ]
    before = typed(status={"managedNamespaces": entries})
    sets = [cluster_set(name, managedNamespaces=[{"name": "web"}, {"name": "db"}]) for name in ("blue", "aws")]
    after = managed_namespaces(before, sets, unreadable=["odd"])
    assert [(entry.cluster_set, entry.name, len(entry.conditions)) for entry in after] == [
        ("aws", "db", 0),
        ("aws", "web", 0),
        ("blue", "db", 0),
        ("blue", "web", 1),
        ("odd", "x", 1),
    ]


LABELS = st.dictionaries(st.sampled_from([SET_LABEL, "zone"]), st.sampled_from(["a", "b"]))
SELECTORS = [{}, {"matchLabels": {"zone": "a"}}, {"matchExpressions": [{"key": "zone", "operator": "DoesNotExist"}]}]


@given(st.lists(st.tuples(st.sampled_from("xyz"), LABELS, st.sampled_from(["put", "put", "break", "delete"]))))
def test_member_counts_follow_any_series_of_changes(steps):
    informer = Informer(None, Scope(ManagedCluster), Clock())
    counts, fleet, broken = MemberCounts(Cache(informer)), {}, set()
    sets = [cluster_set("a")] + [
        cluster_set(f"s{number}", clusterSelector={"selectorType": BY_LABELS, "labelSelector": selector})
        for number, selector in enumerate(SELECTORS)
    ]
    for name, labels, action in steps:
        obj = typed(name, labels=labels)
        broken.discard(name)
        if action == "delete":
            informer.delete(obj)
            fleet.pop(name, None)
        else:
            informer.put(obj if action == "put" else SetAside(obj.metadata, "odd"))
            fleet[name] = labels
            broken |= {name} if action == "break" else set()
        counted = [counts.count(each) for each in sets]
        assert broken or counted == [sum(map(each.member_selector().matches, fleet.values())) for each in sets]


def test_a_missing_label_selector_selects_none_and_an_exclusive_set_ignores_its_own():
    assert cluster_set("a", clusterSelector={"selectorType": BY_LABELS}).member_selector() is None
    exclusive = cluster_set("a", clusterSelector={"labelSelector": {}})
    assert exclusive.member_selector() == LabelSelector(match_labels={SET_LABEL: "a"})


def test_each_add_on_that_stays_has_a_label_and_other_labels_with_the_prefix_go():
    def add_on(name, *conditions, **metadata):
        obj = {"metadata": {"name": name, **metadata}, "status": {"conditions": conditions}}
        return msgspec.convert(obj, ManagedClusterAddOn)

    add_ons = [
        add_on("up", condition("Available", True)),
        add_on("down", condition("Available", False)),
        add_on("new"),
        add_on("restored"),
        add_on("held", condition("Available", "Unknown", HELD.reason, message=HELD.message)),
        add_on("lost", condition("Available", "Unknown", SILENT.reason, message=SILENT.message)),
        add_on("leaving", deletionTimestamp="2030-01-01T00:00:00Z"),
        add_on("n" * 60),
    ]
    labelled = ("leaving", "gone", "odd", "restored", "held", "lost")
    before = {"zone": "a", **{LABEL_PREFIX + name: "available" for name in labelled}}
    after = dict.fromkeys(("up", "odd", "restored", "held"), "available")
    after |= {"down": "unhealthy", "new": "unreachable", "lost": "unreachable"}
    assert with_add_on_labels(before, add_ons, ["odd"]) == {"zone": "a"} | {
        LABEL_PREFIX + name: value for name, value in after.items()
    }
