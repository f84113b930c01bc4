"""Open Cluster Management's ManifestWorkReplicaSet: one ManifestWork for each cluster that some Placements select."""

from __future__ import annotations

from typing import Annotated

from msgspec import field

from api.machinery.conditions import Conditions
from api.machinery.model import Model, Resource
from api.machinery.schema import Int32, Schema, condition_column
from api.work import GROUP, ManifestWorkSpec

OWNER_LABEL = f"{GROUP}/manifestworkreplicaset"
PLACEMENT_NAME_LABEL = f"{GROUP}/placementname"
FINALIZER = f"{GROUP}/manifest-work-cleanup"
CANARY_LABEL = "watchbill.io/canary"
STARTED_ANNOTATION = "watchbill.io/started-at"
MAX_REMOVAL_ANNOTATION = "watchbill.io/max-removal"

VERIFIED = "PlacementVerified"
ROLLED_OUT = "PlacementRolledOut"
WORKS_APPLIED = "ManifestworkApplied"
REMOVAL_HELD = "RemovalHeld"

ALL, PROGRESSIVE, PER_GROUP = "All", "Progressive", "ProgressivePerGroup"
BACKGROUND, FOREGROUND = "Background", "Foreground"
NO_DEADLINE = "None"

_TERM = r"(([0-9]+(\.[0-9]*)?|\.[0-9]+)(ns|us|\x{b5}s|\x{3bc}s|ms|s|m|h))"
_Amount = Annotated[int | str, Schema(pattern=r"^((100|[0-9]{1,2})%|[0-9]+)$")]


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


class Summary(Model):
    """`desiredTotal` counts clusters. The others count works that have the present template."""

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
    ),
):
    """Rolls one ManifestWork out to the clusters that its Placements select."""

    spec: ReplicaSetSpec = ReplicaSetSpec(placement_refs=())
    status: ReplicaSetStatus = ReplicaSetStatus()
