"""Agents that really reset their machines. The tests are in the order that takes the fewest boots."""

from datetime import timedelta

import pytest

from tests.e2e.cluster import SOFTDOG_SECONDS, WATCHDOG_SECONDS, eventually
from tests.e2e.remediation import AGENTS, Remediations, deadline_of, ground_of, now, said

_SOFTWARE_REBOOT_SECONDS = 30


@pytest.fixture(scope="module")
def remediations(cluster, beta):
    remediations = Remediations(cluster)
    # An emulated agent that is slow to reach the API server would fail its readiness probe, and so hold a release.
    remediations.configure(apiCheckInterval="8s", apiServerTimeout="15s", peerRequestTimeout="20s")
    yield remediations
    cluster.admin.delete(remediations.config())  # And with it the agents, which later tests do not need.


def armed(node):
    return node.run("cat /sys/class/watchdog/watchdog0/state") == "active"


def next_reset(node, known):
    return eventually(lambda: node.resets()[len(known)], f"{node.name} to be reset")


def outlive_a_starved_watchdog(node):
    """Returns when the node's own clock is past the moment at which either kind of reboot would have come."""

    def uptime():
        return float(node.run("cut -d' ' -f1 /proc/uptime"))

    later = uptime() + max(WATCHDOG_SECONDS, _SOFTWARE_REBOOT_SECONDS) + 5
    eventually(lambda: uptime() > later, f"{node.name} to stay up", timeout=90, interval=3)


def release_of(cluster, pod):
    """When the Pod was first seen to be on its way out."""

    def going():
        found = cluster.admin.find("Pod", pod["metadata"]["name"], "default")
        return (not found or "deletionTimestamp" in found["metadata"]) and now()

    return eventually(going, "the workload's release")


def test_each_agent_arms_the_watchdog_and_reports_its_true_timeout(cluster, remediations):
    for node in cluster.nodes.values():
        assert armed(node)
        remediations.expect_promise(node, capable=True, timeout=WATCHDOG_SECONDS)
    remediations.expect_peers()


def test_a_stopped_agent_disarms_and_a_dry_run_reboots_nothing(cluster, beta, remediations):
    resets, admin = beta.resets(), cluster.admin
    remediations.exclude(beta, True)
    eventually(lambda: not cluster.pods(AGENTS, beta), "the agent to be stopped")
    assert not armed(beta)

    spec = remediations.daemon_set()["spec"]["template"]["spec"] | {"nodeName": beta.name, "affinity": None}
    spec["containers"][0]["args"] = ["--dry-run"]
    pod = admin.create({"kind": "Pod", "metadata": {"name": "rehearsal", "namespace": cluster.namespace}, "spec": spec})
    eventually(lambda: said(beta, pod, "answering peers"), "the dry run to start", interval=3)
    remediations.expect_promise(beta, capable=False, timeout=0)
    remediation = remediations.create(beta)
    admin.set_status(remediation, {"phase": "Pre-Reboot-Completed"})  # No manager would give this node its cue.
    eventually(lambda: said(beta, pod, "this node should reboot, but cannot"), "the dry run to get its cue")
    outlive_a_starved_watchdog(beta)
    assert not armed(beta)
    assert beta.resets() == resets

    remediations.give_up(remediation)
    admin.delete(pod)
    eventually(lambda: not admin.find("Pod", "rehearsal", cluster.namespace), "the dry run to end")
    remediations.exclude(beta, False)
    remediations.agent(beta)
    remediations.expect_promise(beta, capable=True, timeout=WATCHDOG_SECONDS)


def test_when_the_api_server_is_stopped_for_both_neither_resets(cluster, remediations):
    remediations.expect_peers()
    agents = {node: remediations.agent(node) for node in cluster.nodes.values()}
    resets = {node: node.resets() for node in agents}
    cluster.apiserver.kill()
    for node, pod in agents.items():

        def down(node=node, pod=pod):
            return [line for line in said(node, pod, "verdict") if line["situation"] == "api server down"]

        eventually(down, f"{node.name} to hear from its peer that the API server is down", interval=3)
    outlive_a_starved_watchdog(cluster.beta)
    for node, pod in agents.items():
        assert all(line["healthy"] for line in said(node, pod, "verdict"))
        assert node.resets() == resets[node]
    cluster.apiserver.start()
    cluster.wait_until_ready()
    cluster.prove_work()


def test_a_node_that_is_cut_off_resets_itself_before_its_workloads_are_released(cluster, beta, remediations):
    workload, resets, alphas = beta.workload("cut-off"), beta.resets(), cluster.alpha.resets()
    remediations.expect_peers()
    beta.connect(False)
    remediation = remediations.reach(remediations.create(beta), "Pre-Reboot-Completed")
    released = release_of(cluster, workload)
    [reset] = beta.resets()[len(resets) :]
    assert reset.by_watchdog
    assert reset.at < deadline_of(remediation) <= released

    assert ground_of(remediations.reach(remediation, "Fencing-Completed")) == "NodeFencedItself"
    beta.connect(True)
    beta.wait_until_ready()
    remediations.delete(remediation)
    remediations.agent(beta)
    assert beta.resets() == [*resets, reset]
    assert cluster.alpha.resets() == alphas


def test_a_remediation_resets_the_node_once_and_releases_its_pods_after_the_deadline(cluster, beta, remediations):
    workload, resets, boot_id = beta.workload("remediated"), beta.resets(), beta.boot_id()
    # Long enough for an emulated node to be back, with its agent, while the cue still stands.
    remediations.set_safe_time(240)
    remediation = remediations.reach(remediations.create(beta), "Pre-Reboot-Completed")
    assert [taint["key"] for taint in beta.node()["spec"]["taints"]] == ["remediation.medik8s.io/self-node-remediation"]

    reset = next_reset(beta, resets)
    assert reset.by_watchdog
    beta.wait_until_ready()
    assert beta.boot_id() != boot_id
    remediations.agent(beta)
    assert "deletionTimestamp" not in cluster.admin.refresh(workload)["metadata"]
    assert now() < deadline_of(remediation) - timedelta(seconds=WATCHDOG_SECONDS), "too slow to show a second reset"

    assert reset.at < deadline_of(remediation) <= release_of(cluster, workload)
    assert ground_of(remediations.reach(remediation, "Fencing-Completed")) == "NodeRebooted"
    assert not cluster.admin.find("Pod", "remediated", "default")
    remediations.delete(remediation)
    assert not beta.node()["spec"].get("taints")
    beta.workload("restored")
    assert beta.resets() == [*resets, reset]


def test_an_upgrade_of_the_agents_reboots_nothing(cluster, remediations):
    nodes = list(cluster.nodes.values())
    resets, before = [node.resets() for node in nodes], {remediations.agent(node)["metadata"]["uid"] for node in nodes}
    after = remediations.configure(maxApiErrorThreshold=4)
    assert not before & {pod["metadata"]["uid"] for pod in after}
    assert all(map(armed, nodes))
    assert [node.resets() for node in nodes] == resets


def test_without_a_device_softdog_is_loaded_and_resets_the_node(beta, remediations):
    beta.boot(watchdog=False)
    remediations.agent(beta)
    remediations.expect_promise(beta, capable=True, timeout=SOFTDOG_SECONDS)
    console, remediation = len(beta.console()), remediations.create(beta)
    reset = next_reset(beta, [])
    assert "softdog: Initiating system reboot" in beta.console()[console:]
    assert reset.at < deadline_of(remediations.reach(remediation, "Pre-Reboot-Completed"))
    remediations.give_up(remediation)


def test_without_softdog_either_the_software_reboot_resets_the_node(beta, remediations):
    beta.boot(watchdog=False, softdog=False)
    remediations.agent(beta)
    remediations.expect_promise(beta, capable=True, timeout=0)
    console, remediation = len(beta.console()), remediations.create(beta)
    reset = next_reset(beta, [])
    assert "sysrq: Resetting" in beta.console()[console:]
    assert reset.at < deadline_of(remediations.reach(remediation, "Pre-Reboot-Completed"))
    remediations.give_up(remediation)
