"""Plays what the sandbox lacks: work agents, kubelets, a health checker and Kubernetes' own controllers.

It only writes objects, and restarts a replica that has ended. The garbage collector is played too, since the real one
backs off for a long time after a restart of the API server.
"""

import http.client
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from datetime import UTC, datetime, timedelta

from api import format_time, parse_time
from api.remediation import Phase
from api.work import AVAILABLE
from controllers.deviceplugin.demo.tour import finish_rollout, pod_of
from controllers.hostpath.demo.simulation import SimulatedNodes
from controllers.remediation.taints import OUT_OF_SERVICE
from controllers.workreplicaset.demo.simulation import run_agent
from manager.sandbox import Refused
from tests.chaos.users import APPS, DEVICES, FENCING, RACKS, STORAGE, WELL_AT

_REBOOT = timedelta(seconds=3)


def play_work_agent(kube, work):
    conditions = work.get("status", {}).get("conditions", ())
    observed = {condition["type"]: condition["observedGeneration"] for condition in conditions}
    if "deletionTimestamp" in work["metadata"]:
        kube.patch(work, {"metadata": {"finalizers": None}})
    elif observed.get(AVAILABLE) != work["metadata"]["generation"]:
        run_agent(kube, work)


class Surroundings:
    """A context manager that goes round on a thread. Whatever fails is tried again in the next round."""

    def __init__(self, kube, pair):
        self._kube, self._storage, self._stop = kube, SimulatedNodes(kube, STORAGE), threading.Event()
        self._pair, self.rounds = pair, 0

    def __enter__(self):
        self._thread = ThreadPoolExecutor(1)
        self._running = self._thread.submit(self._run)
        return self

    def __exit__(self, *_):
        self._stop.set()
        self._thread.shutdown()
        self._running.result()

    def _run(self):
        while not self._stop.wait(0.15):
            for part in (self._pair.revive, self._work_agents, self._daemon_sets, self._pools, self._sick_nodes):
                with suppress(Refused, OSError, http.client.HTTPException):
                    part()
            self.rounds += 1

    def _work_agents(self):
        for work in self._kube.list("ManifestWork"):
            play_work_agent(self._kube, work)

    def _daemon_sets(self):
        kube = self._kube
        pods, daemon_sets = kube.list("Pod"), kube.list("DaemonSet")
        self._collect(pods, "DaemonSet", daemon_sets)
        self._collect(daemon_sets, "DsaDevicePlugin", kube.list("DsaDevicePlugin"))
        names = {pod["metadata"]["name"] for pod in pods}
        for each in daemon_sets:
            namespace, generation = each["metadata"]["namespace"], each["metadata"]["generation"]
            if namespace == FENCING:
                continue
            missing = [pod for rack in RACKS if (pod := pod_of(each, rack))["metadata"]["name"] not in names]
            for pod in missing:
                kube.create(pod)
            if missing or each["status"].get("observedGeneration") == generation:
                continue
            if namespace == DEVICES:
                finish_rollout(kube, each, len(RACKS))
            else:
                self._storage.report_driver(len(RACKS))

    def _collect(self, children, kind, owners):
        """The owners must have been listed after the children."""
        alive = {owner["metadata"]["uid"] for owner in owners}
        for child in children:
            references = child["metadata"].get("ownerReferences", ())
            if any(owner["kind"] == kind and owner["uid"] not in alive for owner in references):
                self._kube.delete(child, preconditions={"uid": child["metadata"]["uid"]})

    def _pools(self):
        for kind, done, play in (
            ("PersistentVolumeClaim", "capacity", self._storage.bind_claims),
            ("Deployment", "readyReplicas", self._storage.start_mounters),
            ("Job", "succeeded", self._storage.finish_jobs),
        ):
            if any(done not in obj["status"] for obj in self._kube.list(kind, STORAGE)):
                play()

    def _sick_nodes(self):
        kube = self._kube
        for remediation in kube.list("SelfNodeRemediation"):
            metadata, status = remediation["metadata"], remediation.get("status", {})
            phase, soon = status.get("phase"), datetime.now(UTC) + _REBOOT
            if phase == metadata["annotations"][WELL_AT] and "deletionTimestamp" not in metadata:
                kube.delete(remediation)
            elif phase == Phase.PRE_REBOOT_COMPLETED and parse_time(status["timeAssumedRebooted"]) > soon:
                # The real wait is three minutes. The invariants check its length, and that this one is kept.
                kube.set_status(remediation, {"timeAssumedRebooted": format_time(soon)})
            elif phase == Phase.REBOOT_COMPLETED:
                self._evict_if_out_of_service(kube.get("Node", metadata["name"]))

    def _evict_if_out_of_service(self, node):
        if any(taint["key"] == OUT_OF_SERVICE.key for taint in node["spec"].get("taints", ())):
            for pod in self._kube.list("Pod", APPS, fields=f"spec.nodeName={node['metadata']['name']}"):
                self._kube.delete(pod, gracePeriodSeconds=0)
