"""The demo's tour of an outage: the hub hears no agent for longer than the grace, and no work is deleted."""

from __future__ import annotations

from api import Json
from api.cluster import AVAILABLE
from controllers.managedcluster.demo.agents import renew_lease, report_health
from manager.sandbox import Kube, Stage, Tour, wait_for

_NAMESPACE = "tills"
_STORES = ("accra", "bergen", "cusco", "dakar")
_COLUMNS = (
    f'custom-columns=NAME:.metadata.name,AVAILABLE:.status.conditions[?(@.type=="{AVAILABLE}")].status,'
    "TAINT:.spec.taints[*].key,EFFECT:.spec.taints[*].effect"
)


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
    """By uid, since a work that is deleted and made again has uninstalled its application."""
    return {work["metadata"]["uid"] for store in _STORES for work in kube.list("ManifestWork", store)}


def _connect(kube: Kube, cluster: Json, *, period: int) -> None:
    name = cluster["metadata"]["name"]
    kube.patch(cluster, {"spec": {"leaseDurationSeconds": period}})
    renew_lease(kube, name)
    report_health(kube, name, available=True)


def _play(stage: Stage) -> None:
    sandbox, kube = stage.sandbox, stage.sandbox.admin

    def await_effects(*effects: str) -> None:
        def found() -> set[tuple[str, ...]]:
            return {tuple(taint["effect"] for taint in kube.refresh(each)["spec"].get("taints", ())) for each in fleet}

        wait_for(lambda: found() == {effects}, f"every store to have the taints {list(effects)}")

    def show_survivors() -> None:
        manager.wait_until_idle()
        (placement,) = kube.list("Placement", _NAMESPACE)
        selected, kept = placement["status"]["numberOfSelectedClusters"], len(_works(kube) & works)
        stage.show(sandbox.kubectl("get", "managedclusters", "-o", _COLUMNS))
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


outage = Tour("A hub that is cut off from its whole fleet deletes no work", _play, position=3)
