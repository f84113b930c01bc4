"""A cluster as Intel's operator leaves it."""

from controllers.deviceplugin.demo.tour import finish_rollout, pod_of
from tests.support.originals import add_deployment, add_lease, add_webhook

NAMESPACE = "inteldeviceplugins-system"
OPERATOR = "inteldeviceplugins-controller-manager"
LEASE = "d1c7b6d5.intel.com"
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


def add_ready_plugin(kube):
    """Returns a resource and its DaemonSet, which is ready on one node."""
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
    return npu, kube.refresh(daemon_set)


def add_running_operator(kube):
    """Returns its Lease."""
    add_deployment(kube, NAMESPACE, OPERATOR)
    for kind in ("Mutating", "Validating"):
        name, hook = (
            f"inteldeviceplugins-{kind.lower()}-webhook-configuration",
            f"{kind[0].lower()}npudeviceplugin.kb.io",
        )
        add_webhook(kube, kind, name, hook, "npudeviceplugins.deviceplugin.intel.com")
    return add_lease(kube, NAMESPACE, LEASE)
