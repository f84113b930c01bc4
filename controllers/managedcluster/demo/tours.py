"""Three tours: a change of leader, `watchbill plan` and `watchbill status`, and a hub that hears no agent."""

from __future__ import annotations

import re
import signal
import time

from api import Json
from api.cluster import AVAILABLE, UNAVAILABLE_TAINT
from controllers.managedcluster.demo.agents import renew_lease, report_health
from manager.sandbox import Kube, Stage, wait_for

_STATE = f'custom-columns=NAME:.metadata.name,AVAILABLE:.status.conditions[?(@.type=="{AVAILABLE}")].status'
_FAILOVER_COLUMNS = f"{_STATE},TAINTS:.spec.taints[*].key"
_OUTAGE_COLUMNS = f"{_STATE},TAINT:.spec.taints[*].key,EFFECT:.spec.taints[*].effect"
_NAMESPACE, _STORES = "tills", ("accra", "bergen", "cusco", "dakar")
_SHOWN_METRICS = ("leader_election_master_status", "controller_runtime_reconcile_total", "watchbill_managedclusters{")
_OTHER_QUEUE = re.compile(r'controller="managedcluster[^"]')


def _report(kube: Kube, name: str, *, available: bool) -> None:
    """Plays the cluster's agent, and waits until the taints agree with what it said."""
    cluster = report_health(kube, name, available=available)
    expected = [] if available else [UNAVAILABLE_TAINT]
    wait_for(lambda: _taint_keys(kube.refresh(cluster)) == expected, f"the taints of {name}", interval=0.005)


def _taint_keys(cluster: Json) -> list[str]:
    return [taint["key"] for taint in cluster["spec"].get("taints", ())]


def failover(stage: Stage) -> None:
    sandbox, kube = stage.sandbox, stage.sandbox.admin

    def holder() -> str:
        return str(kube.get("Lease", "watchbill", sandbox.namespace)["spec"]["holderIdentity"])

    def show_clusters() -> None:
        stage.show(sandbox.kubectl("get", "managedclusters", "-o", _FAILOVER_COLUMNS))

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
        standby.process.stop()  # This frees the Lease for the next tour.


def preview(stage: Stage) -> None:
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


def _deploy(kube: Kube) -> list[Json]:
    """Gives every cluster a work. Returns what it created, in the order in which to delete it."""
    manifest = {"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"namespace": "default", "name": "till"}}
    template = {"workload": {"manifests": [manifest]}}
    objects: list[tuple[str, str, Json]] = [
        ("ManifestWorkReplicaSet", "till", {"placementRefs": [{"name": "stores"}], "manifestWorkTemplate": template}),
        ("Placement", "stores", {}),
        ("ManagedClusterSetBinding", "default", {"clusterSet": "default"}),
    ]
    kube.ensure_namespace(_NAMESPACE)
    return [
        kube.create({"kind": kind, "metadata": {"namespace": _NAMESPACE, "name": name}, "spec": spec})
        for kind, name, spec in objects
    ]


def _works(kube: Kube) -> set[str]:
    """The works' uids are compared, since a work that is deleted and made again has uninstalled its application."""
    return {work["metadata"]["uid"] for store in _STORES for work in kube.list("ManifestWork", store)}


def _connect(kube: Kube, cluster: Json, *, period: int) -> None:
    name = cluster["metadata"]["name"]
    kube.patch(cluster, {"spec": {"leaseDurationSeconds": period}})
    renew_lease(kube, name)
    report_health(kube, name, available=True)


def outage(stage: Stage) -> None:
    sandbox, kube = stage.sandbox, stage.sandbox.admin

    def await_effects(*effects: str) -> None:
        def found() -> set[tuple[str, ...]]:
            return {tuple(taint["effect"] for taint in kube.refresh(each)["spec"].get("taints", ())) for each in fleet}

        wait_for(lambda: found() == {effects}, f"every store to have the taints {list(effects)}")

    def show_survivors() -> None:
        manager.wait_until_idle()
        (placement,) = kube.list("Placement", _NAMESPACE)
        selected, kept = placement["status"]["numberOfSelectedClusters"], len(_works(kube) & works)
        stage.show(sandbox.kubectl("get", "managedclusters", "-o", _OUTAGE_COLUMNS))
        stage.show(f"The Placement selects {selected} clusters, and {kept} of the {len(works)} works are still there.")
        if not selected == kept == len(_STORES):
            raise RuntimeError("a store has lost its place or its work")

    with sandbox.start_manager("managedcluster,placement,workreplicaset") as manager:
        stage.say("Four stores join the hub, and a ManifestWorkReplicaSet gives each a work.")
        spec = {"hubAcceptsClient": True}
        fleet = [kube.create({"kind": "ManagedCluster", "metadata": {"name": name}, "spec": spec}) for name in _STORES]
        wait_for(lambda: all(kube.list("Lease", store) for store in _STORES), "the stores' Leases")
        for cluster in fleet:
            _connect(kube, cluster, period=60)
        await_effects()
        deployed = _deploy(kube)
        wait_for(lambda: len(_works(kube)) == len(_STORES), "a work for each store")
        works = _works(kube)

        stage.say("Shorten the grace to 5 s, and cut the hub off from every agent. Its taint evicts nothing.")
        for cluster in fleet:
            _connect(kube, cluster, period=1)
        await_effects("NoSelectIfNew")
        show_survivors()
        stage.show(f"watchbill_mass_silence {manager.metric('watchbill_mass_silence'):g}")

        stage.say("The agents reconnect, and find their works as they left them.")
        for cluster in fleet:
            _connect(kube, cluster, period=60)
        await_effects()
        show_survivors()

        for obj in (*deployed, *fleet):
            kube.delete(obj)
        wait_for(lambda: not kube.list("ManagedCluster") + kube.list("ManifestWorkReplicaSet"), "the stores to go")
    for namespace in (_NAMESPACE, *_STORES):
        kube.delete(kube.get("Namespace", namespace))
