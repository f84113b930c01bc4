"""Open Cluster Management's ManifestWorkReplicaSet: one ManifestWork for each cluster that some Placements select."""

from __future__ import annotations

from enum import StrEnum
from typing import Annotated

from msgspec import field

from api.machinery.conditions import Conditions
from api.machinery.model import Model, Resource
from api.machinery.schema import AGE, Column, Int32, Schema, condition_column
from api.machinery.times import Timestamp
from api.work import GROUP, ManifestWorkSpec

OWNER_LABEL = f"{GROUP}/manifestworkreplicaset"
PLACEMENT_NAME_LABEL = f"{GROUP}/placementname"
HASH_LABEL = f"{GROUP}/controller-hash"
FINALIZER = f"{GROUP}/manifest-work-cleanup"
CANARY_LABEL = "watchbill.io/canary"
STARTED_ANNOTATION = "watchbill.io/started-at"
MAX_REMOVAL_ANNOTATION = "watchbill.io/max-removal"
FAILING_SINCE_ANNOTATION = "watchbill.io/failing-since"
PAUSED_ANNOTATION = "watchbill.io/paused"
PAUSE_AFTER_ANNOTATION = "watchbill.io/pause-after"
PROMOTE_ANNOTATION = "watchbill.io/promote"
ABORT_ANNOTATION = "watchbill.io/abort"
CONFIRM_ANNOTATION = "watchbill.io/confirm-removal"
KEY_ANNOTATION = "watchbill.io/revision-key"

VERIFIED = "PlacementVerified"
ROLLED_OUT = "PlacementRolledOut"
WORKS_APPLIED = "ManifestworkApplied"
REMOVAL_HELD = "RemovalHeld"
ROLLOUT_PROGRESSING = "Progressing"
ROLLBACK_AVAILABLE = "RollbackAvailable"
DECISION_DELETED = "DecisionDeleted"
"""The reason of RemovalHeld when an outside scheduler's decision has been deleted."""
UNCONFIRMED = "RevisionUnconfirmed"

ALL, PROGRESSIVE, PER_GROUP = "All", "Progressive", "ProgressivePerGroup"
BACKGROUND, FOREGROUND = "Background", "Foreground"
NO_DEADLINE = "None"
ABORT_ALL = "AbortAll"
DEFAULT_HISTORY_LIMIT = 10

_TERM = r"(([0-9]+(\.[0-9]*)?|\.[0-9]+)(ns|us|\x{b5}s|\x{3bc}s|ms|s|m|h))"
_Amount = Annotated[int | str, Schema(pattern=r"^((100|[0-9]{1,2})%|[0-9]+)$")]


class Phase(StrEnum):
    """The reasons of the condition `Progressing`, which says where the rollout of the present template stands."""

    ROLLING_OUT = "NewRevisionCreated"
    RETURNING = "FoundNewRevision"
    """The template is that of `currentRevision`, and some cluster has yet to succeed with it."""
    COMPLETE = "NewManifestWorkAvailable"
    PAUSED = "RolloutPaused"
    AWAITING_PROMOTION = "AwaitingPromotion"
    HALTED = "RolloutHalted"
    FAILING = "RolloutFailing"
    """Failures keep the rollout from completing, although they stop no cluster from being started."""
    ABORTED = "RolloutAborted"


class RolloutSettings(Model):
    """When a cluster counts as done or as failed."""

    min_success_time: Annotated[
        str,
        Schema(pattern=rf"^[-+]?(0|{_TERM}+)$"),
        "How long a cluster must have succeeded before the rollout moves on, such as 90s.",
    ] = "0"
    progress_deadline: Annotated[
        str,
        Schema(pattern=rf"^({NO_DEADLINE}|[0-9]+(ms|s|m|h){_TERM}*)$"),
        "How long a cluster may be unreported, progressing or failed before it times out, such as 10m.",
    ] = NO_DEADLINE
    max_failures: Annotated[_Amount, Schema(default=0), "The failed clusters to tolerate: a number or a share."] = 0


class MandatoryGroup(Model):
    """Every decision group of this name or, without a name, the one with this index."""

    group_name: str = ""
    group_index: Int32 = 0


class PerGroupSettings(RolloutSettings):
    """One decision group after another."""

    mandatory_decision_groups: Annotated[
        tuple[MandatoryGroup, ...], "Groups that go first, and in which every cluster must succeed."
    ] = ()


class ProgressiveSettings(PerGroupSettings):
    """A few clusters at a time, in order of name."""

    max_concurrency: Annotated[_Amount, "The clusters in progress at once. Unset or 0 means no limit."] = 0


class RolloutStrategy(Model):
    """Only the settings that `type` names are read, and those of another stepwise type are refused."""

    type: Annotated[str, Schema(enum=(ALL, PROGRESSIVE, PER_GROUP))] = ALL
    all: RolloutSettings = RolloutSettings()
    progressive: ProgressiveSettings = ProgressiveSettings()
    progressive_per_group: PerGroupSettings = PerGroupSettings()
    failure_strategy: Annotated[
        str, Schema(enum=(ABORT_ALL,)), "With AbortAll, every cluster returns to currentRevision if the rollout halts."
    ] = ""


class PlacementRef(Model):
    name: Annotated[str, Schema(min_length=1), "A Placement in the set's namespace."]
    rollout_strategy: Annotated[
        RolloutStrategy, Schema(default={"type": ALL, "all": {"progressDeadline": NO_DEADLINE}})
    ] = RolloutStrategy()


class ReplicaSetSpec(Model):
    manifest_work_template: ManifestWorkSpec = ManifestWorkSpec()
    placement_refs: Annotated[
        tuple[PlacementRef, ...], Schema(min_items=1), "A cluster belongs to the first of these that selects it."
    ]
    cascade_deletion_policy: Annotated[
        str,
        Schema(required=True, enum=(BACKGROUND, FOREGROUND)),
        "With Foreground, a deleted set stays until its works are gone.",
    ] = BACKGROUND
    revision_history_limit: Annotated[
        Int32, Schema(minimum=0), "How many revisions to keep, beside those that are in use."
    ] = DEFAULT_HISTORY_LIMIT


class Summary(Model):
    """`desiredTotal` counts clusters. `degraded` counts all failing works, and the others those of the template."""

    # A default that comes from a factory is written out, and readers expect to find a zero.
    desired_total: int = field(default_factory=int)
    total: int = field(default_factory=int)
    updated: int = field(default_factory=int)
    applied: int = field(default_factory=int)
    available: int = field(default_factory=int)
    progressing: int = field(default_factory=int)
    degraded: int = field(default_factory=int)


class PlacementSummary(Model):
    name: str = ""
    available_decision_groups: str = ""
    summary: Summary = Summary()


class ReplicaSetStatus(Model):
    conditions: Conditions = ()
    summary: Summary = Summary()
    placement_summary: tuple[PlacementSummary, ...] = ()
    update_revision: Annotated[str, "The hash of the present template's revision."] = ""
    current_revision: Annotated[str, "The hash of the last revision that succeeded on every cluster."] = ""
    aborted_time: Annotated[Timestamp | None, "When the rollout of the present template was aborted."] = None
    revision_key: Annotated[str, "A copy of the annotation watchbill.io/revision-key, which a replace drops."] = ""
    rollout_state: Annotated[str, "A copy of the annotation watchbill.io/rollout-state, which a replace drops."] = ""


class ManifestWorkReplicaSet(
    Resource,
    api_version=f"{GROUP}/v1alpha1",
    plural="manifestworkreplicasets",
    short_names=("mwrs",),
    columns=(
        condition_column("Placement", VERIFIED, "reason"),
        condition_column("Found", VERIFIED),
        condition_column("ManifestWorks", WORKS_APPLIED, "reason"),
        condition_column("Applied", WORKS_APPLIED),
        condition_column("Rollout", ROLLOUT_PROGRESSING, "reason"),
        Column("Desired", ".status.summary.desiredTotal", "integer"),
        Column("Updated", ".status.summary.updated", "integer"),
        Column("Degraded", ".status.summary.degraded", "integer"),
        AGE,
        Column("Update-Revision", ".status.updateRevision", wide=True),
        Column("Current-Revision", ".status.currentRevision", wide=True),
    ),
):
    """Rolls one ManifestWork out to the clusters that its Placements select."""

    spec: ReplicaSetSpec = ReplicaSetSpec(placement_refs=())
    status: ReplicaSetStatus = ReplicaSetStatus()
