"""Builds the agents' desired DaemonSet from the config. It is pure."""

from __future__ import annotations

import math
from datetime import timedelta

from api import LabelSelector, child_of, parse_duration, replace
from api.pods import (
    Container,
    ContainerPort,
    EnvVar,
    HostPath,
    HttpGet,
    PodSecurityContext,
    PodSpec,
    PodTemplate,
    Probe,
    Resources,
    SecurityContext,
    TemplateMeta,
    Volume,
    VolumeMount,
    default_pull_policy,
    env_from_field,
)
from api.remediation import DEFAULT_WATCHDOG, ConfigSpec, SelfNodeRemediationConfig
from api.scheduling import NodeRequirement, Toleration, on_nodes
from api.workloads import DaemonSet, DaemonSetSpec, selects_other_pods
from controllers.remediation import names
from controllers.remediation.names import Variable
from controllers.remediation.taints import EVICT_EARLY, FENCE

_REVISION_ANNOTATION = "snr.medik8s.io/force-deletion-revision"
_CERTIFICATES_ANNOTATION = "watchbill.io/certificates-uid"
_READINESS_PORT = 8081
_TOLERATIONS = (
    *(Toleration(key=key, operator="Exists", effect="NoSchedule") for key in (FENCE.key, *names.CONTROL_PLANE_LABELS)),
    Toleration(key=EVICT_EARLY.key, operator="Equal", value=EVICT_EARLY.value, effect=EVICT_EARLY.effect),
)


def agent_daemonset(config: SelfNodeRemediationConfig, *, image: str, certificates_uid: str) -> DaemonSet:
    """The desired DaemonSet. Raises ValueError if a duration cannot be parsed."""
    metadata = child_of(config, names.DAEMONSET_NAME, labels={"k8s-app": "self-node-remediation"})
    # Agents with different certificates cannot talk, so a new Secret must restart them all.
    pod_metadata = TemplateMeta(labels=names.AGENT_LABELS, annotations={_CERTIFICATES_ANNOTATION: certificates_uid})
    return DaemonSet(
        metadata=replace(metadata, annotations={_REVISION_ANNOTATION: "1"}),
        spec=DaemonSetSpec(
            selector=LabelSelector(match_labels=names.AGENT_LABELS),
            template=PodTemplate(metadata=pod_metadata, spec=_pod(config.spec, _container(config, image))),
        ),
    )


def is_outdated(live: DaemonSet, desired: DaemonSet) -> bool:
    """Whether the DaemonSet must be recreated. Older upstream releases had other selectors and another revision."""
    have, want = (each.metadata.annotations.get(_REVISION_ANNOTATION) for each in (live, desired))
    return have != want or selects_other_pods(live, desired)


def agent_variables(config: SelfNodeRemediationConfig) -> dict[str, str]:
    """The agents' environment variables. Raises ValueError if a duration cannot be parsed."""
    spec = config.spec
    variables: dict[str, str] = {
        Variable.WATCHDOG_PATH: spec.watchdog_file_path or DEFAULT_WATCHDOG,
        Variable.API_CHECK_INTERVAL: _nanoseconds(spec.api_check_interval),
        Variable.API_SERVER_TIMEOUT: _nanoseconds(spec.api_server_timeout),
        Variable.PEER_API_SERVER_TIMEOUT: _nanoseconds(spec.peer_api_server_timeout),
        Variable.PEER_DIAL_TIMEOUT: _nanoseconds(spec.peer_dial_timeout),
        Variable.PEER_REQUEST_TIMEOUT: _nanoseconds(spec.peer_request_timeout),
        Variable.PEER_UPDATE_INTERVAL: _nanoseconds(spec.peer_update_interval),
        Variable.MAX_API_ERROR_THRESHOLD: str(spec.max_api_error_threshold),
        Variable.MIN_PEERS: str(spec.min_peers_for_remediation),
        Variable.HOST_PORT: str(spec.host_port),
        Variable.READINESS_PORT: str(_readiness_port(spec)),
        Variable.SOFTWARE_REBOOT: str(spec.is_software_reboot_enabled).lower(),
        Variable.ENDPOINT: spec.endpoint_health_check_url,
    }
    if label := config.metadata.annotations.get(names.TOPOLOGY_LABEL_ANNOTATION, "").strip():
        variables[Variable.TOPOLOGY_LABEL] = label
    return variables


def _nanoseconds(duration: str) -> str:
    return str(parse_duration(duration) // timedelta(microseconds=1) * 1000)


def _readiness_port(config: ConfigSpec) -> int:
    return _READINESS_PORT + (config.host_port == _READINESS_PORT)


def _readiness_probe(config: ConfigSpec) -> Probe:
    """The probe's port is not among the container's ports, because only the kubelet calls it."""
    return Probe(
        http_get=HttpGet(path=names.READINESS_PATH, port=_readiness_port(config), scheme="HTTP"),
        timeout_seconds=math.ceil(parse_duration(config.api_server_timeout).total_seconds()) + 2,
        period_seconds=10,
        success_threshold=1,
        failure_threshold=2,
    )


def _container(config: SelfNodeRemediationConfig, image: str) -> Container:
    return Container(
        name="manager",
        image=image,
        image_pull_policy=default_pull_policy(image),
        command=("watchbill", "remediation", "agent"),
        env=(
            env_from_field(Variable.NODE_NAME, "spec.nodeName"),
            env_from_field(Variable.NAMESPACE, "metadata.namespace"),
            # `$` is escaped, because the kubelet would expand `$(NAME)`.
            *(EnvVar(name=name, value=value.replace("$", "$$")) for name, value in agent_variables(config).items()),
        ),
        ports=(ContainerPort(name="self-n-r-port", container_port=config.spec.host_port),),
        readiness_probe=_readiness_probe(config.spec),
        resources=Resources(requests={"cpu": "20m", "memory": "100Mi"}),
        volume_mounts=(VolumeMount(name="devices", mount_path="/dev"),),
        security_context=SecurityContext(privileged=True, read_only_root_filesystem=True),
    )


def _pod(config: ConfigSpec, container: Container) -> PodSpec:
    custom = (
        NodeRequirement(key=each.key, operator=each.operator, values=each.values)
        for each in config.custom_ds_node_selector_requirements
    )
    return PodSpec(
        containers=(container,),
        volumes=(Volume(name="devices", host_path=HostPath(path="/dev", type="Directory")),),
        service_account_name=names.AGENT_ACCOUNT,
        service_account=names.AGENT_ACCOUNT,
        affinity=on_nodes(NodeRequirement(key=names.EXCLUDE_LABEL, operator="NotIn", values=("true",)), *custom),
        tolerations=(*_TOLERATIONS, *config.custom_ds_tolerations),
        priority_class_name="system-node-critical",
        host_pid=True,
        termination_grace_period_seconds=10,
        security_context=PodSecurityContext(run_as_user=0),
    )
