"""How long a node can go on running after its remediation has started."""

from __future__ import annotations

import re
from collections.abc import Iterable
from dataclasses import dataclass
from datetime import timedelta

from api.model import Resource
from api.remediation import ConfigSpec
from api.times import parse_duration
from controllers.remediation.names import WATCHDOG_TIMEOUT_ANNOTATION, Variable
from controllers.remediation.occupants import Occupant
from controllers.remediation.rounds import ISOLATED_AFTER, batches, effective_request_timeout

MARGIN = 30
"""Seconds, for the reboot itself and for clocks that disagree."""

_UNKNOWN_WATCHDOG = 60
_WHOLE_NUMBER = re.compile(r"\+?[0-9]{1,18}")


@dataclass(frozen=True, kw_only=True)
class Patience:
    """The settings that decide how long an agent takes to find that its node is cut off."""

    checks: int
    check_interval: timedelta
    api_timeout: timedelta
    dial_timeout: timedelta
    request_timeout: timedelta

    def seconds_to_give_up(self, peers: int) -> float:
        request = effective_request_timeout(peer_request=self.request_timeout, api_server=self.api_timeout)
        checking = self.checks * (self.check_interval + self.api_timeout).total_seconds()
        asking = len(batches(peers)) * (self.dial_timeout + request).total_seconds()
        return checking + max(ISOLATED_AFTER.total_seconds(), asking)


def configured_patience(config: ConfigSpec) -> Patience:
    """Raises ValueError."""
    return Patience(
        checks=config.max_api_error_threshold,
        check_interval=parse_duration(config.api_check_interval),
        api_timeout=parse_duration(config.api_server_timeout),
        dial_timeout=parse_duration(config.peer_dial_timeout),
        request_timeout=parse_duration(config.peer_request_timeout),
    )


def running_patience(agent: Occupant) -> Patience | None:
    """What this Pod was started with, if its variables say. A change of the config cannot reach a cut-off node."""
    variables = (variable for container in agent.spec.containers for variable in container.env)
    numbers = {each.name: int(each.value) for each in variables if _WHOLE_NUMBER.fullmatch(each.value)}

    def duration(name: Variable) -> timedelta:
        return timedelta(microseconds=numbers[name] / 1000)

    try:
        return Patience(
            checks=numbers[Variable.MAX_API_ERROR_THRESHOLD],
            check_interval=duration(Variable.API_CHECK_INTERVAL),
            api_timeout=duration(Variable.API_SERVER_TIMEOUT),
            dial_timeout=duration(Variable.PEER_DIAL_TIMEOUT),
            request_timeout=duration(Variable.PEER_REQUEST_TIMEOUT),
        )
    except KeyError:
        return None


def seconds_to_reboot(node: Resource) -> int:
    """From the moment that the agent stops feeding the watchdog. The original's agents always report 0."""
    text = node.metadata.annotations.get(WATCHDOG_TIMEOUT_ANNOTATION, "").strip()
    watchdog = int(text) if _WHOLE_NUMBER.fullmatch(text) else 0
    return (watchdog or _UNKNOWN_WATCHDOG) + MARGIN


def minimum_seconds(
    config: ConfigSpec, node: Resource, agents: Iterable[Occupant], *, workers: int, peers: int
) -> float:
    """The worst case. `workers` are all of the cluster's, and `peers` the other ones that have an agent."""
    settings = [configured_patience(config), *filter(None, map(running_patience, agents))]
    # Fewer peers can take longer: 43 are asked in 11 batches, and 42 in 14.
    counts = (workers, max(workers - 1, 0), peers)
    return max(each.seconds_to_give_up(count) for each in settings for count in counts) + seconds_to_reboot(node)
