"""PodDisruptionBudgets, which the eviction API obeys."""

from __future__ import annotations

from api.machinery.model import Model, Resource
from api.machinery.selectors import LabelSelector


class BudgetSpec(Model):
    selector: LabelSelector | None = None
    min_available: int | str | None = None
    max_unavailable: int | str | None = None
    unhealthy_pod_eviction_policy: str | None = None


class PodDisruptionBudget(Resource, api_version="policy/v1", plural="poddisruptionbudgets"):
    spec: BudgetSpec = BudgetSpec()
