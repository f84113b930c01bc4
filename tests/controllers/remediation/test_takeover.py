"""The steps of "Taking over", from a cluster as the original leaves it. No agent runs."""

import base64
import json
import shlex
from datetime import UTC, datetime, timedelta

from api.remediation import CONFIG_NAME, GROUP, Phase
from api.times import format_micro_time, format_time
from controllers.remediation import names
from controllers.remediation.daemonset import DAEMONSET_NAME
from controllers.remediation.fence import FENCE
from controllers.remediation.operations import ORIGINAL
from manager.sandbox import wait_for
from tests.controllers.remediation.agent.wire import original_certificates
from tests.support.originals import install_original_crds

NAMESPACE = "self-node-remediation"
ENV = {"REMEDIATION_NAMESPACE": NAMESPACE}


def create(kube, kind, name, metadata=(), **fields):
    return kube.create({"kind": kind, "metadata": {"name": name, "namespace": NAMESPACE, **dict(metadata)}, **fields})


def pods_of(labels, container):
    template = {
        "metadata": {"labels": labels},
        "spec": {"containers": [{"name": "manager", "image": "go"} | container]},
    }
    return {"selector": {"matchLabels": labels}, "template": template}


def add_settings_and_agents(kube):
    """Returns what must stay as it is."""
    config = create(kube, "SelfNodeRemediationConfig", CONFIG_NAME, spec={"peerUpdateInterval": "15m0s"})
    template = create(
        kube,
        "SelfNodeRemediationTemplate",
        "self-node-remediation-automatic-strategy-template",
        {"annotations": {"remediation.medik8s.io/multiple-templates-support": "true"}},
        spec={"template": {"spec": {}}},
    )
    data = {key: base64.b64encode(pem).decode() for key, pem in original_certificates().items()}
    secret = create(kube, "Secret", names.SECRET_NAME, immutable=True, data=data)
    owner = {"apiVersion": config["apiVersion"], "kind": config["kind"], "name": CONFIG_NAME, "controller": True}
    metadata = {
        "annotations": {"snr.medik8s.io/force-deletion-revision": "1"},
        "ownerReferences": [owner | {"uid": config["metadata"]["uid"], "blockOwnerDeletion": True}],
    }
    agents = pods_of(names.AGENT_LABELS, {"command": ["/manager"], "args": ["--is-manager=false"]})
    create(kube, "DaemonSet", DAEMONSET_NAME, metadata, spec=agents)
    return [config, template, secret]


def add_waiting_remediation(kube):
    taint = {"key": FENCE.key, "effect": FENCE.effect}
    node = kube.create({"kind": "Node", "metadata": {"name": "sick"}, "spec": {"taints": [taint]}})
    workload = create(kube, "Pod", "db", spec={"nodeName": "sick", "containers": [{"name": "db", "image": "db"}]})
    spec = {"remediationStrategy": "ResourceDeletion"}
    remediation = create(kube, "SelfNodeRemediation", "sick", {"finalizers": [names.FINALIZER]}, spec=spec)
    now = datetime.now(UTC)
    started = {"reason": "RemediationStarted", "message": "", "lastTransitionTime": format_time(now)}
    status = {
        "phase": Phase.PRE_REBOOT_COMPLETED,
        "timeAssumedRebooted": format_time(now + timedelta(hours=1)),
        "conditions": [
            started | {"type": "Processing", "status": "True"},
            started | {"type": "Succeeded", "status": "Unknown"},
        ],
    }
    return node, workload, kube.set_status(remediation, status)


def add_running_manager(kube):
    """Returns its Deployment and its Lease."""
    hook = {
        "name": "vselfnoderemediationconfig.kb.io",
        "admissionReviewVersions": ["v1"],
        "sideEffects": "None",
        "clientConfig": {"url": "https://127.0.0.1:1"},
        "rules": [
            {
                "apiGroups": [GROUP],
                "apiVersions": ["*"],
                "operations": ["*"],
                "resources": ["selfnoderemediationconfigs"],
            }
        ],
    }
    kube.create({"kind": "ValidatingWebhookConfiguration", "metadata": {"name": "generated-x7"}, "webhooks": [hook]})
    held = {"holderIdentity": "go_1", "leaseDurationSeconds": 600, "renewTime": format_micro_time(datetime.now(UTC))}
    deployment = create(kube, "Deployment", "self-node-remediation-controller-manager", spec=pods_of({"a": "b"}, {}))
    return deployment, create(kube, "Lease", ORIGINAL.lease, spec=held)


def test_a_take_over_rolls_the_agents_and_keeps_all_else_with_its_deadline(sandbox):
    def plan():
        done = sandbox.watchbill("plan", "--controllers=remediation", "--output=json", env=ENV)
        assert done.returncode in (0, 2), done.stdout + done.stderr
        return json.loads(done.stdout)

    kube = sandbox.admin
    install_original_crds(sandbox, "remediation")
    kube.ensure_namespace(NAMESPACE)
    node, workload, remediation = add_waiting_remediation(kube)
    kept = [*add_settings_and_agents(kube), node, workload, remediation]
    deployment, lease = add_running_manager(kube)
    agents = kube.get("DaemonSet", DAEMONSET_NAME, NAMESPACE)

    before = plan()
    assert [(change["action"], change["kind"]) for change in before["changes"]] == [("change", "DaemonSet")]
    assert (len(before["blockers"]), before["warnings"]) == (2, [])
    for blocker in before["blockers"]:
        sandbox.kubectl(*shlex.split(blocker["command"])[1:])
    assert kube.refresh(deployment)["spec"]["replicas"] == 0
    kube.patch(lease, {"spec": {"leaseDurationSeconds": 1}})  # Nobody renews it now.

    sandbox.install("remediation")
    flags = ["--leader-elect", "--leader-election-id=watchbill", f"--leader-election-id={NAMESPACE}/{ORIGINAL.lease}"]
    with sandbox.start_manager("remediation", *flags, env=ENV) as manager:
        wait_for(lambda: kube.refresh(agents)["metadata"]["generation"] == 2, "the agents to roll")
        manager.wait_until_idle()
        assert [write["objectRef"]["resource"] for write in sandbox.writes(manager)] == ["daemonsets"]
        assert [kube.refresh(obj) for obj in kept] == kept
        [container] = kube.refresh(agents)["spec"]["template"]["spec"]["containers"]
        assert (container["command"], container.get("args")) == (["watchbill", "remediation", "agent"], None)
        after = plan()
        assert (after["changes"], after["blockers"]) == ([], [])

    kube.set_status(remediation, {"timeAssumedRebooted": format_time(datetime.now(UTC) - timedelta(seconds=1))})
    assert any("workloads are released" in line for line in plan()["disruptions"])
    assert kube.refresh(workload) == workload
