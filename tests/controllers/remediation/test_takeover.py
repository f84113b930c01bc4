"""What the plan says before a take-over, and what the manager then writes."""

import json
import shlex
from datetime import UTC, datetime, timedelta

from api.machinery.times import format_time
from controllers.remediation.cli import UPSTREAM
from controllers.remediation.names import DAEMONSET_NAME
from manager.sandbox import wait_for
from tests.controllers.remediation.upstream import (
    NAMESPACE,
    add_running_manager,
    add_settings_and_agents,
    add_waiting_remediation,
)
from tests.support.originals import install_original_crds

ENV = {"REMEDIATION_NAMESPACE": NAMESPACE}


def test_a_take_over_rolls_the_agents_and_keeps_all_else_with_its_deadline(sandbox):
    def plan():
        done = sandbox.watchbill("plan", "--controllers=remediation", "--output=json", env=ENV)
        assert done.returncode in (0, 2), done.stdout + done.stderr
        return json.loads(done.stdout)

    kube = sandbox.admin
    install_original_crds(sandbox, "remediation")
    node, workload, remediation = add_waiting_remediation(kube)
    kept = [*add_settings_and_agents(kube), node, workload, remediation]
    deployment, lease = add_running_manager(kube)
    agents = kube.get("DaemonSet", DAEMONSET_NAME, NAMESPACE)

    before = plan()
    assert [(change["action"], change["kind"]) for change in before["changes"]] == [("change", "DaemonSet")]
    assert (len(before["blockers"]), before["warnings"]) == (3, [])
    for blocker in before["blockers"]:
        sandbox.kubectl(*shlex.split(blocker["command"])[1:])
    assert kube.refresh(deployment)["spec"]["replicas"] == 0
    kube.patch(lease, {"spec": {"leaseDurationSeconds": 1}})  # Nobody renews it now.

    sandbox.install("remediation")
    flags = ["--leader-elect", "--leader-election-id=watchbill", f"--leader-election-id={NAMESPACE}/{UPSTREAM.lease}"]
    with sandbox.start_manager("remediation", *flags, env=ENV) as manager:
        wait_for(lambda: kube.refresh(agents)["metadata"]["generation"] == 2, "the agents to roll")
        manager.wait_until_idle()
        assert [write["objectRef"]["resource"] for write in sandbox.writes(manager)] == ["daemonsets"]
        assert [kube.refresh(obj) for obj in kept] == kept
        [container] = kube.refresh(agents)["spec"]["template"]["spec"]["containers"]
        assert (container["command"], container.get("args")) == (["watchbill", "remediation", "agent"], None)
        after = plan()
        assert (after["changes"], after["blockers"]) == ([], [])

    kube.set_status(remediation, {"timeAssumedRebooted": format_time(datetime.now(UTC) - timedelta(seconds=1))})
    assert any("workloads are released" in line for line in plan()["disruptions"])
    assert kube.refresh(workload) == workload
