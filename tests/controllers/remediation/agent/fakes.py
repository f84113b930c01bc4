"""A machine that only records what is done to it."""

from controllers.remediation.agent.host import Host, Power
from informers import Clock


class ManualClock(Clock):
    seconds = 0.0

    def monotonic(self):
        return self.seconds


class RecordingWatchdog:
    def __init__(self, clock, timeout=60):
        self.clock, self.timeout = clock, timeout
        self.feeds, self.disarmed = [], False

    def feed(self):
        self.feeds.append(self.clock.monotonic())

    def disarm(self):
        self.disarmed = True


class RecordingMachine:
    def __init__(self, clock, *, watchdog_timeout=3, software_reboot=True):
        self.watchdog = RecordingWatchdog(clock, watchdog_timeout) if watchdog_timeout else None
        self.armed = False
        self.reboots = []
        self.uptime = 1e6
        self.pingable = self.kubelet_up = True
        self.pings, self.kubelet_probes = [], []
        reboot = (lambda: self.reboots.append(clock.monotonic())) if software_reboot else None
        self.host = Host(
            power=Power(arm_watchdog=self._arm, software_reboot=reboot),
            clock=clock,
            boot_id="first",
            uptime=lambda: self.uptime,
            ping=self._ping,
            kubelet_answers=self._kubelet_answers,
        )

    def _arm(self):
        self.armed = True
        return self.watchdog

    async def _ping(self, host):
        self.pings.append(host)
        return self.pingable

    async def _kubelet_answers(self, hosts):
        self.kubelet_probes.append(list(hosts))
        return self.kubelet_up
