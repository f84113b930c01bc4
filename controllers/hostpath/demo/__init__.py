"""The demo's tour: an install becomes Available, mends itself, and gets a pool ready."""

from __future__ import annotations

from api import Json
from controllers.hostpath.demo.simulation import SimulatedNodes
from controllers.hostpath.names import CSI
from manager.sandbox import Stage, Tour, wait_for

_NAMESPACE = "hostpath-provisioner"
_NODES = ("rack-1", "rack-2")
_CLAIM = {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "100Gi"}}}


def _play(stage: Stage) -> None:
    sandbox, kube = stage.sandbox, stage.sandbox.admin
    nodes = SimulatedNodes(kube, _NAMESPACE)
    pools = [{"name": "local", "path": "/var/hpvolumes"}]

    def show_pool_once(phase: str, ready: int) -> None:
        def reached() -> Json | None:
            pool: Json = kube.refresh(resource)["status"]["storagePoolStatuses"][0]
            found = (pool["phase"], pool.get("currentReady", 0), pool["desiredReady"])
            return pool if found == (phase, ready, len(_NODES)) else None

        pool = wait_for(reached, f"the pool to be {phase}")
        mounters = f"{pool.get('currentReady', 0)} of {pool['desiredReady']} mounters ready"
        stage.show(f"pool {pool['name']}: {pool['phase']}, {mounters}")

    with sandbox.start_manager("hostpath", env={"HOSTPATH_NAMESPACE": _NAMESPACE}):
        stage.say("Ask for a HostPathProvisioner. Two simulated nodes report its driver as ready.")
        resource = kube.create(
            {"kind": "HostPathProvisioner", "metadata": {"name": "hostpath"}, "spec": {"storagePools": pools}}
        )
        nodes.add(*_NODES)
        first = nodes.run_driver(*_NODES)
        wait_for(lambda: kube.refresh(resource)["status"]["observedVersion"], "the install to be Available")
        stage.show(sandbox.kubectl("get", "hostpathprovisioners"))

        stage.say("Delete the driver's DaemonSet.")
        kube.delete(first)
        wait_for(lambda: kube.refresh(first)["metadata"]["uid"] != first["metadata"]["uid"], "a new DaemonSet")
        second = nodes.run_driver(*_NODES)
        stage.show(f"{CSI} is back: its UID was {first['metadata']['uid']}, and is {second['metadata']['uid']}")

        stage.say("Add a pool with a claim on each node. The binding and the mounts are simulated.")
        kube.patch(
            resource, {"spec": {"storagePools": [*pools, {"name": "fast", "path": "/mnt", "pvcTemplate": _CLAIM}]}}
        )
        show_pool_once("Preparing", 0)
        nodes.bind_claims()
        show_pool_once("Mounting", 0)
        nodes.start_mounters()
        show_pool_once("Ready", len(_NODES))

        stage.say("Delete the resource. It waits for a Job on each node to unmount the pool, and the claims stay.")
        kube.delete(resource)
        wait_for(lambda: len(kube.list("Job", _NAMESPACE)) == len(_NODES), "the clean-up Jobs")
        nodes.finish_jobs()
        wait_for(lambda: not kube.list("HostPathProvisioner"), "the resource to go")
        stage.show(sandbox.kubectl("get", "persistentvolumeclaims,deployments,jobs", "-n", _NAMESPACE, "-o", "name"))
    nodes.remove(*_NODES)
    for claim in kube.list("PersistentVolumeClaim", _NAMESPACE):
        kube.delete(kube.patch(claim, {"metadata": {"finalizers": None}}))


TOURS = [Tour("A HostPathProvisioner installs its driver, mends it, and mounts a pool", _play)]
