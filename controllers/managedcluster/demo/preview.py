"""The demo's tour of `watchbill plan` and `watchbill status`."""

from __future__ import annotations

from manager.sandbox import Stage, Tour, wait_for


def _play(stage: Stage) -> None:
    sandbox, kube = stage.sandbox, stage.sandbox.admin

    def show(command: str, *, exits_with: int) -> None:
        done = sandbox.watchbill(command, "--controllers=managedcluster", f"--namespace={sandbox.namespace}")
        if done.returncode != exits_with:
            raise RuntimeError(f"`watchbill {command}` exited with {done.returncode}:\n{done.stdout}{done.stderr}")
        stage.show(done.stdout)

    stage.say("Add a cluster, and look at the hub with `watchbill status`.")
    with sandbox.start_manager("managedcluster", "--leader-elect") as replica:
        cluster = kube.create({"kind": "ManagedCluster", "metadata": {"name": "tallinn"}, "spec": {}})
        wait_for(lambda: kube.refresh(cluster)["spec"].get("taints"), "the cluster's taint")
        replica.wait_until_idle()
        show("status", exits_with=0)

        stage.say("Stop the manager, remove the taint by hand, and ask `watchbill plan` what a manager would do.")
        replica.process.stop()
        kube.patch(cluster, {"spec": {"taints": None}})
        show("plan", exits_with=2)

        stage.say("Start it again. Once it has done that, the plan is empty.")
        replica.restart()
        wait_for(lambda: kube.refresh(cluster)["spec"].get("taints"), "the taint to return")
        show("plan", exits_with=0)

        kube.delete(cluster)
        wait_for(lambda: not kube.list("ManagedCluster"), "the cluster to go")
        replica.process.stop()


preview = Tour("A plan says beforehand what the manager will do", _play, position=2)
