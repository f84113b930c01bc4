"""What only a real API server can show. All tests share one manager, which has only its declared rights."""

import copy
from contextlib import suppress
from types import SimpleNamespace

import pytest

from api.cluster import GROUP, SET_LABEL
from api.placement import MISCONFIGURED, PLACEMENT_LABEL, SATISFIED
from manager.sandbox import Refused, wait_for
from manager.sandbox.relay import Cut, Relay, Reply
from tests.controllers.placement.builders import add_on, cel, groups, only, requiring, taint
from tests.support.live import new_namespace
from tests.support.objects import cluster

SCHEDULED = "AllDecisionsScheduled"


@pytest.fixture(scope="module")
def hub(sandbox):
    sandbox.install("placement")
    for plural in ("managedclusters", "managedclustersets", "managedclustersetbindings", "placementdecisions"):
        definition = sandbox.admin.get("CustomResourceDefinition", f"{plural}.{GROUP}")
        loosen(sandbox.admin, definition, "status")
    with Relay(sandbox) as relay, sandbox.start_manager("placement", port=relay.port) as replica:
        yield SimpleNamespace(relay=relay, replica=replica)


def loosen(kube, definition, field):
    """As under some other release's CRD, the field can then hold what our types cannot read."""
    versions = copy.deepcopy(definition["spec"]["versions"])
    versions[0]["schema"]["openAPIV3Schema"]["properties"][field] = {
        "type": "object",
        "x-kubernetes-preserve-unknown-fields": True,
    }
    kube.patch(definition, {"spec": {"versions": versions}})


class Team:
    """A namespace that is bound to a set of its own. Its clusters are `<namespace>-<letter>`."""

    def __init__(self, sandbox):
        self.kube, self.name = sandbox.admin, new_namespace(sandbox, "team")

    def bind(self, name="", **spec):
        name = name or self.name
        cluster_set = self.kube.create({"kind": "ManagedClusterSet", "metadata": {"name": name}, "spec": spec})
        return cluster_set, self.create("ManagedClusterSetBinding", name, spec={"clusterSet": name})

    def create(self, kind, name, **fields):
        return self.kube.create({"kind": kind, "metadata": {"name": name, "namespace": self.name}, **fields})

    def join(self, letters):
        return [self.kube.create(cluster(f"{self.name}-{each}", labels={SET_LABEL: self.name})) for each in letters]

    def place(self, name="web", **spec):
        return self.create("Placement", name, spec=spec)

    def decision(self, number=1):
        return self.kube.get("PlacementDecision", f"web-decision-{number}", self.name)

    def lists(self, name="web"):
        decisions = self.kube.list("PlacementDecision", self.name, labels=f"{PLACEMENT_LABEL}={name}")
        return [
            "".join(e["clusterName"][-1] for e in each.get("status", {}).get("decisions", ())) for each in decisions
        ]

    def await_lists(self, *lists, name="web"):
        wait_for(lambda: self.lists(name) == list(lists), f"the lists {lists}")

    def await_reason(self, placement, type, reason):
        def found():
            conditions = self.kube.refresh(placement)["status"]["conditions"]
            return next((each for each in conditions if (each["type"], each["reason"]) == (type, reason)), None)

        return wait_for(found, reason)


@pytest.fixture
def team(sandbox, hub):
    hub.relay.intercept, hub.relay.holding_watches = lambda request: None, False
    return Team(sandbox)


def test_a_failed_write_is_retried_leaves_no_gap_and_claims_no_success(hub, team):
    team.bind(), team.join("bcd")
    web = team.place(decisionStrategy=groups(2))
    wait_for(lambda: team.kube.refresh(web)["status"]["numberOfSelectedClusters"] == 3)
    refused = []

    def refuse(request):
        if "web-decision-2/status" in request.path:
            refused.append(request)
            return Reply(403)
        return None

    hub.relay.intercept = refuse
    team.join("a")
    wait_for(lambda: len(refused) >= 3)
    assert (team.lists(), team.kube.refresh(web)["status"]["numberOfSelectedClusters"]) == (["bc", "d"], 3)
    assert team.await_reason(web, SATISFIED, "WritingDecisions")["status"] == "Unknown"
    hub.relay.intercept = lambda request: None
    wait_for(lambda: team.kube.refresh(web)["status"]["numberOfSelectedClusters"] == 4)
    assert team.lists() == ["ab", "cd"]


def test_a_write_whose_reply_is_lost_leaves_no_gap_when_the_move_is_called_off(hub, team):
    def lasts_through_retries(*lists):
        def tries():
            return sum(f"/{team.name}/placementdecisions" in request.path for request in relay.requests)

        before = tries()
        wait_for(lambda: tries() >= before + 3 or team.lists() != list(lists))
        assert team.lists() == list(lists)

    def answer_the_first_decision(verdict):
        relay.intercept = lambda request: verdict if "web-decision-1/status" in request.path else None

    relay = hub.relay
    team.bind(), team.join("bcd"), team.place(decisionStrategy=groups(2))
    team.await_lists("bc", "d")
    answer_the_first_decision(Reply(403))
    (first,) = team.join("a")
    team.await_lists("bc", "cd"), lasts_through_retries("bc", "cd")
    relay.holding_only, relay.holding_watches = "/placementdecisions", True
    answer_the_first_decision(Cut())
    team.await_lists("ab", "cd")
    team.kube.delete(first)  # By the cache, c can now simply be taken out of the second.
    lasts_through_retries("ab", "cd")
    relay.intercept, relay.holding_watches = lambda request: None, False
    team.await_lists("bc", "d")


def test_scores_are_watched_for_prioritizers_and_for_cel(hub, team):
    team.bind()
    _, b = team.join("ab")
    team.kube.ensure_namespace(home := b["metadata"]["name"])
    web = team.place(numberOfClusters=1, prioritizerPolicy=only(add_on()))
    picky = team.place("picky", predicates=cel("managedCluster.scores('load')[0].value > 5"))
    team.await_lists("a")
    wait_for(lambda: "CEL errors: 2" in team.await_reason(picky, SATISFIED, "NoManagedClusterMatched")["message"])
    message = team.await_reason(picky, SATISFIED, "NoManagedClusterMatched")["message"]
    assert f"CEL failed on {team.name}-a: the cluster has no AddOnPlacementScore named 'load'." in message
    status = {"scores": [{"name": "free", "value": 9}]}
    score = team.kube.create(
        {"kind": "AddOnPlacementScore", "metadata": {"name": "load", "namespace": home}, "status": status}
    )
    team.await_lists("b"), team.await_lists("b", name="picky")
    team.kube.set_status(score, {"validUntil": "2020-01-01T00:00:00Z"})
    team.await_lists("a")
    wait_for(lambda: ("Warning", "DecisionUpdate") in {(e["type"], e["reason"]) for e in team.kube.events(web)})
    assert team.lists("picky") == ["b"]
    assert hub.replica.metric("scheduling_plugin_duration_seconds_count", plugin_name="AddOn/load/free") > 0


def test_the_scores_of_a_large_fleet_fit_in_an_event(team):
    team.bind(), team.join(f"{'x' * 45}{number:02}" for number in range(25))
    web = team.place(numberOfClusters=25)
    wait_for(lambda: [e for e in team.kube.events(web) if e["reason"] == "ScoreUpdate" and len(e["message"]) == 1000])


def test_a_typo_in_a_predicate_a_group_or_a_set_evicts_nothing(team):
    team.bind(), team.join("ab")
    web, bad = team.place(clusterSets=[team.name]), {"labelSelector": requiring("n", "Gt", "1")}
    team.await_lists("ab")
    for typo in ({"predicates": cel("url('x') != null")}, {"decisionStrategy": groups(early=bad)}):
        team.kube.patch(web, {"spec": typo})
        team.await_reason(web, MISCONFIGURED, "Misconfigured")
        assert team.lists() == ["ab"]
        team.kube.patch(web, {"spec": dict.fromkeys(typo)})
        team.await_reason(web, SATISFIED, "AllDecisionsScheduled")
    team.bind(f"{team.name}-bad", clusterSelector={"selectorType": "LabelSelector", **bad})
    assert "-bad" in team.await_reason(team.place("all"), MISCONFIGURED, "Misconfigured")["message"]
    team.join("c")
    team.await_lists("abc")


def test_placements_that_break_upstream_get_a_status(team):
    named = team.place("named", clusterSets=["absent"])
    team.await_reason(named, SATISFIED, "NoManagedClusterSetBindings")
    team.bind()
    team.await_reason(named, SATISFIED, "NoIntersection")
    for placement in (team.place(numberOfClusters=-1), team.place("n" * 64)):
        team.await_reason(placement, MISCONFIGURED, "Misconfigured")
    names = [each["metadata"]["name"] for each in team.kube.list("PlacementDecision", team.name)]
    assert names == ["named-decision-1", "web-decision-1"]


def test_a_placement_keeps_its_choice_through_a_backup_without_status(hub, team):
    team.bind(), team.join("b")
    web = team.place(numberOfClusters=1)
    team.await_lists("b"), team.join("a")
    annotations = team.kube.refresh(web)["metadata"]["annotations"]
    team.kube.delete(web), hub.replica.wait_until_idle()
    for decision in team.kube.list("PlacementDecision", team.name):
        with suppress(Refused):  # The garbage collector may be first.
            team.kube.delete(decision)
    metadata = {"name": "web", "namespace": team.name, "annotations": annotations}
    team.await_reason(team.create("Placement", "web", metadata=metadata, spec=web["spec"]), SATISFIED, SCHEDULED)
    assert team.lists() == ["b"]


def test_drift_is_repaired_and_foreign_labels_stay(team):
    team.bind(), team.join("a"), team.place()
    team.await_lists("a")
    labels = {"theirs": "yes", PLACEMENT_LABEL: None}
    team.kube.patch(team.decision(), {"metadata": {"labels": labels, "ownerReferences": None}})
    wait_for(lambda: team.decision()["metadata"]["ownerReferences"])
    assert (team.lists(), team.decision()["metadata"]["labels"]["theirs"]) == (["a"], "yes")


def test_a_surplus_decision_that_a_finalizer_holds_lets_go_of_its_clusters(team):
    team.bind(), team.place(decisionStrategy=groups(1))
    _, b = team.join("ab")
    team.await_lists("a", "b")
    team.kube.patch(team.decision(2), {"metadata": {"finalizers": ["example.test/hold"]}})
    team.kube.delete(b)
    team.await_lists("a", "")
    wait_for(lambda: team.decision(2)["metadata"]["deletionTimestamp"])


def test_a_costly_expression_matches_nothing_and_holds_up_no_other_tenant(sandbox, team):
    other, endless = Team(sandbox), "['aaaaaaaa']" + ".map(s, [s, s, s, s].join())" * 20 + ".size() > 0"
    team.bind(), team.join("a"), other.bind(), other.join("a")
    costly = team.place(predicates=cel(endless))
    other.place(predicates=cel("managedCluster.metadata.name.endsWith('a')"))
    other.await_lists("a")
    message = team.await_reason(costly, SATISFIED, "NoManagedClusterMatched")["message"]
    assert "lost to CEL errors: 1" in message and "ran out of time or memory" in message
    team.await_reason(costly, MISCONFIGURED, "Succeedconfigured")


def test_an_irrelevant_update_causes_no_reconcile_and_a_restart_writes_nothing(sandbox, hub, team):
    team.bind(), team.place()
    (a,) = team.join("a")
    team.await_lists("a")
    hub.replica.wait_until_idle()
    writes = len(sandbox.writes(hub.replica))
    hub.replica.restart().wait_until_idle()
    reconciles = hub.replica.metric("controller_runtime_reconcile_total")
    team.kube.patch(a, {"metadata": {"annotations": {"note": "1"}, "labels": {"unused": "1"}}})
    hub.replica.wait_until_idle()
    assert hub.replica.metric("controller_runtime_reconcile_total") == reconciles
    assert len(sandbox.writes(hub.replica)) == writes


def test_nothing_undecodable_evicts_not_even_after_a_restart(hub, team):
    cluster_set, binding = team.bind()
    a, b, c = team.join("abc")
    web = team.place()
    team.await_lists("abc")

    def spoil(obj, status):
        team.kube.set_status(obj, status)
        wait_for(lambda: hub.replica.metric("watchbill_informer_undecodable_objects", kind=obj["kind"]))

    spoil(a, {"conditions": 1}), spoil(cluster_set, {"conditions": 1}), spoil(binding, {"conditions": 1})
    hub.replica.restart()
    team.kube.patch(c, {"spec": {"taints": [taint()]}})
    team.await_lists("ab")

    for obj in (a, cluster_set, binding):
        team.kube.set_status(obj, {"conditions": None})
    team.kube.patch(web, {"spec": {"numberOfClusters": 1}})
    team.kube.patch(a, {"spec": {"taints": [taint()]}})
    team.await_lists("b")
    team.kube.patch(a, {"spec": {"taints": None}})
    errors = hub.replica.metric("controller_runtime_reconcile_errors_total")
    spoil(team.decision(), {"decisions": [{"clusterName": b["metadata"]["name"], "reason": 1}]})
    wait_for(lambda: hub.replica.metric("controller_runtime_reconcile_errors_total") > errors)
    assert team.lists() == ["b"]
