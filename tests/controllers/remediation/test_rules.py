"""The safe time, a remediation's node, and what the config turns into."""

from datetime import UTC, datetime, timedelta

import pytest

from api.core import ObjectReference
from api.machine import Machine, MachineStatus
from api.machinery.model import Key, ObjectMeta, OwnerReference, Resource
from api.pods import EnvVar
from api.remediation import ConfigSpec, SelfNodeRemediationConfig
from controllers.remediation import names
from controllers.remediation.certificates import certificate_problem, new_certificates
from controllers.remediation.daemonset import agent_daemonset
from controllers.remediation.observer import ServerVersion
from controllers.remediation.occupants import Program
from controllers.remediation.rounds import batches, is_worker
from controllers.remediation.safetime import minimum_seconds
from controllers.remediation.target import NoNodeRef, target_node
from tests.controllers.remediation.world import agent

SLOW_PEERS = ConfigSpec(
    max_api_error_threshold=2,
    api_check_interval="10s",
    api_server_timeout="2s",
    peer_dial_timeout="10s",
    peer_request_timeout="15s",
)


def with_watchdog(text):
    return Resource(metadata=ObjectMeta(annotations={} if text is None else {names.WATCHDOG_TIMEOUT_ANNOTATION: text}))


def container_for(annotations=(), **spec):
    config = SelfNodeRemediationConfig(metadata=ObjectMeta(annotations=dict(annotations)), spec=ConfigSpec(**spec))
    return agent_daemonset(config, image="watchbill:1", certificates_uid="1").spec.template.spec.containers[0]


@pytest.mark.parametrize(("peers", "count"), {0: 0, 3: 1, 6: 2, 7: 3, 10: 4, 42: 14, 43: 11, 100: 12}.items())
def test_batches_ask_every_peer_once(peers, count):
    everyone = list(range(peers))
    assert len(batches(peers)) == count
    assert [peer for batch in batches(peers) for peer in everyone[batch]] == everyone


@pytest.mark.parametrize(
    ("config", "workers", "watchdog", "seconds"),
    [
        (ConfigSpec(), 6, "20", 140),
        (ConfigSpec(), 6, " 20\r\n", 140),
        *((ConfigSpec(), 6, unknown, 180) for unknown in (None, "0", "-5", "1.5", "soon", "1_0", "9" * 5000)),
        (ConfigSpec(), 100, "60", 294),
        (SLOW_PEERS, 7, "20", 149),
        (ConfigSpec(api_server_timeout="20s"), 6, "20", 2 + 3 * 35 + 2 * (5 + 22) + 50),  # The effective time-out.
        (ConfigSpec(), 43, "20", 60 + 14 * 12 + 50),  # Its 42 peers need three batches more than 43 would.
    ],
    ids=lambda value: str(value)[:12],
)
def test_the_safe_time_covers_the_worst_case(config, workers, watchdog, seconds):
    assert minimum_seconds(config, with_watchdog(watchdog), [], workers=workers, peers=workers - 1) == seconds


def test_only_peers_that_have_an_agent_can_lengthen_the_wait():
    assert minimum_seconds(ConfigSpec(), with_watchdog("20"), [], workers=43, peers=0) == 60 + 11 * 12 + 50
    slow = ConfigSpec(peer_request_timeout="55s")
    seconds = [minimum_seconds(slow, with_watchdog("20"), [], workers=2, peers=peers) for peers in (0, 1)]
    assert seconds == [60 + 60 + 50, 35 + 60 + 60 + 50]


def test_an_agent_that_still_runs_on_a_slower_config_is_given_its_time():
    stale = agent(containers=(Program(env=container_for(api_check_interval="1m").env),))
    assert minimum_seconds(ConfigSpec(), with_watchdog("20"), [stale], workers=3, peers=2) == 3 * 65 + 30 + 50


def test_a_node_without_role_labels_is_a_worker():
    master, control_plane = ({label: ""} for label in names.CONTROL_PLANE_LABELS)
    roles = [{}, {names.WORKER_LABEL: "no"} | master, master, control_plane]
    assert list(map(is_worker, roles)) == [True, True, False, False]


def target(*owners, annotation=None):
    machines = {
        Key("ns", "placed"): Machine(status=MachineStatus(node_ref=ObjectReference(name="of-machine"))),
        Key("ns", "new"): Machine(),
    }
    metadata = ObjectMeta(
        name="own-name",
        namespace="ns",
        annotations={names.NODE_NAME_ANNOTATION: annotation} if annotation else {},
        owner_references=tuple(OwnerReference(api_version="", kind=kind, name=name, uid="") for kind, name in owners),
    )
    return target_node(Resource(metadata=metadata), machines.get)


def test_a_health_check_outranks_a_machine_which_outranks_the_annotation_and_the_name():
    assert target(("Machine", "placed"), ("NodeHealthCheck", "x"), annotation="annotated") == "annotated"
    assert target(("Machine", "placed"), ("NodeHealthCheck", "x")) == "own-name"
    assert target(("Machine", "placed"), annotation="annotated") == "of-machine"
    assert target(("Machine", "gone"), annotation="annotated") is None
    with pytest.raises(NoNodeRef, match="ns/new"):
        target(("Machine", "new"))


def test_a_managed_clusters_version_is_understood():
    assert ServerVersion(major="1", minor="28+").numbers() == (1, 28)


def test_zero_false_and_dollars_reach_the_agent_as_they_were_written():
    container = container_for(
        min_peers_for_remediation=0,
        is_software_reboot_enabled=False,
        watchdog_file_path="",
        api_server_timeout="1m2.3s",
        endpoint_health_check_url="$(HOST_PORT)",
    )
    assert {
        EnvVar(name="MIN_PEERS_FOR_REMEDIATION", value="0"),
        EnvVar(name="IS_SOFTWARE_REBOOT_ENABLED", value="false"),
        EnvVar(name="WATCHDOG_PATH", value="/dev/watchdog"),
        EnvVar(name="API_SERVER_TIMEOUT", value="62300000000"),
        EnvVar(name="END_POINT_HEALTH_CHECK_URL", value="$$(HOST_PORT)"),
    } <= set(container.env)


def test_the_topology_label_is_passed_on_only_if_it_is_set():
    assert "TOPOLOGY_LABEL" not in {variable.name for variable in container_for().env}
    assert (
        EnvVar(name="TOPOLOGY_LABEL", value="rack") in container_for({names.TOPOLOGY_LABEL_ANNOTATION: " rack\n"}).env
    )


def test_certificates_draw_a_warning_only_if_they_are_unusable_or_near_their_end():
    now = datetime(2030, 1, 1, tzinfo=UTC)
    data = new_certificates(now)
    assert certificate_problem(data, now + timedelta(days=3500)) is None
    assert certificate_problem(data, now + timedelta(days=3600))[0] == "CertificatesExpiring"
    for broken in ({}, data | {"caPem": b"x"}, data | {"keyPem": new_certificates(now)["keyPem"]}):
        assert certificate_problem(broken, now)[0] == "CertificatesUnreadable"
