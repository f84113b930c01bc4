"""Stand-ins for a scheduler and for the clusters' work agents, for the demo, the sandbox and tests."""

from __future__ import annotations

import re
from collections.abc import Callable, Mapping, Sequence
from datetime import UTC, datetime
from typing import NamedTuple

from api import Json, format_time
from api.placement import GROUP_INDEX_LABEL, GROUP_NAME_LABEL, PLACEMENT_LABEL
from api.work import AGENT_FINALIZER, APPLIED, AVAILABLE, DEGRADED, PROGRESSING
from api.workreplicaset import OWNER_LABEL
from manager.sandbox import Kube

_CLUSTERS_PER_DECISION = 100


class Verdict(NamedTuple):
    """The result of one condition rule on one object."""

    holds: bool
    message: str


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


def run_agent(kube: Kube, work: Json, *, healthy: bool = True, message: str = "") -> Json:
    """Reports as an agent would whose rules for Degraded and Progressing, if the work has any, all agree."""

    def judge(latest: Json, _: Json) -> dict[str, Verdict]:
        configs = latest["spec"].get("manifestConfigs", ())
        named = {rule["condition"] for config in configs for rule in config.get("conditionRules", ())}
        return {type: Verdict(not healthy, message) for type in (DEGRADED, PROGRESSING) if type in named}

    return report(kube, work, judge)


def report(kube: Kube, work: Json, judge: Callable[[Json, Json], Mapping[str, Verdict]]) -> Json:
    """Makes an agent's three writes: its finalizer, the Applied condition, and the objects' health.

    `judge` takes the work and one of its manifests, and gives the result of each rule by its condition.
    """
    work = kube.patch(work, {"metadata": {"finalizers": [AGENT_FINALIZER]}})
    verdicts = [judge(work, manifest) for manifest in work["spec"]["workload"]["manifests"]]
    applied = _applied(work, work.get("status", {}))
    kube.set_status(work, applied)
    return kube.set_status(work, _observed(work, applied, verdicts))


def clean_up(kube: Kube, work: Json) -> None:
    """Makes an agent's writes on a work that is being deleted."""
    status = {"conditions": [], "resourceStatus": {"manifests": []}} | work.get("status", {})
    conditions = merged(
        status["conditions"],
        condition("Deleting", True, "WorkDeleting", work),
        condition(AVAILABLE, False, "ResourcesNotAvailable", work),
    )
    gone = condition(AVAILABLE, False, "ResourceNotAvailable")
    kube.set_status(work, {"conditions": conditions, "resourceStatus": _on_each_manifest(status, gone)})
    kube.patch(work, {"metadata": {"finalizers": None}})


def _applied(work: Json, status: Json) -> Json:
    manifests = [
        {
            "resourceMeta": resource_meta(ordinal, manifest),
            "conditions": [condition(APPLIED, True, "AppliedManifestComplete", work)],
        }
        for ordinal, manifest in enumerate(work["spec"]["workload"]["manifests"])
    ]
    conditions = merged(status.get("conditions", ()), condition(APPLIED, True, "AppliedManifestWorkComplete", work))
    return {"conditions": conditions, "resourceStatus": {"manifests": manifests}}


def _observed(work: Json, status: Json, verdicts: Sequence[Mapping[str, Verdict]]) -> Json:
    """Available says only that the objects exist. Their health shows only through the work's condition rules."""
    conditions = merged(status["conditions"], condition(AVAILABLE, True, "ResourcesAvailable", work))
    for type in sorted({type for each in verdicts for type in each}):
        results = [each[type] for each in verdicts if type in each]
        holds = (any if type == PROGRESSING else all)(result.holds for result in results)
        message = next(result.message for result in results if result.holds == holds)
        conditions = merged(conditions, condition(type, holds, "ConditionRulesAggregated", work, message))
    existing = _on_each_manifest(
        status,
        condition(AVAILABLE, True, "ResourceAvailable"),
        condition("StatusFeedbackSynced", True, "NoStatusFeedbackSynced"),
    )
    for manifest, ruled in zip(existing["manifests"], verdicts, strict=True):
        for type, (holds, message) in ruled.items():
            manifest["conditions"].append(condition(type, holds, "ConditionRuleEvaluated", work, message))
    return {"conditions": conditions, "resourceStatus": existing}


def resource_meta(ordinal: int, manifest: Json) -> Json:
    group, _, version = manifest["apiVersion"].rpartition("/")
    kind, metadata = manifest["kind"], manifest["metadata"]
    plural = re.sub(r"(?<=[^aeiou])y$", "ie", re.sub(r"s$", "se", kind.lower())) + "s"
    names = {"resource": plural, "namespace": metadata.get("namespace", ""), "name": metadata["name"]}
    return {"ordinal": ordinal, "group": group, "version": version, "kind": kind, **names}


def condition(type: str, status: bool, reason: str, work: Json | None = None, message: str = "") -> Json:
    fields: Json = {"type": type, "status": str(status), "reason": reason, "message": message}
    generation = {"observedGeneration": work["metadata"]["generation"]} if work else {}
    return fields | {"lastTransitionTime": format_time(datetime.now(UTC))} | generation


def merged(conditions: Sequence[Json], *changes: Json) -> list[Json]:
    """Sets the changed conditions. A condition's time moves only with its status."""
    by_type = {condition["type"]: condition for condition in conditions}
    for new in changes:
        old = by_type.get(new["type"], new)
        timed = old if old["status"] == new["status"] else new
        by_type[new["type"]] = new | {"lastTransitionTime": timed["lastTransitionTime"]}
    return list(by_type.values())


def _on_each_manifest(status: Json, *changes: Json) -> Json:
    manifests = status["resourceStatus"]["manifests"]
    return {"manifests": [each | {"conditions": merged(each["conditions"], *changes)} for each in manifests]}
