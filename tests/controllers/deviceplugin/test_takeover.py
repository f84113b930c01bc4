"""The steps of "Taking over" in docs/deviceplugin.md, on a cluster as Intel's operator leaves it."""

import json
import shlex
from datetime import UTC, datetime

import pytest

from api.times import format_micro_time
from controllers.deviceplugin.tour import finish_rollout, pod_of
from manager.sandbox import wait_for
from tests.support.originals import install_original_crds

NAMESPACE = "inteldeviceplugins-system"
OPERATOR = "inteldeviceplugins-controller-manager"
LEASE = "d1c7b6d5.intel.com"
LEASES = ["--leader-election-id=watchbill", f"--leader-election-id={NAMESPACE}/{LEASE}"]
ENV = {"DEVICEPLUGIN_NAMESPACE": NAMESPACE}
IMAGE = "intel/intel-npu-plugin:0.36.0"


def workload(kind, name, app, pod, **metadata):
    labels = {"app": app}
    return {
        "kind": kind,
        "metadata": {"name": name, "namespace": NAMESPACE, "labels": labels, **metadata},
        "spec": {"selector": {"matchLabels": labels}, "template": {"metadata": {"labels": labels}, "spec": pod}},
    }


def intels_pod():
    """Written out, so that it does not follow a change to our own rendering."""
    paths = {
        "devfs": "/dev/accel",
        "sysfsaccel": "/sys/class/accel",
        "kubeletsockets": "/var/lib/kubelet/device-plugins",
    }
    container = {
        "name": "intel-npu-plugin",
        "image": IMAGE,
        "args": ["-v", "0", "-shared-dev-num", "1"],
        "env": [{"name": "NODE_NAME", "valueFrom": {"fieldRef": {"fieldPath": "spec.nodeName"}}}],
        "volumeMounts": [
            {"name": name, "mountPath": path, "readOnly": name != "kubeletsockets"} for name, path in paths.items()
        ],
        "securityContext": {
            "readOnlyRootFilesystem": True,
            "allowPrivilegeEscalation": False,
            "capabilities": {"drop": ["ALL"]},
            "seccompProfile": {"type": "RuntimeDefault"},
            "seLinuxOptions": {"type": "container_device_plugin_t"},
        },
    }
    volumes = [{"name": name, "hostPath": {"path": path}} for name, path in paths.items()]
    return {"containers": [container], "volumes": volumes, "nodeSelector": {"kubernetes.io/arch": "amd64"}}


def webhooks(kind, hook_name):
    rule = {
        "apiGroups": ["deviceplugin.intel.com"],
        "apiVersions": ["v1"],
        "operations": ["CREATE", "UPDATE"],
        "resources": ["npudeviceplugins"],
    }
    hook = {"admissionReviewVersions": ["v1"], "sideEffects": "None", "clientConfig": {"url": "https://127.0.0.1:1"}}
    return {
        "kind": f"{kind.title()}WebhookConfiguration",
        "metadata": {"name": f"inteldeviceplugins-{kind}-webhook-configuration"},
        "webhooks": [{**hook, "name": hook_name, "rules": [rule]}],
    }


@pytest.fixture
def installed(sandbox):
    """A resource and its DaemonSet, which is ready on one node, with the operator at work."""
    kube = sandbox.admin
    install_original_crds(sandbox, "deviceplugin")
    kube.ensure_namespace(NAMESPACE)
    npu = kube.create({"kind": "NpuDevicePlugin", "metadata": {"name": "edge"}, "spec": {"image": IMAGE}})
    owner = {"apiVersion": npu["apiVersion"], "kind": npu["kind"], "name": "edge", "uid": npu["metadata"]["uid"]}
    owners = [{**owner, "controller": True, "blockOwnerDeletion": True}]
    name = "intel-npu-plugin-edge"
    daemon_set = kube.create(workload("DaemonSet", name, "intel-npu-plugin", intels_pod(), ownerReferences=owners))
    kube.create(pod_of(daemon_set, "n1"))
    finish_rollout(kube, daemon_set, 1)
    reference = {"kind": "DaemonSet", "namespace": NAMESPACE, "name": name, "uid": daemon_set["metadata"]["uid"]}
    counts = {"desiredNumberScheduled": 1, "numberReady": 1}
    kube.set_status(npu, {**counts, "controlledDaemonSet": reference, "nodeNames": ["n1"]})

    kube.create(workload("Deployment", OPERATOR, "operator", {"containers": [{"name": "manager", "image": "old"}]}))
    held = {"holderIdentity": "intel_1", "leaseDurationSeconds": 600, "renewTime": format_micro_time(datetime.now(UTC))}
    kube.create({"kind": "Lease", "metadata": {"name": LEASE, "namespace": NAMESPACE}, "spec": held})
    kube.create(webhooks("mutating", "mnpudeviceplugin.kb.io"))
    kube.create(webhooks("validating", "vnpudeviceplugin.kb.io"))
    return npu, kube.refresh(daemon_set)


def plan(sandbox):
    done = sandbox.watchbill("plan", "--controllers=deviceplugin", *LEASES, "-o", "json", env=ENV)
    assert done.returncode != 1, done.stdout + done.stderr
    return json.loads(done.stdout)


def test_the_plan_names_each_blocker_and_no_pod_restarts_unless_it_says_so(sandbox, installed):
    kube, (npu, daemon_set) = sandbox.admin, installed
    commands = [blocker["command"] for blocker in plan(sandbox)["blockers"]]
    assert commands == [
        f"kubectl --namespace {NAMESPACE} scale deployment {OPERATOR} --replicas=0",
        "kubectl delete mutatingwebhookconfiguration inteldeviceplugins-mutating-webhook-configuration",
        "kubectl delete validatingwebhookconfiguration inteldeviceplugins-validating-webhook-configuration",
    ]
    for command in commands:
        sandbox.kubectl(*shlex.split(command)[1:])
    kube.patch(kube.get("Lease", LEASE, NAMESPACE), {"spec": {"holderIdentity": ""}})  # As when it has run out.

    cleared = plan(sandbox)
    assert (cleared["blockers"], cleared["disruptions"]) == ([], [])
    changed = [field["path"] for change in cleared["changes"] for field in change["fields"]]
    assert [path for path in changed if not path.startswith("status.conditions")] == []

    with sandbox.start_manager("deviceplugin", "--leader-elect", *LEASES, env=ENV) as manager:
        wait_for(lambda: kube.get("Lease", LEASE, NAMESPACE)["spec"]["holderIdentity"])
        sandbox.install("deviceplugin")
        wait_for(lambda: kube.refresh(npu)["status"]["conditions"][0]["reason"] == "PodsReady")
        assert {write["objectRef"].get("subresource") for write in sandbox.writes(manager)} == {"status"}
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
