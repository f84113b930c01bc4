"""A cluster as upstream leaves it. No agent runs."""

import base64
from datetime import UTC, datetime, timedelta

from api.machinery.times import format_time
from api.remediation import CONFIG_NAME, GROUP, Phase
from controllers.remediation import names
from controllers.remediation.names import DAEMONSET_NAME
from controllers.remediation.taints import FENCE
from tests.controllers.remediation.agent.wire import upstream_certificates
from tests.support.originals import add_deployment, add_lease, add_webhook, create

NAMESPACE = "self-node-remediation"
OPERATOR = "self-node-remediation-controller-manager"
MANAGERS_RIGHT = {"apiGroups": ["apps"], "resources": ["daemonsets"], "verbs": ["*"]}


def pods_of(labels, container):
    template = {
        "metadata": {"labels": labels},
        "spec": {"containers": [{"name": "manager", "image": "go"} | container]},
    }
    return {"selector": {"matchLabels": labels}, "template": template}


def add_settings_and_agents(kube):
    """Returns what must stay as it is."""
    config = create(kube, "SelfNodeRemediationConfig", NAMESPACE, CONFIG_NAME, spec={"peerUpdateInterval": "15m0s"})
    template = create(
        kube,
        "SelfNodeRemediationTemplate",
        NAMESPACE,
        "self-node-remediation-automatic-strategy-template",
        {"annotations": {"remediation.medik8s.io/multiple-templates-support": "true"}},
        spec={"template": {"spec": {}}},
    )
    data = {key: base64.b64encode(pem).decode() for key, pem in upstream_certificates().items()}
    secret = create(kube, "Secret", NAMESPACE, names.SECRET_NAME, immutable=True, data=data)
    owner = {"apiVersion": config["apiVersion"], "kind": config["kind"], "name": CONFIG_NAME, "controller": True}
    metadata = {
        "annotations": {"snr.medik8s.io/force-deletion-revision": "1"},
        "ownerReferences": [owner | {"uid": config["metadata"]["uid"], "blockOwnerDeletion": True}],
    }
    agents = pods_of(names.AGENT_LABELS, {"command": ["/manager"], "args": ["--is-manager=false"]})
    create(kube, "DaemonSet", NAMESPACE, DAEMONSET_NAME, metadata, spec=agents)
    return [config, template, secret]


def add_waiting_remediation(kube):
    taint = {"key": FENCE.key, "effect": FENCE.effect}
    node = kube.create({"kind": "Node", "metadata": {"name": "sick"}, "spec": {"taints": [taint]}})
    workload = create(
        kube, "Pod", NAMESPACE, "db", spec={"nodeName": "sick", "containers": [{"name": "db", "image": "db"}]}
    )
    spec = {"remediationStrategy": "ResourceDeletion"}
    remediation = create(kube, "SelfNodeRemediation", NAMESPACE, "sick", {"finalizers": [names.FINALIZER]}, spec=spec)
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
    """Returns its Deployment and its Lease. The agents share its account."""
    for kind, resource in (("Mutating", "selfnoderemediationtemplate"), ("Validating", "selfnoderemediationconfig")):
        name = f"self-node-remediation-{kind.lower()}-webhook-configuration"
        add_webhook(kube, kind, name, f"{kind[0].lower()}{resource}.kb.io", f"{resource}s.{GROUP}")
    create(kube, "ServiceAccount", NAMESPACE, OPERATOR)
    role = create(kube, "ClusterRole", "", "self-node-remediation-manager-role", rules=[MANAGERS_RIGHT])
    create(
        kube,
        "ClusterRoleBinding",
        "",
        "self-node-remediation-manager-rolebinding",
        roleRef={"kind": "ClusterRole", "name": role["metadata"]["name"]},
        subjects=[{"kind": "ServiceAccount", "namespace": NAMESPACE, "name": OPERATOR}],
    )
    return add_deployment(kube, NAMESPACE, OPERATOR, replicas=2), add_lease(kube, NAMESPACE, "547f6cb6.medik8s.io")
