"""A hub as upstream leaves it."""

from api.cluster import AVAILABLE, BY_LABELS, GROUP, HUB_ACCEPTED, SET_LABEL
from controllers.managedcluster.names import NAME_LABEL, REGISTER_GROUP
from tests.controllers.managedcluster.hub import ROLE, work
from tests.support.objects import cluster, condition
from tests.support.originals import add_deployment, add_lease, add_webhook, create
from tests.support.rights import rule

HUB = "open-cluster-management-hub"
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


def add_settled_cluster(kube):
    labelled = {"labels": {NAME_LABEL: "east"}}
    create(kube, "Namespace", "", "east", labelled)
    add_lease(kube, "east", "managed-cluster-lease", labelled, holder="managed-cluster-lease")
    subjects = [{"kind": "Group", "name": f"{prefix}open-cluster-management:east"} for prefix in ("system:", "")]
    for role, kind, name, metadata in (
        ("east", "ClusterRoleBinding", "east", labelled),
        ("registration", "RoleBinding", "east:registration", labelled),
        ("work", "RoleBinding", "east:work", labelled | {"finalizers": [f"{GROUP}/manifest-work-cleanup"]}),
    ):
        labels = {NAME_LABEL: "east" if role == "east" else ""}
        create(kube, "ClusterRole", "", ROLE + role, {"labels": labels}, rules=RULES[role])
        namespace, reference = "east" if kind == "RoleBinding" else "", {"kind": "ClusterRole", "name": ROLE + role}
        create(kube, kind, namespace, ROLE + name, metadata, roleRef=reference, subjects=subjects)
    counted = condition("ClusterSetEmpty", False, "ClustersSelected", message="1 ManagedClusters selected")
    for name, spec in (
        ("default", {}),
        ("global", {"clusterSelector": {"selectorType": BY_LABELS, "labelSelector": {}}}),
    ):
        create(kube, "ManagedClusterSet", "", name, spec=spec, status={"conditions": [counted]})
    east = cluster("east", labels={SET_LABEL: "default"}, hubAcceptsClient=True)
    east["metadata"]["finalizers"] = [f"{GROUP}/api-resource-cleanup", f"{GROUP}/resource-cleanup"]
    conditions = [condition(HUB_ACCEPTED, True, "HubClusterAdminAccepted"), condition(AVAILABLE, True)]
    kube.create(work("app", "east"))
    return kube.create(east | {"status": {"conditions": conditions}})


def add_running_original(kube):
    """Returns its Lease. Its operator is not included."""
    add_deployment(kube, HUB, "cluster-manager-registration-controller")
    for kind, prefix, resource in (
        ("Mutating", "managedclustermutators", "managedclusters"),
        ("Validating", "managedclustervalidators", "managedclusters"),
        ("Validating", "managedclustersetbindingvalidators", "managedclustersetbindings"),
    ):
        name = f"{prefix}.admission.{GROUP}"
        add_webhook(kube, kind, name, name, f"{resource}.{GROUP}")
    return add_lease(kube, HUB, LOCK)


def add_operator(kube):
    return add_deployment(kube, "open-cluster-management", "cluster-manager")
