"""A hub whose objects are restored under a running manager, with some ManagedClusters last."""

from datetime import timedelta

import pytest

from api.cluster import AVAILABLE, SET_LABEL
from api.placement import PLACEMENT_LABEL
from api.work import AGENT_FINALIZER
from api.workreplicaset import OWNER_LABEL, PLACEMENT_NAME_LABEL
from controllers.placement.decide.memory import CHOSEN_ANNOTATION
from manager.sandbox import wait_for
from tests.controllers.workreplicaset.builders import template
from tests.support.live import new_namespace
from tests.support.objects import cluster, condition


@pytest.fixture(scope="module")
def manager(sandbox):
    sandbox.install("placement,workreplicaset")
    with sandbox.start_manager("placement,workreplicaset") as replica:
        yield replica


class Restore:
    """Creates one tenant's objects as a backup has them. Its clusters are `<namespace>-<letter>`."""

    def __init__(self, sandbox):
        self.kube, self.name = sandbox.admin, new_namespace(sandbox, "restored")
        self.kube.create({"kind": "ManagedClusterSet", "metadata": {"name": self.name}})
        self._create("ManagedClusterSetBinding", {"clusterSet": self.name}, name=self.name)

    def _create(self, kind, spec, **metadata):
        return self.kube.create(
            {"kind": kind, "metadata": {"namespace": self.name, "name": "app"} | metadata, "spec": spec}
        )

    def clusters(self, letters):
        """Their agents report at once."""
        for letter in letters:
            restored = cluster(f"{self.name}-{letter}", labels={SET_LABEL: self.name}, hubAcceptsClient=True)
            self.kube.set_status(self.kube.create(restored), {"conditions": [condition(AVAILABLE, True)]})

    def application(self, letters, **spec):
        """The works on these clusters, their Placement, and their ManifestWorkReplicaSet."""
        names = [f"{self.name}-{letter}" for letter in letters]
        labels = {OWNER_LABEL: f"{self.name}.app", PLACEMENT_NAME_LABEL: "app"}
        for name in names:
            self.kube.ensure_namespace(name)
            self._create("ManifestWork", template(), namespace=name, labels=labels, finalizers=[AGENT_FINALIZER])
        self._create("Placement", spec, annotations={CHOSEN_ANNOTATION: ",".join(names)} if spec else {})
        self._create("ManifestWorkReplicaSet", {"placementRefs": [{"name": "app"}], "manifestWorkTemplate": template()})

    def selected(self):
        decisions = self.kube.list("PlacementDecision", self.name, labels=f"{PLACEMENT_LABEL}=app")
        return "".join(
            each["clusterName"][-1] for one in decisions for each in one.get("status", {}).get("decisions", ())
        )

    def running(self):
        works = (work["metadata"] for work in self.kube.list("ManifestWork", labels=f"{OWNER_LABEL}={self.name}.app"))
        return "".join(work["namespace"][-1] for work in works if "deletionTimestamp" not in work)

    def await_event(self, reason):
        def found():
            return next(
                (each["message"] for each in self.kube.list("Event", self.name) if each["reason"] == reason), None
            )

        return wait_for(found, f"the Event {reason}")


def test_a_work_waits_for_its_managed_cluster(sandbox, manager):
    restore = Restore(sandbox)
    restore.clusters("ab")
    restore.application("abc")
    wait_for(lambda: restore.selected() == "ab")
    wait_for(lambda: manager.metric("watchbill_work_removals_total", outcome="kept", cause="ClusterMissing"))
    restore.clusters("c")
    wait_for(lambda: restore.selected() == "abc")
    assert restore.running() == "abc"


def test_a_placement_waits_for_the_clusters_that_it_had_chosen(sandbox, manager):
    restore = Restore(sandbox)
    restore.clusters("abc")
    restore.application("cd", numberOfClusters=2)
    manager.wait_until_idle()
    assert (restore.selected(), restore.running()) == ("", "cd")
    assert CHOSEN_ANNOTATION in restore.await_event("WaitingForRestore")
    restore.clusters("d")
    wait_for(lambda: restore.selected() == "cd")
    manager.wait_until_idle()
    assert restore.running() == "cd"


def test_a_placement_fails_over_from_a_cluster_that_is_never_restored(sandbox, manager, request):
    request.addfinalizer(sandbox.clock.reset)
    restore = Restore(sandbox)
    restore.clusters("ab")
    restore.application("bz", numberOfClusters=2)
    restore.await_event("WaitingForRestore")
    sandbox.clock.advance(timedelta(minutes=11))
    wait_for(lambda: restore.selected() == "ab")
    manager.wait_until_idle()
    assert "z" in restore.running()
