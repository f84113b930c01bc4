"""ManifestWorkReplicaSets and ManifestWorks as this controller caches them, and what a work's status means."""

from __future__ import annotations

import base64
import hashlib
import math
from collections.abc import Iterator, Mapping
from datetime import datetime
from functools import lru_cache
from typing import Any

import msgspec
from msgspec import Raw
from msgspec.structs import force_setattr

from api import Json, Key, Model, ObjectMeta, Resource, Timestamp, unix_seconds
from api.work import AGENT_FINALIZER, APPLIED, AVAILABLE, DEGRADED, PROGRESSING, ManifestWork
from api.workreplicaset import (
    BACKGROUND,
    CANARY_LABEL,
    FAILING_SINCE_ANNOTATION,
    HASH_LABEL,
    KEY_ANNOTATION,
    OWNER_LABEL,
    PLACEMENT_NAME_LABEL,
    STARTED_ANNOTATION,
    ManifestWorkReplicaSet,
    PlacementRef,
    ReplicaSetStatus,
)
from controllers.workreplicaset.decide.rollout import Progress, State


class Digest(Model):
    """A hash of a ManifestWork's spec. Two digests are equal exactly if an agent would treat the specs alike."""

    checksum: bytes = b""
    has_progressing_rule: bool = False

    @property
    def name(self) -> str:
        """A short text that stands for the template."""
        return name_of(self.checksum)


def name_of(checksum: bytes) -> str:
    return checksum.hex()[:16]


@lru_cache(maxsize=32)  # The server encodes all works of a set alike, so each template is parsed about once.
def digest_of(spec: bytes) -> Digest:
    """Hashes the JSON of a ManifestWork's spec, so that no cache needs to hold the manifests."""
    parsed: Json = msgspec.json.decode(spec)
    manifests = parsed.get("workload", {}).pop("manifests", [])
    for manifest in manifests:
        _drop(manifest, "metadata", "creationTimestamp")
        _drop(manifest, "spec", "template", "metadata", "creationTimestamp")
    # The specs are compared as text, since `1 == True` in Python.
    canonical = msgspec.json.encode([manifests, _without_blanks({"workload": {}} | parsed)], order="sorted")
    rules = (rule for config in parsed.get("manifestConfigs", ()) for rule in config.get("conditionRules", ()))
    return Digest(
        checksum=hashlib.sha256(canonical).digest(),
        has_progressing_rule=any(rule.get("condition") == PROGRESSING for rule in rules),
    )


def _drop(value: Any, key: str, *deeper: str) -> None:
    if not isinstance(value, dict):
        return
    if deeper:
        _drop(value.get(key), *deeper)
    else:
        value.pop(key, None)


def _without_blanks(value: Any) -> Any:
    """Drops blanks such as `group: ""` and `force: false`, which Go writes and a person omits. A zero is kept."""
    if isinstance(value, list):
        return [_without_blanks(item) for item in value]
    if isinstance(value, dict):
        kept = ((key, item) for key, item in value.items() if item is not False and item not in (None, "", []))
        return {key: _without_blanks(item) for key, item in kept}
    return value


UNREPORTED = Progress(state=State.PENDING)
_LONGEST_MESSAGE = 300


class _Condition(Model):
    type: str
    status: str
    observed_generation: int = 0
    last_transition_time: datetime
    message: str = ""


class _ManifestStatus(Model):
    conditions: tuple[_Condition, ...] = ()


class _ResourceStatus(Model):
    manifests: tuple[_ManifestStatus, ...] = ()


class WorkStatus(Model):
    """The parts of a work's status that a rollout reads."""

    conditions: tuple[_Condition, ...] = ()
    resource_status: _ResourceStatus = _ResourceStatus()


class Tally(Model):
    """Which counts of `status.summary` one work adds to."""

    updated: bool = False
    applied: bool = False
    available: bool = False
    progressing: bool = False
    degraded: bool = False


def tally_of(report: WorkStatus, generation: int) -> Tally:
    true = {condition.type: condition for condition in report.conditions if condition.status == "True"}
    is_refused = any(each.type == APPLIED and each.status == "False" for each in report.conditions)
    return Tally(
        updated=APPLIED in true and true[APPLIED].observed_generation == generation,
        applied=APPLIED in true,
        available=AVAILABLE in true,
        progressing=PROGRESSING in true,
        degraded=DEGRADED in true or is_refused,
    )


def progress_of(
    report: WorkStatus,
    generation: int,
    *,
    has_progressing_rule: bool,
    started: float = math.inf,
    failing_since: float = -math.inf,
) -> Progress:
    """A cluster's progress, from the conditions for this generation only. `started` is when that was written.

    `failing_since` is the time of the Degraded condition that the work had then, if it was True.
    """
    present = {condition.type for condition in report.conditions}
    fresh = {each.type: each for each in report.conditions if each.observed_generation == generation}
    if APPLIED in fresh and fresh[APPLIED].status == "False":
        # The condition keeps its old time if the generation before could not be applied either.
        failed_at = fresh[APPLIED].last_transition_time.timestamp()
        return Progress(state=State.FAILED, since=max(failed_at, started) if started < math.inf else failed_at)
    # An agent writes Progressing only if a rule tells it how.
    measure = PROGRESSING if has_progressing_rule or PROGRESSING in present else AVAILABLE
    if not _is_true(fresh, APPLIED) or measure not in fresh or (DEGRADED in present and DEGRADED not in fresh):
        return Progress(state=State.PENDING, since=started)
    if _is_true(fresh, DEGRADED) and (measure == AVAILABLE or _is_true(fresh, PROGRESSING)):
        state, clock = State.FAILED, fresh[DEGRADED]
        # A workload stays degraded until its fix takes effect, and the agent reports that on the new generation too.
        if (failed_at := clock.last_transition_time.timestamp()) <= failing_since and failed_at < started:
            return Progress(state=State.PROGRESSING, since=started)
    else:
        succeeded = fresh[measure].status == ("True" if measure == AVAILABLE else "False")
        state, clock = State.DONE if succeeded else State.PROGRESSING, fresh[measure]
    # A condition that keeps its status through an update keeps its old time. The manifests' times are renewed.
    times = (
        condition.last_transition_time.timestamp() for condition in (clock, *_applied_conditions(report, generation))
    )
    return Progress(state=state, since=max(times))


def message_of(report: WorkStatus) -> str:
    """What the agent says about a work that is failing or still progressing, on one line."""
    messages = {(each.type, each.status): each.message for each in report.conditions}
    telling = ((APPLIED, "False"), (DEGRADED, "True"), (PROGRESSING, "True"))
    message = next((messages[key] for key in telling if key in messages), "")
    return " ".join(message[:_LONGEST_MESSAGE].split())


def _is_true(conditions: Mapping[str, _Condition], type: str) -> bool:
    return type in conditions and conditions[type].status == "True"


def _applied_conditions(report: WorkStatus, generation: int) -> Iterator[_Condition]:
    for manifest in report.resource_status.manifests:
        for condition in manifest.conditions:
            if condition.type == APPLIED and condition.observed_generation == generation:
                yield condition


_NO_SPEC, _NO_STATUS = Raw(b"{}"), WorkStatus()
_NAMES_TO_TRY = 8
# Argo CD and `kubectl apply --prune` delete whatever has their labels and is not in their source.
_PRUNING_PREFIXES, _PRUNING_LABEL = ("argocd.argoproj.io/", "applyset.kubernetes.io/"), "app.kubernetes.io/instance"


class WorkSetSpec(Model):
    """A ManifestWorkReplicaSet's spec, with the template left as JSON text."""

    manifest_work_template: Raw = _NO_SPEC
    placement_refs: tuple[PlacementRef, ...] = ()
    cascade_deletion_policy: str = BACKGROUND
    revision_history_limit: int | None = None


class WorkSet(Resource, **vars(ManifestWorkReplicaSet.api)):
    """A ManifestWorkReplicaSet whose template stays JSON text, and so reaches the works byte for byte."""

    spec: WorkSetSpec = WorkSetSpec()
    status: ReplicaSetStatus = ReplicaSetStatus()

    @property
    def template(self) -> Digest:
        return digest_of(bytes(self.spec.manifest_work_template))

    @property
    def has_upstream_crd(self) -> bool:
        """Whether the server prunes the fields that Watchbill adds. Our CRD gives this one a default."""
        return self.spec.revision_history_limit is None

    @property
    def revision_key(self) -> str:
        """The key to the revisions. It is stored twice: a backup drops the status, and a replace the annotation."""
        return self.metadata.annotations.get(KEY_ANNOTATION) or self.status.revision_key

    @property
    def owner_label(self) -> str:
        return f"{self.metadata.namespace}.{self.name}"

    def work_labels(self, placement: str) -> dict[str, str]:
        inherited = {key: value for key, value in self.metadata.labels.items() if not _invites_pruning(key)}
        inherited.pop(CANARY_LABEL, None)
        inherited.pop(HASH_LABEL, None)
        return inherited | {OWNER_LABEL: self.owner_label, PLACEMENT_NAME_LABEL: placement}

    def work_names(self, cluster: str) -> Iterator[str]:
        """The names to try for a cluster's work. They are fixed, so a repeated create cannot make a second work."""
        for attempt in range(_NAMES_TO_TRY):
            checksum = hashlib.sha256(f"{self.metadata.uid}/{cluster}/{attempt}".encode()).digest()
            yield self.name + base64.b32encode(checksum[:5])[:5].decode().lower()


class Work(Resource, **vars(ManifestWork.api)):
    """A ManifestWork. Decoding replaces its spec and status with a digest, its progress and a tally.

    So a cached work has the same size whatever its manifests, and is evaluated once, not in every reconcile.
    """

    spec: Raw = _NO_SPEC
    status: WorkStatus = _NO_STATUS
    digest: Digest = Digest()
    progress: Progress = UNREPORTED
    tally: Tally = Tally()
    failure: str = ""
    """What the agent says about a work that has failed or is still progressing."""
    degraded_since: datetime | None = None
    invites_pruning: bool = False
    is_undecodable: bool = False

    def __post_init__(self) -> None:
        if not self.metadata.uid or self.spec is _NO_SPEC:  # It is on its way to the server, or is reduced already.
            return
        digest, generation = digest_of(bytes(self.spec)), self.metadata.generation
        force_setattr(self, "digest", digest)
        force_setattr(self, "invites_pruning", any(map(_invites_pruning, self.metadata.labels)))
        if self.deleting:
            since = _seconds(self.metadata.deletion_timestamp)
            force_setattr(self, "progress", Progress(state=State.PENDING, since=since))
        else:
            self._evaluate(digest, generation)
        force_setattr(self, "spec", _NO_SPEC)
        force_setattr(self, "status", _NO_STATUS)

    def _evaluate(self, digest: Digest, generation: int) -> None:
        annotations, report = self.metadata.annotations, self.status
        failing_since = annotations.get(FAILING_SINCE_ANNOTATION)
        progress = progress_of(
            report,
            generation,
            has_progressing_rule=digest.has_progressing_rule,
            started=_seconds(annotations.get(STARTED_ANNOTATION), self.metadata.creation_timestamp),
            failing_since=unix_seconds(Timestamp(failing_since), default=-math.inf) if failing_since else -math.inf,
        )
        force_setattr(self, "progress", progress)
        force_setattr(self, "tally", tally_of(report, generation))
        if progress.state in (State.FAILED, State.PROGRESSING):
            force_setattr(self, "failure", message_of(report))
        for condition in report.conditions:
            if condition.type == DEGRADED and condition.status == "True":
                force_setattr(self, "degraded_since", condition.last_transition_time)

    @property
    def placement(self) -> str:
        """The Placement that last selected the cluster."""
        return self.metadata.labels.get(PLACEMENT_NAME_LABEL, "")

    @property
    def is_canary(self) -> bool:
        """Whether the cluster was in a mandatory group when the work was last written."""
        return CANARY_LABEL in self.metadata.labels

    @property
    def is_taken_up(self) -> bool:
        """Whether an agent may have applied the work. An agent adds its finalizer first."""
        return AGENT_FINALIZER in self.metadata.finalizers

    @property
    def looks_restored(self) -> bool:
        """Whether an agent has taken the work up, yet its status says nothing, as after a restore from a backup."""
        return self.is_taken_up and self.tally == Tally()

    @property
    def created(self) -> str:
        """A timestamp that sorts by time, since the API server writes all of them alike."""
        return self.metadata.creation_timestamp or ""

    def has_labels(self, labels: dict[str, str]) -> bool:
        return labels.items() <= self.metadata.labels.items()


def _invites_pruning(label: str) -> bool:
    return label == _PRUNING_LABEL or label.startswith(_PRUNING_PREFIXES)


def _seconds(*timestamps: str | None) -> float:
    """The latest of the timestamps that can be parsed, in Unix seconds, or infinity."""
    latest = max(unix_seconds(Timestamp(timestamp or ""), default=-math.inf) for timestamp in timestamps)
    return latest if latest > -math.inf else math.inf


def owner_of(work: ObjectMeta) -> Key:
    """The key of the set that a work's owner label names. A namespace has no dot in it, though a set's name may."""
    namespace, _, name = work.labels.get(OWNER_LABEL, "").partition(".")
    return Key(namespace, name)
