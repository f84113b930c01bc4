"""Sets and works as this controller reads them, and the labels and names that tie them together."""

from __future__ import annotations

import base64
import hashlib
import math
from collections.abc import Iterator
from contextlib import suppress

from msgspec import Raw
from msgspec.structs import force_setattr

from api import Key, Model, ObjectMeta, Resource, parse_time
from api.work import ManifestWork
from api.workreplicaset import (
    BACKGROUND,
    CANARY_LABEL,
    OWNER_LABEL,
    PLACEMENT_NAME_LABEL,
    STARTED_ANNOTATION,
    ManifestWorkReplicaSet,
    PlacementRef,
    ReplicaSetStatus,
)
from controllers.workreplicaset.progress import UNREPORTED, Report, Tally, progress_of, tally_of
from controllers.workreplicaset.rollout import Progress, State
from controllers.workreplicaset.template import Digest, digest_of

_NO_SPEC, _NO_REPORT = Raw(b"{}"), Report()
_NAMES_TO_TRY = 8
# Argo CD and `kubectl apply --prune` delete whatever has their labels and is not in their source.
_PRUNING_PREFIXES, _PRUNING_LABEL = ("argocd.argoproj.io/", "applyset.kubernetes.io/"), "app.kubernetes.io/instance"


class WorkSetSpec(Model):
    manifest_work_template: Raw = _NO_SPEC
    placement_refs: tuple[PlacementRef, ...] = ()
    cascade_deletion_policy: str = BACKGROUND


class WorkSet(Resource, **vars(ManifestWorkReplicaSet.api)):
    """A ManifestWorkReplicaSet whose template stays JSON text, and so reaches the works byte for byte."""

    spec: WorkSetSpec = WorkSetSpec()
    status: ReplicaSetStatus = ReplicaSetStatus()

    @property
    def template(self) -> Digest:
        return digest_of(bytes(self.spec.manifest_work_template))

    @property
    def owner_label(self) -> str:
        return f"{self.metadata.namespace}.{self.name}"

    def work_labels(self, placement: str) -> dict[str, str]:
        inherited = {key: value for key, value in self.metadata.labels.items() if not _invites_pruning(key)}
        inherited.pop(CANARY_LABEL, None)
        return inherited | {OWNER_LABEL: self.owner_label, PLACEMENT_NAME_LABEL: placement}

    def work_names(self, cluster: str) -> Iterator[str]:
        """Always the same, so that a repeated create cannot make a second work. The later ones are spares."""
        for attempt in range(_NAMES_TO_TRY):
            checksum = hashlib.sha256(f"{self.metadata.uid}/{cluster}/{attempt}".encode()).digest()
            yield self.name + base64.b32encode(checksum[:5])[:5].decode().lower()


class Work(Resource, **vars(ManifestWork.api)):
    """A ManifestWork. One that is decoded keeps, in place of its spec and status, the little that follows from them.

    So a cached work has the same size whatever its manifests, and is judged once and not on every pass.
    """

    spec: Raw = _NO_SPEC
    status: Report = _NO_REPORT
    digest: Digest = Digest()
    progress: Progress = UNREPORTED
    tally: Tally = Tally()
    invites_pruning: bool = False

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
            started = _seconds(self.metadata.annotations.get(STARTED_ANNOTATION), self.metadata.creation_timestamp)
            rule = digest.has_progressing_rule
            progress = progress_of(self.status, generation, has_progressing_rule=rule, started=started)
            force_setattr(self, "progress", progress)
            force_setattr(self, "tally", tally_of(self.status, generation))
        force_setattr(self, "spec", _NO_SPEC)
        force_setattr(self, "status", _NO_REPORT)

    @property
    def placement(self) -> str:
        """The Placement that last selected the cluster."""
        return self.metadata.labels.get(PLACEMENT_NAME_LABEL, "")

    @property
    def is_canary(self) -> bool:
        """Whether the cluster was in a mandatory group when the work was last written."""
        return CANARY_LABEL in self.metadata.labels

    @property
    def created(self) -> str:
        """A timestamp that sorts by time, since the API server writes all of them alike."""
        return self.metadata.creation_timestamp or ""

    def has_labels(self, labels: dict[str, str]) -> bool:
        return labels.items() <= self.metadata.labels.items()


def _invites_pruning(label: str) -> bool:
    return label == _PRUNING_LABEL or label.startswith(_PRUNING_PREFIXES)


def _seconds(*timestamps: str | None) -> float:
    """The latest of those that can be read, or infinity."""
    moments = []
    for timestamp in filter(None, timestamps):
        with suppress(ValueError):
            moments.append(parse_time(timestamp).timestamp())
    return max(moments, default=math.inf)


def owner_of(work: ObjectMeta) -> Key:
    """The label alone decides. A namespace has no dot in it, though a set's name may."""
    namespace, _, name = work.labels.get(OWNER_LABEL, "").partition(".")
    return Key(namespace, name)
