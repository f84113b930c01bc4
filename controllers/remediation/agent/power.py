"""The real ways to reset this machine. Only `main` imports this module, and not for a dry run."""

from __future__ import annotations

import os
import subprocess
from functools import partial
from pathlib import Path

from controllers.remediation.agent.host import Power
from controllers.remediation.agent.settings import AgentSettings
from controllers.remediation.agent.watchdog import arm
from informers import ConfigError


def real_power(settings: AgentSettings) -> Power:
    # pytest sets this, and whatever a test starts inherits it. A forgotten flag must not reboot a developer's machine.
    if "PYTEST_CURRENT_TEST" in os.environ:
        raise ConfigError("this command reboots its machine, so a test may run it only with --dry-run")
    return Power(
        arm_watchdog=partial(
            arm,
            Path(settings.watchdog_path),
            load_softdog=_load_softdog,
            devices=Path("/dev"),
            sysfs=Path("/sys/class/watchdog"),
        ),
        software_reboot=_reboot if settings.software_reboot else None,
    )


def _load_softdog() -> None:
    """The kernel modules are the host's, so modprobe runs in the mount namespace of the host's first process."""
    subprocess.run(["nsenter", "-m/proc/1/ns/mnt", "modprobe", "softdog", "nowayout=0"], check=True, timeout=30)


def _reboot() -> None:
    """Reboots at once, with no sync, because a shutdown could hang on whatever made the node unhealthy."""
    Path("/proc/sysrq-trigger").write_bytes(b"b")
