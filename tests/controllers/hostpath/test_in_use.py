"""Pools in use, with the real Deployment, ReplicaSet and disruption controllers, scheduler and eviction API."""

import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import pytest

from controllers.hostpath.decide.claims import BACKS
from controllers.hostpath.demo.simulation import SimulatedNodes
from controllers.hostpath.names import CSI, CSI_ACCOUNT, DRIVER
from manager.sandbox import Refused, wait_for
from tests.controllers.hostpath.support import CLAIM, backed, plain

NS, NODE = "driver", "n1"
RUNNING = {"phase": "Running", "conditions": [{"type": "Ready", "status": "True"}]}


class Kubelet:
    """Starts and ends the mounters' Pods. It is the only one to start them, so it sees every moment without one."""

    def __init__(self, kube):
        self._kube, self.stop, self.guarded, self.gaps = kube, threading.Event(), False, 0

    def run(self):
        while not self.stop.wait(0.05):
            with suppress(Refused):
                guarded, pods = self.guarded, self._kube.list("Pod", NS, labels="hpp-pool")
                self.gaps += guarded and self.guarded and not any(map(is_running, pods))
                for pod in pods:
                    if "deletionTimestamp" in pod["metadata"]:
                        self._kube.delete(pod, gracePeriodSeconds=0)
                    elif "nodeName" in pod["spec"] and not is_running(pod):
                        self._kube.set_status(pod, RUNNING)


def is_running(pod):
    return pod["status"]["phase"] == "Running" and "deletionTimestamp" not in pod["metadata"]


@pytest.fixture(scope="module")
def kube(sandbox):
    sandbox.install("hostpath")
    sandbox.start_controller_manager("garbagecollector,deployment,replicaset,disruption")
    sandbox.start_scheduler()
    return sandbox.admin


@pytest.fixture
def kubelet(kube):
    SimulatedNodes(kube, NS).add(NODE)
    room = {"cpu": "4", "memory": "4Gi", "pods": "100"}
    kube.set_status(kube.get("Node", NODE), {"capacity": room, "allocatable": room})
    kubelet = Kubelet(kube)
    with ThreadPoolExecutor(1) as thread:
        running = thread.submit(kubelet.run)
        yield kubelet
        kubelet.stop.set()
        running.result()
    assert kubelet.gaps == 0


def manager(sandbox, image="watchbill:1"):
    return sandbox.start_manager("hostpath", env={"HOSTPATH_NAMESPACE": NS, "OPERATOR_IMAGE": image})


def bind(kube, claim, volume, source):
    reference = {key: claim["metadata"][key] for key in ("namespace", "name", "uid")}
    spec = {key: claim["spec"][key] for key in ("accessModes", "volumeMode")} | {"capacity": {"storage": "5Gi"}}
    spec |= {"claimRef": reference, "persistentVolumeReclaimPolicy": "Delete", "csi": {"volumeHandle": volume} | source}
    kube.create({"kind": "PersistentVolume", "metadata": {"name": volume}, "spec": spec})
    bound = {"annotations": {"pv.kubernetes.io/bind-completed": "yes"}}
    kube.set_status(kube.patch(claim, {"metadata": bound, "spec": {"volumeName": volume}}), {"phase": "Bound"})


def install_in_use(kube, pool, **template):
    """Returns the resource, and a running Pod that uses a volume in the pool."""
    spec = {"storagePools": [plain("local"), backed(pool, pvcTemplate=CLAIM | template)]}
    hpp = kube.create({"kind": "HostPathProvisioner", "metadata": {"name": "hpp"}, "spec": spec})
    SimulatedNodes(kube, NS).run_driver(NODE)
    claim = wait_for(lambda: kube.get("PersistentVolumeClaim", f"hpp-pool-{pool}-{NODE}", NS))
    bind(kube, claim, f"disk-{pool}", {"driver": "disks.example.test"})
    wait_for(lambda: condition(kube, hpp)["reason"] == "Complete")

    metadata = {"name": f"db-{pool}", "namespace": "default"}
    data = kube.create({"kind": "PersistentVolumeClaim", "metadata": metadata, "spec": CLAIM})
    bind(kube, data, f"data-{pool}", {"driver": DRIVER, "volumeAttributes": {"storagePool": pool}})
    volumes = [{"name": "data", "persistentVolumeClaim": {"claimName": metadata["name"]}}]
    pod = {"nodeName": NODE, "containers": [{"name": "db", "image": "db"}], "volumes": volumes}
    user = kube.create({"kind": "Pod", "metadata": metadata, "spec": pod, "status": RUNNING})
    wait_for(lambda: kube.list("PodDisruptionBudget", NS)[0]["status"]["currentHealthy"])
    return hpp, user


def condition(kube, hpp):
    return next((each for each in kube.refresh(hpp)["status"]["conditions"] if each.get("reason")), {})


def mounter_pod(kube, image):
    def only():
        pods = kube.list("Pod", NS, labels="hpp-pool")
        return len(pods) == 1 and is_running(pods[0]) and pods[0]["spec"]["containers"][0]["image"] == image and pods[0]

    return wait_for(only, f"one running mounter from {image}")


def evict(kube, pod):
    """False if a budget forbids it."""
    body = {"apiVersion": "policy/v1", "kind": "Eviction", "metadata": {"name": pod["metadata"]["name"]}}
    try:
        kube.request("POST", f"{kube.path(pod)}/eviction", body)
    except Refused as error:
        assert "disruption budget" in str(error)
        return False
    return True


def finish_deletion(kube):
    wait_for(lambda: kube.list("Job", NS), "the clean-up Job")
    SimulatedNodes(kube, NS).finish_jobs()
    kinds = ("DaemonSet", "Deployment", "Job", "PodDisruptionBudget", "ServiceAccount")
    wait_for(lambda: not kube.list("HostPathProvisioner") and not any(kube.list(kind, NS) for kind in kinds))
    SimulatedNodes(kube, NS).remove(NODE)


def test_a_pool_in_use_has_a_running_mounter_through_an_upgrade_and_a_drain_and_the_drain_ends(sandbox, kube, kubelet):
    with manager(sandbox):
        hpp, user = install_in_use(kube, "a")
        kubelet.guarded = True
    cordon = {"key": "node.kubernetes.io/unschedulable", "effect": "NoSchedule"}
    kube.patch(kube.get("Node", NODE), {"spec": {"unschedulable": True, "taints": [cordon]}})
    with manager(sandbox, "watchbill:2"), ThreadPoolExecutor(1) as thread:
        mounter = mounter_pod(kube, "watchbill:2")
        wait_for(lambda: kube.list("PodDisruptionBudget", NS)[0]["status"]["disruptionsAllowed"] == 0)
        assert not evict(kube, mounter)

        drain = thread.submit(sandbox.kubectl, "drain", NODE, "--force", "--ignore-daemonsets", "--timeout=90s")
        wait_for(lambda: kube.refresh(user)["metadata"]["deletionTimestamp"])
        assert not evict(kube, mounter)  # The Pod is terminating, and may still be writing.
        kubelet.guarded = False
        kube.delete(user, gracePeriodSeconds=0)
        assert "drained" in drain.result()

        kube.delete(hpp)
        finish_deletion(kube)
    volume = kube.get("PersistentVolume", "disk-a")
    assert volume["spec"]["persistentVolumeReclaimPolicy"] == "Retain"
    assert volume["metadata"]["annotations"][BACKS] == f"hpp-pool-a-{NODE}"


def test_a_mounter_that_must_run_alone_is_replaced_and_a_pool_removed_only_once_it_is_free(sandbox, kube, kubelet):
    with manager(sandbox):
        hpp, user = install_in_use(kube, "b", accessModes=["ReadWriteOncePod"])
        kubelet.guarded = True
    with manager(sandbox, "watchbill:2") as replica:
        pools = kube.refresh(hpp)["spec"]["storagePools"]
        kube.patch(hpp, {"spec": {"storagePools": pools[:1]}})
        wait_for(lambda: "default/db-b" in condition(kube, hpp)["message"])
        replica.wait_until_idle()
        assert "b-data-dir" in str(kube.get("DaemonSet", CSI, NS)["spec"])
        assert (kube.list("Job", NS), "watchbill:2" in str(kube.list("Deployment", NS))) == ([], False)

        kube.patch(hpp, {"spec": {"storagePools": pools}})
        wait_for(lambda: condition(kube, hpp)["reason"] == "Complete")
        kubelet.guarded = False
        kube.delete(user, gracePeriodSeconds=0)
        mounter_pod(kube, "watchbill:2")
        kube.delete(hpp, propagationPolicy="Orphan")
        finish_deletion(kube)


def test_a_foreground_deletion_with_the_manager_off_keeps_the_mounter_and_gets_its_driver_back(sandbox, kube, kubelet):
    with manager(sandbox):
        hpp, user = install_in_use(kube, "c")
        kubelet.guarded = True
    kube.delete(kube.list("Pod", NS, labels="!hpp-pool")[0], gracePeriodSeconds=0)
    kube.delete(hpp, propagationPolicy="Foreground")
    wait_for(lambda: "foregroundDeletion" not in kube.refresh(hpp)["metadata"]["finalizers"])
    assert not kube.list("DaemonSet", NS)
    with manager(sandbox):
        wait_for(lambda: "default/db-c" in condition(kube, hpp)["message"])
        driver = kube.get("DaemonSet", CSI, NS)
        assert "ownerReferences" not in driver["metadata"] | kube.get("ServiceAccount", CSI_ACCOUNT, NS)["metadata"]
        assert ("--mountPath" in str(driver["spec"]), kube.list("Job", NS)) == (False, [])
        kubelet.guarded = False
        kube.delete(user, gracePeriodSeconds=0)
        finish_deletion(kube)
