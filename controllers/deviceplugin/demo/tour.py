"""The demo's tour: a GPU plugin becomes Ready, and a changed setting reaches its DaemonSet."""

from __future__ import annotations

from contextlib import suppress

from api import Json
from manager.sandbox import Kube, Stage, Tour, wait_for

_NODES = ("gpu-node-1", "gpu-node-2")
_COLUMNS = "custom-columns=NAME:.metadata.name,DESIRED:.status.desiredNumberScheduled,READY:.status.numberReady,"
_COLUMNS += "REASON:.status.conditions[0].reason,NODES:.status.nodeNames[*]"


def pod_of(daemon_set: Json, node: str) -> Json:
    """The Pod that Kubernetes would make for a node."""
    metadata, template = daemon_set["metadata"], daemon_set["spec"]["template"]
    owner = {"apiVersion": "apps/v1", "kind": "DaemonSet", "name": metadata["name"], "uid": metadata["uid"]}
    return {
        "kind": "Pod",
        "metadata": {
            "name": f"{metadata['name']}-{node}",
            "namespace": metadata["namespace"],
            "labels": template["metadata"]["labels"],
            "ownerReferences": [{**owner, "controller": True}],
        },
        # No kubelet would confirm that it has stopped.
        "spec": {**template["spec"], "nodeName": node, "terminationGracePeriodSeconds": 0},
    }


def finish_rollout(kube: Kube, daemon_set: Json, pods: int) -> None:
    """Writes the status that Kubernetes would, once that many Pods are up to date and ready."""
    counts = dict.fromkeys(("desiredNumberScheduled", "updatedNumberScheduled", "numberReady"), pods)
    kube.set_status(daemon_set, {**counts, "observedGeneration": kube.refresh(daemon_set)["metadata"]["generation"]})


def _play(stage: Stage) -> None:
    sandbox, kube = stage.sandbox, stage.sandbox.admin

    def show_when(reason: str, nodes: tuple[str, ...]) -> None:
        def reached() -> bool:
            status = kube.refresh(gpu)["status"]
            return (status["conditions"][0]["reason"], tuple(status.get("nodeNames", ()))) == (reason, nodes)

        wait_for(reached, f"the plugin to report {reason}")
        stage.show(sandbox.kubectl("get", "gpudeviceplugins", "-o", _COLUMNS))

    def command_line() -> str:
        container = kube.refresh(daemon_set)["spec"]["template"]["spec"]["containers"][0]
        return " ".join([container["image"], *container["args"]])

    with sandbox.start_manager("deviceplugin", "--devices=gpu"):
        stage.say("Ask for a GPU plugin, with an image older than the oldest that is supported.")
        spec = {"image": "intel/intel-gpu-plugin:0.34.1"}
        gpu = kube.create({"kind": "GpuDevicePlugin", "metadata": {"name": "arc"}, "spec": spec})
        show_when("RollingOut", ())
        reference = kube.refresh(gpu)["status"]["controlledDaemonSet"]
        daemon_set = kube.get("DaemonSet", reference["name"], reference["namespace"])
        stage.show(kube.refresh(gpu)["status"]["conditions"][1]["message"])
        stage.show(f"DaemonSet {reference['name']} runs {command_line()}")

        stage.say("Its Pods start on two nodes. The Pods, the nodes and the DaemonSet's status are simulated.")
        pods = [kube.create(pod_of(daemon_set, node)) for node in _NODES]
        finish_rollout(kube, daemon_set, len(pods))
        show_when("PodsReady", _NODES)

        stage.say("Let four containers share each GPU.")
        kube.patch(gpu, {"spec": {"sharedDevNum": 4, "preferredAllocationPolicy": "balanced"}})
        show_when("RollingOut", _NODES)
        stage.show(f"DaemonSet {reference['name']} runs {command_line()}")

    for obj in (gpu, daemon_set, *pods):
        with suppress(LookupError):  # The garbage collector may be quicker.
            kube.delete(obj)


gpu_rollout = Tour("A GPU plugin becomes Ready, and follows a change of its settings", _play)
