"""A real process, while the cluster and the network around it misbehave."""

import base64

import pytest

from api.cluster import ManagedCluster
from api.machinery.crd import crd
from manager.sandbox import Refused, wait_for
from tests.support.clusters import prove_work
from tests.support.objects import cluster, config_map, taint_keys


def test_the_crds_may_come_late_go_and_come_again(sandbox):
    with sandbox.start_manager("managedcluster", wait=False) as replica:
        for _ in range(2):
            wait_for(lambda: "is not served" in replica.probe()[1])
            assert (replica.probe()[0], replica.probe("/healthz")) == (500, (200, "ok"))
            sandbox.install("managedcluster")
            stored = prove_work(sandbox)
            replica.wait_until_ready()
            sandbox.admin.delete(stored)
            wait_for(lambda: not sandbox.admin.list("ManagedCluster"))
            replica.wait_until_idle()
            sandbox.admin.delete(crd(ManagedCluster))
        wait_for(lambda: not sandbox.admin.find("CustomResourceDefinition", ManagedCluster.api.resource))
        assert replica.logs("error") == []


@pytest.fixture
def replica(sandbox, relay):
    sandbox.install("managedcluster")
    with sandbox.start_manager("managedcluster", port=relay.port) as started:
        prove_work(sandbox)
        yield started


def lists(replica):
    return replica.metric("watchbill_informer_lists_total", kind="ManagedCluster")


def test_when_every_connection_is_reset_work_goes_on_without_a_list(sandbox, relay, replica):
    relay.reset_connections()
    prove_work(sandbox)
    assert lists(replica) == 1


def test_when_every_connection_falls_silent_work_goes_on_without_a_list(sandbox, relay, replica):
    replica.wait_until_idle()
    relay.silence_connections()
    prove_work(sandbox)
    assert lists(replica) == 1


def test_when_the_api_server_is_killed_and_comes_back_work_goes_on(sandbox, replica):
    sandbox.apiserver.kill()
    wait_for(lambda: any("cannot reach the API server" in line["msg"] for line in replica.logs("error")))
    assert replica.probe("/healthz") == (200, "ok")
    sandbox.apiserver.start()
    sandbox.wait_until_ready()
    prove_work(sandbox)
    assert sum("cannot reach" in line["msg"] for line in replica.logs("error")) == 1


def test_an_object_that_does_not_fit_gets_an_event_and_the_others_are_served(sandbox, replica):
    loose = crd(ManagedCluster)
    spec = loose["spec"]["versions"][0]["schema"]["openAPIV3Schema"]["properties"]["spec"]
    spec["properties"]["leaseDurationSeconds"] = {"x-kubernetes-int-or-string": True}
    sandbox.admin.apply(loose)

    def store_it():
        try:
            return sandbox.admin.create(cluster("odd", leaseDurationSeconds="sixty"))
        except Refused:  # The new schema is not in force yet.
            return None

    odd = wait_for(store_it)
    for _ in range(2):  # Seen in a watch, and then in a list.
        prove_work(sandbox)
        event = wait_for(lambda: sandbox.admin.events(odd)[0])
        assert (event["type"], event["metadata"]["namespace"]) == ("Warning", "default")
        assert "leaseDurationSeconds" in event["message"]
        assert replica.metric("watchbill_informer_undecodable_objects") == 1
        sandbox.admin.delete(event)
        replica.restart()
    assert taint_keys(sandbox.admin.refresh(odd)) == []
    sandbox.admin.patch(odd, {"spec": {"leaseDurationSeconds": 60}})
    wait_for(lambda: taint_keys(sandbox.admin.refresh(odd)))


def test_unrelated_secrets_config_maps_and_pods_are_never_asked_for(sandbox, relay, replica):
    metadata = {"name": "unrelated", "namespace": "default"}
    sandbox.admin.create(config_map("unrelated", "default", text="x"))
    sandbox.admin.create({"kind": "Secret", "metadata": metadata, "data": {"a": base64.b64encode(b"x").decode()}})
    sandbox.admin.create({"kind": "Pod", "metadata": metadata, "spec": {"containers": [{"name": "a", "image": "a"}]}})
    prove_work(sandbox)
    asked = {request.path.partition("?")[0].rpartition("/")[2] for request in relay.requests if request.method == "GET"}
    assert "managedclusters" in asked
    assert not asked & {"secrets", "configmaps", "pods"}


def test_a_missing_permission_is_named_once_and_work_starts_when_it_is_granted(sandbox):
    sandbox.install("managedcluster")
    kubeconfig = sandbox.kubeconfig(user={"token": sandbox.token, "as": "newcomer"})
    with sandbox.run_manager(kubeconfig, "--controllers=managedcluster") as replica:
        wait_for(lambda: "cannot list managedclusters" in replica.probe()[1])
        wait_for(lambda: replica.metric("watchbill_informer_errors_total", kind="ManagedCluster") >= 3)
        (line,) = (line for line in replica.logs("error") if line["resource"] == ManagedCluster.api.resource)
        assert (line["verb"], line["namespace"], replica.probe()[0]) == ("list", "*", 500)
        assert "Traceback" not in replica.process.output()
        binding = {
            "kind": "ClusterRoleBinding",
            "metadata": {"name": "newcomer"},
            "roleRef": {"kind": "ClusterRole", "name": "cluster-admin"},
            "subjects": [{"kind": "User", "name": "newcomer"}],
        }
        sandbox.admin.create(binding)
        prove_work(sandbox)
        replica.wait_until_ready()
