"""The steps of "Taking over", from a hub as the original leaves it."""

import json
import shlex
from datetime import UTC, datetime

from api.times import format_micro_time
from api.workreplicaset import FINALIZER, OWNER_LABEL, PLACEMENT_NAME_LABEL
from controllers.workreplicaset.simulation import place, run_agent, works_of
from manager.sandbox import wait_for
from tests.controllers.workreplicaset.builders import template
from tests.support.originals import install_original_crds

OPERATOR, HUB = "open-cluster-management", "open-cluster-management-hub"
WEBHOOK = "manifestworkvalidators.admission.work.open-cluster-management.io"


def install_the_original(kube):
    """Returns its Lease."""
    for namespace, name in ((OPERATOR, "cluster-manager"), (HUB, "cluster-manager-work-controller")):
        kube.ensure_namespace(namespace)
        pod = {"metadata": {"labels": {"app": name}}, "spec": {"containers": [{"name": "main", "image": "none"}]}}
        spec = {"selector": {"matchLabels": {"app": name}}, "template": pod}
        kube.create({"kind": "Deployment", "metadata": {"namespace": namespace, "name": name}, "spec": spec})
    hook = {"admissionReviewVersions": ["v1"], "sideEffects": "None", "clientConfig": {"url": "https://127.0.0.1:1"}}
    hooks = [hook | {"name": WEBHOOK}]
    kube.create({"kind": "ValidatingWebhookConfiguration", "metadata": {"name": WEBHOOK}, "webhooks": hooks})
    held = {"holderIdentity": "go_1", "leaseDurationSeconds": 137, "renewTime": format_micro_time(datetime.now(UTC))}
    return kube.create({"kind": "Lease", "metadata": {"namespace": HUB, "name": "work-manager-lock"}, "spec": held})


def roll_out_as_the_original(kube):
    """Returns a set whose works have both styles of name, and the blanks that Go writes."""
    names, spec = {"c1": "app", "c2": "appx7k2q"}, template()
    spec["manifestConfigs"][0]["resourceIdentifier"] |= {"group": "", "namespace": ""}
    for namespace in ("fleet", *names):
        kube.ensure_namespace(namespace)
    place(kube, "fleet", "p", {"": list(names)})
    for cluster, name in names.items():
        metadata = {"namespace": cluster, "name": name, "labels": {OWNER_LABEL: "fleet.app", PLACEMENT_NAME_LABEL: "p"}}
        run_agent(kube, kube.create({"kind": "ManifestWork", "metadata": metadata, "spec": spec}))
    counts = {
        "total": 2,
        "applied": 2,
        "available": 2,
        "progressing": 0,
        "degraded": 0,
        "desiredTotal": 0,
        "updated": 0,
    }
    return kube.create(
        {
            "kind": "ManifestWorkReplicaSet",
            "metadata": {"namespace": "fleet", "name": "app", "finalizers": [FINALIZER]},
            "spec": {"placementRefs": [{"name": "p"}], "manifestWorkTemplate": template()},
            "status": {"summary": counts},
        }
    )


def plan(sandbox, *flags, exits):
    done = sandbox.watchbill("plan", "--controllers=workreplicaset", "-o", "json", *flags)
    assert done.returncode == exits, done.stdout + done.stderr
    return json.loads(done.stdout)


def test_the_plan_leads_through_a_take_over_that_writes_no_work(sandbox):
    kube = sandbox.admin
    install_original_crds(sandbox, "workreplicaset", "placement")
    lease, app = install_the_original(kube), roll_out_as_the_original(kube)
    theirs = works_of(kube, app)

    before = plan(sandbox, exits=2)
    assert {field["path"].partition(".")[0] for change in before["changes"] for field in change["fields"]} == {"status"}
    assert (before["disruptions"], len(before["blockers"])) == ([], 2)

    sandbox.install("workreplicaset")
    for blocker in before["blockers"]:
        for command in blocker["command"].split(" && "):
            sandbox.kubectl(*shlex.split(command.removeprefix("kubectl ")))
    assert [deployment["spec"]["replicas"] for deployment in kube.list("Deployment")] == [0, 0]

    leases = "--leader-election-id=watchbill", f"--leader-election-id={HUB}/work-manager-lock"
    with sandbox.start_manager("workreplicaset", "--leader-elect", *leases) as manager:
        assert not manager.leading
        kube.patch(lease, {"spec": {"holderIdentity": ""}})  # As the original does when it ends.
        wait_for(lambda: kube.refresh(app)["status"]["summary"]["updated"] == 2)
        assert plan(sandbox, *leases, exits=0)["blockers"] == []
        manager.restart()
        wait_for(lambda: manager.leading)
        manager.wait_until_idle()
        assert [write["objectRef"].get("subresource") for write in sandbox.writes(manager)] == ["status"]

    kube.ensure_namespace("c3")
    decision = kube.list("PlacementDecision", "fleet")[0]
    kube.set_status(decision, {"decisions": [{"clusterName": cluster, "reason": ""} for cluster in ("c2", "c3")]})
    kube.patch(app, {"spec": {"manifestWorkTemplate": template(2)}})
    assert plan(sandbox, exits=2)["disruptions"] == [
        f"The ManifestWorkReplicaSet fleet/app would {action} its work on {cluster}."
        for action, cluster in (("change", "c2"), ("create", "c3"), ("delete", "c1"))
    ]
    assert works_of(kube, app) == theirs
