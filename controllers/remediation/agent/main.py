"""Starts the agent. This is the only module that connects an agent to its real machine."""

from __future__ import annotations

import ctypes
import os
import platform
import time
from pathlib import Path

import anyio
import structlog

from api import replace
from controllers.remediation.agent.agent import Agent
from controllers.remediation.agent.host import POWERLESS, Host, kubelet_answers, ping
from controllers.remediation.agent.settings import AgentSettings
from controllers.remediation.names import Variable
from informers import Clock, ConfigError
from manager.program import find_endpoint, read_settings, run_program

log = structlog.get_logger()

_M_ARENA_MAX = -8


def main(*, kubeconfig: str | None, context: str | None, listen_on: str, dry_run: bool) -> int:
    """Returns the exit status. Raises ConfigError."""
    settings = read_settings(AgentSettings, {}, os.environ)
    if not settings.node_name:
        raise ConfigError(f"set {Variable.NODE_NAME} to the name of this node")
    endpoint = find_endpoint(kubeconfig, context)
    settings = replace(settings, namespace=settings.namespace or endpoint.namespace)
    if dry_run:
        log.info("this is a dry run: no device is opened, and nothing reboots")
        power = POWERLESS
    else:
        from controllers.remediation.agent.power import real_power

        power = real_power(settings)
    host = Host(
        power=power,
        clock=Clock(),
        boot_id=Path("/proc/sys/kernel/random/boot_id").read_text().strip(),
        uptime=lambda: time.clock_gettime(time.CLOCK_BOOTTIME),
        ping=ping,
        kubelet_answers=kubelet_answers,
    )

    async def run(stop: anyio.Event) -> None:
        await Agent(settings, endpoint, host, listen_on=listen_on).run(stop)

    _share_one_heap()
    return run_program("agent", run)


def _share_one_heap() -> None:
    """glibc gives each of gRPC's threads a heap of its own, and each grows to hold a whole batch of connections."""
    if platform.libc_ver()[0] == "glibc":
        ctypes.CDLL(None).mallopt(_M_ARENA_MAX, 1)
