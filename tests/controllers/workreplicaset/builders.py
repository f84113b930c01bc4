"""Sets, works and selections for the pure tests. Each is decoded from JSON, as it would be from the server."""

import json
import math
from datetime import UTC, datetime

import msgspec

from api import format_time, replace, with_metadata
from api.cluster import AVAILABLE, ManagedCluster
from api.placement import GROUP_INDEX_LABEL, GROUP_NAME_LABEL, Placement, PlacementDecision
from api.workreplicaset import (
    KEY_ANNOTATION,
    OWNER_LABEL,
    PLACEMENT_NAME_LABEL,
    ROLLBACK_AVAILABLE,
    ROLLOUT_PROGRESSING,
    STARTED_ANNOTATION,
    ReplicaSetStatus,
)
from controllers.workreplicaset.decide.memory import backoff_after, status_with
from controllers.workreplicaset.decide.plan import Observed, plan
from controllers.workreplicaset.decide.selection import Contacts, Selection, contact_after, selection_of
from controllers.workreplicaset.objects import Work, WorkSet
from controllers.workreplicaset.status import status_of
from controllers.workreplicaset.steering import annotations_after

NOW = 1_800_000_000
MISSING = Selection()


def decode(kind, obj):
    return msgspec.json.decode(json.dumps(obj), type=kind)


def stamp(seconds):
    return format_time(datetime.fromtimestamp(seconds, UTC))


def template(version=1, *, rules=True, **fields):
    manifest = {"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "a"}, "data": {"v": str(version)}}
    config = {
        "resourceIdentifier": {"resource": "configmaps", "name": "a"},
        "conditionRules": [{"condition": "Progressing", "type": "CEL", "celExpressions": ["false"]}],
    }
    return {"workload": {"manifests": [manifest]}, **({"manifestConfigs": [config]} if rules else {}), **fields}


def progressive(**settings):
    return {"type": "Progressive", "progressive": settings}


def per_group(**settings):
    return {"type": "ProgressivePerGroup", "progressivePerGroup": settings}


def work_set(strategy=None, *, refs=("p",), spec=None, **metadata):
    references = [{"name": name, "rolloutStrategy": strategy or {}} for name in refs]
    return decode(
        WorkSet,
        {
            "metadata": {"namespace": "fleet", "name": "app", "uid": "set", "generation": 1, **metadata},
            "spec": {
                "placementRefs": references,
                "manifestWorkTemplate": spec or template(),
                "revisionHistoryLimit": 10,
            },
        },
    )


def said(type, status, *, ago=0, generation=1):
    return {
        "type": type,
        "status": str(status),
        "observedGeneration": generation,
        "lastTransitionTime": stamp(NOW - ago),
    }


def succeeded(**when):
    return [said("Applied", True, **when), said("Available", True, **when), said("Progressing", False, **when)]


def progressing(**when):
    return [said("Applied", True, **when), said("Available", True, **when), said("Progressing", True, **when)]


def failed(**when):
    return [*progressing(**when), said("Degraded", True, **when)]


def work(cluster, conditions=(), *, spec=None, ref="p", on_manifest=(), **metadata):
    labels = {OWNER_LABEL: "fleet.app", PLACEMENT_NAME_LABEL: ref, **metadata.pop("labels", {})}
    return decode(
        Work,
        {
            "metadata": {
                "namespace": cluster,
                "name": "app",
                "uid": "u",
                "generation": 1,
                "labels": labels,
                **metadata,
            },
            "spec": spec or template(),
            "status": {"conditions": conditions, "resourceStatus": {"manifests": [{"conditions": on_manifest}]}},
        },
    )


def decision(clusters, index=None, group="", name="d"):
    labels = {GROUP_NAME_LABEL: group} | ({} if index is None else {GROUP_INDEX_LABEL: str(index)})
    entries = [{"clusterName": cluster, "reason": ""} for cluster in clusters]
    return decode(PlacementDecision, {"metadata": {"name": name, "labels": labels}, "status": {"decisions": entries}})


def placement(count, groups=({},), *, spec=None, conditions=(), **metadata):
    status = {"numberOfSelectedClusters": count, "decisionGroups": groups, "conditions": conditions}
    return decode(Placement, {"metadata": metadata, "spec": spec or {}, "status": status})


def selects(*groups, **spec):
    """Each group is a string of one-letter clusters, and is named `g` and its index."""
    decisions = [decision(clusters, index, f"g{index}") for index, clusters in enumerate(groups)]
    return selection_of(placement(sum(map(len, groups)), [{}] * len(groups), spec=spec), decisions)


class Outcome:
    """One reconcile. `errors` are those with which the start of some clusters has just failed."""

    def __init__(self, owner, selections, *works, now=NOW, errors=None, failed_at=math.inf, **more):
        selections = {"p": selections} if isinstance(selections, Selection) else selections
        backoffs = {
            ("start", cluster): backoff_after(error, None, min(now, failed_at))
            for cluster, error in (errors or {}).items()
        }
        self.plan = plan(
            Observed(work_set=owner, selections=selections, works=works, backoffs=backoffs, now=now, **more)
        )
        owner = replace(owner, status=status_with(owner, self.plan.memory.record))
        self.status = status_of(owner, self.plan, datetime.fromtimestamp(now, UTC))
        self.conditions = {condition.type: condition for condition in self.status.conditions}
        about_revisions = (ROLLOUT_PROGRESSING, ROLLBACK_AVAILABLE)
        self.reasons = tuple(each.reason for each in self.status.conditions if each.type not in about_revisions)
        self.started, self.restored, self.relabelled, self.deleted = (
            "".join(sorted(write.cluster for write in self.plan.writes if write.action == action))
            for action in ("start", "restore", "relabel", "delete")
        )


def contact(*, available=True, accepted=True, taints=(), previous=None, now=NOW, **metadata):
    condition = {"type": AVAILABLE, "status": str(available), "reason": "R", "message": "", "lastTransitionTime": ""}
    cluster = {
        "metadata": metadata,
        "spec": {"hubAcceptsClient": accepted, "taints": taints},
        "status": {"conditions": [] if available is None else [condition]},
    }
    return contact_after(previous, decode(ManagedCluster, cluster), has_works=True, now=now)


class History:
    """Reconciles of one set, whose writes all succeed. `works` and `contacts` are by cluster, and may be changed."""

    def __init__(self, owner, clusters=""):
        self.owner, self.now, self.memory, self.contacts = owner, NOW, None, {}
        self.works = {cluster: work(cluster, succeeded()) for cluster in clusters}
        self.specs = {work("a").digest.checksum: template()}

    def reconcile(self, selections, *, after=0, **more):
        self.now += after
        contacts, works = Contacts(by_cluster=self.contacts), self.works.values()
        outcome = Outcome(self.owner, selections, *works, now=self.now, contacts=contacts, memory=self.memory, **more)
        self.memory = outcome.plan.memory
        annotations = annotations_after(self.owner, self.memory.record) | {KEY_ANNOTATION: "key"}
        self.owner = replace(with_metadata(self.owner, annotations=annotations), status=outcome.status)
        self.specs[self.owner.template.checksum] = json.loads(bytes(self.owner.spec.manifest_work_template))
        for write in outcome.plan.writes:
            if write.action == "delete":
                del self.works[write.cluster]
            elif write.action == "relabel":
                self.works[write.cluster] = with_metadata(write.work, labels=write.labels)
            else:
                created = write.work.created if write.work else stamp(self.now)
                spec = self.specs[self.owner.template.checksum if write.action == "start" else self.memory.current]
                annotations = {STARTED_ANNOTATION: stamp(self.now)} if write.work else {}
                self.works[write.cluster] = work(
                    write.cluster, spec=spec, labels=write.labels, annotations=annotations, creationTimestamp=created
                )
        return outcome

    def report(self, clusters, conditions):
        for cluster in clusters:
            old = self.works[cluster]
            self.works[cluster] = work(
                cluster,
                conditions,
                spec=self.specs[old.digest.checksum],
                labels=old.metadata.labels,
                annotations=old.metadata.annotations,
                creationTimestamp=old.created,
            )

    def annotate(self, annotations):
        self.owner = with_metadata(self.owner, annotations=self.owner.metadata.annotations | annotations)

    @property
    def versions(self):
        """The version that each cluster has, in order of name."""
        specs = (self.specs[self.works[cluster].digest.checksum] for cluster in sorted(self.works))
        return "".join(spec["workload"]["manifests"][0]["data"]["v"] for spec in specs)

    def release(self, version):
        spec = replace(self.owner.spec, manifest_work_template=msgspec.Raw(json.dumps(template(version)).encode()))
        self.owner = with_metadata(replace(self.owner, spec=spec), generation=self.owner.metadata.generation + 1)

    def restart(self, *, lose="nothing"):
        """A backup loses the set's "status", and `kubectl replace` its "annotations"."""
        self.memory = None
        if lose == "status":
            self.owner = replace(self.owner, status=ReplicaSetStatus())
        if lose == "annotations":
            self.owner = with_metadata(self.owner, annotations={})

    def use_upstream_crd(self):
        spec, status = replace(self.owner.spec, revision_history_limit=None), self.owner.status
        self.owner = replace(self.owner, spec=spec, status=ReplicaSetStatus(conditions=status.conditions))
