"""The cluster's state, without what two runs of one seed may differ in: times, counters and generated names."""

import difflib
import re

import yaml

from api.placement import PLACEMENT_LABEL
from api.workreplicaset import OWNER_LABEL, ROLLBACK_AVAILABLE, ROLLOUT_PROGRESSING, STARTED_ANNOTATION
from controllers.workreplicaset.decide.memory import STATE_ANNOTATION

_KINDS = (
    *("ManagedCluster", "ManagedClusterSet", "ManagedClusterSetBinding", "Placement", "PlacementDecision"),
    *("ManifestWorkReplicaSet", "ManifestWork", "GpuDevicePlugin", "DsaDevicePlugin", "HostPathProvisioner"),
    *("SelfNodeRemediation", "SelfNodeRemediationConfig", "SelfNodeRemediationTemplate"),
    *("ClusterRole", "ClusterRoleBinding", "Role", "RoleBinding", "ServiceAccount", "CSIDriver", "StorageClass"),
    *("Node", "Pod", "DaemonSet", "Deployment", "Job", "PersistentVolumeClaim"),
)
_ACCOUNTS = tuple(f"watchbill-{digit}" for digit in range(10))
"""The sandbox gives each replica its own, with roles of that name."""
_BOOKKEEPING = {"resourceVersion", "managedFields", "generation", "deprecated.daemonset.template.generation"}
_OF_TIMING = {STATE_ANNOTATION, STARTED_ANNOTATION}
"""They tell when works were removed, and whether a work was updated or was made with its present template."""
_UID_OR_TIME = re.compile(r"[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}|\d{4}-\d\d-\d\dT[\d:.]+Z")


def snapshot(kube, were_away):
    """A cluster that `were_away` keeps its unwanted works for a while after its return, so those are left out."""
    state, selected = {}, set(_selected(kube))
    for kind in _KINDS:
        for obj in kube.list(kind):
            metadata = obj["metadata"]
            if metadata["name"].startswith(_ACCOUNTS):
                continue
            if kind == "ManifestWork":
                metadata["name"] = metadata["labels"][OWNER_LABEL]
                if metadata["namespace"] in were_away and (metadata["name"], metadata["namespace"]) not in selected:
                    continue
            if kind == "ManifestWorkReplicaSet" and _owner_label(obj) not in {owner for owner, _ in selected}:
                _drop_last_success(obj.get("status", {}))
            annotations = metadata.get("annotations", {})
            metadata["annotations"] = {key: value for key, value in annotations.items() if key not in _OF_TIMING}
            obj.get("status", {}).pop("rolloutState", None)  # It is a copy of one of those annotations.
            if kind == "Pod":  # It has the template of the moment at which it was made.
                del obj["spec"]
            key = f"{kind} {metadata.get('namespace', '')}/{metadata['name']}"
            state[key] = _comparable(obj, metadata.get("generation"))
    return state


def _owner_label(work_set):
    return "{namespace}.{name}".format(**work_set["metadata"])


def _drop_last_success(status):
    """A set without clusters completes no template, so its status names whichever had time to complete before."""
    status.pop("currentRevision", None)
    of_timing = (ROLLBACK_AVAILABLE, ROLLOUT_PROGRESSING)
    status["conditions"] = [each for each in status.get("conditions", ()) if each["type"] not in of_timing]


def _selected(kube):
    """Each set's owner label, with each cluster that it selects."""
    for work_set in kube.list("ManifestWorkReplicaSet"):
        owner = _owner_label(work_set)
        for ref in work_set["spec"]["placementRefs"]:
            for decision in kube.list("PlacementDecision", labels=f"{PLACEMENT_LABEL}={ref['name']}"):
                yield from ((owner, each["clusterName"]) for each in decision.get("status", {}).get("decisions", ()))


def _comparable(value, generation, field=""):
    if field == "observedGeneration":
        return "current" if value == generation else "behind"
    if field == "conditions":
        value = sorted(value, key=lambda condition: condition["type"])
    match value:
        case dict():
            return {key: _comparable(each, generation, key) for key, each in value.items() if key not in _BOOKKEEPING}
        case list():
            return [_comparable(each, generation) for each in value]
        case str():
            return _UID_OR_TIME.sub("*", value)
    return value


def differences(expected, found):
    """One diff for each object that differs."""
    for key in sorted(expected.keys() | found.keys()):
        if key not in expected or key not in found:
            yield f"{key} is {'left over' if key in found else 'missing'}"
        elif expected[key] != found[key]:
            texts = (yaml.safe_dump(state[key]).splitlines() for state in (expected, found))
            yield "\n".join(difflib.unified_diff(*texts, f"{key} without faults", "with faults", lineterm=""))
