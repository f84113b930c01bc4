"""Stand-ins for a scheduler and for the clusters' work agents, for the demo, the benchmark and tests."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from datetime import UTC, datetime

from api import Json, format_time
from api.placement import GROUP_INDEX_LABEL, GROUP_NAME_LABEL, PLACEMENT_LABEL
from api.work import APPLIED, AVAILABLE, DEGRADED, PROGRESSING
from api.workreplicaset import OWNER_LABEL
from manager.sandbox import Kube

AGENT_FINALIZER = "cluster.open-cluster-management.io/manifest-work-cleanup"
_CLUSTERS_PER_DECISION = 100


def place(kube: Kube, namespace: str, name: str, groups: Mapping[str, Sequence[str]]) -> Json:
    """Creates a Placement that has selected these clusters, by the name of their group."""
    placement = kube.create({"kind": "Placement", "metadata": {"namespace": namespace, "name": name}, "spec": {}})
    stated = []
    for index, (group, clusters) in enumerate(groups.items()):
        labels = {PLACEMENT_LABEL: name, GROUP_INDEX_LABEL: str(index), GROUP_NAME_LABEL: group}
        names = []
        for first in range(0, len(clusters), _CLUSTERS_PER_DECISION):
            names.append(f"{name}-decision-{index}-{first}")
            entries = [{"clusterName": each, "reason": ""} for each in clusters[first : first + _CLUSTERS_PER_DECISION]]
            metadata = {"namespace": namespace, "name": names[-1], "labels": labels}
            kube.create({"kind": "PlacementDecision", "metadata": metadata, "status": {"decisions": entries}})
        stated.append({"decisionGroupIndex": index, "decisionGroupName": group, "decisions": names})
    count = sum(map(len, groups.values()))
    return kube.set_status(placement, {"numberOfSelectedClusters": count, "decisionGroups": stated})


def works_of(kube: Kube, work_set: Json) -> dict[str, Json]:
    """Lists a set's works by cluster. Raises RuntimeError if a cluster has two."""
    owner = "{namespace}.{name}".format(**work_set["metadata"])
    works = kube.list("ManifestWork", labels=f"{OWNER_LABEL}={owner}")
    by_cluster = {work["metadata"]["namespace"]: work for work in works}
    if len(by_cluster) < len(works):
        raise RuntimeError(f"a cluster has more than one work of {owner}")
    return by_cluster


def run_agent(kube: Kube, work: Json, *, healthy: bool = True) -> Json:
    """Makes an agent's three writes: its finalizer, the Applied condition, and the objects' health."""
    work = kube.patch(work, {"metadata": {"finalizers": [AGENT_FINALIZER]}})
    work = kube.set_status(work, _applied(work, work.get("status", {})))
    return kube.set_status(work, _observed(work, work["status"], healthy))


def clean_up(kube: Kube, work: Json) -> None:
    """Makes an agent's writes on a work that is being deleted."""
    conditions = _merged(
        work["status"]["conditions"],
        _condition("Deleting", True, "WorkDeleting", work),
        _condition(AVAILABLE, False, "ResourcesNotAvailable", work),
    )
    gone = _condition(AVAILABLE, False, "ResourceNotAvailable")
    kube.set_status(work, {"conditions": conditions, "resourceStatus": _on_each_manifest(work["status"], gone)})
    kube.patch(work, {"metadata": {"finalizers": None}})


def _applied(work: Json, status: Json) -> Json:
    manifests = [
        {
            "resourceMeta": _resource_meta(ordinal, manifest),
            "conditions": [_condition(APPLIED, True, "AppliedManifestComplete", work)],
        }
        for ordinal, manifest in enumerate(work["spec"]["workload"]["manifests"])
    ]
    conditions = _merged(status.get("conditions", ()), _condition(APPLIED, True, "AppliedManifestWorkComplete", work))
    return {"conditions": conditions, "resourceStatus": {"manifests": manifests}}


def _observed(work: Json, status: Json, healthy: bool) -> Json:
    """Available says only that the objects exist. Their health shows only through the work's condition rules."""
    configs = work["spec"].get("manifestConfigs", ())
    named = {rule["condition"] for config in configs for rule in config.get("conditionRules", ())}
    ruled = [type for type in (DEGRADED, PROGRESSING) if type in named]
    conditions = _merged(
        status["conditions"],
        _condition(AVAILABLE, True, "ResourcesAvailable", work),
        *(_condition(type, not healthy, "ConditionRulesAggregated", work) for type in ruled),
    )
    resources = _on_each_manifest(
        status,
        _condition(AVAILABLE, True, "ResourceAvailable"),
        _condition("StatusFeedbackSynced", True, "NoStatusFeedbackSynced"),
        *(_condition(type, not healthy, "ConditionRuleEvaluated", work) for type in ruled),
    )
    return {"conditions": conditions, "resourceStatus": resources}


def _resource_meta(ordinal: int, manifest: Json) -> Json:
    group, _, version = manifest["apiVersion"].rpartition("/")
    kind, metadata = manifest["kind"], manifest["metadata"]
    names = {"resource": f"{kind.lower()}s", "namespace": metadata.get("namespace", ""), "name": metadata["name"]}
    return {"ordinal": ordinal, "group": group, "version": version, "kind": kind, **names}


def _condition(type: str, status: bool, reason: str, work: Json | None = None) -> Json:
    condition: Json = {"type": type, "status": str(status), "reason": reason, "message": ""}
    generation = {"observedGeneration": work["metadata"]["generation"]} if work else {}
    return condition | {"lastTransitionTime": format_time(datetime.now(UTC))} | generation


def _merged(conditions: Sequence[Json], *changes: Json) -> list[Json]:
    """Sets the changed conditions. A condition's time moves only with its status."""
    by_type = {condition["type"]: condition for condition in conditions}
    for new in changes:
        old = by_type.get(new["type"], new)
        timed = old if old["status"] == new["status"] else new
        by_type[new["type"]] = new | {"lastTransitionTime": timed["lastTransitionTime"]}
    return list(by_type.values())


def _on_each_manifest(status: Json, *changes: Json) -> Json:
    manifests = status["resourceStatus"]["manifests"]
    return {"manifests": [each | {"conditions": _merged(each["conditions"], *changes)} for each in manifests]}
