"""The steps of "Taking over", on an install as the original leaves it."""

import json
from datetime import UTC, datetime

import msgspec

from api.times import format_micro_time
from controllers.hostpath import access, driver
from controllers.hostpath.names import CSI, FINALIZER
from controllers.hostpath.simulation import SimulatedNodes
from manager.sandbox import wait_for
from tests.controllers.hostpath.support import CLAIM, backed, install
from tests.support.originals import install_original_crds

NS, VERSION, MOUNTER = "hpp", "v1.0.0", "hpp-pool-a-n1"
SETTINGS = {"HOSTPATH_NAMESPACE": NS, "HOSTPATH_VERSION": VERSION}


def originals_mounter(owner):
    labels = {"k8s-app": "hostpath-provisioner", "hpp-pool": "a-hpp"}
    term = {"matchExpressions": [{"key": "kubernetes.io/hostname", "operator": "In", "values": ["n1"]}]}
    command = ["/usr/bin/mounter", "--storagePoolPath", "/source", "--mountPath", "/mnt/a/csi", "--hostPath", "/host"]
    pod = {
        "affinity": {"nodeAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": [term]}}},
        "containers": [{"name": "mounter", "image": "hostpath-provisioner-operator", "command": command}],
    }
    template = {"metadata": {"name": "a-hpp", "namespace": NS, "labels": labels}, "spec": pod}
    return {
        "kind": "Deployment",
        "metadata": {"name": MOUNTER, "namespace": NS, "labels": labels, "ownerReferences": [owner]},
        "spec": {"selector": {"matchLabels": {"hpp-pool": "a-hpp"}}, "template": template},
    }


def originals_install(kube):
    """The driver's objects are built by our own code, which test_objects.py holds to the original's order."""
    hpp = kube.create(
        {
            "kind": "HostPathProvisioner",
            "metadata": {"name": "hpp", "finalizers": [FINALIZER]},
            "spec": {"storagePools": [backed("a")]},
            "status": {"observedVersion": VERSION, "conditions": [{"type": "Available", "status": "True"}]},
        }
    )
    wanted = install(backed("a"), settings={"version": VERSION})
    owner = msgspec.to_builtins(wanted.owner) | {"uid": hpp["metadata"]["uid"]}
    for each in (*driver.daemon_sets(wanted, "VersionTLS13"), *access.csi_access(wanted)[:-1]):
        obj = json.loads(msgspec.json.encode(each)) | {"kind": each.api.kind}
        obj["metadata"]["annotations"] = {"hostpathprovisioner.kubevirt.io/lastAppliedConfiguration": "{}"}
        obj["metadata"]["ownerReferences"] = [owner] if each.metadata.controller else []
        kube.create(obj)
    kube.create(originals_mounter(owner))
    kube.create({"kind": "PersistentVolumeClaim", "metadata": {"name": MOUNTER, "namespace": NS}, "spec": CLAIM})
    nodes = SimulatedNodes(kube, NS)
    nodes.add("n1")
    nodes.run_driver("n1")
    nodes.bind_claims()
    nodes.start_mounters()
    return hpp


def running_original(kube):
    held = {"holderIdentity": "go_1", "leaseDurationSeconds": 600, "renewTime": format_micro_time(datetime.now(UTC))}
    lock = {"name": "hostpath-provisioner-operator-lock", "namespace": NS}
    hook = {
        "name": "validate-hostpath-provisioner.kubevirt.io",
        "admissionReviewVersions": ["v1"],
        "sideEffects": "None",
        "clientConfig": {"url": "https://127.0.0.1:1"},
    }
    name = {"name": "hostpathprovisioner.kubevirt.io"}
    return (
        kube.create({"kind": "Lease", "metadata": lock, "spec": held}),
        kube.create({"kind": "ValidatingWebhookConfiguration", "metadata": name, "webhooks": [hook]}),
    )


def test_the_plan_leads_to_a_take_over_that_rolls_only_the_mounters(sandbox):
    kube = sandbox.admin
    install_original_crds(sandbox, "hostpath")
    kube.ensure_namespace(NS)
    hpp = originals_install(kube)
    lease, webhook = running_original(kube)
    before = kube.get("DaemonSet", CSI, NS)

    def plan(status, **env):
        done = sandbox.watchbill("plan", "--controllers=hostpath", "-o", "json", env=SETTINGS | env)
        assert done.returncode == status, done.stdout + done.stderr
        return json.loads(done.stdout)

    assert [each["command"] for each in plan(0, HOSTPATH_VERSION="v0.9.0")["blockers"]] == [
        f"kubectl scale deployment hostpath-provisioner-operator --replicas=0 --namespace={NS}",
        "kubectl delete validatingwebhookconfiguration hostpathprovisioner.kubevirt.io",
        f"export HOSTPATH_VERSION={VERSION}",
    ]

    kube.delete(webhook)
    kube.patch(lease, {"spec": {"renewTime": "2020-01-01T00:00:00.000000Z"}})
    cleared = plan(2)
    assert cleared["blockers"] == []
    assert cleared["disruptions"] == [f"The Pods of Deployment {NS}/{MOUNTER} would restart."]

    with sandbox.start_manager("hostpath", env=SETTINGS) as replica:
        wait_for(lambda: kube.refresh(hpp)["status"]["storagePoolStatuses"][0]["phase"] == "Ready")
        replica.wait_until_idle()
    written = {(each["verb"], each["objectRef"]["resource"]) for each in sandbox.writes(replica)}
    assert written == {("create", "csidrivers"), ("patch", "deployments"), ("patch", "hostpathprovisioners")}
    assert kube.refresh(before) == before
    assert plan(0)["changes"] == []
    assert "1 Available" in sandbox.watchbill("status", "--controllers=hostpath").stdout

    kube.delete(hpp)
    assert "The pool at /mnt/a/csi would be unmounted on n1" in str(plan(2)["disruptions"])
