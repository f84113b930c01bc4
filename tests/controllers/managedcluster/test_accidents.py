"""Outages, restores and careless syncs, on a real API server."""

import pytest

from api.cluster import AVAILABLE, HUB_ACCEPTED
from controllers.managedcluster.names import ACCESS_FINALIZER
from controllers.managedcluster.status import HELD, SILENT
from manager.sandbox import wait_for
from tests.controllers.managedcluster.hub import (
    ROLE,
    accepted,
    await_reason,
    binding_of,
    condition_of,
    name_of,
    rbac_of,
    release,
    renew,
    work,
)
from tests.support.live import unique
from tests.support.objects import cluster, condition


@pytest.fixture(scope="module")
def replica(sandbox, network):
    sandbox.install("managedcluster")
    with sandbox.start_manager("managedcluster", port=network.port) as started:
        yield started


@pytest.fixture
def kube(sandbox, network, replica):
    yield sandbox.admin
    network.holding_watches = False
    assert replica.metric("controller_runtime_reconcile_panics_total") == 0


def effects(kube, stored):
    return [taint["effect"] for taint in kube.refresh(stored)["spec"].get("taints", ())]


def report_available(kube, stored):
    renew(kube, stored)
    conditions = [condition(HUB_ACCEPTED, True, "HubClusterAdminAccepted"), condition(AVAILABLE, True)]
    kube.set_status(stored, {"conditions": conditions})
    wait_for(lambda: not effects(kube, stored))
    return stored


def set_period(kube, stored, seconds):
    kube.patch(stored, {"spec": {"leaseDurationSeconds": seconds}})


# First, since it needs a hub with no other cluster.
def test_a_mass_silence_is_held_across_a_restart_and_a_straggler_is_given_up_after_it(kube, replica):
    *others, straggler = fleet = [report_available(kube, accepted(kube)) for _ in range(3)]
    replica.process.stop()
    for stored in fleet:
        set_period(kube, stored, 1)
    replica.restart()
    wait_for(lambda: [effects(kube, stored) for stored in fleet] == [["NoSelectIfNew"]] * 3)
    assert wait_for(lambda: kube.events(straggler))[0]["message"] == HELD.message
    assert replica.metric("watchbill_silent_clusters_total", cause="MassSilence") == 3

    replica.restart()
    wait_for(lambda: replica.metric("watchbill_mass_silence"))
    assert replica.metric("watchbill_managedclusters_overdue") == 3
    for stored in others:
        set_period(kube, stored, 3600)
        report_available(kube, stored)
    wait_for(lambda: effects(kube, straggler) == ["NoSelect"])
    wait_for(lambda: "EvictionHoldEnded" in [event["reason"] for event in kube.events(straggler)])
    (line,) = (line for line in replica.logs() if line.get("cause") == "StillSilent")
    assert line["cluster"] == name_of(straggler)
    assert replica.metric("watchbill_mass_silence") == 0


def test_a_watch_that_stalls_does_not_make_a_live_cluster_unknown(kube, network, replica):
    stored = report_available(kube, accepted(kube))
    replica.wait_until_idle()
    network.holding_only, network.holding_watches = "/leases?", True
    path = kube.path(renew(kube, stored))
    set_period(kube, stored, 1)
    wait_for(lambda: sum(seen.method == "GET" and seen.path == path for seen in network.requests) >= 2)
    assert condition_of(kube.refresh(stored), AVAILABLE)["status"] == "True"


def test_a_restored_cluster_is_held_for_a_grace_and_a_new_one_is_not(kube):
    kube.ensure_namespace("stripped")
    kube.create(work("app", "stripped"))
    backed_up = cluster("finalized", hubAcceptsClient=True)
    backed_up["metadata"]["finalizers"] = [ACCESS_FINALIZER]
    new, finalized = accepted(kube), kube.create(backed_up)
    stripped = accepted(kube, "stripped")
    assert (effects(kube, new), effects(kube, stripped)) == (["NoSelect"], ["NoSelectIfNew"])
    await_reason(kube, finalized, HUB_ACCEPTED, "HubClusterAdminAccepted")
    assert effects(kube, finalized) == ["NoSelectIfNew"]
    report_available(kube, stripped)
    set_period(kube, finalized, 1)
    await_reason(kube, finalized, AVAILABLE, SILENT.reason)
    wait_for(lambda: effects(kube, finalized) == ["NoSelect"])


def restore_without_the_cluster(kube, model):
    """Gives a new name a work, and then copies of the model's work binding and namespace."""
    name, binding = unique("restored"), binding_of(kube, model, "work")
    labels = dict.fromkeys(binding["metadata"]["labels"], name)
    kube.create({"kind": "Namespace", "metadata": {"name": name, "labels": labels}})
    app = kube.create(work("app", name))
    kept = {field: binding["metadata"][field] for field in ("annotations", "finalizers")}
    names = {"name": name_of(binding).replace(name_of(model), name), "namespace": name, "labels": labels}
    return app, kube.create(binding | {"metadata": kept | names})


def test_works_that_are_restored_before_their_cluster_stay_until_someone_deletes_the_binding(kube, replica):
    app, binding = restore_without_the_cluster(kube, accepted(kube))
    name = app["metadata"]["namespace"]
    [event] = wait_for(lambda: [each for each in kube.list("Event", name) if each["reason"] == "ClusterMissing"])
    assert event["involvedObject"]["uid"] == binding["metadata"]["uid"]
    replica.wait_until_idle()
    assert kube.refresh(app) == app
    assert [line.get("cause") for line in replica.logs("warning") if line.get("cluster") == name] == ["ClusterMissing"]
    kube.delete(binding)
    wait_for(lambda: not kube.list("ManifestWork", app["metadata"]["namespace"]))


def test_a_restored_work_binding_that_the_cache_lacks_is_not_made_the_sign_of_a_deletion(kube, network, replica):
    model = accepted(kube)
    replica.wait_until_idle()
    network.holding_only, network.holding_watches = "/rolebindings?", True
    app, binding = restore_without_the_cluster(kube, model)
    kube.delete(app)
    metadata = {"name": ROLE + app["metadata"]["namespace"], "labels": binding["metadata"]["labels"]}
    kube.create({"kind": "ClusterRole", "metadata": metadata})
    wait_for(lambda: not kube.find("ClusterRole", metadata["name"]))
    replica.wait_until_idle()
    assert kube.refresh(binding) == binding
    network.holding_watches = False
    wait_for(lambda: not kube.list("RoleBinding", app["metadata"]["namespace"]))


def test_a_cluster_that_is_deleted_by_force_while_no_manager_runs_still_loses_its_works(kube, replica):
    stored = accepted(kube)
    kube.create(work("app", name_of(stored)))
    replica.process.stop()
    release(kube, stored)
    kube.delete(stored)
    replica.restart()
    wait_for(lambda: not rbac_of(kube, stored) and not kube.list("ManifestWork", name_of(stored)))
    wait_for(lambda: replica.metric("watchbill_swept_works_total") == 1)


def test_a_taint_that_is_sent_again_without_its_time_gets_it_back(kube):
    taint = {"key": "upkeep", "effect": "NoSelect"}
    stored = kube.create(cluster(unique("synced"), taints=[taint | {"timeAdded": "2020-01-01T00:00:00Z"}]))
    wait_for(lambda: len(effects(kube, stored)) == 2)
    kube.patch(stored, {"spec": {"taints": [taint]}})
    assert wait_for(lambda: kube.refresh(stored)["spec"]["taints"][0]["timeAdded"]) == "2020-01-01T00:00:00Z"
