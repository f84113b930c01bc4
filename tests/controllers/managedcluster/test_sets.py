import msgspec
from hypothesis import given
from hypothesis import strategies as st

from api import LabelSelector
from api.cluster import BY_LABELS, SET_LABEL, ManagedCluster, ManagedClusterSet
from controllers.managedcluster.sets import MemberCounts
from informers import Clock, Scope
from informers.client.decoding import SetAside
from informers.informer import Informer
from manager import Cache
from tests.controllers.managedcluster.hub import typed


def cluster_set(name, **spec):
    return msgspec.convert({"metadata": {"name": name}, "spec": spec}, ManagedClusterSet)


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
