"""What the config turns into."""

from datetime import UTC, datetime, timedelta

from api.machinery.model import ObjectMeta
from api.pods import EnvVar
from api.remediation import ConfigSpec, SelfNodeRemediationConfig
from controllers.remediation import names
from controllers.remediation.config.decide import agent_daemonset
from controllers.remediation.config.reconciler import certificate_problem, new_certificates


def container_for(annotations=(), **spec):
    config = SelfNodeRemediationConfig(metadata=ObjectMeta(annotations=dict(annotations)), spec=ConfigSpec(**spec))
    return agent_daemonset(config, image="watchbill:1", certificates_uid="1").spec.template.spec.containers[0]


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
