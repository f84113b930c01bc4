"""What the plan says before a take-over, and what the manager then writes."""

import json

from controllers.hostpath.names import CSI
from manager.sandbox import wait_for
from tests.controllers.hostpath.original import MOUNTER, NS, VERSION, add_running_original, originals_install
from tests.support.originals import install_original_crds

SETTINGS = {"HOSTPATH_NAMESPACE": NS, "HOSTPATH_VERSION": VERSION}


def test_the_plan_leads_to_a_take_over_that_rolls_only_the_mounters(sandbox):
    kube = sandbox.admin
    install_original_crds(sandbox, "hostpath")
    hpp = originals_install(kube)
    lease, webhook = add_running_original(kube)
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
