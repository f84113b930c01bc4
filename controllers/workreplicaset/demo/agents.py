"""The agents of the clusters that a user of `watchbill sandbox` labels as simulated. They run no workload."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import suppress
from datetime import UTC, datetime
from typing import Any

from cel_expr_python import cel  # type: ignore[import-untyped]

from api import Json, format_micro_time, parse_time
from api.cluster import AVAILABLE, HUB_ACCEPTED
from api.work import AGENT_FINALIZER
from api.work import AVAILABLE as WORK_AVAILABLE
from controllers.workreplicaset.demo.simulation import (
    Verdict,
    clean_up,
    condition,
    merged,
    report,
    resource_meta,
)
from manager.sandbox import Kube, Refused

SIMULATED_LABEL = "watchbill.io/simulated"
_RENEWAL_SECONDS = 10


def step(kube: Kube) -> None:
    """Does whatever each simulated cluster's agents have to do now. What is refused is tried again in the next step."""
    with suppress(Refused):
        for cluster in kube.list("ManagedCluster", labels=f"{SIMULATED_LABEL}=true"):
            for work in kube.list("ManifestWork", cluster["metadata"]["name"]):
                with suppress(Refused):
                    _apply(kube, work)
            with suppress(Refused):
                _keep_in_touch(kube, cluster)


def _keep_in_touch(kube: Kube, cluster: Json) -> None:
    conditions, now = cluster.get("status", {}).get("conditions", ()), datetime.now(UTC)
    true = {each["type"] for each in conditions if each["status"] == "True"}
    if HUB_ACCEPTED not in true:
        return
    lease = kube.get("Lease", "managed-cluster-lease", cluster["metadata"]["name"])
    renewed, period = lease["spec"].get("renewTime"), cluster["spec"].get("leaseDurationSeconds") or _RENEWAL_SECONDS
    if not renewed or (now - parse_time(renewed)).total_seconds() >= min(period, _RENEWAL_SECONDS):
        kube.patch(lease, {"spec": {"renewTime": format_micro_time(now)}})
    if AVAILABLE not in true:
        available = condition(AVAILABLE, True, "ManagedClusterAvailable", message="Reported by a simulated agent.")
        unchanged = {"resourceVersion": cluster["metadata"]["resourceVersion"]}
        kube.patch(cluster, {"metadata": unchanged, "status": {"conditions": merged(conditions, available)}}, "status")


def _apply(kube: Kube, work: Json) -> None:
    metadata, conditions = work["metadata"], work.get("status", {}).get("conditions", ())
    judged = {each["type"]: each.get("observedGeneration") for each in conditions}
    if "deletionTimestamp" in metadata:
        if AGENT_FINALIZER in metadata.get("finalizers", ()):
            clean_up(kube, work)
    elif judged.get(WORK_AVAILABLE) != metadata["generation"]:
        report(kube, work, lambda latest, manifest: dict(verdicts_on(latest, manifest)))


def verdicts_on(work: Json, manifest: Json) -> Iterator[tuple[str, Verdict]]:
    """Evaluates the work's CEL rules for one manifest. As on a real cluster, a rule that has an error is False."""
    obj, meta = _as_running(manifest), resource_meta(0, manifest)
    for config in work["spec"].get("manifestConfigs", ()):
        identifier = config["resourceIdentifier"]
        if all(identifier.get(field, "") == meta[field] for field in ("group", "resource", "namespace", "name")):
            rules = config.get("conditionRules", ())
            yield from ((rule["condition"], _verdict(rule, obj)) for rule in rules if rule["type"] == "CEL")


def _verdict(rule: Json, obj: Json) -> Verdict:
    try:
        holds = all(_evaluated(expression, object=obj) is True for expression in rule.get("celExpressions", ()))
    except RuntimeError as error:
        return Verdict(False, str(error))
    message = rule.get("message") or f"Manifest is {'' if holds else 'not '}{rule['condition']}"
    try:
        return Verdict(
            holds, str(_evaluated(rule.get("messageExpression") or "''", object=obj, result=holds) or message)
        )
    except RuntimeError as error:
        return Verdict(holds, str(error))


def _evaluated(expression: str, **variables: Any) -> Any:
    """The expression's value. Raises RuntimeError."""
    environment = cel.NewEnv(variables=dict.fromkeys(variables, cel.Type.DYN))
    value = environment.compile(expression).eval(environment.Activation(variables))
    if value.type() == cel.Type.ERROR:
        raise RuntimeError(str(value.value()))
    return value.value()


def _as_running(manifest: Json) -> Json:
    """The object as a cluster would have it. A Deployment comes up, unless an image's tag ends in `broken`."""
    obj = manifest | {"metadata": manifest["metadata"] | {"generation": 1}}
    if manifest["kind"] != "Deployment":
        return obj
    is_broken = False
    with suppress(LookupError, TypeError, AttributeError):  # The hub does not validate what is inside a manifest.
        is_broken = any(each["image"].endswith("broken") for each in obj["spec"]["template"]["spec"]["containers"])
    reason = "ProgressDeadlineExceeded" if is_broken else "NewReplicaSetAvailable"
    conditions = [
        condition("Available", not is_broken, f"MinimumReplicas{'Unavailable' if is_broken else 'Available'}"),
        condition("Progressing", not is_broken, reason),
    ]
    return obj | {"status": {"observedGeneration": 1, "conditions": conditions}}
