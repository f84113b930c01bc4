"""The demo's tour: a good change goes to the canary and then the rest, and a bad one stops at the canary."""

from __future__ import annotations

from api import Json
from api.workreplicaset import ROLLED_OUT
from controllers.workreplicaset.demo.simulation import clean_up, place, run_agent, works_of
from manager.sandbox import Stage, Tour, wait_for

_NAMESPACE = "shop"
_CANARY, _REST = ["store-canary"], ["store-east", "store-north", "store-west"]
_STRATEGY = {
    "type": "Progressive",
    "progressive": {"maxConcurrency": 2, "mandatoryDecisionGroups": [{"groupName": "canary"}]},
}
_COLUMNS = (
    "custom-columns=CLUSTER:.metadata.namespace,VERSION:.spec.workload.manifests[0].data.version,"
    'DEGRADED:.status.conditions[?(@.type=="Degraded")].status'
)


def _template(version: str) -> Json:
    name = {"namespace": "default", "name": "till"}
    rules = [
        {"condition": condition, "type": "CEL", "celExpressions": ["object.data.version.endsWith('broken')"]}
        for condition in ("Progressing", "Degraded")
    ]
    manifest = {"apiVersion": "v1", "kind": "ConfigMap", "metadata": name, "data": {"version": version}}
    config = {"resourceIdentifier": {"resource": "configmaps", **name}, "conditionRules": rules}
    return {"workload": {"manifests": [manifest]}, "manifestConfigs": [config]}


class _Rollout:
    def __init__(self, stage: Stage) -> None:
        self._stage, self._kube = stage, stage.sandbox.admin
        spec = {
            "placementRefs": [{"name": "stores", "rolloutStrategy": _STRATEGY}],
            "manifestWorkTemplate": _template("1.0"),
        }
        metadata = {"namespace": _NAMESPACE, "name": "till"}
        self.set = self._kube.create({"kind": "ManifestWorkReplicaSet", "metadata": metadata, "spec": spec})

    def change_to(self, version: str) -> None:
        self.set = self._kube.patch(self.set, {"spec": {"manifestWorkTemplate": _template(version)}})

    def await_version(self, version: str, clusters: list[str]) -> None:
        """Until these clusters have it, and no others."""

        def having() -> list[str]:
            works = sorted(works_of(self._kube, self.set).items())
            return [name for name, work in works if work["spec"]["workload"] == _template(version)["workload"]]

        wait_for(lambda: having() == clusters, f"version {version} on {', '.join(clusters)} alone")

    def report(self, clusters: list[str], *, healthy: bool = True) -> None:
        works = works_of(self._kube, self.set)
        for cluster in clusters:
            run_agent(self._kube, works[cluster], healthy=healthy)

    def run_to_the_end(self, version: str) -> None:
        started = []
        for batch in (_CANARY, _REST[:2], _REST[2:]):
            started += batch
            self.await_version(version, started)
            self.report(batch)

    def show(self, awaited: str) -> None:
        """Waits until the set says that of its present spec."""

        def verdict() -> str:
            conditions = self._kube.refresh(self.set)["status"]["conditions"]
            found = {condition["type"]: condition for condition in conditions}[ROLLED_OUT]
            current = found["observedGeneration"] == self.set["metadata"]["generation"]
            return f"{found['reason']}: {found['message']}" if current and awaited in found["message"] else ""

        text = wait_for(verdict, f"the set to say {awaited!r}")
        self._stage.show(self._stage.sandbox.kubectl("get", "manifestworks", "--all-namespaces", "-o", _COLUMNS) + text)

    def delete(self) -> None:
        self._kube.delete(self.set)
        wait_for(lambda: not self._kube.list("ManifestWorkReplicaSet", _NAMESPACE), "the set to go")
        for work in works_of(self._kube, self.set).values():
            clean_up(self._kube, work)


def _play(stage: Stage) -> None:
    kube, namespaces = stage.sandbox.admin, [_NAMESPACE, *_CANARY, *_REST]
    for namespace in namespaces:
        kube.ensure_namespace(namespace)
    placement = place(kube, _NAMESPACE, "stores", {"canary": _CANARY, "": _REST})
    with stage.sandbox.start_manager("workreplicaset") as manager:
        stage.say("Four stores run version 1.0. Their agents and the Placement's decisions are simulated.")
        rollout = _Rollout(stage)
        rollout.run_to_the_end("1.0")

        stage.say("Change the template to 1.1. Only the canary gets it.")
        rollout.change_to("1.1")
        rollout.await_version("1.1", _CANARY)
        rollout.show("store-canary (pending)")

        stage.say("The canary is healthy, so the rest follow, two at a time.")
        rollout.run_to_the_end("1.1")
        rollout.show("Every selected cluster")

        stage.say("Version 1.2 is broken. The canary's agent says so, and the rollout halts there.")
        rollout.change_to("1.2-broken")
        rollout.await_version("1.2-broken", _CANARY)
        rollout.report(_CANARY, healthy=False)
        rollout.show("store-canary (failed)")
        manager.wait_until_idle()
        rollout.await_version("1.1", _REST)
        rollout.delete()
    for obj in (placement, *kube.list("PlacementDecision", _NAMESPACE)):
        kube.delete(obj)
    for namespace in namespaces:
        kube.delete(kube.get("Namespace", namespace))


TOUR = Tour("A change reaches the canary first, and a bad one goes no further", _play)
