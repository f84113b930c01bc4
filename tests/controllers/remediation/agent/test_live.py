"""Real agents against the real API server, with no RBAC permissions but those of their account."""

import base64
import time
from datetime import timedelta

import aiohttp
import pytest

from api import parse_time
from api.machine import Machine
from api.machinery.crd import crd
from api.machinery.model import manifest
from api.remediation import CONFIG_NAME
from controllers.remediation.agent import check
from controllers.remediation.agent.check import api_failure
from controllers.remediation.agent.decide import Answer
from controllers.remediation.agent.remediations import answer_peer
from controllers.remediation.names import (
    AGENT_ACCOUNT,
    AGENT_LABELS,
    MACHINE_ANNOTATION,
    NODE_NAME_ANNOTATION,
    SECRET_NAME,
)
from controllers.remediation.names import REBOOT_CAPABLE_ANNOTATION as CAPABLE
from controllers.remediation.names import WATCHDOG_TIMEOUT_ANNOTATION as TIMEOUT
from controllers.remediation.plugin import accounts, plugin
from controllers.remediation.settings import RemediationSettings
from informers import Client, ConfigError
from manager.sandbox import Replica, wait_for
from manager.sandbox.plane import WATCHBILL
from manager.sandbox.processes import free_port
from manager.sandbox.relay import Cut, Reply
from tests.controllers.remediation.agent.cluster import CONFIG, Cluster, known_peers, pod
from tests.controllers.remediation.agent.wire import upstream_certificates
from tests.support.live import ShiftedClock, connected, endpoint_of, running, unique, until

CONTROL_PLANE = {"node-role.kubernetes.io/control-plane": ""}
REBOOT_REQUESTED = {"phase": "Pre-Reboot-Completed"}


def secret(sandbox):
    data = {name: base64.b64encode(value).decode() for name, value in upstream_certificates().items()}
    return {"kind": "Secret", "metadata": {"name": SECRET_NAME, "namespace": sandbox.namespace}, "data": data}


@pytest.fixture(scope="module")
def token(sandbox):
    sandbox.install("remediation")
    sandbox.admin.apply(crd(Machine), *map(manifest, accounts(RemediationSettings(), sandbox.namespace)))
    sandbox.admin.create(secret(sandbox))
    metadata = {"name": CONFIG_NAME, "namespace": sandbox.namespace}
    sandbox.admin.create({"kind": "SelfNodeRemediationConfig", "metadata": metadata, "spec": CONFIG})
    return sandbox.token_for(AGENT_ACCOUNT)


@pytest.fixture
async def cluster(sandbox, token):
    async with Cluster(sandbox, token) as started:
        yield started


@pytest.fixture
async def transport(sandbox, token, relay):
    async with connected(endpoint_of(sandbox, relay.port, authorization=f"Bearer {token}")) as opened:
        yield opened


def owner(kind, name):
    return {"apiVersion": "example.test/v1", "kind": kind, "name": name, "uid": unique("uid")}


def machine(sandbox, node=None):
    obj = {"kind": "Machine", "metadata": {"name": unique("machine"), "namespace": "default"}}
    return sandbox.admin.create(obj | ({"status": {"nodeRef": {"name": node}}} if node else {}))["metadata"]["name"]


async def workers(cluster, count):
    for _ in range(count):
        cluster.add()
    return await cluster.start()


async def deadline_of(sandbox, remediation):
    return parse_time(await until(lambda: sandbox.admin.refresh(remediation)["status"]["timeAssumedRebooted"]))


def reasons(sandbox, obj):
    return [event["reason"] for event in sandbox.admin.events(obj)]


# Together


async def test_a_remediation_stops_that_agent_feeding_and_its_pods_go_only_after_the_deadline(sandbox, cluster):
    sick, *others = await workers(cluster, 3)
    sandbox.admin.create(pod("database", "default", sick.name))
    clock = ShiftedClock()
    clock.monotonic = time.monotonic  # Only the time of day jumps, so that the manager's timers stay true.
    async with running(sandbox, plugin, clock=clock):
        remediation = cluster.remediate(sick.name)
        deadline = await deadline_of(sandbox, remediation)
        await until(lambda: sick.triggered)
        feeds = [len(member.machine.watchdog.feeds) for member in cluster.members]
        assert clock.now() + timedelta(seconds=sick.machine.watchdog.timeout) < deadline

        clock.skipped = (deadline - clock.now()).total_seconds() - 3
        sandbox.admin.patch(remediation, {"metadata": {"annotations": {"time": "has passed"}}})
        await until(lambda: sandbox.admin.find("Pod", "database", "default") is None)
        assert clock.now() >= deadline

    for member, before in zip(others, feeds[1:], strict=True):
        await until(lambda m=member, b=before: len(m.machine.watchdog.feeds) > b + 1)
    assert len(sick.machine.watchdog.feeds) == feeds[0]
    assert reasons(sandbox, sick.node).count("NodeReboot") == 1
    sick.stop.set()
    await sick.stopped.wait()
    assert not sick.machine.watchdog.disarmed


async def test_a_node_cut_off_from_everyone_triggers_before_the_managers_deadline(sandbox, cluster, monkeypatch):
    monkeypatch.setattr(check, "ISOLATED_AFTER", timedelta(seconds=3))
    cluster.add(settings={"peer_dial_timeout": timedelta(seconds=2)})  # As in CONFIG. It waits for this to run out.
    sick, *others = await workers(cluster, 2)
    async with running(sandbox, plugin, clock=cluster.clock):
        sick.isolated = True
        sick.lose_api_server()
        deadline = await deadline_of(sandbox, cluster.remediate(sick.name))
        cluster.clock.skipped = 27  # The rest of its real patience.
        assert await sick.next_verdict() == (7, False)
        assert cluster.clock.now() + timedelta(seconds=sick.machine.watchdog.timeout) < deadline
    assert [member.triggered for member in (sick, *others)] == [True, False, False]


async def test_a_node_cut_off_from_the_api_server_alone_follows_its_peers(cluster):
    sick, *_ = await workers(cluster, 3)
    sick.lose_api_server()
    assert (await sick.next_verdict(), sick.triggered) == ((4, True), False)
    cluster.request_reboot(sick.name)
    await until(lambda: sick.triggered)
    assert sick.agent.verdicts[-1] == (5, False)


async def test_when_the_api_server_is_down_for_everyone_no_agent_triggers(cluster):
    for labels in ({}, {}, {}, CONTROL_PLANE, CONTROL_PLANE):
        cluster.add(labels=labels)
    members = await cluster.start()
    for member in members:
        member.lose_api_server()
    await until(lambda: all(member.agent.verdicts.count((6, True)) >= 2 for member in members))
    assert not any(member.triggered for member in members)
    assert members[-1].machine.kubelet_probes[0] == [members[-1].name, members[-1].address]


# One agent at a time


async def test_control_plane_nodes_fail_diagnostics_for_a_dead_kubelet_or_a_host_that_used_to_answer(cluster):
    cluster.add()
    dead, lost, never = (cluster.add(labels=CONTROL_PLANE, settings={"ping_host": "127.0.0.9"}) for _ in range(3))
    never.machine.pingable = False
    await cluster.start()
    dead.machine.kubelet_up = lost.machine.pingable = False
    for member in cluster.members:
        member.lose_api_server()
    await until(lambda: dead.triggered and lost.triggered and (6, True) in never.agent.verdicts)
    assert (dead.agent.verdicts[-1], lost.agent.verdicts[-1], never.triggered) == ((6, False), (6, False), False)


async def test_a_control_plane_node_is_denounced_by_the_name_of_its_machine(sandbox, cluster):
    sick = cluster.add(labels=CONTROL_PLANE, annotations={MACHINE_ANNOTATION: "a/b"}, settings={"max_api_errors": 99})
    cluster.add(labels=CONTROL_PLANE)
    await cluster.start()
    cluster.request_reboot("other", ownerReferences=[owner("Machine", "b")])
    sick.lose_api_server()
    await until(lambda: sick.triggered)
    assert (0, False) in sick.agent.verdicts


async def test_the_node_is_annotated_with_what_the_machine_can_really_do(cluster):
    for timeout, software in ((45, False), (0, True), (0, False)):
        cluster.add(watchdog_timeout=timeout, software_reboot=software)
    members = await cluster.start()
    told = [(member.annotations[CAPABLE], member.annotations[TIMEOUT]) for member in members]
    assert told == [("true", "45"), ("true", "0"), ("false", "0")]

    cluster.admin.patch(members[0].node, {"metadata": {"annotations": None}})
    await until(lambda: members[0].annotations[TIMEOUT] == "45")
    members[0].stop.set()
    await members[0].stopped.wait()
    assert (members[0].machine.watchdog.disarmed, members[0].annotations[CAPABLE]) == (True, "false")


@pytest.mark.parametrize("deleted", [False, True])
async def test_an_agent_that_stops_unknown_to_the_manager_leaves_the_watchdog_armed(cluster, deleted):
    [member] = await workers(cluster, 1)
    await until(lambda: member.agent._directory._pods.synced)
    if deleted:
        cluster.admin.delete(member.pod)
        await until(lambda: member.agent._directory.is_deleted(member.name))
    member.lose_api_server()
    member.stop.set()
    await member.stopped.wait()
    assert member.machine.watchdog.disarmed == deleted


async def test_a_peer_counts_until_the_write_that_drops_it_has_succeeded(cluster):
    member, peer = await workers(cluster, 2)
    member.api.intercept = lambda request: Reply(500) if request.method == "PATCH" else None
    cluster.admin.delete(peer.pod, gracePeriodSeconds=0)
    await until(lambda: {quorum.workers for quorum in member.agent.quorums()} == {(peer.name,), ()})
    member.api.intercept = lambda request: None
    await until(lambda: [quorum.workers for quorum in member.agent.quorums()] == [()])
    assert (member.listed.workers, member.listed.boot_id) == ((), "first")


async def test_the_agent_is_ready_only_while_it_can_list_remediations(cluster):
    member = cluster.add(settings={"readiness_port": (port := free_port())})
    await cluster.start()

    async def probe():
        async with aiohttp.request("GET", f"http://{member.address}:{port}/readyz") as response:
            return response.status

    assert await probe() == 200
    member.api.intercept = lambda request: Reply(403) if "/selfnoderemediations" in request.path else None
    assert (await probe(), await member.next_verdict()) == (503, (3, True))
    member.api.intercept = lambda request: None if "/selfnoderemediations" in request.path else Reply(500)
    assert await probe() == 200


async def test_an_agent_that_cannot_read_its_node_arms_nothing(cluster):
    cut_off, unknown = cluster.add(), cluster.add()
    cut_off.lose_api_server()
    cluster.admin.delete(unknown.node)
    for member, message in ((cut_off, "cannot read the Node"), (unknown, "there is no Node")):
        with pytest.raises(ConfigError, match=message):
            await member.run()
        assert not member.machine.armed


async def test_a_crash_leaves_the_watchdog_armed(cluster):
    member = cluster.add()
    member.agent.api_failure = lambda: 1 / 0
    with pytest.raises(ExceptionGroup):
        await member.run()
    assert (member.machine.armed, member.machine.watchdog.disarmed) == (True, False)
    member.agent._rebooter.stop()  # Its thread would end with the agent's process.


async def test_without_certificates_a_node_is_not_capable_and_an_outage_does_not_reboot_it(sandbox, cluster):
    member = cluster.add(annotations={CAPABLE: "true"}, settings={"min_peers": 0, "max_api_errors": 1})
    missing = Reply(404)
    member.api.intercept = lambda request: missing if "/secrets/" in request.path else None
    cluster.launch(member)
    await until(lambda: member.annotations[CAPABLE] == "false")
    member.api.intercept = lambda request: Reply(500)
    assert (await member.next_verdict(), member.triggered) == ((2, True), False)
    member.api.intercept = lambda request: None
    await until(lambda: member.annotations[CAPABLE] == "true")


async def test_peers_follow_the_agents_pods_and_outlast_an_outage(sandbox, cluster):
    [member] = await workers(cluster, 1)
    sandbox.admin.create(pod("look-alike", "default", cluster.add().name, address="127.0.0.9", labels=AGENT_LABELS))
    await until(lambda: known_peers(member) == {"127.0.0.3"})
    newcomer = cluster.members[1]
    sandbox.admin.delete(newcomer.pod, gracePeriodSeconds=0)
    sandbox.admin.create(pod("next", sandbox.namespace, newcomer.name, address="127.0.0.4", labels=AGENT_LABELS))
    await until(lambda: known_peers(member) == {"127.0.0.4"})
    member.lose_api_server()
    await until(lambda: member.agent.verdicts)
    assert known_peers(member) == {"127.0.0.4"}


async def test_the_reboot_request_reaches_the_node_of_a_machine_but_not_one_that_has_rebooted(sandbox, cluster):
    sick, rebooted = await workers(cluster, 2)
    rebooted.machine.uptime = -1
    sandbox.admin.set_status(cluster.remediate(rebooted.name), REBOOT_REQUESTED)
    owned = cluster.remediate("other", ownerReferences=[owner("Machine", machine(sandbox, sick.name))])
    sandbox.admin.set_status(owned, REBOOT_REQUESTED)
    await until(lambda: sick.triggered)
    assert not rebooted.triggered


async def test_the_reboot_request_is_seen_while_the_watch_is_broken(sandbox, cluster):
    member = cluster.add()
    member.api.intercept = lambda request: Reply(429) if request.is_watch and "remediations?" in request.path else None
    await cluster.start()
    await until(lambda: any(request.is_watch and "remediations?" in request.path for request in member.api.requests))
    sandbox.admin.set_status(cluster.remediate(member.name), REBOOT_REQUESTED)
    await until(lambda: member.triggered)


async def test_a_raised_request_time_out_is_reported_on_the_config(sandbox, cluster):
    cluster.add(settings={"peer_request_timeout": timedelta(seconds=1)})
    await cluster.start()
    config = sandbox.admin.get("SelfNodeRemediationConfig", CONFIG_NAME, sandbox.namespace)
    await until(lambda: "PeerTimeoutAdjusted" in reasons(sandbox, config))


# Requests


@pytest.mark.parametrize("failure", [Cut(), Reply(401), Reply(204), Reply(503, b"", {"Retry-After": "0"})], ids=repr)
async def test_the_check_fails_on_anything_but_200_and_is_not_repeated(transport, relay, failure):
    relay.intercept = lambda _: failure
    assert await api_failure(transport, 60)
    assert [request.path for request in relay.requests] == ["/readyz?exclude=shutdown"]


async def test_the_check_depends_on_no_earlier_connection(transport, relay):
    assert await api_failure(transport, 60) is None
    relay.silence_connections()
    assert await api_failure(transport, 60) is None
    relay.down = True
    assert await api_failure(transport, 60)


async def test_a_peer_is_unhealthy_if_any_remediation_is_for_its_node_or_machine(sandbox, cluster, transport):
    cluster.remediate("waiting")
    cluster.request_reboot("by-name")
    cluster.request_reboot("renamed", annotations={NODE_NAME_ANNOTATION: "by-annotation"})
    cluster.request_reboot("a", ownerReferences=[owner("Machine", machine(sandbox, "by-machine"))])
    cluster.request_reboot(
        "by-checker", ownerReferences=[owner("Machine", machine(sandbox, "outranked")), owner("NodeHealthCheck", "a")]
    )
    cluster.request_reboot("no-machine", ownerReferences=[owner("Machine", "gone")])
    cluster.request_reboot("no-node", ownerReferences=[owner("Machine", machine(sandbox))])
    for node in ("by-name", "by-annotation", "by-machine", "by-checker"):
        assert await answer_peer(Client(transport), 60, node, "") is Answer.UNHEALTHY
    for node in ("waiting", "renamed", "outranked", "no-machine", "no-node"):
        assert await answer_peer(Client(transport), 60, node, "") is Answer.HEALTHY
    assert await answer_peer(Client(transport), 60, "any", "gone") is Answer.UNHEALTHY


async def test_a_machine_that_cannot_be_read_is_no_proof_of_health(cluster, transport, relay):
    cluster.request_reboot("a", ownerReferences=[owner("Machine", "a")])
    cluster.request_reboot("b")
    relay.intercept = lambda request: Reply(500) if "/machines/" in request.path else None
    answers = [await answer_peer(Client(transport), 60, node, "") for node in "bc"]
    assert answers == [Answer.UNHEALTHY, Answer.API_ERROR]


async def test_a_hanging_api_server_is_an_api_error_within_the_limit(transport, relay):
    assert await answer_peer(Client(transport), 60, "a", "") is Answer.HEALTHY
    relay.silence_connections()
    assert await answer_peer(Client(transport, timeout=3600), 0.1, "a", "") is Answer.API_ERROR
    assert await answer_peer(Client(transport), 60, "a", "") is Answer.HEALTHY


# The command


def test_a_dry_run_logs_its_verdicts_touches_no_device_and_stays_small(sandbox, token, relay, tmp_path):
    name, device = unique("node"), tmp_path / "watchdog"
    device.touch()
    node = sandbox.admin.create({"kind": "Node", "metadata": {"name": name, "annotations": {CAPABLE: "true"}}})
    environ = {
        "MY_NODE_NAME": name,
        "DEPLOYMENT_NAMESPACE": sandbox.namespace,
        "WATCHDOG_PATH": str(device),
        "IS_SOFTWARE_REBOOT_ENABLED": "false",
        "HOST_PORT": str(free_port()),
        "API_CHECK_INTERVAL": "1000000000",
        "MAX_API_ERROR_THRESHOLD": "1",
        "MIN_PEERS_FOR_REMEDIATION": "0",
        "PYTHONPROFILEIMPORTTIME": "1",
    }
    flags = ["--dry-run", "--bind-address=127.0.0.2", f"--kubeconfig={sandbox.kubeconfig(token, port=relay.port)}"]
    with Replica(sandbox.spawn("agent", [*WATCHBILL, "remediation", "agent", *flags], environ), "", 0, 0) as agent:
        wait_for(lambda: sandbox.admin.refresh(node)["metadata"]["annotations"][TIMEOUT] == "0")
        assert sandbox.admin.refresh(node)["metadata"]["annotations"][CAPABLE] == "false"
        relay.down = True
        verdict = wait_for(lambda: next((line for line in agent.logs() if line["msg"] == "verdict"), None))
        assert (verdict["row"], verdict["healthy"]) == (2, True)
        assert agent.memory("VmHWM") < 100
        assert agent.process.stop() == 0
    assert not device.read_bytes()
    imported = {line.rpartition("|")[2].strip() for line in agent.process.output().splitlines()}
    package = "controllers.remediation.agent"
    assert imported & {f"{package}.{module}" for module in ("agent", "power", "watchdog")} == {f"{package}.agent"}
    sandbox.admin.delete(node)
