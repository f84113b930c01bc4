"""DaemonSets, Deployments, Jobs and PodDisruptionBudgets. As in `api.pods`, a field's default is the API server's.

Jobs and PodDisruptionBudgets have every field of Kubernetes 1.34.
"""

from __future__ import annotations

from api.core import ProbedCondition
from api.machinery.conditions import Conditions
from api.machinery.model import Choice, Model, Resource, TemplateMeta
from api.machinery.selectors import LabelSelector
from api.machinery.times import Timestamp
from api.pods import ExitCodes, PodTemplate


class RollingUpdate(Model):
    """The limits of a rolling update. The server's defaults differ by kind, so set both."""

    max_unavailable: int | str | None = None
    max_surge: int | str | None = None


class UpdateStrategy(Choice):
    type: str = "RollingUpdate"
    rolling_update: RollingUpdate | None = None


class _TemplateSpec(Model):
    selector: LabelSelector
    template: PodTemplate
    min_ready_seconds: int = 0
    revision_history_limit: int = 10


class DaemonSetSpec(_TemplateSpec):
    update_strategy: UpdateStrategy = UpdateStrategy(rolling_update=RollingUpdate(max_unavailable=1, max_surge=0))


class DaemonSetStatus(Model):
    observed_generation: int = 0
    desired_number_scheduled: int = 0
    updated_number_scheduled: int = 0
    number_ready: int = 0
    number_available: int = 0


class DaemonSet(Resource, api_version="apps/v1", plural="daemonsets"):
    spec: DaemonSetSpec
    status: DaemonSetStatus = DaemonSetStatus()


class DeploymentSpec(_TemplateSpec):
    replicas: int = 1
    paused: bool = False
    progress_deadline_seconds: int = 600
    strategy: UpdateStrategy = UpdateStrategy(rolling_update=RollingUpdate(max_unavailable="25%", max_surge="25%"))


class DeploymentStatus(Model):
    observed_generation: int = 0
    ready_replicas: int = 0
    available_replicas: int = 0


class Deployment(Resource, api_version="apps/v1", plural="deployments"):
    spec: DeploymentSpec
    status: DeploymentStatus = DeploymentStatus()


def selects_other_pods(live: DaemonSet | Deployment, desired: DaemonSet | Deployment) -> bool:
    """Whether the selectors differ. A selector is immutable, so the workload must then be replaced."""
    return live.spec.selector != desired.spec.selector


class ContainerExitCodes(ExitCodes):
    container_name: str | None = None


class PodConditionPattern(Model):
    type: str
    status: str = "True"


class PodFailureRule(Choice):
    action: str
    on_exit_codes: ContainerExitCodes | None = None
    on_pod_conditions: tuple[PodConditionPattern, ...] | None = None
    """Older servers send null for an empty list."""


class PodFailurePolicy(Model):
    rules: tuple[PodFailureRule, ...] | None = None
    """The server sends null for an empty list."""


class SuccessRule(Model):
    succeeded_count: int | None = None
    succeeded_indexes: str | None = None


class SuccessPolicy(Model):
    rules: tuple[SuccessRule, ...]


class JobSpec(Model):
    """The spec of a Job.

    The server's defaults depend on one another, and it applies none in a template, so an unset field is None.
    """

    template: PodTemplate
    parallelism: int | None = None
    completions: int | None = None
    completion_mode: str | None = None
    suspend: bool | None = None
    active_deadline_seconds: int | None = None
    ttl_seconds_after_finished: int | None = None
    backoff_limit: int | None = None
    backoff_limit_per_index: int | None = None
    max_failed_indexes: int | None = None
    pod_failure_policy: PodFailurePolicy | None = None
    pod_replacement_policy: str | None = None
    success_policy: SuccessPolicy | None = None
    selector: LabelSelector | None = None
    manual_selector: bool | None = None
    managed_by: str | None = None


class JobTemplate(Model):
    """The metadata and spec of the Jobs to create."""

    metadata: TemplateMeta = TemplateMeta()
    spec: JobSpec


class UncountedPods(Model):
    succeeded: tuple[str, ...] = ()
    failed: tuple[str, ...] = ()


class JobStatus(Model):
    conditions: tuple[ProbedCondition, ...] = ()
    """A Job has finished once `Complete` or `Failed` is `True`."""
    start_time: Timestamp | None = None
    completion_time: Timestamp | None = None
    active: int = 0
    ready: int | None = None
    terminating: int | None = None
    succeeded: int = 0
    failed: int = 0
    completed_indexes: str = ""
    failed_indexes: str | None = None
    uncounted_terminated_pods: UncountedPods | None = None


class Job(Resource, api_version="batch/v1", plural="jobs"):
    spec: JobSpec
    status: JobStatus = JobStatus()


class BudgetSpec(Model):
    selector: LabelSelector | None = None
    min_available: int | str | None = None
    max_unavailable: int | str | None = None
    unhealthy_pod_eviction_policy: str | None = None


class BudgetStatus(Model):
    observed_generation: int = 0
    expected_pods: int = 0
    desired_healthy: int = 0
    current_healthy: int = 0
    disruptions_allowed: int = 0
    disrupted_pods: dict[str, Timestamp] = {}
    conditions: Conditions = ()


class PodDisruptionBudget(Resource, api_version="policy/v1", plural="poddisruptionbudgets"):
    spec: BudgetSpec = BudgetSpec()
    status: BudgetStatus = BudgetStatus()
