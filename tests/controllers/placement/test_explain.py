"""`watchbill explain placement` names what decided on each cluster, and agrees with the controller."""

import json

import pytest
from click.testing import CliRunner

from api.cluster import SET_LABEL, UNAVAILABLE_TAINT
from api.placement import PLACEMENT_LABEL
from controllers.placement.decide import timestamp_of
from controllers.placement.decide.memory import CHOSEN_ANNOTATION
from controllers.placement.decide.policy import Policy
from controllers.placement.decide.scheduler import Observed, schedule
from controllers.placement.explain.cli import main
from controllers.placement.explain.reasons import Reasons
from manager.sandbox import wait_for
from tests.controllers.placement.builders import NOW, add_on, cel, cluster, only, placement, requiring, taint, where
from tests.support import objects


def explained(clusters, *, held=(), usage=None, **spec):
    policy = Policy(placement(**spec))
    observed = Observed(candidates=clusters, now=NOW, held=set(held), usage=usage or {})
    reasons = Reasons(policy, observed, schedule(policy, observed))
    return {each.name: reasons.of(each) for each in clusters}


def said(reasons):
    return {name: f"{reason.cause}: {reason.detail}" for name, reason in reasons.items()}


def test_each_predicate_says_which_label_or_claim_it_lacks():
    predicates = where(labelSelector={"matchLabels": {"env": "prod"}}) + where(claimSelector=requiring("id", "Exists"))
    clusters = [cluster("a", labels={"env": "dev"}), cluster("b", claims={"id": "1"})]
    assert said(explained(clusters, predicates=predicates)) == {
        "a": "Predicates: predicates[0]: it needs the label env in (prod), and it has env=dev;"
        " predicates[1]: it needs the claim id, and it has no id",
        "b": "Selected: it matches predicates[1]",
    }


def test_only_the_taints_that_decide_are_blamed_and_tolerations_say_when_they_end():
    cordon = taint("NoSelectIfNew", key="cordon")
    clusters = [
        cluster("a", taints=[taint(age=10), taint(key=UNAVAILABLE_TAINT)]),
        cluster("b", taints=[taint(age=100)]),
        cluster("c", taints=[taint(age=10), cordon]),
        cluster("d", taints=[cordon]),
    ]
    tolerations = [{"key": "down", "operator": "Exists", "tolerationSeconds": 60}]
    assert said(explained(clusters, held="c", tolerations=tolerations)) == {
        "a": f"OutOfTouch: the taint {UNAVAILABLE_TAINT}:NoSelect is not tolerated",
        "b": f"Taint: the toleration of the taint down:NoSelect ended at {timestamp_of(NOW - 40)}",
        "c": "Selected: no predicate restricts it; the taint down:NoSelect is tolerated until"
        f" {timestamp_of(NOW + 50)}; the taint cordon:NoSelectIfNew does not remove it",
        "d": "Taint: the taint cordon:NoSelectIfNew is not tolerated",
    }


def test_an_outranked_cluster_has_its_rank_its_scores_and_what_beat_it():
    clusters = [cluster(name, scores={"free": free}) for name, free in zip("abc", (10, 30, 30), strict=True)]
    clusters.append(cluster("d", scores={"free": 99}, taints=[taint("PreferNoSelect")]))
    reasons = explained(clusters, numberOfClusters=1, prioritizerPolicy=only(add_on(2)))
    assert [(each.rank, each.score) for each in reasons.values()] == [(3, 20), (1, 60), (2, 60), (4, 198)]
    assert reasons["a"].scores == {"AddOn/load/free": 20}
    assert [said(reasons)[name].removeprefix("Outranked: numberOfClusters is 1, and ") for name in "acd"] == [
        "b has the score 60",
        "b has the same score and an earlier name",
        "the taint down:PreferNoSelect puts it last",
    ]


def test_a_cluster_that_the_spread_passes_over_is_not_called_outranked():
    clusters = [cluster(name, labels={"zone": zone}) for name, zone in zip("abc", "xxy", strict=True)]
    constraints = [{"topologyKey": "zone", "topologyKeyType": "Label"}]
    reasons = explained(clusters, numberOfClusters=2, spreadPolicy={"spreadConstraints": constraints})
    assert said(reasons)["b"] == "Spread: spreadPolicy passes it over: it has zone=x"


@pytest.fixture(scope="module")
def explain(sandbox):
    """Runs the command on a hub whose Placements the real controller has scheduled."""
    kube = sandbox.admin
    sandbox.install("placement")
    kube.ensure_namespace("team")

    def create(kind, name, namespace="team", **spec):
        kube.create({"kind": kind, "metadata": {"name": name, "namespace": namespace}, "spec": spec})

    for name in ("ours", "spare", "theirs"):
        create("ManagedClusterSet", name, "")
    for name in ("ours", "spare"):
        create("ManagedClusterSetBinding", name, clusterSet=name)
    for name, env in {"a": "prod", "b": "prod", "c": "dev", "d": None}.items():
        kube.create(objects.cluster(name, labels={SET_LABEL: "ours"} | ({"env": env} if env else {})))
    for name in ("spare", "theirs", "nowhere"):
        kube.create(objects.cluster(name, labels={SET_LABEL: name}))
    predicates = cel("true", "managedCluster.metadata.labels.env == 'prod'")
    create("Placement", "web", clusterSets=["ours"], numberOfClusters=1, predicates=predicates)
    create("Placement", "typo", predicates=cel("1 +"))
    with sandbox.start_manager("placement"):
        wait_for(lambda: all("status" in each for each in kube.list("Placement")))

    def run(*arguments, exits=0, **config):
        flags = ["-n", "team", f"--kubeconfig={sandbox.kubeconfig(**config)}"]
        done = CliRunner().invoke(main, ["placement", *arguments, *flags], catch_exceptions=False)
        assert done.exit_code == exits, done.output
        return done.output

    return run


def test_every_cluster_of_the_hub_has_its_reason_and_the_result_is_the_controllers(explain):
    clusters = {each["name"]: each for each in json.loads(explain("web", "-o", "json"))["clusters"]}
    assert all(each["selected"] == each["in_decisions"] for each in clusters.values())
    expected = {
        "a": ("Selected", "it matches predicates[0]"),
        "b": ("Outranked", "a has the score 200"),
        "c": ("Predicates", "labels.env == 'prod' is false"),
        "d": ("CELError", 'Key not found in map : "env"'),
        "nowhere": ("NotInClusterSets", "no ManagedClusterSet selects it"),
        "spare": ("NotInClusterSets", "spare is not in spec.clusterSets"),
        "theirs": ("NotInClusterSets", "theirs is not bound to the namespace"),
    }
    assert list(clusters) == list(expected)
    for name, (cause, words) in expected.items():
        assert (clusters[name]["cause"], words in clusters[name]["detail"]) == (cause, True), clusters[name]


def test_one_cluster_can_be_asked_for(explain):
    _, row, *rest = explain("web", "--cluster", "b").splitlines()
    assert row.split()[:5] == ["b", "Outranked", "ours", "2", "100"]
    assert rest == ["", "The Placement team/web may use the ManagedClusterSets ours.", "Outranked: 1."]


def test_a_misconfigured_placement_names_its_field(explain):
    assert "It is misconfigured: spec.predicates[0].requiredClusterSelector.celSelector" in explain("typo")


def test_what_is_missing_or_forbidden_is_an_error_that_names_it(sandbox, explain):
    assert "no Placement none in the namespace team" in explain("none", exits=1)
    assert "no ManagedCluster none" in explain("web", "--cluster=none", exits=1)
    assert "forbidden" in explain("web", exits=1, user={"token": sandbox.token, "as": "nobody"})


def test_a_restored_placement_selects_nothing_new_for_as_long_as_the_controller_waits(sandbox, explain):
    def result():
        found = json.loads(explain("restored", "-o", "json"))
        assert all(each["selected"] == each["in_decisions"] for each in found["clusters"])
        return found["waiting"], {each["name"]: f"{each['cause']}: {each['detail']}" for each in found["clusters"]}

    kube = sandbox.admin
    metadata = {"name": "restored", "namespace": "team", "annotations": {CHOSEN_ANNOTATION: "b,c,late,theirs"}}
    restored = kube.create({"kind": "Placement", "metadata": metadata, "spec": {"numberOfClusters": 4}})
    metadata = {"name": "restored-decision-1", "namespace": "team", "labels": {PLACEMENT_LABEL: "restored"}}
    decision = kube.create({"kind": "PlacementDecision", "metadata": metadata})
    kube.set_status(decision, {"decisions": [{"clusterName": "b", "reason": ""}]})
    with sandbox.start_manager("placement"):
        [event] = wait_for(lambda: [each for each in kube.list("Event", "team") if "Restore" in each["reason"]])
        waiting, reasons = result()
        assert waiting == event["message"] == explain("restored").splitlines()[-1]
        assert reasons["b"] == "Selected: it keeps its place while the Placement waits"
        assert reasons["a"] == reasons["c"] == "WaitingForRestore: no cluster is added while the Placement waits"
        assert reasons["late"].startswith("WaitingForRestore: the Placement waits for it: it does not exist")
        assert reasons["theirs"].endswith(
            "waits for it: of its ManagedClusterSets, theirs is not bound to the namespace"
        )
        assert reasons["nowhere"].startswith("NotInClusterSets")

        kube.patch(restored, {"metadata": {"annotations": None}})
        wait_for(lambda: kube.refresh(restored)["status"]["numberOfSelectedClusters"] == 4)
    waiting, reasons = result()
    assert (waiting, sum(each.startswith("Selected") for each in reasons.values())) == ("", 4)


def test_it_says_when_the_scheduler_would_first_wait_for_the_default_label(sandbox, explain):
    kube, metadata = sandbox.admin, {"name": "default", "namespace": "team"}
    created = [
        kube.create({"kind": "ManagedClusterSet", "metadata": {"name": "default"}, "spec": {}}),
        kube.create({"kind": "ManagedClusterSetBinding", "metadata": metadata, "spec": {"clusterSet": "default"}}),
        kube.create({"kind": "Placement", "metadata": metadata, "spec": {}}),
    ]
    assert "waits" not in explain("default")
    created.append(kube.create(objects.cluster("unlabelled")))
    assert "it waits up to 10 s" in explain("default")
    for obj in created:
        kube.delete(obj)
