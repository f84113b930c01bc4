"""Someone else's controller: installed as a package, and found through its entry point."""

import subprocess
import sys
from datetime import UTC, datetime, timedelta
from pathlib import Path

import pytest

from manager.sandbox import wait_for

EXAMPLE = Path(__file__).parents[2] / "examples" / "banner"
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


@pytest.fixture
def stubborn(sandbox, tmp_path):
    """A manager with a reconcile that ignores its cancellation."""
    (tmp_path / "stubborn.py").write_text(STUBBORN)
    (info := tmp_path / "stubborn-1.dist-info").mkdir()
    (info / "METADATA").write_text("Name: stubborn\nVersion: 1\n")
    (info / "entry_points.txt").write_text("[watchbill.controllers]\nstubborn = stubborn:plugin\n")
    with sandbox.start_manager("stubborn", "--leader-elect", env={"PYTHONPATH": str(tmp_path)}) as replica:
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
