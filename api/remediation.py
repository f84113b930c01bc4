"""Self Node Remediation: the request to fence a node, its template, and the agents' configuration."""

from __future__ import annotations

from enum import StrEnum
from typing import Annotated

from api.machinery.conditions import Conditions
from api.machinery.model import Model, Resource
from api.machinery.schema import AGE, Column, Rule, Schema
from api.machinery.times import Timestamp
from api.scheduling import NodeRequirement, Toleration

GROUP = "self-node-remediation.medik8s.io"
CONFIG_NAME = "self-node-remediation-config"
DEFAULT_WATCHDOG = "/dev/watchdog"

_API_VERSION = f"{GROUP}/v1alpha1"


class Strategy(StrEnum):
    AUTOMATIC = "Automatic"
    RESOURCE_DELETION = "ResourceDeletion"
    OUT_OF_SERVICE_TAINT = "OutOfServiceTaint"


class Phase(StrEnum):
    """The phases of a remediation, in order. Each names the step that has finished."""

    PRE_REBOOT_COMPLETED = "Pre-Reboot-Completed"
    REBOOT_COMPLETED = "Reboot-Completed"
    FENCING_COMPLETED = "Fencing-Completed"


class RemediationSpec(Model):
    remediation_strategy: Annotated[
        str,
        Schema(enum=[strategy.value for strategy in Strategy]),
        "How workloads are released: by deleting the Pods, or by the out-of-service taint, which Automatic prefers.",
    ] = Strategy.AUTOMATIC.value


class RemediationStatus(Model):
    phase: Annotated[str, "Pre-Reboot-Completed, then Reboot-Completed, then Fencing-Completed."] = ""
    time_assumed_rebooted: Annotated[Timestamp | None, "No workload is released before this moment."] = None
    last_error: Annotated[str, "What stopped the last reconcile, if anything did."] = ""
    conditions: Conditions = ()


class SelfNodeRemediation(
    Resource,
    api_version=_API_VERSION,
    plural="selfnoderemediations",
    short_names=("snr", "snremediation"),
    columns=(
        Column("Strategy", ".spec.remediationStrategy"),
        Column("Phase", ".status.phase"),
        # kubectl prints a `date` in the future as `<invalid>`.
        Column("Deadline", ".status.timeAssumedRebooted"),
        AGE,
    ),
):
    """Asks that a node reboot itself, and that its workloads be freed once it surely has."""

    spec: Annotated[RemediationSpec, Schema(default={})] = RemediationSpec()
    status: RemediationStatus = RemediationStatus()


class RemediationBlueprint(Model):
    spec: RemediationSpec


class TemplateSpec(Model):
    template: RemediationBlueprint


class EmptyStatus(Model):
    pass


class SelfNodeRemediationTemplate(
    Resource,
    api_version=_API_VERSION,
    plural="selfnoderemediationtemplates",
    short_names=("snrt", "snremediationtemplate", "snrtemplate"),
    columns=(Column("Strategy", ".spec.template.spec.remediationStrategy"), AGE),
):
    """What a health checker makes its remediations from."""

    spec: TemplateSpec
    status: EmptyStatus = EmptyStatus()


def _at_least(shortest: str) -> Schema:
    """The schema of a Go duration that is no shorter than `shortest`."""
    return Schema(
        pattern=r"^([0-9]+(\.[0-9]+)?(ns|us|µs|ms|s|m|h))+$",
        rules=[Rule(f"duration(self) >= duration('{shortest}')", f"must be at least {shortest}")],
    )


_TOLERATION_RULES = (
    Rule(
        "!has(self.operator) || self.operator in ['', 'Equal', 'Exists']",
        "a toleration's operator must be Equal or Exists",
    ),
    Rule(
        "!has(self.operator) || self.operator != 'Exists' || !has(self.value) || self.value == ''",
        "a toleration with the operator Exists takes no value",
    ),
    Rule(
        "!has(self.effect) || self.effect in ['', 'NoSchedule', 'PreferNoSchedule', 'NoExecute']",
        "a toleration's effect must be NoSchedule, PreferNoSchedule or NoExecute",
    ),
)
_REQUIREMENT_RULES = (
    Rule("self.key != ''", "a nodeSelector requirement needs a key"),
    Rule(
        "self.operator in ['In', 'NotIn', 'Exists', 'DoesNotExist', 'Gt', 'Lt']",
        "a nodeSelector requirement's operator must be In, NotIn, Exists, DoesNotExist, Gt or Lt",
    ),
    Rule(
        "!(self.operator in ['In', 'NotIn']) || has(self.values) && size(self.values) > 0",
        "a nodeSelector requirement with In or NotIn needs values",
    ),
    Rule(
        "!(self.operator in ['Exists', 'DoesNotExist']) || !has(self.values) || size(self.values) == 0",
        "a nodeSelector requirement with Exists or DoesNotExist takes no values",
    ),
    Rule(
        "!(self.operator in ['Gt', 'Lt'])"
        " || has(self.values) && size(self.values) == 1 && self.values[0].matches('^[-+]?[0-9]{1,18}$')",
        "a nodeSelector requirement with Gt or Lt needs exactly one integer",
    ),
)


class BoundedRequirement(NodeRequirement):
    """One test of a Node's label."""

    # The API server refuses a rule whose cost it cannot bound.
    values: tuple[Annotated[str, Schema(max_length=253)], ...] = ()


class ConfigSpec(Model):
    watchdog_file_path: Annotated[str, "The watchdog device on each node."] = DEFAULT_WATCHDOG
    api_check_interval: Annotated[str, _at_least("1s"), "The pause between an agent's checks of the API server."] = (
        "15s"
    )
    api_server_timeout: Annotated[str, _at_least("10ms"), "How long one such check may take."] = "5s"
    peer_api_server_timeout: Annotated[str, _at_least("10ms"), "How long reading the list of peers may take."] = "5s"
    peer_dial_timeout: Annotated[str, _at_least("10ms"), "How long connecting to a peer may take."] = "5s"
    peer_request_timeout: Annotated[
        str, _at_least("10ms"), "How long a peer may take to answer. Agents allow at least apiServerTimeout plus 2s."
    ] = "7s"
    peer_update_interval: Annotated[str, _at_least("10s"), "How often the list of peers is read again."] = "15m"
    max_api_error_threshold: Annotated[int, Schema(minimum=1), "Failed checks in a row before peers are asked."] = 3
    min_peers_for_remediation: Annotated[
        int, Schema(minimum=0), "A worker with fewer peers never reboots for lack of the API server."
    ] = 1
    host_port: Annotated[int, Schema(minimum=1), "The port on which agents answer each other."] = 30001
    is_software_reboot_enabled: Annotated[bool, "Whether a node may reboot without a watchdog."] = True
    endpoint_health_check_url: Annotated[str, "A host that control-plane nodes ping to test their network."] = ""
    safe_time_to_assume_node_rebooted_seconds: Annotated[
        int | None, "Lengthens the wait before workloads are released. Ignored if under the calculated minimum."
    ] = None
    custom_ds_tolerations: Annotated[
        tuple[Annotated[Toleration, Schema(rules=_TOLERATION_RULES)], ...],
        Schema(max_items=1024),
        "Further tolerations for the agents.",
    ] = ()
    custom_ds_node_selector_requirements: Annotated[
        tuple[Annotated[BoundedRequirement, Schema(rules=_REQUIREMENT_RULES)], ...],
        Schema(max_items=1024),
        "Agents run only on the Nodes that pass all of these.",
    ] = ()


class SelfNodeRemediationConfig(
    Resource,
    api_version=_API_VERSION,
    plural="selfnoderemediationconfigs",
    short_names=("snrc", "snrconfig"),
    rules=(Rule(f"self.metadata.name == '{CONFIG_NAME}'", f"metadata.name must be {CONFIG_NAME}"),),
):
    """The agents' settings. Only the one in the manager's namespace counts."""

    spec: Annotated[ConfigSpec, Schema(default={})] = ConfigSpec()
    status: EmptyStatus = EmptyStatus()
