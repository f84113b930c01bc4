"""The demo's first tour: two replicas, a taint, and a hand-over."""

from __future__ import annotations

import re
import signal
import time

from api import Json
from api.cluster import AVAILABLE, UNAVAILABLE_TAINT
from controllers.managedcluster.demo.agents import report_health
from manager.sandbox import Kube, Stage, Tour, wait_for

_COLUMNS = f'custom-columns=NAME:.metadata.name,AVAILABLE:.status.conditions[?(@.type=="{AVAILABLE}")].status,'
_COLUMNS += "TAINTS:.spec.taints[*].key"
_SHOWN_METRICS = ("leader_election_master_status", "controller_runtime_reconcile_total", "watchbill_managedclusters{")
_OTHER_QUEUE = re.compile(r'controller="managedcluster[^"]')


def _report(kube: Kube, name: str, *, available: bool) -> None:
    """Plays the cluster's agent, and waits until the taints agree with what it said."""
    cluster = report_health(kube, name, available=available)
    wanted = [] if available else [UNAVAILABLE_TAINT]
    wait_for(lambda: _taint_keys(kube.refresh(cluster)) == wanted, f"the taints of {name}", interval=0.005)


def _taint_keys(cluster: Json) -> list[str]:
    return [taint["key"] for taint in cluster["spec"].get("taints", ())]


def _play(stage: Stage) -> None:
    sandbox, kube = stage.sandbox, stage.sandbox.admin

    def holder() -> str:
        return str(kube.get("Lease", "watchbill", sandbox.namespace)["spec"]["holderIdentity"])

    def show_clusters() -> None:
        stage.show(sandbox.kubectl("get", "managedclusters", "-o", _COLUMNS))

    stage.say("Start two replicas. One takes the Lease, and the other keeps its caches warm.")
    with (
        sandbox.start_manager("managedcluster", "--leader-elect") as leader,
        sandbox.start_manager("managedcluster", "--leader-elect") as standby,
    ):
        stage.show(f"Lease held by {(first := wait_for(holder, 'a leader'))}")

        stage.say("Add three clusters. Nothing has been heard from them yet.")
        clusters = [
            kube.create({"kind": "ManagedCluster", "metadata": {"name": name}, "spec": {}})
            for name in ("berlin", "lima", "osaka")
        ]
        wait_for(lambda: all(_taint_keys(kube.refresh(cluster)) for cluster in clusters), "the first taints")
        show_clusters()

        stage.say("Their simulated agents report in. Then the one in lima finds its API server down.")
        for name, available in (("berlin", True), ("lima", True), ("osaka", True), ("lima", False)):
            _report(kube, name, available=available)
        show_clusters()

        stage.say("Stop the leader with SIGTERM. Once it has gone, lima recovers.")
        began = time.monotonic()
        leader.process.signal(signal.SIGTERM)
        wait_for(lambda: holder() not in (first, ""), "the standby to take the Lease", interval=0.005)
        _report(kube, "lima", available=True)
        stage.show(
            f"Lease held by {holder()}, which lifted the taint {time.monotonic() - began:.2f} s after the signal"
        )
        show_clusters()
        if status := leader.process.wait():
            raise RuntimeError(f"the old leader exited with {status}")

        stage.say("Scrape the new leader.")
        lines = (line for line in standby.scrape().splitlines() if not _OTHER_QUEUE.search(line))
        stage.show("\n".join(line for line in lines if line.startswith(_SHOWN_METRICS) and not line.endswith(" 0.0")))

        for cluster in clusters:
            kube.delete(cluster)
        wait_for(lambda: not kube.list("ManagedCluster"), "the clusters to go")
        standby.process.stop()  # Which frees the Lease for the next tour.


failover = Tour("Taints follow a cluster's health, through a change of leader", _play, position=1)
