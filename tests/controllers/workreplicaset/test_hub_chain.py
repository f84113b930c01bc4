"""The three hub controllers in one manager: from a cluster's heartbeat, through its Placement, to its work."""

from datetime import UTC, datetime

from api.cluster import AVAILABLE, BY_LABELS
from api.machinery.times import format_micro_time
from controllers.workreplicaset.demo.simulation import run_agent, works_of
from manager.sandbox import wait_for
from tests.controllers.workreplicaset.builders import template
from tests.support.objects import cluster, condition, taint_keys

HUB = "managedcluster,placement,workreplicaset"
CLUSTERS = ["berlin", "lima", "osaka"]


def come_alive(kube, name):
    """Plays the cluster's registration agent."""
    lease = wait_for(lambda: kube.get("Lease", "managed-cluster-lease", name), f"the Lease of {name}")
    kube.patch(lease, {"spec": {"renewTime": format_micro_time(datetime.now(UTC))}})
    stored = kube.get("ManagedCluster", name)
    types = [each["type"] for each in stored["status"]["conditions"]]
    operation, where = ("replace", types.index(AVAILABLE)) if AVAILABLE in types else ("add", "-")
    report = {"op": operation, "path": f"/status/conditions/{where}", "value": condition(AVAILABLE, True)}
    kube.patch(stored, [report], "status")


def test_a_silent_cluster_keeps_its_work_and_a_drained_one_loses_it(sandbox):
    kube = sandbox.admin

    def create(kind, spec, namespace="default"):
        return kube.create({"kind": kind, "metadata": {"namespace": namespace, "name": "all"}, "spec": spec})

    def await_summary(**counts):
        wait_for(lambda: counts.items() <= kube.refresh(app)["status"]["summary"].items(), f"the counts {counts}")

    sandbox.install(HUB)
    with sandbox.start_manager(HUB) as manager:
        for name in CLUSTERS:
            kube.create(cluster(name, hubAcceptsClient=True, leaseDurationSeconds=3600))
            come_alive(kube, name)
        create("ManagedClusterSet", {"clusterSelector": {"selectorType": BY_LABELS, "labelSelector": {}}}, "")
        create("ManagedClusterSetBinding", {"clusterSet": "all"})
        create("Placement", {})
        app = create("ManifestWorkReplicaSet", {"placementRefs": [{"name": "all"}], "manifestWorkTemplate": template()})
        await_summary(total=3)
        before = {name: run_agent(kube, work) for name, work in works_of(kube, app).items()}
        await_summary(available=3)
        earlier_writes = len(sandbox.writes(manager))

        lima = kube.patch(kube.get("ManagedCluster", "lima"), {"spec": {"leaseDurationSeconds": 1}})
        await_summary(desiredTotal=2, total=2, available=2)
        assert taint_keys(kube.refresh(lima)) == ["unreachable"]
        kube.patch(lima, {"spec": {"leaseDurationSeconds": 3600}})
        come_alive(kube, "lima")
        await_summary(desiredTotal=3, available=3)

        kube.patch(kube.get("ManagedCluster", "osaka"), {"spec": {"taints": [{"key": "upkeep", "effect": "NoSelect"}]}})
        drained = before.pop("osaka")
        wait_for(lambda: kube.refresh(drained)["metadata"]["deletionTimestamp"], "osaka's work to be deleted")
        await_summary(desiredTotal=2)
        manager.wait_until_idle()

        for outcome, cause in (("kept", "OutOfTouch"), ("deleted", "Taint")):
            assert manager.metric("watchbill_work_removals_total", outcome=outcome, cause=cause) == 1
            assert manager.metric("watchbill_placement_departures_total", cause=cause) == 1
        messages = {
            "No longer selected: osaka (Taint upkeep).",
            "Kept the work on lima (OutOfTouch).",
            "Deleted the work on osaka (Taint).",
        }
        wait_for(lambda: messages <= {event["message"] for event in kube.list("Event", "default")}, "the Events")
        assert {name: kube.refresh(work) for name, work in before.items()} == before
        writes = [(each["verb"], each["objectRef"]) for each in sandbox.writes(manager)[earlier_writes:]]
        on_works = [(verb, target["namespace"]) for verb, target in writes if target["resource"] == "manifestworks"]
        assert on_works == [("delete", "osaka")]
