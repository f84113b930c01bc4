"""Open Cluster Management's ManifestWork: objects that a cluster's agent is to apply, and what it reports on them."""

from __future__ import annotations

from typing import Annotated

import msgspec

from api.machinery.conditions import Conditions
from api.machinery.model import Model, Resource
from api.machinery.schema import AGE, Int32, Int64, Rule, Schema, condition_column, label_column

GROUP = "work.open-cluster-management.io"

AGENT_FINALIZER = "cluster.open-cluster-management.io/manifest-work-cleanup"

APPLIED = "Applied"
AVAILABLE = "Available"
PROGRESSING = "Progressing"
DEGRADED = "Degraded"
COMPLETE = "Complete"

_LABEL = r"[a-z0-9]([-a-z0-9]*[a-z0-9])?"
_Subdomain = Annotated[str, Schema(min_length=1, max_length=253, pattern=rf"^{_LABEL}(\.{_LABEL})*$")]

Manifest = Annotated[msgspec.Raw, Schema(embedded_resource=True)]
"""A whole object of any kind. It stays JSON text, so that nothing in it can be reinterpreted."""


class Workload(Model):
    manifests: Annotated[tuple[Manifest, ...], "The objects to apply on the cluster."] = ()


class ResourceIdentifier(Model):
    """Names one of the work's objects."""

    group: str = ""
    resource: str
    namespace: str = ""
    name: str


class SelectiveOrphans(Model):
    orphaning_rules: Annotated[tuple[ResourceIdentifier, ...], "The objects that outlive the work."] = ()


class DeleteOption(Model):
    """What becomes of the objects when the work is deleted."""

    propagation_policy: Annotated[str, Schema(enum=("Foreground", "Orphan", "SelectivelyOrphan"))] = "Foreground"
    selectively_orphans: SelectiveOrphans | None = None
    ttl_seconds_after_finished: Annotated[
        Int64 | None,
        "With the gate CleanUpCompletedManifestWork, a work of no set is deleted this long after Complete.",
    ] = None


class ExecutorAccount(Model):
    namespace: _Subdomain
    name: _Subdomain


class ExecutorSubject(Model):
    type: Annotated[str, Schema(enum=("ServiceAccount",))]
    service_account: ExecutorAccount | None = None


class Executor(Model):
    """The account on the cluster whose RBAC permissions limit what the agent applies."""

    subject: ExecutorSubject | None = None


class JsonPath(Model):
    """One field of an object's status, and the name to report it under."""

    name: str
    version: str = ""
    path: str


class FeedbackRule(Model):
    """Which fields of an object's status the agent copies to the hub."""

    type: Annotated[str, Schema(enum=("WellKnownStatus", "JSONPaths"))]
    json_paths: Annotated[tuple[JsonPath, ...], Schema(list_map_keys=("name",))] = ()


class ConditionRule(Model):
    """How the agent derives one of the work's conditions from an object."""

    condition: str
    type: Annotated[str, Schema(enum=("WellKnownConditions", "CEL"))]
    cel_expressions: tuple[str, ...] = ()
    message: str = ""
    message_expression: str = ""


_NAMES_ITS_CONDITION = Rule('self.type != "CEL" || self.condition != ""', "a CEL rule must name its condition")


class IgnoredFields(Model):
    """Fields that the agent leaves to whoever sets them on the cluster."""

    condition: Annotated[str, Schema(required=True, enum=("OnSpokePresent", "OnSpokeChange"))] = "OnSpokePresent"
    json_paths: tuple[str, ...] = ()
    json_pointers: tuple[str, ...] = ()
    jq_path_expressions: tuple[str, ...] = ()


class ServerSideApply(Model):
    force: bool = False
    field_manager: Annotated[str, Schema(pattern="^work-agent")] = "work-agent"
    ignore_fields: Annotated[tuple[IgnoredFields, ...], Schema(list_map_keys=("condition",))] = ()


class UpdateStrategy(Model):
    """How the agent writes an object that already exists."""

    type: Annotated[str, Schema(required=True, enum=("Update", "CreateOnly", "ServerSideApply", "ReadOnly"))] = "Update"
    server_side_apply: ServerSideApply | None = None


class ManifestConfig(Model):
    """How the agent treats one object."""

    resource_identifier: ResourceIdentifier
    feedback_rules: tuple[FeedbackRule, ...] = ()
    feedback_scrape_type: Annotated[str, Schema(enum=("Poll", "Watch"))] = "Poll"
    condition_rules: Annotated[
        tuple[Annotated[ConditionRule, Schema(rules=(_NAMES_ITS_CONDITION,))], ...],
        Schema(list_map_keys=("condition",)),
    ] = ()
    update_strategy: UpdateStrategy | None = None


class ManifestWorkSpec(Model):
    workload: Workload = Workload()
    delete_option: DeleteOption | None = None
    executor: Executor | None = None
    manifest_configs: tuple[ManifestConfig, ...] = ()


class ResourceMeta(Model):
    """Which object a report is about. `ordinal` is its place among the manifests."""

    ordinal: Int32
    group: str = ""
    version: str = ""
    kind: str = ""
    resource: str = ""
    namespace: str = ""
    name: str = ""


class FieldValue(Model):
    """The value is in the field that `type` names."""

    type: Annotated[str, Schema(enum=("Integer", "String", "Boolean", "JsonRaw"))]
    integer: Int64 | None = None
    string: str | None = None
    boolean: bool | None = None
    json_raw: Annotated[str | None, Schema(max_length=1024)] = None


class FeedbackValue(Model):
    name: str
    field_value: FieldValue


class StatusFeedback(Model):
    values: Annotated[tuple[FeedbackValue, ...], Schema(list_map_keys=("name",))] = ()


class ManifestStatus(Model):
    """The agent's report on one object."""

    resource_meta: ResourceMeta
    status_feedback: StatusFeedback = StatusFeedback()
    conditions: Annotated[Conditions, Schema(required=True)] = ()


class ResourceStatus(Model):
    manifests: tuple[ManifestStatus, ...] = ()


class ManifestWorkStatus(Model):
    conditions: Conditions = ()
    resource_status: ResourceStatus = ResourceStatus()


class ManifestWork(
    Resource,
    api_version=f"{GROUP}/v1",
    plural="manifestworks",
    columns=(
        label_column("Set", f"{GROUP}/manifestworkreplicaset"),
        label_column("Revision", f"{GROUP}/controller-hash"),
        *(condition_column(type, type) for type in (APPLIED, AVAILABLE, PROGRESSING, DEGRADED)),
        AGE,
    ),
):
    """Objects to apply on the cluster that this namespace is named after."""

    spec: ManifestWorkSpec = ManifestWorkSpec()
    status: ManifestWorkStatus = ManifestWorkStatus()
