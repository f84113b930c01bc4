"""The steps of "Taking over", from a hub as the original leaves it."""

import json
import shlex
from datetime import UTC, datetime

from api.cluster import AVAILABLE, BY_LABELS, GROUP, HUB_ACCEPTED, SET_LABEL
from api.times import format_micro_time
from controllers.managedcluster.names import NAME_LABEL, REGISTER_GROUP
from manager.sandbox import wait_for
from tests.controllers.managedcluster.hub import ROLE, rule, work
from tests.support.objects import cluster, condition
from tests.support.originals import install_original_crds

OPERATOR, HUB = "open-cluster-management", "open-cluster-management-hub"
LOCK = "registration-controller-lock"
ADD_ONS, WORKS = "addon.open-cluster-management.io", "work.open-cluster-management.io"
RULES = {
    "east": [
        rule("create get list watch", "certificates.k8s.io", "certificatesigningrequests"),
        rule("renew", REGISTER_GROUP, "managedclusters/clientcertificates"),
        rule("get list update watch", GROUP, "managedclusters", "east"),
        rule("patch update", GROUP, "managedclusters/status", "east"),
    ],
    "registration": [
        rule("get list watch update", "coordination.k8s.io", "leases"),
        rule("get list watch", ADD_ONS, "managedclusteraddons"),
        rule("patch update", ADD_ONS, "managedclusteraddons/status"),
        rule("create", "events.k8s.io", "events"),
    ],
    "work": [
        rule("create patch update", "", "events") | {"apiGroups": ["", "events.k8s.io"]},
        rule("get list watch update patch", WORKS, "manifestworks"),
        rule("patch update", WORKS, "manifestworks/status"),
    ],
}


def create(kube, kind, name, metadata=(), **fields):
    return kube.create({"kind": kind, "metadata": {"name": name, **dict(metadata)}, **fields})


def held_by(holder):
    return {"holderIdentity": holder, "leaseDurationSeconds": 137, "renewTime": format_micro_time(datetime.now(UTC))}


def add_settled_cluster(kube):
    labelled = {"labels": {NAME_LABEL: "east"}}
    inside = labelled | {"namespace": "east"}
    create(kube, "Namespace", "east", labelled)
    create(kube, "Lease", "managed-cluster-lease", inside, spec=held_by("managed-cluster-lease"))
    subjects = [{"kind": "Group", "name": f"{prefix}open-cluster-management:east"} for prefix in ("system:", "")]
    for role, kind, name, metadata in (
        ("east", "ClusterRoleBinding", "east", labelled),
        ("registration", "RoleBinding", "east:registration", inside),
        ("work", "RoleBinding", "east:work", inside | {"finalizers": [f"{GROUP}/manifest-work-cleanup"]}),
    ):
        labels = {NAME_LABEL: "east" if role == "east" else ""}
        create(kube, "ClusterRole", ROLE + role, {"labels": labels}, rules=RULES[role])
        create(
            kube, kind, ROLE + name, metadata, roleRef={"kind": "ClusterRole", "name": ROLE + role}, subjects=subjects
        )
    counted = condition("ClusterSetEmpty", False, "ClustersSelected", message="1 ManagedClusters selected")
    for name, spec in (
        ("default", {}),
        ("global", {"clusterSelector": {"selectorType": BY_LABELS, "labelSelector": {}}}),
    ):
        create(kube, "ManagedClusterSet", name, spec=spec, status={"conditions": [counted]})
    east = cluster("east", labels={SET_LABEL: "default"}, hubAcceptsClient=True)
    east["metadata"]["finalizers"] = [f"{GROUP}/api-resource-cleanup", f"{GROUP}/resource-cleanup"]
    conditions = [condition(HUB_ACCEPTED, True, "HubClusterAdminAccepted"), condition(AVAILABLE, True)]
    kube.create(work("app", "east"))
    return kube.create(east | {"status": {"conditions": conditions}})


def add_running_original(kube):
    """Returns its Lease. Its webhooks have no server."""
    pods = {"metadata": {"labels": {"a": "b"}}, "spec": {"containers": [{"name": "go", "image": "go"}]}}
    for namespace, name in ((OPERATOR, "cluster-manager"), (HUB, "cluster-manager-registration-controller")):
        kube.ensure_namespace(namespace)
        spec = {"selector": {"matchLabels": {"a": "b"}}, "template": pods}
        create(kube, "Deployment", name, {"namespace": namespace}, spec=spec)
    for kind, prefix, resource in (
        ("Mutating", "managedclustermutators", "managedclusters"),
        ("Validating", "managedclustervalidators", "managedclusters"),
        ("Validating", "managedclustersetbindingvalidators", "managedclustersetbindings"),
    ):
        hook = {
            "name": f"{prefix}.admission.{GROUP}",
            "admissionReviewVersions": ["v1"],
            "sideEffects": "None",
            "clientConfig": {"url": "https://127.0.0.1:1"},
            "rules": [{"apiGroups": [GROUP], "apiVersions": ["*"], "operations": ["*"], "resources": [resource]}],
        }
        create(kube, f"{kind}WebhookConfiguration", hook["name"], webhooks=[hook])
    return create(kube, "Lease", LOCK, {"namespace": HUB}, spec=held_by("go_1"))


def test_a_settled_hub_is_taken_over_without_a_write_and_a_plan_shows_what_would_be_felt(sandbox):
    def plan(status):
        done = sandbox.watchbill("plan", "--controllers=managedcluster", "--output=json")
        assert done.returncode == status, done.stdout + done.stderr
        return json.loads(done.stdout)

    kube = sandbox.admin
    install_original_crds(sandbox, "managedcluster", "workreplicaset")
    east, lease = add_settled_cluster(kube), add_running_original(kube)
    blockers = plan(0)["blockers"]
    assert len(blockers) == 4

    sandbox.install("managedcluster")
    flags = ["--leader-elect", "--leader-election-id=watchbill", f"--leader-election-id={HUB}/{LOCK}"]
    with sandbox.start_manager("managedcluster", *flags) as manager:
        assert not manager.leading
        for command in (command for blocker in blockers for command in blocker["command"].split(" && ")):
            sandbox.kubectl(*shlex.split(command)[1:])
        assert [each["spec"]["replicas"] for each in kube.list("Deployment")] == [0, 0]
        kube.patch(lease, {"spec": {"holderIdentity": ""}})  # As it does when it stops.
        wait_for(lambda: manager.leading)
        manager.wait_until_idle()
        assert (plan(0)["blockers"], sandbox.writes(manager)) == ([], [])

    kube.delete(east)
    kube.create(cluster("west", hubAcceptsClient=True))
    busy = plan(2)
    for words in ("east would lose its rights", "ManifestWork east/app would be deleted", "west would get the taint"):
        assert any(words in line for line in busy["disruptions"]), busy["disruptions"]
    assert "Error" not in json.dumps(busy["changes"])
