"""The controller and its policies on the real API server, behind a relay that can make the network fail."""

import json

import pytest

from api import parse_time
from api.workreplicaset import (
    FINALIZER,
    OWNER_LABEL,
    REMOVAL_HELD,
    ROLLED_OUT,
    STARTED_ANNOTATION,
    VERIFIED,
    WORKS_APPLIED,
)
from controllers.workreplicaset.demo.simulation import clean_up, place, run_agent, works_of
from manager.sandbox import Refused, wait_for
from manager.sandbox.relay import Cut, Reply
from tests.controllers.workreplicaset.builders import progressive, template
from tests.support.live import new_namespace, unique
from tests.support.rights import permit, rule

CLUSTERS = ["c1", "c2", "c3"]


@pytest.fixture
def kube(sandbox, manager, network):
    yield sandbox.admin
    network.intercept = lambda _: None


class App:
    """A namespace with a Placement, in which a set can be made."""

    def __init__(self, sandbox, clusters, name="app"):
        self.kube, self.namespace = sandbox.admin, new_namespace(sandbox)
        self.placement = place(self.kube, self.namespace, "p", {"": clusters})
        self.set = {"kind": "ManifestWorkReplicaSet", "metadata": {"namespace": self.namespace, "name": name}}

    def create(self, strategy=None, **spec):
        refs = [{"name": "p", "rolloutStrategy": strategy or {}}]
        self.kube.create(self.set | {"spec": {"placementRefs": refs, "manifestWorkTemplate": template(), **spec}})
        return self

    def works(self, *clusters):
        """Once just these clusters have one."""
        wait_for(lambda: sorted(works_of(self.kube, self.set)) == list(clusters), f"works on {clusters}")
        return works_of(self.kube, self.set)

    def says(self, type, text):
        def found():
            conditions = {each["type"]: each for each in self.kube.refresh(self.set)["status"]["conditions"]}
            assert text in "{reason} {message}".format(**conditions[type]), conditions[type]
            return conditions

        return wait_for(found, f"{type} to say {text}")

    def select(self, *clusters):
        (decision,) = self.kube.list("PlacementDecision", self.namespace)
        self.kube.set_status(decision, {"decisions": [{"clusterName": each, "reason": ""} for each in clusters]})
        self.kube.set_status(self.kube.refresh(self.placement), {"numberOfSelectedClusters": len(clusters)})

    def exists(self):
        return bool(self.kube.list("ManifestWorkReplicaSet", self.namespace))


def is_create(request, cluster):
    return request.method == "POST" and f"/namespaces/{cluster}/manifestworks" in request.path


def test_a_timer_ends_the_soak_of_a_set_with_a_dot_in_its_name(sandbox, kube):
    app = App(sandbox, ["c1", "c2"], "app.v1").create(progressive(maxConcurrency=1, minSuccessTime="3s"))
    reported = run_agent(kube, app.works("c1")["c1"])["status"]["conditions"]
    succeeded_at = next(parse_time(each["lastTransitionTime"]) for each in reported if each["type"] == "Progressing")
    second = app.works("c1", "c2")["c2"]
    assert (parse_time(second["metadata"]["creationTimestamp"]) - succeeded_at).total_seconds() >= 3
    run_agent(kube, second)
    app.says(ROLLED_OUT, "Complete")


def test_a_cluster_that_moves_into_the_group_under_way_is_started(sandbox, kube):
    app = App(sandbox, [])
    kube.delete(app.placement)
    place(kube, app.namespace, "p", {"early": ["c1"], "late": ["c2", "c3"]})
    app.create({"type": "ProgressivePerGroup"}).works("c1")
    for name, clusters in (("p-decision-0-0", ["c1", "c2"]), ("p-decision-1-0", ["c3"])):
        entries = [{"clusterName": each, "reason": ""} for each in clusters]
        kube.set_status(kube.get("PlacementDecision", name, app.namespace), {"decisions": entries})
    app.works("c1", "c2")


def test_sets_of_one_name_in_two_namespaces_each_have_their_own_work(sandbox, kube):
    one, other = (App(sandbox, ["c1"]).create(manifestWorkTemplate=template(version)) for version in (1, 2))
    kept = other.works("c1")
    assert one.works("c1")["c1"]["spec"]["workload"] == template(1)["workload"]
    kube.delete(one.set)
    one.works()
    assert other.works("c1") == kept


def test_an_update_carries_nulls_and_keeps_other_peoples_annotations(sandbox, kube):
    app = App(sandbox, ["c1"]).create()
    before = kube.patch(app.works("c1")["c1"], {"metadata": {"annotations": {"a": "b"}, "labels": {"stray": "x"}}})
    odd = {
        "apiVersion": "v1",
        "kind": "Odd",
        "metadata": {"name": "a"},
        "x": [None, {"y": None}, 2**63 - 1, "\u2028🚀"],
    }
    kube.patch(app.set, [{"op": "add", "path": "/spec/manifestWorkTemplate/workload/manifests", "value": [odd]}])
    wait_for(lambda: kube.refresh(before)["spec"]["workload"]["manifests"] == [odd])
    after = run_agent(kube, kube.refresh(before))["metadata"]
    assert (after["generation"], after["annotations"]["a"], "stray" in after["labels"]) == (2, "b", False)
    assert after["annotations"][STARTED_ANNOTATION] >= after["creationTimestamp"]
    app.says(ROLLED_OUT, "Complete")


def test_foreground_deletion_waits_for_the_agents_so_a_new_set_starts_afresh(sandbox, kube, manager):
    app = App(sandbox, ["c1"]).create(cascadeDeletionPolicy="Foreground")
    old = run_agent(kube, app.works("c1")["c1"])
    kube.delete(app.set)
    wait_for(lambda: kube.refresh(old)["metadata"]["deletionTimestamp"])
    manager.wait_until_idle()
    assert app.exists()
    clean_up(kube, kube.refresh(old))
    wait_for(lambda: not app.exists())
    app.create().says(ROLLED_OUT, "c1 (pending)")


def test_a_set_whose_name_is_too_long_says_so_and_can_be_deleted(sandbox, kube):
    app = App(sandbox, ["c1"], "x" * 63)
    app.set["metadata"]["finalizers"] = [FINALIZER]  # The upstream controller leaves this finalizer.
    assert list(app.create().says(WORKS_APPLIED, "InvalidManifestWorkName")) == [WORKS_APPLIED]
    kube.delete(app.set)
    wait_for(lambda: not app.exists())


def test_a_set_with_an_impossible_duration_troubles_no_other(sandbox, kube):
    bad = App(sandbox, ["c1"])
    with pytest.raises(Refused, match="minSuccessTime"):
        bad.create(progressive(minSuccessTime="soon"))
    bad.create(progressive(minSuccessTime="9999999h")).says(VERIFIED, "NotAsExpected")
    App(sandbox, ["c1"]).create().works("c1")
    bad.works()


def test_a_create_whose_answer_is_lost_makes_one_work_and_keeps_its_slot(sandbox, kube, network):
    app, creates = App(sandbox, ["c1", "c2"]), []

    def lose_the_answer_and_starve_the_cache(request):
        if request.is_watch and "/manifestworks?" in request.path:
            return Reply(429)
        if is_create(request, "c1"):
            creates.append(request)
            return Cut() if len(creates) == 1 else None
        return None

    network.intercept = lose_the_answer_and_starve_the_cache
    network.reset_connections()
    app.create(progressive(maxConcurrency=1))
    wait_for(lambda: len(creates) >= 3, "further creates on the stale cache")
    network.intercept = lambda _: None
    run_agent(kube, app.works("c1")["c1"])
    app.works("c1", "c2")


def test_a_work_that_the_server_alters_is_reported(sandbox, kube, network):
    def mutate(request):
        if not is_create(request, "c1"):
            return None
        sent = json.loads(request.body)
        stored = {"metadata": sent["metadata"] | {"uid": "u"}, "spec": template("mutated")}
        return Reply(201, json.dumps(stored).encode())

    network.intercept = mutate
    app = App(sandbox, ["c1"]).create()
    app.says(ROLLED_OUT, "mutating webhook")
    kube.delete(app.set)


def test_a_long_run_of_writes_ends_when_the_set_changes(sandbox, kube, network):
    clusters, earlier = [f"nowhere-{number}" for number in range(2000)], len(network.requests)
    app = App(sandbox, clusters).create()
    app.says(ROLLED_OUT, "0 of 2000")
    kube.delete(app.set)
    wait_for(lambda: not app.exists())
    assert sum(request.method == "POST" for request in network.requests[earlier:]) < len(clusters)


def test_a_cluster_that_cannot_be_written_is_named_skipped_and_retried(sandbox, kube, network):
    network.intercept = lambda request: Reply(403, b"over quota") if is_create(request, "c1") else None
    homeless = unique("b")
    app = App(sandbox, ["a/b", homeless, "c1", "c2"]).create(progressive(maxConcurrency=3))
    app.says(ROLLED_OUT, f"{homeless} (cannot start: its namespace does not exist), c1 (cannot start: over quota)")
    app.works("c2")
    network.intercept = lambda _: None
    kube.ensure_namespace(homeless)
    app.works(homeless, "c1", "c2")


def test_a_work_that_loses_the_owner_label_is_left_alone_and_replaced(sandbox, kube):
    app = App(sandbox, ["c1"]).create()
    released = kube.patch(app.works("c1")["c1"], {"metadata": {"labels": {OWNER_LABEL: None}}})
    assert app.works("c1")["c1"]["metadata"]["name"] != released["metadata"]["name"]
    assert kube.refresh(released) == released


def test_a_placement_whose_decisions_go_before_it_costs_no_work(sandbox, kube, manager):
    app = App(sandbox, CLUSTERS).create()
    before = app.works(*CLUSTERS)
    kube.delete(*kube.list("PlacementDecision", app.namespace))
    app.says(ROLLED_OUT, "p (its decisions are missing)")
    kube.delete(app.placement)
    app.says(VERIFIED, "PlacementDecisionNotFound")
    assert app.works(*CLUSTERS) == before


def test_a_hold_outlasts_a_restart_and_a_partial_return_until_the_annotation_allows_the_removal(sandbox, kube, manager):
    app = App(sandbox, CLUSTERS).create()
    before, held = app.works(*CLUSTERS), {"set": f"{app.namespace}/app"}
    app.select("c1")
    app.says(REMOVAL_HELD, "the works on c2, c3 are")
    assert manager.metric("watchbill_held_works", **held) == 2
    manager.restart()
    app.select("c1", "c2")
    app.says(REMOVAL_HELD, "the works on c3 are")
    assert app.works(*CLUSTERS) == before
    kube.patch(app.set, {"metadata": {"annotations": {"watchbill.io/max-removal": "100%"}}})
    app.works("c1", "c2")
    assert REMOVAL_HELD not in app.says(ROLLED_OUT, "Progressing")
    with pytest.raises(LookupError):
        manager.metric("watchbill_held_works", **held)


def test_an_old_answer_behind_a_stalled_watch_deletes_nothing(sandbox, kube, network):
    app = App(sandbox, CLUSTERS).create()
    before, live_read = app.works(*CLUSTERS), kube.path(app.placement)
    newer = json.dumps({"metadata": {"name": "p", "resourceVersion": "999999999"}}).encode()
    network.intercept = lambda request: Reply(200, newer) if request.path == live_read else None
    app.select("c1", "c2")
    wait_for(lambda: sum(request.path == live_read for request in network.requests) >= 3, "further reads")
    assert app.works(*CLUSTERS) == before
    network.intercept = lambda _: None
    app.works("c1", "c2")


def test_a_block_that_does_not_fit_the_type_is_refused_unless_it_was_stored_already(sandbox, kube):
    misfit, name = {"type": "All", "progressive": {"maxConcurrency": 1}}, "watchbill-rollout-strategies"

    def is_refused(strategy):
        spec = {"placementRefs": [{"name": "p", "rolloutStrategy": strategy}], "manifestWorkTemplate": template()}
        try:
            kube.create(app.set | {"metadata": {"namespace": "default", "name": "probe"}, "spec": spec}, dry_run=True)
        except Refused as error:
            return "would be ignored" in str(error)
        return False

    app = App(sandbox, ["c1"])
    binding = kube.get("ValidatingAdmissionPolicyBinding", name)
    kube.patch(binding, {"spec": {"validationActions": ["Audit"]}})
    wait_for(lambda: not is_refused(misfit))
    app.create(misfit)
    kube.patch(binding, {"spec": {"validationActions": ["Deny"]}})
    wait_for(lambda: is_refused(misfit))
    assert is_refused({"type": "Progressive", "progressivePerGroup": {}})
    assert not is_refused(progressive())
    kube.patch(app.set, {"spec": {"manifestWorkTemplate": template(2)}})
    kube.delete(app.set)
    wait_for(lambda: not app.exists())


def secrets(*names):
    return {"workload": {"manifests": [{"apiVersion": "v1", "kind": "Secret", "metadata": {"name": n}} for n in names]}}


def direct_work(spec, **metadata):
    return {"kind": "ManifestWork", "metadata": {"namespace": "c3", "name": unique("direct"), **metadata}, "spec": spec}


@pytest.mark.parametrize("count", [2, 99, 3000])
def test_a_duplicate_is_named_among_any_number_of_manifests(kube, count):
    names = [f"a-secret-with-a-rather-long-name-as-a-chart-would-make-it-{number}" for number in range(count)]
    with pytest.raises(Refused, match=f"duplicate manifest.* v1 Secret /{names[1]}"):
        wait_for(lambda: not kube.create(direct_work(secrets(*names, names[1])), dry_run=True))
    assert kube.create(direct_work(secrets(*names)), dry_run=True)


def test_an_update_is_refused_only_for_what_it_changes(sandbox, kube):
    executor = {"subject": {"type": "ServiceAccount", "serviceAccount": {"namespace": "default", "name": "mighty"}}}
    work = kube.create(direct_work(secrets("a") | {"executor": executor}))
    editor = permit(sandbox, "editor", rule("patch", "work.open-cluster-management.io", "manifestworks"))
    assert editor.patch(work, {"spec": secrets("b")})
    with pytest.raises(Refused, match="editor lacks the verb execute-as"):
        editor.patch(work, {"spec": {"executor": {"subject": {"serviceAccount": {"name": "other"}}}}})
    with pytest.raises(Refused, match="must name a serviceAccount"):
        kube.patch(work, {"spec": {"executor": {"subject": {"serviceAccount": None}}}})
    with pytest.raises(Refused, match="at least one manifest"):
        kube.patch(work, {"spec": {"workload": None}})


def test_a_set_that_is_replaced_while_the_manager_is_down_remembers_what_it_has_lost(sandbox, kube, manager):
    app = App(sandbox, CLUSTERS).create()
    app.works(*CLUSTERS)
    app.select("c1", "c2")
    app.works("c1", "c2")
    manager.process.kill()
    stored = kube.refresh(app.set)
    metadata = app.set["metadata"] | {"resourceVersion": stored["metadata"]["resourceVersion"]}
    assert "annotations" not in kube.request("PUT", kube.path(app.set), stored | {"metadata": metadata})["metadata"]
    app.select("c1")
    manager.process.start()
    manager.wait_until_ready()
    app.says(REMOVAL_HELD, "works on c2 are frozen")
    app.works("c1", "c2")
