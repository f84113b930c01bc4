"""What the plan says before a take-over, and what the manager then writes."""

import json
import shlex

from controllers.workreplicaset.demo.simulation import place, works_of
from manager.sandbox import wait_for
from tests.controllers.managedcluster.original import HUB, add_operator
from tests.controllers.workreplicaset.builders import template
from tests.controllers.workreplicaset.original import add_running_original, roll_out_as_the_original
from tests.support.originals import install_original_crds, release


def plan(sandbox, *flags, exits):
    done = sandbox.watchbill("plan", "--controllers=workreplicaset", "-o", "json", *flags)
    assert done.returncode == exits, done.stdout + done.stderr
    return json.loads(done.stdout)


def test_the_plan_leads_through_a_take_over_that_writes_no_work(sandbox):
    kube = sandbox.admin
    install_original_crds(sandbox, "workreplicaset", "placement")
    kube.ensure_namespace("fleet")
    place(kube, "fleet", "p", {"": ["c1", "c2"]})
    app = roll_out_as_the_original(kube, "fleet", {"c1": "app", "c2": "appx7k2q"})  # Both its styles of name.
    add_operator(kube)
    lease = add_running_original(kube)
    theirs = works_of(kube, app)

    before = plan(sandbox, exits=2)
    assert {change["kind"] for change in before["changes"]} == {"ManifestWorkReplicaSet", "ControllerRevision"}
    assert (before["disruptions"], len(before["blockers"])) == ([], 2)

    sandbox.install("workreplicaset")
    for blocker in before["blockers"]:
        for command in blocker["command"].split(" && "):
            sandbox.kubectl(*shlex.split(command.removeprefix("kubectl ")))
    assert [deployment["spec"]["replicas"] for deployment in kube.list("Deployment")] == [0, 0]

    leases = "--leader-election-id=watchbill", f"--leader-election-id={HUB}/work-manager-lock"
    with sandbox.start_manager("workreplicaset", "--leader-elect", *leases) as manager:
        assert not manager.leading
        release(kube, lease)
        wait_for(lambda: kube.refresh(app)["status"]["summary"]["updated"] == 2)
        assert plan(sandbox, *leases, exits=0)["blockers"] == []
        manager.restart()
        wait_for(lambda: manager.leading)
        manager.wait_until_idle()
        written = [
            (each["objectRef"]["resource"], each["objectRef"].get("subresource")) for each in sandbox.writes(manager)
        ]
        sets = "manifestworkreplicasets"
        assert written == [(sets, "status"), (sets, None), ("controllerrevisions", None), (sets, "status")]

    kube.ensure_namespace("c3")
    decision = kube.list("PlacementDecision", "fleet")[0]
    kube.set_status(decision, {"decisions": [{"clusterName": cluster, "reason": ""} for cluster in ("c2", "c3")]})
    kube.patch(app, {"spec": {"manifestWorkTemplate": template(2)}})
    assert plan(sandbox, exits=2)["disruptions"] == [
        f"The ManifestWorkReplicaSet fleet/app would {action} its work on {cluster}."
        for action, cluster in (("change", "c2"), ("create", "c3"), ("delete", "c1"))
    ]
    assert works_of(kube, app) == theirs
