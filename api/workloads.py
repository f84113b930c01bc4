"""DaemonSets, Deployments, Jobs and PodDisruptionBudgets. As in `api.pods`, a field's default is the API server's."""

from __future__ import annotations

from api.machinery.model import Choice, Model, Resource
from api.machinery.selectors import LabelSelector
from api.pods import PodTemplate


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


class JobSpec(Model):
    template: PodTemplate


class JobStatus(Model):
    succeeded: int = 0


class Job(Resource, api_version="batch/v1", plural="jobs"):
    spec: JobSpec
    status: JobStatus = JobStatus()


def selects_other_pods(live: DaemonSet | Deployment, desired: DaemonSet | Deployment) -> bool:
    """Whether the selectors differ. A selector is immutable, so the workload must then be replaced."""
    return live.spec.selector != desired.spec.selector


class BudgetSpec(Model):
    selector: LabelSelector | None = None
    min_available: int | str | None = None
    max_unavailable: int | str | None = None
    unhealthy_pod_eviction_policy: str | None = None


class PodDisruptionBudget(Resource, api_version="policy/v1", plural="poddisruptionbudgets"):
    spec: BudgetSpec = BudgetSpec()
