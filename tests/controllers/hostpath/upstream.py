"""An install as upstream leaves it."""

import json

import msgspec

from controllers.hostpath.demo.simulation import SimulatedNodes
from controllers.hostpath.desired import driver, rbac
from controllers.hostpath.names import FINALIZER
from tests.controllers.hostpath.support import CLAIM, backed, install
from tests.support.originals import add_deployment, add_lease, add_webhook

NS, VERSION, MOUNTER = "hostpath-provisioner", "v1.0.0", "hpp-pool-a-n1"
DRIVER_IMAGE = "mirror.example.test/hostpath-csi-driver:latest"


def upstream_mounter(owner):
    labels = {"k8s-app": "hostpath-provisioner", "hpp-pool": "a-hpp"}
    term = {"matchExpressions": [{"key": "kubernetes.io/hostname", "operator": "In", "values": ["n1"]}]}
    command = ["/usr/bin/mounter", "--storagePoolPath", "/source", "--mountPath", "/mnt/a/csi", "--hostPath", "/host"]
    pod = {
        "affinity": {"nodeAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": [term]}}},
        "containers": [{"name": "mounter", "image": "hostpath-provisioner-operator", "command": command}],
        "volumes": [{"name": "data", "persistentVolumeClaim": {"claimName": MOUNTER}}],
    }
    template = {"metadata": {"name": "a-hpp", "namespace": NS, "labels": labels}, "spec": pod}
    return {
        "kind": "Deployment",
        "metadata": {"name": MOUNTER, "namespace": NS, "labels": labels, "ownerReferences": [owner]},
        "spec": {"selector": {"matchLabels": {"hpp-pool": "a-hpp"}}, "template": template},
    }


def upstream_install(kube, pool=None):
    """The driver's objects are built by our own code, which test_objects.py holds to upstream's order."""
    pool = pool or backed("a")
    kube.ensure_namespace(NS)
    hpp = kube.create(
        {
            "kind": "HostPathProvisioner",
            "metadata": {"name": "hpp", "finalizers": [FINALIZER]},
            "spec": {"storagePools": [pool]},
            "status": {"observedVersion": VERSION, "conditions": [{"type": "Available", "status": "True"}]},
        }
    )
    desired = install(pool, settings={"version": VERSION, "namespace": NS, "driver_image": DRIVER_IMAGE})
    owner = msgspec.to_builtins(desired.owner) | {"uid": hpp["metadata"]["uid"]}
    for each in (*driver.daemon_sets(desired, "VersionTLS13"), *rbac.csi_access(desired)[:-1]):
        obj = json.loads(msgspec.json.encode(each)) | {"kind": each.api.kind}
        obj["metadata"]["annotations"] = {"hostpathprovisioner.kubevirt.io/lastAppliedConfiguration": "{}"}
        obj["metadata"]["ownerReferences"] = [owner] if each.metadata.controller else []
        if each.api.kind == "DaemonSet":
            pod = obj["spec"]["template"]["spec"]
            pod.pop("initContainers", None)
            for mount in (mount for container in pod["containers"] for mount in container["volumeMounts"]):
                mount.pop("readOnly", None)
        kube.create(obj)
    if "pvcTemplate" in pool:
        kube.create(upstream_mounter(owner))
        kube.create({"kind": "PersistentVolumeClaim", "metadata": {"name": MOUNTER, "namespace": NS}, "spec": CLAIM})
    nodes = SimulatedNodes(kube, NS)
    nodes.add("n1")
    nodes.run_driver("n1")
    nodes.bind_claims()
    nodes.start_mounters()
    return hpp


def add_running_upstream(kube):
    """Returns its Lease and its webhook configuration."""
    operator = add_deployment(kube, NS, "hostpath-provisioner-operator")
    variables = {
        "OPERATOR_IMAGE": "hostpath-provisioner-operator",
        "CSI_PROVISIONER_IMAGE": DRIVER_IMAGE,
        "VERBOSITY": "3",
    }
    env = [{"name": name, "value": value} for name, value in variables.items()]
    kube.patch(operator, [{"op": "add", "path": "/spec/template/spec/containers/0/env", "value": env}])
    names = "hostpathprovisioner.kubevirt.io", "validate-hostpath-provisioner.kubevirt.io"
    return add_lease(kube, NS, "hostpath-provisioner-operator-lock"), add_webhook(kube, "Validating", *names)
