"""Two replicas of the manager, each behind a relay of its own. The run without faults needs just one."""

import time
from collections import defaultdict
from contextlib import ExitStack
from typing import NamedTuple

from manager.sandbox import wait_for
from manager.sandbox.relay import Relay
from tests.chaos.users import DEVICES, FENCING, STORAGE

_ENVIRONMENT = {"HOSTPATH_NAMESPACE": STORAGE, "DEVICEPLUGIN_NAMESPACE": DEVICES, "REMEDIATION_NAMESPACE": FENCING}
_TIMING = (
    "--leader-election-lease-duration=5s",
    "--leader-election-renew-deadline=4s",
    "--leader-election-retry-period=400ms",
)


class Footprint(NamedTuple):
    tasks: float
    sockets_and_files: float
    mebibytes: float

    def __str__(self):
        return "{:g} tasks, {:g} sockets and files, and {:g} MiB".format(*self)


class Pair(ExitStack):
    def __init__(self, sandbox):
        super().__init__()
        self._sandbox = sandbox
        self.relays = {}
        self.exit_statuses = defaultdict(list)
        """Both by replica."""

    def start(self, replicas):
        for _ in range(replicas):
            relay = self.enter_context(Relay(self._sandbox))
            replica = self._sandbox.start_manager(
                "*", "--leader-elect", env=_ENVIRONMENT, run_flags=_TIMING, port=relay.port, wait=False
            )
            self.relays[self.enter_context(replica)] = relay

    def revive(self):
        for replica in self.relays:
            if not replica.process.running:
                self.exit_statuses[replica].append(replica.process.wait())
                replica.process.start()

    def leader(self, among=None):
        """Waits for one."""
        return wait_for(lambda: next(filter(_leads, among or self.relays), None), "a leader", interval=0.2)

    def other(self, replica):
        return next(each for each in self.relays if each is not replica)

    def writes(self, *, housekeeping=False):
        return [write for replica in self.relays for write in self._sandbox.writes(replica, housekeeping=housekeeping)]

    def footprints(self):
        """By role. Each figure is the least of three, since a request under way has a task and a socket."""

        def measure():
            leader = self.leader()
            return {"leader": _footprint(leader), "standby": _footprint(self.other(leader))}

        return wait_for(measure, "both replicas to be ready", interval=0.2)


def _leads(replica):
    try:
        return replica.leading
    except LookupError:  # It is starting.
        return False


def _footprint(replica):
    assert replica.probe() == (200, "ok")
    samples = []
    for _ in range(3):
        counts = map(replica.metric, ("watchbill_event_loop_tasks", "process_open_fds"))
        samples.append((*counts, replica.metric("process_resident_memory_bytes") // 2**20))
        time.sleep(0.03)
    return Footprint(*map(min, zip(*samples, strict=True)))
