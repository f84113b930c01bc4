"""One manager with its default settings, on a real API server with the real certificate signer."""

import base64
import json

import pytest
from cryptography.hazmat.primitives import serialization

from api.cluster import AVAILABLE, BY_LABELS, GROUP, HUB_ACCEPTED, SET_LABEL
from controllers.managedcluster.names import AGENT_PREFIX, NAME_LABEL, NAMESPACE_UID, PRIORITY, REGISTER_GROUP
from controllers.managedcluster.sets import AUTOUPDATE
from controllers.managedcluster.status import IN_SYNC, SILENT
from manager.sandbox import wait_for
from manager.sandbox.relay import Reply
from tests.controllers.managedcluster.hub import (
    HOLD,
    KEY,
    ROLE,
    accepted,
    agent_of,
    await_reason,
    binding_of,
    condition_of,
    lease_of,
    name_of,
    pem,
    rbac_of,
    refusal,
    release,
    renew,
    signing_request,
    work,
)
from tests.support.live import unique
from tests.support.objects import cluster, condition, taint_keys
from tests.support.rights import permit, rule

DENY = {"spec": {"hubAcceptsClient": False}}


@pytest.fixture(scope="module")
def replica(sandbox, network):
    sandbox.install("managedcluster")
    sandbox.start_controller_manager("csrsigning")
    with sandbox.start_manager("managedcluster", port=network.port) as started:
        yield started


@pytest.fixture
def kube(sandbox, network, replica):
    yield sandbox.admin
    network.intercept = lambda request: None
    assert replica.metric("controller_runtime_reconcile_panics_total") == 0


def refuse(network, method, path, *, body=b"", status=403, message="refused by the test"):
    reply = Reply(status, json.dumps({"message": message}).encode())
    network.intercept = lambda seen: (
        reply if seen.method == method and path in seen.path and body in seen.body else None
    )


def report_available(kube, stored):
    kube.patch(stored, [{"op": "add", "path": "/status/conditions/-", "value": condition(AVAILABLE, True)}], "status")


def is_terminating(obj):
    return "deletionTimestamp" in obj["metadata"]


def reconciles(replica, controller):
    return replica.metric("controller_runtime_reconcile_total", controller=controller)


# First, since it needs a hub with no other cluster.
def test_the_clean_up_of_a_cluster_that_vanishes_goes_on_to_the_end_even_after_a_restart(kube, replica):
    kube.ensure_namespace("bystander")
    untouched, stored = kube.create(work("kept", "bystander")), accepted(kube)
    first = kube.create(work("first", name_of(stored), finalizers=[HOLD]))
    last = kube.create(work("last", name_of(stored), annotations={PRIORITY: "9"}))
    kube.delete(stored)
    assert f"first ({HOLD})" in await_reason(kube, stored, "Deleting", "ResourceRemaining")["message"]
    replica.process.stop()
    release(kube, stored)
    replica.restart()
    wait_for(lambda: not kube.find("ClusterRole", f"{ROLE}work"))
    assert not is_terminating(kube.refresh(last))
    release(kube, first)
    wait_for(lambda: not rbac_of(kube, stored) and not kube.list("ManifestWork", name_of(stored)))
    assert kube.refresh(untouched) == untouched


def test_works_are_never_cached_and_are_watched_while_a_deleted_cluster_waits_for_them(kube, network, replica):
    def about_works():
        return [seen for seen in network.requests[began:] if seen.method == "GET" and "/manifestworks" in seen.path]

    began = len(network.requests)
    replica.restart()
    stored = accepted(kube)
    held = [kube.create(work(name, name_of(stored), finalizers=[HOLD])) for name in ("one", "two")]
    assert all(f"/namespaces/{name_of(stored)}/" in seen.path for seen in about_works())

    kube.delete(stored)
    await_reason(kube, stored, "Deleting", "ResourceRemaining")
    wait_for(lambda: any(seen.is_watch for seen in about_works()))
    replica.wait_until_idle()
    release(kube, held[0])
    wait_for(lambda: "1 left" in condition_of(kube.refresh(stored), "Deleting")["message"])
    release(kube, held[1])
    wait_for(lambda: not kube.find("ManagedCluster", name_of(stored)))
    assert all(seen.is_watch or "/namespaces/" in seen.path or "limit=1" in seen.path for seen in about_works())

    replica.wait_until_idle()
    began = len(network.requests)
    network.reset_watches("watch=true")
    accepted(kube)  # The other watches have resumed by now.
    assert not any(seen.is_watch for seen in about_works())


def test_an_agent_joins_and_renews_with_an_agents_permissions_and_reaches_no_other_cluster(
    sandbox, kube, replica, tmp_path
):
    other, verbs = accepted(kube), "create get list watch"
    rules = rule(verbs, "certificates.k8s.io", "certificatesigningrequests"), rule(verbs, GROUP, "managedclusters")
    bootstrap = permit(sandbox, "bootstrap", *rules)
    stored, csr = bootstrap.create(cluster("east")), bootstrap.create(signing_request("east"))
    wait_for(lambda: replica.metric("watchbill_csr_decisions_total", result="unauthorized"))
    assert (kube.refresh(csr), kube.events(csr)) == (csr, [])

    sandbox.kubectl("certificate", "approve", name_of(csr))
    kube.patch(stored, {"spec": {"hubAcceptsClient": True}})
    issued = base64.b64decode(wait_for(lambda: bootstrap.refresh(csr)["status"]["certificate"]))
    key = KEY.private_bytes(serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())
    (tmp_path / "agent.pem").write_bytes(issued + key)
    agent = sandbox.client(certificate=tmp_path / "agent.pem")
    wait_for(lambda: not refusal(renew, agent, stored), "the agent's first heartbeat")
    await_reason(agent, stored, IN_SYNC.type, IN_SYNC.reason)
    report_available(agent, stored)
    wait_for(lambda: not taint_keys(agent.refresh(stored)))

    for trespass in (
        lambda: agent.refresh(other),
        lambda: agent.list("ManagedCluster"),
        lambda: report_available(agent, other),
        lambda: agent.request("PUT", agent.path(other), other),
        lambda: lease_of(agent, other),
        lambda: agent.request("PUT", agent.path(lease := lease_of(kube, other)), lease),
        lambda: agent.list("ManifestWork", name_of(other)),
    ):
        assert refusal(trespass).startswith("403")

    theft = agent.create(signing_request(name_of(other), pem([AGENT_PREFIX + name_of(other)], agent_of("east"))))
    renewal = agent.create(signing_request("east"))
    wait_for(lambda: agent.refresh(renewal)["status"]["certificate"])
    wait_for(lambda: kube.events(theft))
    kube.patch(theft, {"metadata": {"labels": {"looked-at": "again"}}})
    replica.wait_until_idle()
    (event,) = kube.events(theft)
    assert (event["type"], event["reason"], event["count"]) == ("Warning", "RenewalNotApproved", 1)
    assert "common name" in event["message"]
    assert kube.refresh(theft)["status"] == {}
    results = ("approved", "malformed", "unauthorized")
    assert [replica.metric("watchbill_csr_decisions_total", result=result) for result in results] == [1, 1, 1]
    kube.delete(theft)


@pytest.mark.parametrize(
    "reply", [Reply(500), Reply(201, b'{"spec": {}, "status": {"allowed": true, "evaluationError": "half an answer"}}')]
)
def test_a_review_that_fails_is_retried_and_approves_nothing_meanwhile(sandbox, kube, network, replica, reply):
    name = name_of(accepted(kube))
    may_renew = rule("renew", REGISTER_GROUP, "managedclusters/clientcertificates")
    agent = permit(
        sandbox, agent_of(name), rule("create", "certificates.k8s.io", "certificatesigningrequests"), may_renew
    )
    network.intercept = lambda seen: reply if "subjectaccessreviews" in seen.path else None
    before, csr = reconciles(replica, "managedcluster-csr"), agent.create(signing_request(name))
    wait_for(lambda: reconciles(replica, "managedcluster-csr") >= before + 2)
    assert kube.refresh(csr) == csr
    network.intercept = lambda seen: None
    wait_for(lambda: condition_of(kube.refresh(csr), "Approved"))


def test_joining_costs_at_most_eight_writes_and_a_restart_none(sandbox, kube, replica):
    replica.wait_until_idle()
    before = len(sandbox.writes(replica))
    fleet = [kube.create(cluster(unique("fleet"), hubAcceptsClient=True)) for _ in range(30)]
    wait_for(lambda: all(lease_of(kube, stored) for stored in fleet))
    members = f"{len(kube.list('ManagedCluster'))} "
    for name in ("default", "global"):
        empty = kube.get("ManagedClusterSet", name)
        wait_for(lambda obj=empty: condition_of(kube.refresh(obj), "ClusterSetEmpty")["message"].startswith(members))
    replica.wait_until_idle()
    writes = sandbox.writes(replica)[before:]
    assert len(writes) <= 8 * len(fleet)
    own = [
        write["objectRef"].get("subresource") for write in writes if write["objectRef"].get("name") == name_of(fleet[0])
    ]
    assert own == [None, None, "status"]  # The cluster, its namespace, and its status.
    assert replica.metric("watchbill_managedclusters") == int(members)
    assert replica.metric("watchbill_managedclusters", accepted="true", available="unknown") >= len(fleet)
    assert replica.metric("watchbill_managedclusterset_members", set="global") == int(members)

    settled = len(sandbox.writes(replica, housekeeping=True))
    replica.restart().wait_until_idle()
    assert len(sandbox.writes(replica, housekeeping=True)) == settled


def test_a_join_makes_no_write_but_those_that_each_step_calls_for_and_wakes_no_bystander(sandbox, kube, replica):
    def writes():
        return sum(write["objectRef"]["resource"] != "managedclustersets" for write in sandbox.writes(replica))

    def costs(count, step):
        expected = writes() + count
        step()
        wait_for(lambda: writes() >= expected)
        replica.wait_until_idle()
        return writes() == expected

    replica.wait_until_idle()
    stored = cluster(unique("stepwise"))
    assert costs(1, lambda: kube.create(stored))
    bystanders = [f"managedcluster-{part}" for part in ("cleanup", "addons", "roles", "csr")]
    runs = [reconciles(replica, name) for name in bystanders]
    assert costs(7, lambda: kube.patch(stored, {"spec": {"hubAcceptsClient": True}}))
    assert costs(1, lambda: report_available(kube, stored))
    assert costs(1, lambda: renew(kube, stored))
    assert [reconciles(replica, name) for name in bystanders] == runs


def test_renewals_run_no_reconciles(kube, replica):
    stored = accepted(kube)
    renew(kube, stored)
    await_reason(kube, stored, IN_SYNC.type, IN_SYNC.reason)
    replica.wait_until_idle()
    before = reconciles(replica, "managedcluster-heartbeat")
    for _ in range(20):
        renew(kube, stored)
    replica.wait_until_idle()
    assert reconciles(replica, "managedcluster-heartbeat") - before < 10  # Other clusters' timers may fall due.


def test_an_all_digit_name_stays_a_string(kube):
    stored = accepted(kube, "12345")
    assert [obj["metadata"]["labels"][NAME_LABEL] for obj in rbac_of(kube, stored)] == ["12345"] * 4


def test_a_denial_shows_at_once_and_the_work_binding_goes_with_the_last_work(kube, replica):
    stored = accepted(kube)
    app = kube.create(work("app", name_of(stored)))
    kube.patch(stored, DENY)
    await_reason(kube, stored, HUB_ACCEPTED, "HubClusterAdminDenied")
    replica.wait_until_idle()
    role, _, work_binding = rbac_of(kube, stored)
    assert [(each["verbs"], each["resourceNames"]) for each in role["rules"]] == [
        (["get", "list", "watch"], [name_of(stored)])
    ]
    assert is_terminating(work_binding)
    kube.delete(app)
    wait_for(lambda: not binding_of(kube, stored, "work"))


def test_a_refused_binding_is_an_error_and_a_denial_then_revokes_what_was_granted(kube, network):
    refuse(network, "POST", "/rolebindings", body=b":work")
    stored = kube.create(cluster(unique("half"), hubAcceptsClient=True))
    assert await_reason(kube, stored, HUB_ACCEPTED, "Error")["message"] == "refused by the test"
    assert binding_of(kube, stored, "registration")
    kube.patch(stored, DENY)
    await_reason(kube, stored, HUB_ACCEPTED, "HubClusterAdminDenied")
    role, _ = rbac_of(kube, stored)
    assert len(role["rules"]) == 1


def test_a_denial_finds_bindings_that_lost_their_label_while_the_manager_was_away(kube, replica):
    stored = accepted(kube)
    replica.process.stop()
    for obj in rbac_of(kube, stored):
        kube.patch(obj, {"metadata": {"labels": None}})
    kube.patch(stored, DENY)
    replica.restart()
    wait_for(lambda: [len(obj.get("rules", ())) for obj in rbac_of(kube, stored)] == [1, 0])


def test_accepting_into_a_terminating_namespace_is_an_error(kube):
    kube.ensure_namespace("doomed")
    kube.delete(kube.get("Namespace", "doomed"))  # No namespace controller runs, so it stays so.
    stored = kube.create(cluster("doomed", hubAcceptsClient=True))
    assert "is being deleted" in await_reason(kube, stored, HUB_ACCEPTED, "Error")["message"]
    kube.delete(stored)
    wait_for(lambda: not kube.find("ManagedCluster", "doomed"))


def test_a_deleted_work_binding_is_replaced_though_works_remain(kube):
    stored = accepted(kube)
    kube.create(work("app", name_of(stored)))
    kube.delete(old := binding_of(kube, stored, "work"))
    wait_for(lambda: kube.refresh(old)["metadata"]["uid"] != old["metadata"]["uid"])
    assert not is_terminating(new := kube.refresh(old))
    assert new["metadata"]["annotations"][NAMESPACE_UID] == kube.get("Namespace", name_of(stored))["metadata"]["uid"]


def test_a_binding_to_another_role_is_replaced(kube):
    kube.ensure_namespace("rebound")
    metadata = {"name": f"{ROLE}rebound:work", "namespace": "rebound"}
    kube.create({"kind": "RoleBinding", "metadata": metadata, "roleRef": {"kind": "ClusterRole", "name": "admin"}})
    assert binding_of(kube, accepted(kube, "rebound"), "work")["roleRef"]["name"] == f"{ROLE}work"


def test_a_shortened_period_is_noticed_at_once_and_on_a_denied_cluster_too(kube):
    stored = accepted(kube)
    report_available(kube, stored)
    kube.patch(stored, DENY)
    renew(kube, stored)
    await_reason(kube, stored, IN_SYNC.type, IN_SYNC.reason)
    kube.patch(stored, {"spec": {"leaseDurationSeconds": 1}})
    await_reason(kube, stored, AVAILABLE, SILENT.reason)
    (event,) = wait_for(lambda: kube.events(stored))
    assert (event["reason"], event["action"]) == ("AvailableUnknown", "AvailableUnknown")
    assert event["metadata"]["namespace"] == event["involvedObject"]["namespace"] == name_of(stored)


def test_a_lease_that_loses_its_label_and_its_time_is_relabelled_and_expires(kube):
    stored = accepted(kube, leaseDurationSeconds=1)
    lease = kube.patch(lease_of(kube, stored), {"metadata": {"labels": None}, "spec": {"renewTime": None}})
    await_reason(kube, stored, AVAILABLE, SILENT.reason)
    wait_for(lambda: kube.refresh(lease)["metadata"]["labels"] == {NAME_LABEL: name_of(stored)})
    assert "renewTime" not in kube.refresh(lease)["spec"]


def test_a_refused_delete_shows_in_the_condition_and_is_retried(kube, network):
    stored = accepted(kube)
    kube.create(work("app", name_of(stored)))
    refuse(network, "DELETE", "/manifestworks/")
    kube.delete(stored)
    assert await_reason(kube, stored, "Deleting", "DeletingError")["message"] == "refused by the test"
    network.intercept = lambda seen: None
    wait_for(lambda: not kube.find("ManagedCluster", name_of(stored)))
    assert rbac_of(kube, stored) == []


def test_a_kind_that_cannot_be_listed_shows_in_the_condition_and_keeps_no_permissions_alive(kube, network, replica):
    stored = accepted(kube)
    app = kube.create(work("app", name_of(stored)))
    replica.process.stop()
    refuse(network, "GET", "/managedclusteraddons")
    replica.process.start()
    kube.delete(stored)
    assert await_reason(kube, stored, "Deleting", "DeletingError")["message"] == "refused by the test"
    assert [is_terminating(obj) for obj in rbac_of(kube, stored)] == [True]  # The work binding.
    assert not is_terminating(kube.refresh(app))
    network.intercept = lambda seen: None
    wait_for(lambda: not kube.find("ManagedCluster", name_of(stored)))


def test_an_invalid_selector_harms_no_other_set_and_the_agents_conditions_survive_changes(kube):
    def add_set(name, selector):
        spec = {"clusterSelector": {"selectorType": BY_LABELS, "labelSelector": selector}}
        spec["managedNamespaces"] = [{"name": "web"}]
        return kube.create({"kind": "ManagedClusterSet", "metadata": {"name": name}, "spec": spec})

    broken = add_set("broken", {"matchExpressions": [{"key": "zone", "operator": "NotIn"}]})
    sound = add_set("sound", {"matchLabels": {"zone": "a"}})
    assert "needs values" in await_reason(kube, broken, "ClusterSetEmpty", "InvalidSelector")["message"]
    stored = kube.create(cluster("member", labels={"zone": "a"}))
    await_reason(kube, sound, "ClusterSetEmpty", "ClustersSelected")
    (entry,) = wait_for(lambda: kube.refresh(stored)["status"]["managedNamespaces"])
    entry["conditions"] = [condition("NamespaceAvailable", True)]
    kube.set_status(stored, {"managedNamespaces": [entry]})
    kube.patch(stored, {"metadata": {"labels": {SET_LABEL: "other"}}})
    kube.patch(sound, {"spec": {"managedNamespaces": [{"name": "web"}, {"name": "db"}]}})
    desired = [{"clusterSet": "sound", "name": "db"}, entry]
    wait_for(lambda: kube.refresh(stored)["status"]["managedNamespaces"] == desired)


def test_a_built_in_set_that_opts_out_keeps_its_selector(kube):
    narrowed = {"clusterSelector": {"labelSelector": {"matchLabels": {"zone": "nowhere"}}}}
    everything = kube.get("ManagedClusterSet", "global")
    kube.patch(everything, {"metadata": {"annotations": {AUTOUPDATE: "false"}}, "spec": narrowed})
    await_reason(kube, everything, "ClusterSetEmpty", "NoClusterMatched")
    kube.patch(everything, {"metadata": {"annotations": None}})
    wait_for(lambda: kube.refresh(everything)["spec"] == everything["spec"])


def test_a_time_that_is_set_keeps_its_spelling_and_the_others_are_stamped(kube):
    old = {"key": "old", "effect": "NoSelect", "timeAdded": "2020-01-01T01:00:00.5+01:00"}
    stored = kube.create(cluster("stamped", taints=[old, {"key": "new", "effect": "NoSelect", "timeAdded": None}]))
    wait_for(lambda: taint_keys(kube.refresh(stored)) == ["old", "new", "unreachable"])
    taints = kube.refresh(stored)["spec"]["taints"]
    assert taints[0] == old
    assert taints[1]["timeAdded"] == taints[2]["timeAdded"]
    kube.set_status(stored, {"conditions": [condition(AVAILABLE, True)]})
    wait_for(lambda: kube.refresh(stored)["spec"]["taints"] == taints[:2])


def test_a_cluster_that_is_being_deleted_keeps_its_taints(kube, replica):
    leaving = cluster("leaving")
    leaving["metadata"]["finalizers"] = [HOLD]
    stored = kube.create(leaving)
    wait_for(lambda: taint_keys(kube.refresh(stored)))
    kube.delete(stored)
    kube.set_status(stored, {"conditions": [condition(AVAILABLE, False)]})
    wait_for(lambda: kube.refresh(stored)["metadata"]["finalizers"] == [HOLD])
    replica.wait_until_idle()
    assert taint_keys(kube.refresh(stored)) == ["unreachable"]


def test_while_the_old_webhook_refuses_a_time_the_taint_is_written_without_one(kube, network):
    refuse(network, "PATCH", "/managedclusters/", body=b"timeAdded", status=400, message="cannot set TimeAdded")
    stored = kube.create(cluster("migrating"))
    wait_for(lambda: taint_keys(kube.refresh(stored)) == ["unreachable"])
