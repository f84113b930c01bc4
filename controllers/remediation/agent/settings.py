"""The agent's environment, which the manager derives from the config."""

from __future__ import annotations

from collections.abc import Callable
from datetime import timedelta
from typing import Annotated

from api import Model, format_duration, is_label_key, parse_duration
from api.remediation import ConfigSpec
from controllers.remediation.names import Variable
from controllers.remediation.peers import effective_request_timeout
from manager import Setting, boolean, namespace_name, object_name
from manager.program import duration

_DEFAULTS = ConfigSpec()


def _duration(shortest: str) -> Callable[[str], timedelta]:
    def parse(text: str) -> timedelta:
        value = duration(f"{text}ns" if text.isdecimal() else text)
        if value < parse_duration(shortest):
            raise ValueError(f"{format_duration(value)} is under {shortest}; a number without a unit is nanoseconds")
        return value

    return parse


def _integer(least: int, most: int = 2**63 - 1) -> Callable[[str], int]:
    def parse(text: str) -> int:
        if not text.isdecimal() or len(text) > 20 or not least <= int(text) <= most:
            raise ValueError(f"{text!r} is not a whole number from {least} to {most}")
        return int(text)

    return parse


def _label(text: str) -> str:
    if not is_label_key(text):
        raise ValueError(f"{text!r} is not a valid label key")
    return text


class AgentSettings(Model):
    """The agent's settings. Each comes from an environment variable, and defaults as in the config."""

    node_name: Annotated[str, Setting(help="This node.", env=Variable.NODE_NAME, parse=object_name)] = ""
    namespace: Annotated[
        str, Setting(help="Of the agents and their Secret.", env=Variable.NAMESPACE, parse=namespace_name)
    ] = ""
    watchdog_path: Annotated[str, Setting(help="The device.", env=Variable.WATCHDOG_PATH)] = (
        _DEFAULTS.watchdog_file_path
    )
    software_reboot: Annotated[
        bool, Setting(help="Whether to reboot without a watchdog.", env=Variable.SOFTWARE_REBOOT, parse=boolean)
    ] = _DEFAULTS.is_software_reboot_enabled
    api_check_interval: Annotated[
        timedelta, Setting(help="The pause between checks.", env=Variable.API_CHECK_INTERVAL, parse=_duration("1s"))
    ] = parse_duration(_DEFAULTS.api_check_interval)
    api_server_timeout: Annotated[
        timedelta, Setting(help="For one check.", env=Variable.API_SERVER_TIMEOUT, parse=_duration("10ms"))
    ] = parse_duration(_DEFAULTS.api_server_timeout)
    peer_api_server_timeout: Annotated[
        timedelta, Setting(help="For listing peers.", env=Variable.PEER_API_SERVER_TIMEOUT, parse=_duration("10ms"))
    ] = parse_duration(_DEFAULTS.peer_api_server_timeout)
    peer_dial_timeout: Annotated[
        timedelta, Setting(help="For reaching a peer.", env=Variable.PEER_DIAL_TIMEOUT, parse=_duration("10ms"))
    ] = parse_duration(_DEFAULTS.peer_dial_timeout)
    peer_request_timeout: Annotated[
        timedelta, Setting(help="For a peer's answer.", env=Variable.PEER_REQUEST_TIMEOUT, parse=_duration("10ms"))
    ] = parse_duration(_DEFAULTS.peer_request_timeout)
    peer_update_interval: Annotated[
        timedelta, Setting(help="Between lists of peers.", env=Variable.PEER_UPDATE_INTERVAL, parse=_duration("10s"))
    ] = parse_duration(_DEFAULTS.peer_update_interval)
    max_api_errors: Annotated[
        int, Setting(help="Before workers are asked.", env=Variable.MAX_API_ERROR_THRESHOLD, parse=_integer(1))
    ] = _DEFAULTS.max_api_error_threshold
    min_peers: Annotated[int, Setting(help="With fewer, it stays up.", env=Variable.MIN_PEERS, parse=_integer(0))] = (
        _DEFAULTS.min_peers_for_remediation
    )
    port: Annotated[int, Setting(help="Of every agent.", env=Variable.HOST_PORT, parse=_integer(1, 65535))] = (
        _DEFAULTS.host_port
    )
    readiness_port: Annotated[
        int, Setting(help="Of the readiness probe, or 0.", env=Variable.READINESS_PORT, parse=_integer(0, 65535))
    ] = 0
    ping_host: Annotated[str, Setting(help="For diagnostics.", env=Variable.ENDPOINT)] = ""
    topology_label: Annotated[
        str, Setting(help="Names a failure domain.", env=Variable.TOPOLOGY_LABEL, parse=_label)
    ] = ""

    @property
    def answer_timeout(self) -> timedelta:
        return effective_request_timeout(peer_request=self.peer_request_timeout, api_server=self.api_server_timeout)
