"""Placements as the upstream controller leaves them."""

from api.placement import GROUP_INDEX_LABEL, GROUP_NAME_LABEL, MISCONFIGURED, PLACEMENT_LABEL, SATISFIED
from tests.controllers.managedcluster.original import HUB
from tests.support.objects import condition
from tests.support.originals import add_deployment, add_lease, create


def add_scheduled_placement(kube, name, selected, **spec):
    """Returns it and its decision."""
    group = {"decisionGroupIndex": 0, "decisionGroupName": "", "clusterCount": len(selected)}
    status = {
        "numberOfSelectedClusters": len(selected),
        "decisionGroups": [group | {"decisions": [f"{name}-decision-1"]}],
        "conditions": [
            condition(MISCONFIGURED, False, "Succeedconfigured"),
            condition(SATISFIED, True, "AllDecisionsScheduled"),
        ],
    }
    placement = create(kube, "Placement", "shop", name, spec=spec, status=status)
    owner = {"apiVersion": placement["apiVersion"], "kind": "Placement", "name": name, "controller": True}
    metadata = {
        "labels": {PLACEMENT_LABEL: name, GROUP_INDEX_LABEL: "0", GROUP_NAME_LABEL: ""},
        "ownerReferences": [owner | {"uid": placement["metadata"]["uid"], "blockOwnerDeletion": True}],
    }
    listed = {"decisions": [{"clusterName": each, "reason": ""} for each in selected]}
    return placement, create(kube, "PlacementDecision", "shop", f"{name}-decision-1", metadata, status=listed)


def add_running_original(kube):
    """Returns its Lease. Its operator is not included."""
    add_deployment(kube, HUB, "cluster-manager-placement-controller")
    return add_lease(kube, HUB, "placement-lock")
