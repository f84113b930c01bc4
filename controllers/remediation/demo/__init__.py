"""The demo's tour of one remediation. It waits out a real safe time, so it is played alongside the other tours."""

from __future__ import annotations

from datetime import UTC, datetime

from api import Json, format_time, parse_time
from api.remediation import CONFIG_NAME, Phase, Strategy
from controllers.remediation.names import AGENT_LABELS, REBOOT_CAPABLE_ANNOTATION, WATCHDOG_TIMEOUT_ANNOTATION
from manager.sandbox import Kube, Stage, Tour, wait_for

_NAMESPACE, _NODE = "self-node-remediation", "rack-7"
_SMALLEST_CONFIG = {"maxApiErrorThreshold": 1, "apiCheckInterval": "1s"} | dict.fromkeys(
    ("apiServerTimeout", "peerDialTimeout", "peerRequestTimeout"), "10ms"
)


def _create(kube: Kube, kind: str, name: str, spec: Json) -> Json:
    return kube.create({"kind": kind, "metadata": {"name": name, "namespace": _NAMESPACE}, "spec": spec})


def _add_node(kube: Kube) -> Json:
    """Creates the Node and its Pods, as its kubelet and its agent would report them."""
    annotations = {REBOOT_CAPABLE_ANNOTATION: "true", WATCHDOG_TIMEOUT_ANNOTATION: "1"}
    node = kube.create({"kind": "Node", "metadata": {"name": _NODE, "annotations": annotations}})
    for name, labels in (("agent", AGENT_LABELS), ("database-0", {})):
        pod = _create(kube, "Pod", name, {"nodeName": _NODE, "containers": [{"name": "main", "image": name}]})
        kube.set_status(kube.patch(pod, {"metadata": {"labels": labels}}), {"phase": "Running"})
    return node


def _play(stage: Stage) -> None:
    sandbox, kube = stage.sandbox, stage.sandbox.admin

    def pods() -> list[str]:
        return [pod["metadata"]["name"] for pod in kube.list("Pod", fields=f"spec.nodeName={_NODE}")]

    def taints() -> list[str]:
        return [f"{taint['key']}:{taint['effect']}" for taint in kube.refresh(node)["spec"].get("taints", ())]

    def phase() -> str:
        return str(kube.refresh(remediation)["status"]["phase"])

    def show() -> None:
        stage.show(sandbox.kubectl("get", "selfnoderemediations", f"--namespace={_NAMESPACE}"))
        stage.show(f"{_NODE} has the taints [{', '.join(taints())}] and the Pods [{', '.join(pods())}]")

    stage.say("Add a node with a database. Its kubelet and its agent are simulated: nothing here reboots.")
    kube.ensure_namespace(_NAMESPACE)
    config = _create(kube, "SelfNodeRemediationConfig", CONFIG_NAME, _SMALLEST_CONFIG)
    node = _add_node(kube)
    with sandbox.start_manager("remediation", env={"REMEDIATION_NAMESPACE": _NAMESPACE}):
        stage.say("A health checker asks for its remediation. The config has the shortest time-outs that are allowed.")
        remediation = _create(kube, "SelfNodeRemediation", _NODE, {"remediationStrategy": Strategy.RESOURCE_DELETION})
        wait_for(lambda: phase() == Phase.PRE_REBOOT_COMPLETED, "the node to be fenced")
        show()

        stage.say("A real agent would now let the watchdog reboot the node. The manager waits out the worst case.")
        deadline = kube.refresh(remediation)["status"]["timeAssumedRebooted"]
        wait_for(lambda: "database-0" not in pods(), "the database to be released", timeout=150, interval=0.5)
        if (released := datetime.now(UTC)) < parse_time(deadline):
            raise RuntimeError(f"the database was released before {deadline}")
        wait_for(lambda: phase() == Phase.FENCING_COMPLETED, "the fencing to be complete")
        stage.show(f"database-0 was seen gone at {format_time(released)}")
        show()

        stage.say("The node is well again, so the health checker deletes the remediation.")
        kube.delete(remediation)
        wait_for(lambda: not taints() and not kube.list("SelfNodeRemediation", _NAMESPACE), "the node to recover")
        stage.show(f"{_NODE} has the taints [{', '.join(taints())}]")
    kube.delete(config)
    kube.delete(node)


TOURS = [Tour("A sick node's workloads are released once it must have rebooted", _play, alongside=True)]
