import itertools
import os
import shlex
import signal
import subprocess
from pathlib import Path

import pytest

from api import Resource
from api.machinery.crd import crd
from informers import ConfigError
from manager.sandbox import Sandbox, wait_for
from manager.sandbox.plane import WATCHBILL
from manager.sandbox.processes import free_port


def processes_in(folder):
    listing = subprocess.check_output(["ps", "-eww", "-o", "args"], text=True)
    return [line for line in listing.splitlines() if str(folder) in line]


@pytest.mark.parametrize(
    ("flags", "programs", "ending", "status"),
    [([], 5, signal.SIGINT, 0), (["--no-manager"], 4, signal.SIGKILL, -signal.SIGKILL)],
)
def test_the_command_serves_kubectl_and_leaves_nothing_behind_even_when_killed(
    tmp_path, flags, programs, ending, status
):
    log = tmp_path / "log"
    with log.open("w") as output:
        command = subprocess.Popen([*WATCHBILL, "sandbox", "--controllers=workreplicaset", *flags], stdout=output)
    try:
        lines = wait_for(lambda: "Ctrl-C" in log.read_text() and log.read_text().splitlines(), timeout=180)
        at = next(number for number, line in enumerate(lines) if "export KUBECONFIG=" in line)
        kubeconfig = Path(shlex.split(lines[at])[1].partition("=")[2])
        env = os.environ | {"KUBECONFIG": str(kubeconfig), "HOME": str(tmp_path)}
        listed = subprocess.check_output(shlex.split(lines[at + 1]), env=env, text=True).splitlines()[1:]
        own, needed = (
            ["manifestworkreplicasets", "manifestworks"],
            ["placementdecisions", "placements"],
        )
        assert {line.partition(".")[0] for line in listed} == {*own, *needed}
        running = processes_in(kubeconfig.parent)
        assert (len(running) >= programs, any(" run " in line for line in running)) == (True, not flags)
        if not flags:
            asking = [*WATCHBILL, "status", "--controllers=workreplicaset", f"--kubeconfig={kubeconfig}"]
            wait_for(lambda: "Lease: 1 Held" in subprocess.check_output(asking, text=True), "a leader")
        command.send_signal(ending)
        assert command.wait(60) == status
    finally:
        command.kill()
    wait_for(lambda: not processes_in(kubeconfig.parent) and not kubeconfig.parent.exists())


def test_a_port_is_not_given_out_again_before_it_is_bound(monkeypatch):
    first = free_port()
    draws = itertools.count(first)
    monkeypatch.setattr("random.SystemRandom.randrange", lambda *_: next(draws))
    assert free_port() > first


def test_assets_without_the_programs_are_named(tmp_path, monkeypatch):
    monkeypatch.setenv("KUBEBUILDER_ASSETS", str(tmp_path))
    with pytest.raises(ConfigError, match=r"cannot start .*etcd"), Sandbox():
        pass


def test_a_kind_with_the_name_of_a_built_in_one_is_found_by_its_group(sandbox):
    class Job(Resource, api_version="example.test/v1", plural="jobs"):
        pass

    kube = sandbox.admin
    kube.apply(crd(Job))
    job = kube.create(
        {"apiVersion": "example.test/v1", "kind": "Job", "metadata": {"name": "a", "namespace": "default"}}
    )
    assert kube.list("Job.example.test") == [kube.get("Job.example.test", "a", "default")] == [job]
    assert kube.list("Job") == []
