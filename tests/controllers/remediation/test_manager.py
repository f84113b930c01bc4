"""The manager as a process, with only its declared RBAC permissions, on the real API server. No agent runs."""

import base64
import signal
from datetime import UTC, datetime, timedelta

import pytest

from api.machinery.times import format_micro_time, format_time, parse_time
from api.remediation import CONFIG_NAME, Phase
from controllers.remediation import names
from controllers.remediation.names import DAEMONSET_NAME
from controllers.remediation.taints import FENCE, OUT_OF_SERVICE
from manager.sandbox import Refused, wait_for
from manager.sandbox.relay import Reply
from tests.support.live import unique

NAMESPACE = "agents"
DENIED = Reply(403, b'{"reason": "Forbidden", "message": "denied by a webhook"}')


@pytest.fixture(scope="module")
def manager(sandbox, network):
    sandbox.install("remediation")
    env = {"REMEDIATION_NAMESPACE": NAMESPACE, "WATCHBILL_IMAGE": "example.test/watchbill:7"}
    with sandbox.start_manager("remediation", env=env, port=network.port) as replica:
        wait_for(lambda: sandbox.admin.get("DaemonSet", DAEMONSET_NAME, NAMESPACE))
        yield replica


@pytest.fixture
def kube(sandbox, manager, network):
    yield sandbox.admin
    network.intercept = lambda _: None


class SickNode:
    """Without `ready` it has never had a kubelet, and is released at its deadline."""

    def __init__(self, kube, *, ready=None, labels=None):
        self.kube, self.name = kube, unique("node")
        annotations = {names.REBOOT_CAPABLE_ANNOTATION: "true"}
        metadata = {"name": self.name, "labels": labels or {}, "annotations": annotations}
        status = {"nodeInfo": {"bootID": "first"}, "conditions": [{"type": "Ready", "status": ready}] if ready else []}
        self.node = kube.create({"kind": "Node", "metadata": metadata, "status": status})
        self.add_pod("agent", NAMESPACE, labels=names.AGENT_LABELS)
        self.workload = self.add_pod("db", "default")

    def add_pod(self, prefix, namespace, **metadata):
        metadata |= {"name": f"{prefix}-{self.name}", "namespace": namespace}
        spec = {"nodeName": self.name, "containers": [{"name": "main", "image": "none"}]}
        return self.kube.create({"kind": "Pod", "metadata": metadata, "spec": spec, "status": {"phase": "Running"}})

    def remediate(self, strategy="ResourceDeletion", **metadata):
        metadata = {"name": self.name, "namespace": "default"} | metadata
        spec = {"remediationStrategy": strategy}
        self.remediation = self.kube.create({"kind": "SelfNodeRemediation", "metadata": metadata, "spec": spec})
        return self

    def status(self):
        return self.kube.refresh(self.remediation)["status"]

    def reach(self, phase):
        wait_for(lambda: self.status()["phase"] == phase, phase)
        return self

    def move_deadline(self, seconds):
        deadline = format_time(datetime.now(UTC) + timedelta(seconds=seconds))
        self.kube.set_status(self.remediation, {"timeAssumedRebooted": deadline})
        return parse_time(deadline)

    def taints(self):
        return [taint["key"] for taint in self.kube.refresh(self.node)["spec"].get("taints", ())]

    def pods(self):
        pods = self.kube.list("Pod", fields=f"spec.nodeName={self.name}")
        return [pod["metadata"]["name"].removesuffix(f"-{self.name}") for pod in pods]

    def await_recovery(self):
        wait_for(lambda: not self.kube.find("SelfNodeRemediation", self.remediation["metadata"]["name"], "default"))


def reasons(kube, obj):
    return [event["reason"] for event in kube.events(obj)]


def released_at(sandbox, manager, node):
    """When the API server received the first delete of the node's workload."""
    name = node.workload["metadata"]["name"]
    deletes = wait_for(lambda: [each for each in sandbox.writes(manager) if each["objectRef"].get("name") == name])
    return parse_time(deletes[0]["requestReceivedTimestamp"])


def test_the_manager_is_killed_in_each_phase_and_the_next_finishes_no_earlier_than_the_deadline(
    sandbox, kube, manager, network
):
    claimed, waiting, deleted, releasing, finished = nodes = [SickNode(kube) for _ in range(5)]
    network.intercept = lambda seen: (
        DENIED if seen.method == "PATCH" and f"/nodes/{claimed.name}?" in seen.path else None
    )
    for node in nodes:
        node.remediate("OutOfServiceTaint" if node is releasing else "ResourceDeletion")
    wait_for(lambda: "denied" in claimed.status()["lastError"])
    for node in (releasing, finished):
        node.reach(Phase.PRE_REBOOT_COMPLETED).move_deadline(-1)
    wait_for(lambda: OUT_OF_SERVICE.key in releasing.taints())
    finished.reach(Phase.FENCING_COMPLETED)
    stored = waiting.reach(Phase.PRE_REBOOT_COMPLETED).status()["timeAssumedRebooted"]
    deleted.reach(Phase.PRE_REBOOT_COMPLETED)

    manager.process.kill()
    network.intercept = lambda _: None
    kube.delete(releasing.workload, gracePeriodSeconds=0)
    kube.delete(finished.remediation)
    kube.delete(deleted.remediation)
    restarted = datetime.now(UTC)
    manager.process.start()

    fresh = claimed.reach(Phase.PRE_REBOOT_COMPLETED).status()["timeAssumedRebooted"]
    assert parse_time(fresh) - restarted >= timedelta(seconds=180)
    assert releasing.reach(Phase.FENCING_COMPLETED).taints() == [FENCE.key]
    finished.await_recovery()
    assert finished.taints() == []
    assert waiting.status()["timeAssumedRebooted"] == stored
    deadlines = {node: node.move_deadline(3) for node in (claimed, waiting, deleted)}
    deleted.await_recovery()
    for node, deadline in deadlines.items():
        assert released_at(sandbox, manager, node) >= deadline
    assert deleted.taints() == []
    wait_for(lambda: manager.metric("watchbill_remediations", phase=Phase.FENCING_COMPLETED) >= 3)
    wait_for(lambda: manager.metric("watchbill_remediation_release_seconds_count") == 4)


def test_a_taint_that_someone_adds_between_our_read_and_our_write_is_kept(kube, network):
    node, theirs = SickNode(kube), [{"key": "theirs", "effect": "NoSchedule"}]

    def edit_first(seen):
        if seen.method == "PATCH" and f"/nodes/{node.name}?" in seen.path and not node.taints():
            kube.patch(node.node, {"spec": {"taints": theirs}})

    network.intercept = edit_first
    assert node.remediate().reach(Phase.PRE_REBOOT_COMPLETED).taints() == ["theirs", FENCE.key]


def test_the_last_of_two_remediations_lifts_the_fence(kube):
    node = SickNode(kube)
    first = node.remediate().reach(Phase.PRE_REBOOT_COMPLETED).remediation
    node.remediate(name=unique("second"), annotations={names.NODE_NAME_ANNOTATION: node.name})
    second = node.reach(Phase.PRE_REBOOT_COMPLETED).remediation
    for node.remediation, taints in ((first, [FENCE.key]), (second, [])):
        kube.patch(node.remediation, {"metadata": {"annotations": {names.TIMED_OUT_ANNOTATION: ""}}})
        kube.delete(node.remediation)
        node.await_recovery()
        assert node.taints() == taints


def test_a_node_is_recovered_even_if_the_machine_that_named_it_is_gone(kube):
    schema = {"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": True}}
    version = {"name": "v1beta1", "served": True, "storage": True, "schema": schema}
    spec = {"group": "machine.openshift.io", "scope": "Namespaced", "names": {"kind": "Machine", "plural": "machines"}}
    definition = {"apiVersion": "apiextensions.k8s.io/v1", "kind": "CustomResourceDefinition"}
    kube.apply(
        definition | {"metadata": {"name": "machines.machine.openshift.io"}, "spec": spec | {"versions": [version]}}
    )
    machine = kube.create({"kind": "Machine", "metadata": {"name": "machine", "namespace": "default"}})
    owner = {
        "apiVersion": machine["apiVersion"],
        "kind": "Machine",
        "name": "machine",
        "uid": machine["metadata"]["uid"],
    }
    node = SickNode(kube).remediate(name="machine", ownerReferences=[owner])
    wait_for(lambda: "nodeRef" in node.status()["lastError"])
    kube.patch(machine, {"status": {"nodeRef": {"name": node.name}}})
    assert node.reach(Phase.PRE_REBOOT_COMPLETED).taints() == [FENCE.key]
    kube.delete(machine)
    wait_for(lambda: "Machine is gone" in node.status()["lastError"])
    kube.delete(node.remediation)
    node.await_recovery()
    assert (node.taints(), node.pods()) == ([], ["agent", "db"])


def test_a_release_is_held_while_the_node_runs_under_the_same_boot_id(kube, manager):
    node = SickNode(kube)
    spec = {"renewTime": format_micro_time(datetime.now(UTC)), "leaseDurationSeconds": 400}
    kube.create({"kind": "Lease", "metadata": {"name": node.name, "namespace": "kube-node-lease"}, "spec": spec})
    node.remediate().reach(Phase.PRE_REBOOT_COMPLETED).move_deadline(-1)
    wait_for(lambda: "has not rebooted" in node.status()["lastError"])
    wait_for(lambda: manager.metric("watchbill_remediation_held_releases") == 1)
    wait_for(lambda: "ReleaseHeld" in reasons(kube, node.remediation))
    assert node.pods() == ["agent", "db"]
    kube.set_status(node.node, {"nodeInfo": {"bootID": "second"}})
    assert wait_for(lambda: kube.refresh(node.workload)["metadata"]["deletionGracePeriodSeconds"]) == 30
    assert (node.taints(), node.pods()) == ([FENCE.key], ["agent", "db"])
    wait_for(lambda: manager.metric("watchbill_remediation_held_releases") == 0)
    kube.delete(node.workload, gracePeriodSeconds=0)
    assert node.reach(Phase.FENCING_COMPLETED).pods() == ["agent"]


def test_live_nodes_take_turns_and_others_do_not_wait(kube):
    def rebooting(nodes):
        wait_for(lambda: all({"phase", "lastError"} & node.status().keys() for node in nodes))
        return [node for node in nodes if "phase" in node.status()]

    control_plane = [SickNode(kube, ready="True", labels={names.CONTROL_PLANE_LABELS[1]: ""}) for _ in range(3)]
    workers = [SickNode(kube, ready="True") for _ in range(11)]
    dead = [SickNode(kube, ready="Unknown", labels=labels) for labels in ({}, {names.CONTROL_PLANE_LABELS[0]: ""})]
    for node in control_plane + workers[:4] + dead:
        node.remediate()
    [first] = rebooting(control_plane)
    assert (len(rebooting(workers[:4])), rebooting(dead)) == (2, dead)
    assert [node.taints() for node in control_plane if node is not first] == [[], []]

    kube.set_status(first.node, {"conditions": [{"type": "Ready", "status": "Unknown"}]})  # It is rebooting.
    late = SickNode(kube, ready="True", labels={names.CONTROL_PLANE_LABELS[1]: ""}).remediate()
    assert first.name in wait_for(lambda: late.status()["lastError"])
    kube.delete(late.remediation)
    kube.set_status(first.node, {"nodeInfo": {"bootID": "second"}, "conditions": [{"type": "Ready", "status": "True"}]})
    [second] = wait_for(lambda: [node for node in rebooting(control_plane) if node is not first])
    kube.patch(second.remediation, {"metadata": {"annotations": {names.TIMED_OUT_ANNOTATION: ""}}})
    wait_for(lambda: len(rebooting(control_plane)) == 3)
    for node in control_plane + workers + dead:
        kube.delete(node.node)


def test_a_pod_that_cannot_be_deleted_is_reported_and_does_not_keep_the_others(kube, network):
    node = SickNode(kube)
    node.add_pod("lingering", "default", finalizers=["example.test/hold"])
    network.intercept = lambda seen: DENIED if seen.method == "DELETE" and "/agent-" in seen.path else None
    node.remediate().reach(Phase.PRE_REBOOT_COMPLETED).move_deadline(-1)
    wait_for(lambda: "denied" in node.status()["lastError"])
    assert (node.status()["phase"], node.pods()) == (Phase.REBOOT_COMPLETED, ["agent", "lingering"])
    network.intercept = lambda _: None
    assert "lastError" not in node.reach(Phase.FENCING_COMPLETED).status()
    assert node.pods() == ["lingering"]


def test_a_node_name_that_is_no_name_is_not_found(kube):
    node = SickNode(kube).remediate(annotations={names.NODE_NAME_ANNOTATION: "../secrets"})
    assert wait_for(lambda: node.status()["lastError"]) == 'Node "../secrets" is not found'


def test_nodes_that_cannot_reboot_are_counted(kube, manager):
    node = SickNode(kube)
    manager.wait_until_idle()
    before = manager.metric("watchbill_remediation_incapable_nodes")
    kube.patch(node.node, {"metadata": {"annotations": {names.REBOOT_CAPABLE_ANNOTATION: "false"}}})
    wait_for(lambda: manager.metric("watchbill_remediation_incapable_nodes") == before + 1)


def agent_pod(kube):
    return kube.get("DaemonSet", DAEMONSET_NAME, NAMESPACE)["spec"]["template"]


def test_a_config_without_a_spec_means_the_defaults_and_then_nothing_is_written(sandbox, kube, manager):
    config = kube.get("SelfNodeRemediationConfig", CONFIG_NAME, NAMESPACE)
    requirement = {"key": "cores", "operator": "Gt", "values": ["4"]}
    kube.patch(config, {"spec": {"hostPort": 4000, "customDsNodeSelectorRequirements": [requirement]}})
    wait_for(lambda: agent_pod(kube)["spec"]["containers"][0]["ports"][0]["containerPort"] == 4000)
    kube.patch(config, {"spec": None})
    wait_for(lambda: agent_pod(kube)["spec"]["containers"][0]["ports"][0]["containerPort"] == 30001)
    assert agent_pod(kube)["spec"]["containers"][0]["image"] == "example.test/watchbill:7"
    manager.wait_until_idle()
    before = len(sandbox.writes(manager))
    manager.restart().wait_until_idle()
    written = {write["objectRef"]["resource"] for write in sandbox.writes(manager)[before:]}
    assert written <= {"selfnoderemediations", "pods"}  # The deadlines of earlier tests may fall due.


def test_a_daemonset_that_the_server_refuses_draws_a_warning_and_is_tried_again(kube, network):
    refusal = Reply(422, b'{"reason": "Invalid", "message": "denied by a policy"}')
    network.intercept = lambda seen: refusal if seen.method == "POST" and "/daemonsets" in seen.path else None
    kube.delete(kube.get("DaemonSet", DAEMONSET_NAME, NAMESPACE))
    config = kube.get("SelfNodeRemediationConfig", CONFIG_NAME, NAMESPACE)
    wait_for(lambda: "RequestRefused" in reasons(kube, config))
    network.intercept = lambda _: None
    assert wait_for(lambda: agent_pod(kube))["spec"]["containers"][0]["readinessProbe"]["httpGet"]["port"] == 8081


def test_a_daemonset_of_an_older_revision_is_replaced(kube):
    old = kube.get("DaemonSet", DAEMONSET_NAME, NAMESPACE)
    kube.patch(old, {"metadata": {"annotations": {"snr.medik8s.io/force-deletion-revision": None}}})
    wait_for(lambda: kube.refresh(old)["metadata"]["uid"] != old["metadata"]["uid"])


def test_a_secret_is_never_changed_whatever_it_holds_and_a_new_one_restarts_the_agents(kube, manager):
    secret, before = kube.get("Secret", names.SECRET_NAME, NAMESPACE), agent_pod(kube)
    manager.process.signal(signal.SIGSTOP)
    kube.delete(secret)
    data = {"caPem": base64.b64encode(b"nonsense").decode()}
    broken = kube.create(
        {"kind": "Secret", "metadata": {"name": names.SECRET_NAME, "namespace": NAMESPACE}, "data": data}
    )
    manager.process.signal(signal.SIGCONT)
    config = kube.get("SelfNodeRemediationConfig", CONFIG_NAME, NAMESPACE)
    wait_for(lambda: "CertificatesUnreadable" in reasons(kube, config) and agent_pod(kube) != before)
    assert kube.refresh(broken) == broken
    kube.delete(broken)
    wait_for(lambda: kube.refresh(secret)["data"]["keyPem"] != secret["data"]["keyPem"])


def test_the_agents_account_can_read_its_secret_and_cannot_release_anything(sandbox, kube):
    agent, node = sandbox.client(sandbox.token_for(names.AGENT_ACCOUNT, NAMESPACE)), SickNode(kube).remediate()
    assert agent.get("Secret", names.SECRET_NAME, NAMESPACE)["immutable"]
    assert agent.list("SelfNodeRemediation")
    for overreach in (
        lambda: agent.list("Secret", NAMESPACE),
        lambda: agent.delete(node.workload),
        lambda: agent.set_status(node.remediation, {"phase": Phase.REBOOT_COMPLETED}),
    ):
        with pytest.raises(Refused, match="403"):
            overreach()
    assert kube.list("ClusterRole", labels="rbac.ext-remediation/aggregate-to-ext-remediation=true")
