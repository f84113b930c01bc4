"""The demo's tour: a cluster falls silent, and two Placements let go of it at different times."""

from __future__ import annotations

import time
from datetime import UTC, datetime

from api import Json, format_micro_time, format_time, parse_time
from api.cluster import AVAILABLE, SET_LABEL, UNREACHABLE_TAINT
from api.placement import PLACEMENT_LABEL
from manager.sandbox import Kube, Stage, Tour, wait_for

_TEAM = "shop"
_CLUSTERS = _SILENT, *_OTHERS = ["dublin", "nairobi", "quito"]
_TOLERATED_SECONDS = 3


class _Agents:
    """Simulated agents, which renew their Leases whenever the tour looks at the hub."""

    def __init__(self, kube: Kube) -> None:
        self._kube, self._renewed_at = kube, 0.0
        self.alive: list[str] = []

    def join(self, name: str) -> None:
        wait_for(lambda: self.renew().get("Lease", "managed-cluster-lease", name), f"the Lease of {name}")
        self.alive.append(name)
        condition = {
            "type": AVAILABLE,
            "status": "True",
            "reason": "ManagedClusterAvailable",
            "message": "Reported by a simulated agent.",
            "lastTransitionTime": format_time(datetime.now(UTC)),
        }
        addition = {"op": "add", "path": "/status/conditions/-", "value": condition}
        self._kube.patch(self._kube.get("ManagedCluster", name), [addition], "status")

    def renew(self) -> Kube:
        if time.monotonic() - self._renewed_at > 0.5:
            self._renewed_at = time.monotonic()
            for name in self.alive:
                lease = {"kind": "Lease", "metadata": {"name": "managed-cluster-lease", "namespace": name}}
                self._kube.patch(lease, {"spec": {"renewTime": format_micro_time(datetime.now(UTC))}})
        return self._kube


def _objects() -> list[Json]:
    own = {"name": _TEAM, "namespace": _TEAM}
    toleration = {"key": UNREACHABLE_TAINT, "operator": "Exists", "tolerationSeconds": _TOLERATED_SECONDS}
    return [
        {"kind": "ManagedClusterSet", "metadata": {"name": _TEAM}},
        {"kind": "ManagedClusterSetBinding", "metadata": own, "spec": {"clusterSet": _TEAM}},
        {"kind": "Placement", "metadata": own | {"name": "web"}, "spec": {}},
        {"kind": "Placement", "metadata": own | {"name": "database"}, "spec": {"tolerations": [toleration]}},
        *(
            {
                "kind": "ManagedCluster",
                "metadata": {"name": name, "labels": {SET_LABEL: _TEAM}},
                "spec": {"hubAcceptsClient": True, "leaseDurationSeconds": 1},
            }
            for name in _CLUSTERS
        ),
    ]


def _play(stage: Stage) -> None:
    sandbox, kube = stage.sandbox, stage.sandbox.admin
    agents = _Agents(kube)

    def selection(placement: str) -> list[str]:
        decisions = agents.renew().list("PlacementDecision", _TEAM, labels=f"{PLACEMENT_LABEL}={placement}")
        return [entry["clusterName"] for decision in decisions for entry in decision["status"]["decisions"]]

    def show_once(placement: str, clusters: list[str], tainted_at: datetime | None = None) -> float:
        wait_for(lambda: selection(placement) == clusters, f"{placement} to select {', '.join(clusters)}")
        age = (datetime.now(UTC) - tainted_at).total_seconds() if tainted_at else 0
        lists = "; ".join(f"{name}: {', '.join(selection(name))}" for name in ("web", "database"))
        stage.show(f"timeAdded + {age:.1f} s   {lists}" if tainted_at else lists)
        return age

    with sandbox.start_manager("managedcluster,placement"):
        stage.say("Accept three clusters, whose simulated agents promise a heartbeat every second.")
        stage.say(
            f"Two Placements ask for all of them. `database` tolerates a lost cluster for {_TOLERATED_SECONDS} s."
        )
        kube.ensure_namespace(_TEAM)
        created = [kube.create(obj) for obj in _objects()]
        for name in _CLUSTERS:
            agents.join(name)
        wait_for(lambda: selection("database") == _CLUSTERS, "database to select every cluster")
        show_once("web", _CLUSTERS)

        stage.say(f"The agent in {_SILENT} falls silent. After five missed heartbeats the hub taints the cluster.")
        agents.alive.remove(_SILENT)
        taint = wait_for(lambda: agents.renew().get("ManagedCluster", _SILENT)["spec"]["taints"][0], "the taint")
        stage.show(f"{_SILENT}: {taint['key']}:{taint['effect']}, timeAdded {taint['timeAdded']}")

        stage.say("`web` lets go at once, and `database` when its toleration runs out.")
        show_once("web", _OTHERS, parse_time(taint["timeAdded"]))
        if show_once("database", _OTHERS, parse_time(taint["timeAdded"])) < _TOLERATED_SECONDS:
            raise RuntimeError("database did not keep the cluster for as long as it tolerates the taint")

        for obj in created:
            kube.delete(obj)
        wait_for(lambda: not kube.list("ManagedCluster", labels=f"{SET_LABEL}={_TEAM}"), "the clusters to go")


silence = Tour("A silent cluster gets a taint, and leaves each Placement when its toleration says", _play)
