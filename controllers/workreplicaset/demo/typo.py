"""The demo's tour of a collapse: a mistyped Placement selects nothing, and every work survives."""

from __future__ import annotations

import textwrap
from datetime import UTC, datetime

from api import Json, format_time
from api.cluster import AVAILABLE, SET_LABEL
from api.workreplicaset import REMOVAL_HELD, ROLLED_OUT
from controllers.workreplicaset.demo.simulation import clean_up, run_agent, works_of
from manager.sandbox import Kube, Stage, Tour, wait_for

_TEAM = "bakery"
_CLUSTERS = _DRAINED, *_OTHERS = ["bakery-east", "bakery-north", "bakery-south", "bakery-west"]
_OWN = {"namespace": _TEAM, "name": _TEAM}


def _selecting(env: str) -> Json:
    return {"spec": {"predicates": [{"requiredClusterSelector": {"labelSelector": {"matchLabels": {"env": env}}}}]}}


def _add_fleet(kube: Kube) -> list[Json]:
    available = {
        "type": AVAILABLE,
        "status": "True",
        "reason": "ManagedClusterAvailable",
        "message": "Reported by a simulated agent.",
        "lastTransitionTime": format_time(datetime.now(UTC)),
    }
    clusters = (
        {
            "kind": "ManagedCluster",
            "metadata": {"name": name, "labels": {SET_LABEL: _TEAM, "env": "prod"}},
            "spec": {"hubAcceptsClient": True},
            "status": {"conditions": [available]},
        }
        for name in _CLUSTERS
    )
    cluster_set = {"kind": "ManagedClusterSet", "metadata": {"name": _TEAM}}
    binding = {"kind": "ManagedClusterSetBinding", "metadata": _OWN, "spec": {"clusterSet": _TEAM}}
    return [kube.create(obj) for obj in (*clusters, cluster_set, binding)]


def _play(stage: Stage) -> None:
    kube = stage.sandbox.admin

    def live_works() -> dict[str, str]:
        works = works_of(kube, app).items()
        return {name: work["metadata"]["uid"] for name, work in works if "deletionTimestamp" not in work["metadata"]}

    def show_once(type: str, expected: dict[str, str]) -> None:
        """Waits until this condition is True, and checks that the very same works are there."""

        def message() -> str:
            conditions = {each["type"]: each for each in kube.refresh(app)["status"]["conditions"]}
            return str(conditions[type]["message"]) if conditions[type]["status"] == "True" else ""

        text = wait_for(message, f"{type} to be True")
        manager.wait_until_idle()
        if live_works() != expected:
            raise RuntimeError("a work was deleted that should have survived")
        stage.show(textwrap.fill(f"{type}: {text}", 100) + f"\nWorks: {', '.join(sorted(expected))}")

    for namespace in (_TEAM, *_CLUSTERS):
        kube.ensure_namespace(namespace)
    fleet = _add_fleet(kube)
    placement = kube.create({"kind": "Placement", "metadata": _OWN, **_selecting("prod")})
    manifest = {"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"namespace": "default", "name": "ovens"}}
    spec = {"placementRefs": [{"name": _TEAM}], "manifestWorkTemplate": {"workload": {"manifests": [manifest]}}}
    app = kube.create({"kind": "ManifestWorkReplicaSet", "metadata": _OWN, "spec": spec})
    with stage.sandbox.start_manager("placement,workreplicaset") as manager:
        stage.say("An application runs on the four clusters that have the label env=prod. Their agents are simulated.")
        wait_for(lambda: sorted(live_works()) == _CLUSTERS, "a work on each cluster")
        for work in works_of(kube, app).values():
            run_agent(kube, work)
        show_once(ROLLED_OUT, first := live_works())

        stage.say("Mistype the Placement as env=prdo. It selects nothing, and every work survives.")
        kube.patch(placement, _selecting("prdo"))
        show_once(REMOVAL_HELD, first)

        stage.say("Correct it. The hold ends, and nothing was reinstalled.")
        kube.patch(placement, _selecting("prod"))
        show_once(ROLLED_OUT, first)

        stage.say(f"A taint is deliberate, so draining {_DRAINED} removes its work at once.")
        kube.patch(fleet[0], {"spec": {"taints": [{"key": "upkeep", "effect": "NoSelect"}]}})
        event = wait_for(lambda: [each for each in kube.events(app) if each["reason"] == "WorkDeleted"], "an Event")[0]
        stage.show(f"{event['reason']}: {event['message']}")
        show_once(ROLLED_OUT, {name: first[name] for name in _OTHERS})

        kube.delete(app)
        wait_for(lambda: not kube.list("ManifestWorkReplicaSet", _TEAM), "the set to go")
    for work in works_of(kube, app).values():
        clean_up(kube, work)
    for obj in (placement, *fleet, *(kube.get("Namespace", name) for name in (_TEAM, *_CLUSTERS))):
        kube.delete(obj)


TOUR = Tour("A mistyped Placement uninstalls nothing", _play)
