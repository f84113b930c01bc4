"""The feeder on a manual clock, and the device code on ordinary files."""

import os
import struct
import subprocess
import threading
from pathlib import Path

import pytest

import controllers
from controllers.remediation.agent import watchdog
from controllers.remediation.agent.rebooter import Rebooter
from informers import Clock
from tests.controllers.remediation.agent.fakes import ManualClock, RecordingMachine
from tests.support.live import in_background, until


class Bench:
    def __init__(self, **machine):
        self.clock = ManualClock()
        self.machine = RecordingMachine(self.clock, **{"watchdog_timeout": 60, **machine})
        self.watchdog, self.reboots = self.machine.watchdog, self.machine.reboots
        self.rebooter = Rebooter(self.watchdog, self.machine.host.power.software_reboot, self.clock)

    def run_until(self, seconds, *, loop_runs=True):
        while self.clock.seconds < seconds:
            if loop_runs:
                self.rebooter.beat()
            self.clock.seconds += self.rebooter.step()


def test_it_feeds_at_once_and_then_every_third_of_the_time_out():
    bench = Bench()
    bench.run_until(100)
    assert (bench.watchdog.feeds, bench.reboots) == ([0, 20, 40, 60, 80], [])


def test_a_trigger_ends_feeding_and_a_software_reboot_follows_30_s_after_the_last_feed():
    bench = Bench()
    bench.run_until(25)
    bench.rebooter.trigger("test")
    bench.run_until(100)
    assert (bench.watchdog.feeds, bench.reboots, bench.watchdog.disarmed) == ([0, 20], [50, 80], False)


def test_without_a_watchdog_the_software_reboot_comes_at_once():
    bench = Bench(watchdog_timeout=0)
    bench.run_until(25)
    bench.rebooter.trigger("test")
    bench.run_until(26)
    assert bench.reboots == [25]


@pytest.mark.parametrize(("timeout", "software", "capable"), [(60, False, True), (0, True, True), (0, False, False)])
def test_either_way_to_reboot_makes_it_capable_and_a_disabled_one_is_not_used(timeout, software, capable):
    bench = Bench(watchdog_timeout=timeout, software_reboot=software)
    bench.rebooter.trigger("test")
    bench.run_until(100)
    assert (bench.rebooter.capable, bool(bench.reboots)) == (capable, software)


def test_an_orderly_stop_disarms():
    bench = Bench()
    bench.run_until(5)
    bench.rebooter.stop()
    bench.clock.seconds = 500
    bench.rebooter.step()
    assert (bench.watchdog.disarmed, bench.watchdog.feeds, bench.reboots) == (True, [0], [])


def test_a_stop_after_a_trigger_reboots_and_does_not_disarm():
    bench = Bench()
    bench.run_until(5)
    bench.rebooter.trigger("test")
    bench.rebooter.stop()
    assert (bench.watchdog.disarmed, bench.reboots) == (False, [5])


def test_a_loop_that_was_silent_for_60_s_ends_feeding_for_good():
    bench = Bench()
    bench.run_until(61, loop_runs=False)
    bench.run_until(95)
    assert (bench.watchdog.feeds, bench.reboots) == ([0, 20, 40], [70])


def test_a_failed_feed_does_not_end_feeding():
    bench = Bench()
    bench.watchdog.feed = lambda: os.write(-1, b"")
    bench.run_until(5)
    del bench.watchdog.feed
    bench.run_until(25)
    assert bench.watchdog.feeds == [20]


async def test_feeding_goes_on_while_the_event_loop_is_blocked():
    machine, fed = RecordingMachine(Clock(), watchdog_timeout=0.03), threading.Semaphore(0)
    rebooter = Rebooter(machine.watchdog, None, Clock())
    async with in_background(rebooter.run):
        await until(lambda: machine.watchdog.feeds)
        machine.watchdog.feed = fed.release
        assert all(fed.acquire(timeout=60) for _ in range(3))
    rebooter.stop()


@pytest.fixture
def driver(monkeypatch):
    """Makes any open file answer as a watchdog with this time-out."""

    def install(timeout):
        answers = {0x80045707: struct.pack("i", timeout), 0x40045707: struct.pack("i", timeout)}
        monkeypatch.setattr(watchdog.fcntl, "ioctl", lambda _, request, __: answers[request])

    return install


def test_a_device_is_fed_with_anything_but_v_and_disarmed_with_it(tmp_path, driver):
    driver(45)
    (path := tmp_path / "dog").touch()
    device = watchdog.arm(path, load_softdog=pytest.fail, devices=tmp_path)
    device.feed()
    device.disarm()
    assert (device.timeout, path.read_bytes()) == (45, b"\0V")


@pytest.mark.parametrize("timeout", [None, 0])
def test_a_device_that_tells_no_time_out_is_disarmed_and_left(tmp_path, driver, timeout):
    if timeout is not None:
        driver(timeout)
    (path := tmp_path / "dog").touch()
    assert watchdog.arm(path, load_softdog=pytest.fail, devices=tmp_path) is None
    assert path.read_bytes() == b"V"


def test_a_device_that_exists_but_cannot_be_opened_is_no_watchdog(tmp_path):
    assert watchdog.arm(tmp_path, load_softdog=pytest.fail, devices=tmp_path) is None


def test_without_the_device_the_newest_one_after_loading_softdog_is_taken(tmp_path, driver):
    def load():
        for name, modified in (("watchdog0", 1), ("watchdog1", 3), ("watchdog2", 2), ("zero", 4)):
            (tmp_path / name).touch()
            os.utime(tmp_path / name, (modified, modified))

    driver(60)
    watchdog.arm(tmp_path / "missing", load_softdog=load, devices=tmp_path).disarm()
    assert [path.name for path in tmp_path.iterdir() if path.read_bytes()] == ["watchdog1"]


def test_without_softdog_there_is_no_watchdog(tmp_path):
    def fail():
        raise subprocess.CalledProcessError(1, "a loader")

    for load in (fail, lambda: None):
        assert watchdog.arm(tmp_path / "missing", load_softdog=load, devices=tmp_path) is None
    assert not list(tmp_path.iterdir())


def test_only_main_imports_the_real_ways_to_reboot():
    root, module = Path(controllers.__file__).parent.parent, "controllers.remediation.agent." + "power"
    sources = (
        path for folder in ("controllers", "manager", "tests", "benchmarks") for path in root.glob(f"{folder}/**/*.py")
    )
    assert [path.name for path in sources if f"from {module} import" in path.read_text()] == ["main.py"]
