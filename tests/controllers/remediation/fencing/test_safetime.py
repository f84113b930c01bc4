import pytest

from api.machinery.model import ObjectMeta, Resource
from api.remediation import ConfigSpec
from controllers.remediation import names
from controllers.remediation.fencing.decide.safetime import minimum_seconds
from controllers.remediation.fencing.pods import ContainerSpec
from tests.controllers.remediation.config.test_config import container_for
from tests.controllers.remediation.fencing.world import agent

SLOW_PEERS = ConfigSpec(
    max_api_error_threshold=2,
    api_check_interval="10s",
    api_server_timeout="2s",
    peer_dial_timeout="10s",
    peer_request_timeout="15s",
)


def with_watchdog(text):
    return Resource(metadata=ObjectMeta(annotations={} if text is None else {names.WATCHDOG_TIMEOUT_ANNOTATION: text}))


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
    stale = agent(containers=(ContainerSpec(env=container_for(api_check_interval="1m").env),))
    assert minimum_seconds(ConfigSpec(), with_watchdog("20"), [stale], workers=3, peers=2) == 3 * 65 + 30 + 50
