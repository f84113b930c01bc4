"""What the plan says before a take-over, and what the manager then writes."""

import json
import shlex

from manager.sandbox import wait_for
from tests.controllers.deviceplugin.original import LEASE, NAMESPACE, OPERATOR, add_ready_plugin, add_running_operator
from tests.support.originals import install_original_crds, release

LEASES = ["--leader-election-id=watchbill", f"--leader-election-id={NAMESPACE}/{LEASE}"]
ENV = {"DEVICEPLUGIN_NAMESPACE": NAMESPACE}


def plan(sandbox):
    done = sandbox.watchbill("plan", "--controllers=deviceplugin", *LEASES, "-o", "json", env=ENV)
    assert done.returncode != 1, done.stdout + done.stderr
    return json.loads(done.stdout)


def test_the_plan_names_each_blocker_and_no_pod_restarts_unless_it_says_so(sandbox):
    kube = sandbox.admin
    install_original_crds(sandbox, "deviceplugin")
    (npu, daemon_set), lease = add_ready_plugin(kube), add_running_operator(kube)
    commands = [blocker["command"] for blocker in plan(sandbox)["blockers"]]
    assert commands == [
        f"kubectl --namespace {NAMESPACE} scale deployment {OPERATOR} --replicas=0",
        "kubectl delete mutatingwebhookconfiguration inteldeviceplugins-mutating-webhook-configuration",
        "kubectl delete validatingwebhookconfiguration inteldeviceplugins-validating-webhook-configuration",
    ]
    for command in commands:
        sandbox.kubectl(*shlex.split(command)[1:])
    release(kube, lease)

    cleared = plan(sandbox)
    assert (cleared["blockers"], cleared["disruptions"]) == ([], [])
    changed = [field["path"] for change in cleared["changes"] for field in change["fields"]]
    assert [path for path in changed if not path.startswith("status.conditions")] == []

    with sandbox.start_manager("deviceplugin", "--leader-elect", *LEASES, env=ENV) as manager:
        wait_for(lambda: kube.get("Lease", LEASE, NAMESPACE)["spec"]["holderIdentity"])
        sandbox.install("deviceplugin")
        wait_for(lambda: kube.refresh(npu)["status"]["conditions"][0]["reason"] == "PodsReady")
        writes = wait_for(lambda: sandbox.writes(manager))
        assert {write["objectRef"].get("subresource") for write in writes} == {"status"}
    assert kube.refresh(daemon_set) == daemon_set

    kube.patch(npu, {"spec": {"nodeSelector": {"rack": "a"}}})
    kube.create({"kind": "GpuDevicePlugin", "metadata": {"name": "old"}, "spec": {"image": "intel-gpu-plugin:0.30.0"}})
    busy = plan(sandbox)
    assert {(change["action"], change["name"]) for change in busy["changes"]} == {
        ("change", "edge"),
        ("change", "intel-npu-plugin-edge"),
        ("change", "old"),
        ("create", "intel-gpu-plugin-old"),
    }
    restart, withdrawal = busy["disruptions"]
    assert ("would restart" in restart, "may leave some nodes" in withdrawal) == (True, True)
