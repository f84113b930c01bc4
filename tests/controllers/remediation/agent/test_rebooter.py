"""The feeder on a manual clock, and the device code on ordinary files."""

import errno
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


class Kernel:
    """Ordinary files that answer as watchdogs, and a folder that describes them as sysfs does."""

    def __init__(self, folder):
        self.devices, self.sysfs, self.answers = folder / "dev", folder / "sys", {}
        self.devices.mkdir()

    def add(self, name="watchdog0", *, timeout=45, options=0x8180, **attributes):
        (self.devices / name).touch()
        (self.sysfs / name).mkdir(parents=True)
        for key, value in ({"identity": "iTCO_wdt", "nowayout": "0", "state": "inactive"} | attributes).items():
            if value is not None:
                (self.sysfs / name / key).write_text(f"{value}\n")
        answers = {0x5707: struct.pack("i", timeout), 0x5700: struct.pack("II32s", options, 0, b"")}
        self.answers[(self.devices / name).stat().st_ino] = answers

    def load_softdog(self):
        self.add("watchdog1", timeout=60, identity="Software Watchdog")

    def ioctl(self, descriptor, request, buffer):
        assert request >> 16 & 0x1FFF == len(buffer)
        return self.answers[os.fstat(descriptor).st_ino][request & 0xFFFF]

    def arm(self, name="watchdog0", load=None):
        load = load or self.load_softdog
        return watchdog.arm(self.devices / name, load_softdog=load, devices=self.devices, sysfs=self.sysfs)

    def written(self, name="watchdog0"):
        return (self.devices / name).read_bytes()


@pytest.fixture
def kernel(tmp_path, monkeypatch):
    kernel = Kernel(tmp_path)
    monkeypatch.setattr(watchdog.fcntl, "ioctl", kernel.ioctl)
    return kernel


@pytest.mark.parametrize("name", ["watchdog0", "watchdog"])
def test_a_device_is_fed_with_anything_but_v_and_disarmed_with_it(kernel, name):
    kernel.add()
    os.link(kernel.devices / "watchdog0", kernel.devices / "watchdog")
    device = kernel.arm(name, load=pytest.fail)
    device.feed()
    device.disarm()
    assert (device.timeout, kernel.written()) == (45, b"\0V")


@pytest.mark.parametrize("fault", [{"timeout": 0}, {"options": 0x8080}], ids=["no time-out", "no magic close"])
def test_an_unfit_device_is_disarmed_and_softdog_takes_its_place(kernel, fault):
    kernel.add(**fault)
    assert (kernel.arm().timeout, kernel.written()) == (60, b"V")


@pytest.mark.parametrize("nowayout", ["1", None])
def test_a_device_that_may_be_impossible_to_disarm_is_never_opened(kernel, nowayout):
    kernel.add(nowayout=nowayout)
    kernel.answers.clear()  # Whoever opens it asks it something next.
    assert (kernel.arm().timeout, kernel.written()) == (60, b"")


@pytest.mark.parametrize("options", [0x8180, 0x8080], ids=["magic close", "no magic close"])
def test_a_nowayout_device_that_an_earlier_agent_has_left_running_is_fed(kernel, options):
    kernel.add(nowayout="1", state="active", options=options)
    assert kernel.arm(load=pytest.fail).timeout == 45


def test_softdog_takes_the_place_of_a_device_that_systemd_holds(kernel, monkeypatch):
    def open_unless_held(path, *arguments, real=os.open):
        if Path(path).name == "watchdog0":
            raise OSError(errno.EBUSY, "Device or resource busy")
        return real(path, *arguments)

    kernel.add(state="active")
    with monkeypatch.context() as patch:
        patch.setattr(watchdog.os, "open", open_unless_held)
        assert kernel.arm().timeout == 60


def test_without_the_device_only_softdog_is_taken_and_it_need_not_be_loadable(kernel):
    def fail():
        raise subprocess.CalledProcessError(1, "a loader")

    kernel.add("watchdog2")
    assert kernel.arm(load=fail) is None
    kernel.load_softdog()
    assert kernel.arm(load=fail).timeout == 60


def test_only_main_imports_the_real_ways_to_reboot():
    root, module = Path(controllers.__file__).parent.parent, "controllers.remediation.agent." + "power"
    sources = (
        path for folder in ("controllers", "manager", "tests", "benchmarks") for path in root.glob(f"{folder}/**/*.py")
    )
    assert [path.name for path in sources if f"from {module} import" in path.read_text()] == ["main.py"]
