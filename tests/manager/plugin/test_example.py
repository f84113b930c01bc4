"""Someone else's controller: installed as a package, and found through its entry point."""

import subprocess
import sys
from datetime import UTC, datetime, timedelta
from pathlib import Path

import pytest

from manager.sandbox import wait_for
from tests.support.objects import config_map

EXAMPLE = Path(__file__).parents[3] / "examples" / "banner"
STUBBORN = """
import anyio
from api.core import ConfigMap
from manager import Controller, Plugin

class Stubborn:
    def __init__(self, setup):
        setup.reconciles(ConfigMap, namespace="kube-system")

    async def reconcile(self, key):
        with anyio.CancelScope(shield=True):
            await anyio.sleep_forever()

plugin = Plugin(controllers=[Controller("stubborn", Stubborn)])
"""


def test_the_example_is_short_and_works(sandbox, tmp_path):
    assert len((EXAMPLE / "banner.py").read_text().splitlines()) < 60
    install = ["install", "--quiet", "--no-deps", "--no-index", "--no-build-isolation", "--target", tmp_path, EXAMPLE]
    subprocess.run([sys.executable, "-m", "pip", *install], check=True)
    env, kube = {"PYTHONPATH": str(tmp_path)}, sandbox.admin
    sandbox.install("banner", env=env)
    with sandbox.start_manager("banner", env=env) as replica:
        banner = kube.create(
            {"kind": "Banner", "metadata": {"name": "a", "namespace": "default"}, "spec": {"text": "hi"}}
        )
        page = wait_for(lambda: kube.get("ConfigMap", "a-page", "default"))
        kube.patch(page, {"data": {"text": "defaced"}})
        wait_for(lambda: kube.refresh(page)["data"] == {"text": "hi"})

        replica.wait_until_idle()
        writes = len(sandbox.writes(replica))
        replica.restart().wait_until_idle()
        assert len(sandbox.writes(replica)) == writes

        kube.patch(banner, {"spec": {"expiresAt": (datetime.now(UTC) + timedelta(seconds=1)).isoformat()}})
        wait_for(lambda: kube.refresh(banner)["status"]["conditions"][0]["reason"] == "Expired")
        assert kube.find("ConfigMap", "a-page", "default") is None
        assert replica.logs("error") == []

        users = kube.create(config_map("home-page", "default", text="mine"))
        home = kube.create(banner | {"metadata": {"name": "home", "namespace": "default"}})
        wait_for(lambda: kube.refresh(home)["status"]["conditions"][0]["reason"] == "NameTaken")
        wait_for(lambda: [(event["type"], event["reason"]) for event in kube.events(home)] == [("Warning", "NotOurs")])
        assert kube.refresh(users) == users
        kube.delete(users)
        wait_for(lambda: kube.refresh(users)["data"] == {"text": "hi"})


def test_a_plug_in_from_the_first_releases_guide_still_runs(sandbox, tmp_path):
    env, kube = installed(tmp_path, "gate", Path(__file__).with_name("gate.py").read_text()), sandbox.admin
    sandbox.install("gate", env=env)
    metadata = {"name": "a", "namespace": "default"}
    gate = kube.create({"kind": "Gate", "metadata": metadata, "spec": {"ports": [{"name": "web"}, {"name": "admin"}]}})
    # As that release left it, with no record of its fields.
    owner = {"apiVersion": "example.test/v1", "kind": "Gate", "name": "a", "uid": gate["metadata"]["uid"]}
    ports = config_map("a", "default", labels={"app": "gate"}, web="80", admin="80")
    ports["metadata"]["ownerReferences"] = [owner | {"controller": True, "blockOwnerDeletion": True}]
    ports = kube.create(ports)
    with sandbox.start_manager("gate", env=env) as replica:
        wait_for(lambda: kube.refresh(gate)["status"]["conditions"][0]["status"] == "True")
        workload = kube.get("Deployment", "a", "default")
        assert workload["spec"]["template"]["spec"]["volumes"][0]["secret"]["secretName"] == "tls"
        replica.wait_until_idle()
        writes = len(sandbox.writes(replica))
        replica.restart().wait_until_idle()
        assert len(sandbox.writes(replica)) == writes

        replica.process.stop()
        kube.patch(gate, {"spec": {"ports": [{"name": "web", "number": 8080}]}})
        replica.restart()
        wait_for(lambda: kube.refresh(ports)["data"] == {"web": "8080"})
        kube.delete(gate)
        wait_for(lambda: kube.find("Gate", "a", "default") is None)
        assert kube.find("ConfigMap", "a", "default") is None
        # For up to 30 s, the server's check of owner references does not know a new kind.
        assert [line for line in replica.logs("error") if "cannot find RESTMapping" not in line["error"]] == []


def installed(directory, name, source):
    """The environment in which a module is an installed plug-in."""
    (directory / f"{name}.py").write_text(source)
    (info := directory / f"{name}-1.dist-info").mkdir()
    (info / "METADATA").write_text(f"Name: {name}\nVersion: 1\n")
    (info / "entry_points.txt").write_text(f"[watchbill.controllers]\n{name} = {name}:plugin\n")
    return {"PYTHONPATH": str(directory)}


@pytest.fixture
def stubborn(sandbox, tmp_path):
    """A manager with a reconcile that ignores its cancellation."""
    env = installed(tmp_path, "stubborn", STUBBORN)
    with sandbox.start_manager("stubborn", "--leader-elect", env=env) as replica:
        wait_for(lambda: replica.metric("controller_runtime_active_workers"))
        yield replica
    sandbox.admin.delete(sandbox.admin.get("Lease", "watchbill", sandbox.namespace))


def test_a_reconcile_that_blocks_does_not_keep_a_deposed_leader_alive(sandbox, stubborn):
    sandbox.admin.patch(
        sandbox.admin.get("Lease", "watchbill", sandbox.namespace), {"spec": {"holderIdentity": "other"}}
    )
    assert stubborn.process.wait() == 1


def test_a_stopping_manager_is_unready_and_a_second_signal_exits_1(stubborn):
    stubborn.process.signal(15)
    wait_for(lambda: "[-]shutdown failed" in stubborn.probe()[1])
    assert stubborn.process.stop() == 1
