"""Revisions on the real API server: what is stored, who can read or forge it, and going back to it."""

import base64
import json
import random

import pytest

from api.workreplicaset import (
    HASH_LABEL,
    KEY_ANNOTATION,
    PAUSED_ANNOTATION,
    ROLLBACK_AVAILABLE,
    ROLLED_OUT,
    ROLLOUT_PROGRESSING,
)
from controllers.workreplicaset.demo.simulation import run_agent
from controllers.workreplicaset.history import (
    OUTCOME_ANNOTATION,
    ControllerRevision,
    Unopenable,
    sealed,
    template_in,
)
from controllers.workreplicaset.objects import WorkSet
from manager.sandbox import wait_for
from manager.sandbox.relay import Reply
from tests.controllers.workreplicaset.builders import decode, progressive, template
from tests.controllers.workreplicaset.test_reconciler import App

CLUSTERS = ["c1", "c2"]
ABORTS = {"failureStrategy": "AbortAll"}


@pytest.fixture
def app(sandbox, manager, network):
    yield Releases(sandbox, CLUSTERS)
    network.intercept = lambda _: None


def with_secret(password):
    spec = template()
    secret = {"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "db"}, "stringData": {"password": password}}
    spec["workload"]["manifests"].append(secret)
    spec["manifestConfigs"][0]["conditionRules"].append({"condition": "Degraded", "type": "CEL"})
    return spec


class Releases(App):
    def having(self, cluster, spec):
        def found():
            works = self.kube.list("ManifestWork", cluster, labels=f"owner={self.namespace}")
            return next((work for work in works if work["spec"]["workload"] == spec["workload"]), None)

        return wait_for(found, f"the template on {cluster}")

    def deploy(self, spec, strategy=None, **more):
        self.set["metadata"]["labels"] = {"owner": self.namespace}
        self.create(strategy, manifestWorkTemplate=spec, **more)
        return self.succeed(spec)

    def release(self, spec):
        self.kube.patch(self.set, [{"op": "add", "path": "/spec/manifestWorkTemplate", "value": spec}])

    def succeed(self, spec):
        for cluster in CLUSTERS:
            run_agent(self.kube, self.having(cluster, spec))
        self.says(ROLLED_OUT, "Complete")
        return self.kube.refresh(self.set)["status"]["currentRevision"]

    def revisions(self):
        return sorted(self.kube.list("ControllerRevision", self.namespace), key=lambda each: each["revision"])

    def has_history(self, *expected):
        def check():
            revisions = self.revisions()
            found = [(each["revision"], each["metadata"]["annotations"][OUTCOME_ANNOTATION]) for each in revisions]
            assert found == list(expected)
            return revisions

        return wait_for(check)


def test_going_back_restores_secrets_that_the_revisions_and_events_do_not_show(sandbox, app, manager):
    good, bad = with_secret("correct horse"), with_secret("battery staple")
    first = app.deploy(good, ABORTS)
    earlier = len(sandbox.writes(manager))
    app.release(bad)
    app.having("c2", bad)
    run_agent(app.kube, app.having("c1", bad), healthy=False)
    assert [app.having(cluster, good)["metadata"]["labels"][HASH_LABEL] for cluster in CLUSTERS] == [first] * 2
    revisions = app.has_history((1, "Succeeded"), (2, "Aborted"))
    manager.wait_until_idle()
    assert sum(each["objectRef"]["resource"] == "manifestworks" for each in sandbox.writes(manager)[earlier:]) == 4
    assert manager.metric("watchbill_rollout_outcomes_total", outcome="Aborted") >= 1

    stored = app.kube.refresh(app.set)
    visible = json.dumps([revisions, app.kube.list("Event", app.namespace)])
    assert not [
        text for text in ("horse", "staple", stored["metadata"]["annotations"][KEY_ANNOTATION]) if text in visible
    ]
    revision, owner = decode(ControllerRevision, revisions[0]), decode(WorkSet, stored)
    assert json.loads(template_in(revision, owner))["workload"] == good["workload"]
    assert owner.template.name[:10] not in visible
    stored["metadata"]["annotations"][KEY_ANNOTATION] = "a guess"
    with pytest.raises(Unopenable):
        template_in(revision, decode(WorkSet, stored))


def test_the_history_is_bounded_and_a_template_that_comes_back_is_the_newest(app):
    app.deploy(template(1), revisionHistoryLimit=1)
    for version in (2, 3, 4):
        app.release(template(version))
        app.having("c1", template(version))
    app.has_history((1, "Succeeded"), (3, "Superseded"), (4, "InProgress"))
    app.release(template(1))
    app.has_history((4, "Superseded"), (5, "Succeeded"))


def test_a_template_near_the_limit_of_etcd_is_taken_back_and_is_not_in_the_cache(app, network):
    good = with_secret(base64.b64encode(random.Random(1).randbytes(1_160_000)).decode())
    app.deploy(good, ABORTS)
    app.release(bad := with_secret("small"))
    app.having("c2", bad)
    run_agent(app.kube, app.having("c1", bad), healthy=False)
    app.having("c1", good)
    app.has_history((1, "Succeeded"), (2, "Aborted"))
    watches = [request for request in network.requests if request.is_watch and "/controllerrevisions" in request.path]
    assert watches
    assert all("PartialObjectMetadata" in request.headers["accept"] for request in watches)
    app.kube.delete(app.set)


@pytest.mark.parametrize("has_work", [True, False], ids=["a work has the template", "no work has it"])
def test_a_revision_that_is_replaced_by_someone_who_has_the_key_never_reaches_a_cluster(app, has_work, network):
    good, bad = with_secret("good"), with_secret("bad")
    app.deploy(good, progressive(maxConcurrency=1 if has_work else 2) | ABORTS)
    app.release(bad)
    canary = app.having("c1", bad)
    app.having("c2", good if has_work else bad)
    genuine, _ = app.has_history((1, "Succeeded"), (2, "InProgress"))
    other = sealed(
        decode(WorkSet, app.kube.refresh(app.set)), json.dumps(template(6)).encode(), number=1, annotations={}
    )
    network.intercept = lambda request: Reply(503) if "/controllerrevisions" in request.path else None
    app.kube.delete(genuine)
    metadata = {key: genuine["metadata"][key] for key in ("namespace", "name", "labels", "ownerReferences")}
    app.kube.create(genuine | {"metadata": metadata, "data": other.data})
    network.intercept = lambda _: None
    run_agent(app.kube, canary, healthy=False)
    if has_work:
        app.having("c1", good)
        app.says(ROLLBACK_AVAILABLE, "AsExpected")
    else:
        app.says(ROLLOUT_PROGRESSING, "c1 (cannot restore")
        app.says(ROLLBACK_AVAILABLE, "Neither a revision nor a work")
        app.having("c1", bad)


def test_a_restored_set_adopts_its_revisions_and_a_replaced_one_gets_its_key_back(app, network):
    first = app.deploy(template(1))
    app.kube.patch(app.set, {"metadata": {"annotations": {PAUSED_ANNOTATION: "true"}}})
    app.release(template(2))
    revisions = app.has_history((1, "Succeeded"), (2, "InProgress"))
    app.says(ROLLOUT_PROGRESSING, "RolloutPaused")
    backup = app.kube.patch(app.set, {"metadata": {"annotations": {"backed-up": "yes"}}})
    network.intercept = lambda request: None if request.is_watch else Reply(503)
    for revision in revisions:
        app.kube.patch(revision, {"metadata": {"ownerReferences": None}})
    app.kube.patch(app.set, {"metadata": {"finalizers": None}})
    app.kube.delete(app.set)
    app.kube.delete(app.having("c2", template(1)))
    app.kube.patch(app.having("c2", template(1)), {"metadata": {"finalizers": None}})
    metadata = app.set["metadata"] | {"annotations": backup["metadata"]["annotations"]}
    uid = app.kube.create(app.set | {"metadata": metadata, "spec": backup["spec"]})["metadata"]["uid"]
    network.intercept = lambda _: None
    app.works("c1", "c2")
    app.having("c2", template(1))
    assert [each["metadata"]["ownerReferences"][0]["uid"] for each in app.revisions()] == [uid] * 2
    app.kube.patch(app.set, {"metadata": {"annotations": {KEY_ANNOTATION: None}}})
    wait_for(lambda: app.kube.refresh(app.set)["metadata"]["annotations"] == backup["metadata"]["annotations"])
    wait_for(lambda: app.kube.refresh(app.set)["status"]["currentRevision"] == first)


def test_a_revision_that_cannot_be_stored_stops_no_rollout_and_is_retried(app, network):
    def refuse(request):
        return (
            Reply(403, b"over quota") if request.method == "POST" and "/controllerrevisions" in request.path else None
        )

    network.intercept = refuse
    app.deploy(template(1))
    app.says(ROLLBACK_AVAILABLE, "over quota")
    network.intercept = lambda _: None
    app.has_history((1, "Succeeded"))
    app.says(ROLLBACK_AVAILABLE, "AsExpected")
