"""The steps of "Taking over", from a hub as the original leaves it."""

import json
import shlex
from datetime import UTC, datetime

from api.cluster import SET_LABEL
from api.placement import GROUP_INDEX_LABEL, GROUP_NAME_LABEL, MISCONFIGURED, PLACEMENT_LABEL, SATISFIED
from api.times import format_micro_time
from controllers.placement.operations import ORIGINAL
from manager.sandbox import wait_for
from tests.controllers.placement.builders import EXACT, cel
from tests.support.objects import cluster, condition
from tests.support.originals import install_original_crds

HUB = "open-cluster-management-hub"


def create(kube, kind, namespace, name, metadata=(), **fields):
    kube.ensure_namespace(namespace)
    return kube.create({"kind": kind, "metadata": {"name": name, "namespace": namespace, **dict(metadata)}, **fields})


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
    """Returns its Lease, and its Deployment with its operator's."""
    pod = {"metadata": {"labels": {"app": "go"}}, "spec": {"containers": [{"name": "go", "image": "go"}]}}
    spec = {"selector": {"matchLabels": {"app": "go"}}, "template": pod}
    held = {"holderIdentity": "go_1", "leaseDurationSeconds": 600, "renewTime": format_micro_time(datetime.now(UTC))}
    return create(kube, "Lease", HUB, ORIGINAL.lease, spec=held), [
        create(kube, "Deployment", "open-cluster-management", "cluster-manager", spec=spec),
        create(kube, "Deployment", HUB, "cluster-manager-placement-controller", spec=spec),
    ]


def test_the_plan_names_what_would_be_felt_and_a_take_over_then_writes_no_decision(sandbox):
    def plan():
        done = sandbox.watchbill("plan", "--controllers=placement", "--output=json")
        assert done.returncode in (0, 2), done.stdout + done.stderr
        return json.loads(done.stdout)

    kube = sandbox.admin
    install_original_crds(sandbox, "managedcluster", "placement")
    kube.create({"kind": "ManagedClusterSet", "metadata": {"name": "shops"}, "spec": {}})
    create(kube, "ManagedClusterSetBinding", "shop", "shops", spec={"clusterSet": "shops"})
    for name, zone in {"a": "east", "b": "east", "c": "west"}.items():
        kube.create(cluster(name, labels={SET_LABEL: "shops", "zone": zone}, hubAcceptsClient=True))
    east = cel("managedCluster.metadata.labels.zone == 'east'")
    by_zone = {"spreadConstraints": [{"topologyKey": "zone", "topologyKeyType": "Label"}]}
    placements, decisions = zip(
        add_scheduled_placement(kube, "all", "abc"),
        add_scheduled_placement(kube, "east", "ab", predicates=east),
        add_scheduled_placement(kube, "url", "ab", predicates=[*east, *cel("isURL('')")]),
        add_scheduled_placement(kube, "zones", "ab", numberOfClusters=2, prioritizerPolicy=EXACT, spreadPolicy=by_zone),
        strict=True,
    )
    fresh = create(kube, "Placement", "shop", "fresh", spec={})
    lease, deployments = add_running_original(kube)

    before = plan()
    dropped, misconfigured = before["disruptions"]
    assert dropped == "The Placement shop/zones would drop b."
    assert "shop/url would be misconfigured" in misconfigured
    assert ("create", "PlacementDecision") in [(change["action"], change["kind"]) for change in before["changes"]]
    assert any("shop/fresh" in line for line in before["unseen"])
    kube.delete(fresh)
    kube.patch(placements[2], {"spec": {"predicates": east}})
    kube.patch(placements[3], {"spec": {"spreadPolicy": None}})

    [blocker] = before["blockers"]
    for command in blocker["command"].split(" && "):
        sandbox.kubectl(*shlex.split(command)[1:])
    assert [kube.refresh(each)["spec"]["replicas"] for each in deployments] == [0, 0]
    kube.patch(lease, {"spec": {"leaseDurationSeconds": 1}})  # Nobody renews it now.

    sandbox.install("placement")
    flags = ["--leader-elect", "--leader-election-id=watchbill", f"--leader-election-id={HUB}/{ORIGINAL.lease}"]
    with sandbox.start_manager("placement", *flags) as manager:
        for each in placements:
            wait_for(lambda each=each: kube.refresh(each)["status"]["conditions"][0]["observedGeneration"], "a status")
        manager.wait_until_idle()
        assert {write["objectRef"]["resource"] for write in sandbox.writes(manager)} == {"placements"}
        assert tuple(map(kube.refresh, decisions)) == decisions
        after = plan()
        assert (after["changes"], after["blockers"], after["warnings"]) == ([], [], [])
