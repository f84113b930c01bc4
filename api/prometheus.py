"""The Prometheus Operator's kinds, with the fields that we write. Its CRDs may be absent."""

from __future__ import annotations

import msgspec

from api.machinery.model import Model, Resource
from api.machinery.selectors import LabelSelector

GROUP = "monitoring.coreos.com"


class MetricRule(Model):
    """Either records an expression under a new name, or alerts on it."""

    record: str = ""
    alert: str = ""
    expr: int | str = ""
    lasting: str = msgspec.field(default="", name="for")
    labels: dict[str, str] = {}
    annotations: dict[str, str] = {}


class RuleGroup(Model):
    name: str = ""
    rules: tuple[MetricRule, ...] = ()


class PrometheusRuleSpec(Model):
    groups: tuple[RuleGroup, ...] = ()


class PrometheusRule(Resource, api_version=f"{GROUP}/v1", plural="prometheusrules"):
    spec: PrometheusRuleSpec = PrometheusRuleSpec()


class ScrapeTls(Model):
    insecure_skip_verify: bool = False
    min_version: str = ""


class ScrapeEndpoint(Model):
    port: str = ""
    scheme: str = ""
    tls_config: ScrapeTls | None = None


class NamespaceSelector(Model):
    any: bool = False
    match_names: tuple[str, ...] = ()


class ServiceMonitorSpec(Model):
    selector: LabelSelector = LabelSelector()
    namespace_selector: NamespaceSelector = NamespaceSelector()
    endpoints: tuple[ScrapeEndpoint, ...] = ()


class ServiceMonitor(Resource, api_version=f"{GROUP}/v1", plural="servicemonitors"):
    spec: ServiceMonitorSpec = ServiceMonitorSpec()
