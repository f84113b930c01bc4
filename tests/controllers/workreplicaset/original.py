"""A rollout as the original leaves it."""

from api.workreplicaset import FINALIZER, OWNER_LABEL, PLACEMENT_NAME_LABEL
from controllers.workreplicaset.demo.simulation import run_agent
from tests.controllers.managedcluster.original import HUB
from tests.controllers.workreplicaset.builders import template
from tests.support.originals import add_deployment, add_lease, add_webhook, create


def add_running_original(kube):
    """Returns its Lease. Its operator is not included."""
    add_deployment(kube, HUB, "cluster-manager-work-controller")
    name = "manifestworkvalidators.admission.work.open-cluster-management.io"
    add_webhook(kube, "Validating", name, name)
    return add_lease(kube, HUB, "work-manager-lock")


def roll_out_as_the_original(kube, namespace, names):
    """Returns the set `app` of the Placement `p`. Its works have `names`, by cluster, and Go's blanks."""
    spec = template()
    spec["manifestConfigs"][0]["resourceIdentifier"] |= {"group": "", "namespace": ""}
    labels = {OWNER_LABEL: f"{namespace}.app", PLACEMENT_NAME_LABEL: "p"}
    for cluster, name in names.items():
        run_agent(kube, create(kube, "ManifestWork", cluster, name, {"labels": labels}, spec=spec))
    counts = dict.fromkeys(("total", "applied", "available"), len(names))
    counts |= dict.fromkeys(("progressing", "degraded", "desiredTotal", "updated"), 0)
    return kube.create(
        {
            "kind": "ManifestWorkReplicaSet",
            "metadata": {"namespace": namespace, "name": "app", "finalizers": [FINALIZER]},
            "spec": {"placementRefs": [{"name": "p"}], "manifestWorkTemplate": template()},
            "status": {"summary": counts},
        }
    )
