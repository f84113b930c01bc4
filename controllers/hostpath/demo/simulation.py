"""Plays the kubelets and the built-in controllers around an install, for the demo, the tests and the benchmark.

It only writes objects. Nothing runs, and nothing is mounted.
"""

from __future__ import annotations

from dataclasses import dataclass

from api import Json
from api.scheduling import HOSTNAME_LABEL
from controllers.hostpath.names import APP_LABEL, CSI
from manager.sandbox import Kube, wait_for


@dataclass(frozen=True)
class SimulatedNodes:
    """Nodes without kubelets, on which the driver, the mounters and the Jobs are reported as running."""

    kube: Kube
    namespace: str

    def add(self, *nodes: str) -> None:
        for node in nodes:
            self.kube.create({"kind": "Node", "metadata": {"name": node, "labels": {HOSTNAME_LABEL: node}}})

    def remove(self, *nodes: str) -> None:
        """Deletes the Nodes and their Pods, which no kubelet is there to end."""
        for pod in self.kube.list("Pod", self.namespace):
            if pod["spec"].get("nodeName") in nodes:
                self.kube.delete(pod, gracePeriodSeconds=0)
        for node in nodes:
            self.kube.delete({"kind": "Node", "metadata": {"name": node}})

    def run_driver(self, *nodes: str) -> Json:
        """Waits for the DaemonSet, gives it a ready Pod on each node, and returns it."""
        driver = wait_for(lambda: self.kube.get("DaemonSet", CSI, self.namespace), "the driver's DaemonSet")
        for node in nodes:
            self.add_driver_pod(driver, node)
        return self.report_driver(len(nodes))

    def add_driver_pod(self, driver: Json, node: str) -> Json:
        owner = {"apiVersion": "apps/v1", "kind": "DaemonSet", "name": CSI, "uid": driver["metadata"]["uid"]}
        metadata = {
            "generateName": f"{CSI}-",
            "namespace": self.namespace,
            "labels": APP_LABEL,
            "ownerReferences": [owner | {"controller": True}],
        }
        spec = driver["spec"]["template"]["spec"] | {"nodeName": node}
        return self.kube.create({"kind": "Pod", "metadata": metadata, "spec": spec})

    def report_driver(self, pods: int) -> Json:
        driver = self.kube.get("DaemonSet", CSI, self.namespace)
        counts = ("desiredNumberScheduled", "updatedNumberScheduled", "numberReady", "numberAvailable")
        status = dict.fromkeys(counts, pods) | {"observedGeneration": driver["metadata"]["generation"]}
        return self.kube.set_status(driver, status)

    def bind_claims(self) -> None:
        for claim in self.kube.list("PersistentVolumeClaim", self.namespace):
            self.kube.set_status(claim, {"phase": "Bound", "capacity": claim["spec"]["resources"]["requests"]})

    def start_mounters(self) -> None:
        for mounter in self.kube.list("Deployment", self.namespace):
            self.kube.set_status(mounter, {"replicas": 1, "readyReplicas": 1, "availableReplicas": 1})

    def finish_jobs(self) -> None:
        for job in self.kube.list("Job", self.namespace):
            self.kube.set_status(job, {"succeeded": 1})
