from datetime import timedelta

import pytest

from controllers.remediation.agent.settings import AgentSettings
from informers import ConfigError
from manager.plugin.settings import read_settings


def test_the_variables_are_nanoseconds_and_an_explicit_zero_or_false_is_a_value():
    environ = {
        "API_CHECK_INTERVAL": "65000000000",
        "API_SERVER_TIMEOUT": " 10s\r\n",
        "PEER_DIAL_TIMEOUT": "10000000",
        "MIN_PEERS_FOR_REMEDIATION": "0",
        "IS_SOFTWARE_REBOOT_ENABLED": "false",
        "WATCHDOG_PATH": "",
    }
    settings = read_settings(AgentSettings, {}, environ)
    assert settings == AgentSettings(
        api_check_interval=timedelta(seconds=65),
        api_server_timeout=timedelta(seconds=10),
        peer_dial_timeout=timedelta(milliseconds=10),
        min_peers=0,
        software_reboot=False,
    )
    assert settings.answer_timeout == timedelta(seconds=12)


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("API_CHECK_INTERVAL", "15", "nanoseconds"),
        ("PEER_DIAL_TIMEOUT", "soon", "not a duration"),
        ("MAX_API_ERROR_THRESHOLD", "0", "from 1"),
        ("HOST_PORT", "70000", "to 65535"),
        ("TOPOLOGY_LABEL", "a b", "label key"),
    ],
)
def test_a_bad_variable_is_named(name, text, message):
    with pytest.raises(ConfigError, match=f"{name}: .*{message}"):
        read_settings(AgentSettings, {}, {name: text})
