"""Pod templates, and a small Pod type for controllers that only read Pods.

The template types have every field of Kubernetes 1.34, so a user's template passes through them whole. Where the API
server fills in a fixed value, that value is the field's default here.
"""

from __future__ import annotations

import msgspec

from api.machinery.model import Choice, Model, Resource
from api.machinery.model import TemplateMeta as TemplateMeta
from api.machinery.quantity import Quantity
from api.machinery.selectors import LabelSelector
from api.scheduling import Affinity, Toleration
from api.volumes import ClaimSource as ClaimSource
from api.volumes import ConfigMapSource as ConfigMapSource
from api.volumes import EmptyDir as EmptyDir
from api.volumes import FieldRef as FieldRef
from api.volumes import HostPath as HostPath
from api.volumes import LocalReference as LocalReference
from api.volumes import ResourceFieldRef
from api.volumes import Volume as Volume


class OptionalReference(Model):
    """A ConfigMap or a Secret in the Pod's namespace."""

    name: str = ""
    optional: bool | None = None


class KeyRef(OptionalReference):
    key: str


class FileKeyRef(Model):
    volume_name: str
    path: str
    key: str
    optional: bool = False


class EnvSource(Choice):
    field_ref: FieldRef | None = None
    resource_field_ref: ResourceFieldRef | None = None
    config_map_key_ref: KeyRef | None = None
    secret_key_ref: KeyRef | None = None
    file_key_ref: FileKeyRef | None = None


class EnvVar(Choice):
    name: str
    value: str = ""
    value_from: EnvSource | None = None


class EnvFrom(Choice):
    prefix: str = ""
    config_map_ref: OptionalReference | None = None
    secret_ref: OptionalReference | None = None


def env_from_field(name: str, field_path: str) -> EnvVar:
    """A variable from the downward API."""
    return EnvVar(name=name, value_from=EnvSource(field_ref=FieldRef(field_path=field_path)))


class VolumeMount(Model):
    name: str
    mount_path: str
    read_only: bool = False
    recursive_read_only: str | None = None
    sub_path: str = ""
    sub_path_expr: str = ""
    mount_propagation: str = ""


class VolumeDevice(Model):
    name: str
    device_path: str


class ContainerPort(Model):
    name: str = ""
    container_port: int
    host_port: int = 0
    host_ip: str = msgspec.field(default="", name="hostIP")
    protocol: str = "TCP"


class ClaimUse(Model):
    """Names one of the Pod's `resource_claims`."""

    name: str
    request: str = ""


class Resources(Model):
    """The server gives quantities back in their canonical form."""

    requests: dict[str, Quantity] = {}
    limits: dict[str, Quantity] = {}
    claims: tuple[ClaimUse, ...] = ()


class NameValue(Model):
    """An HTTP header or a sysctl."""

    name: str
    value: str


class HttpGet(Model):
    path: str = "/"
    port: int | str
    host: str = ""
    scheme: str = "HTTP"
    http_headers: tuple[NameValue, ...] = ()


class Exec(Model):
    command: tuple[str, ...] = ()


class TcpSocket(Model):
    port: int | str
    host: str = ""


class Grpc(Model):
    port: int
    service: str = ""


class Sleep(Model):
    seconds: int


class _Action(Choice):
    http_get: HttpGet | None = None
    exec: Exec | None = None
    tcp_socket: TcpSocket | None = None


class Probe(_Action):
    grpc: Grpc | None = None
    initial_delay_seconds: int = 0
    timeout_seconds: int = 1
    period_seconds: int = 10
    success_threshold: int = 1
    failure_threshold: int = 3
    termination_grace_period_seconds: int | None = None


class Hook(_Action):
    sleep: Sleep | None = None


class Lifecycle(Model):
    post_start: Hook | None = None
    pre_stop: Hook | None = None
    stop_signal: str | None = None


class Capabilities(Model):
    add: tuple[str, ...] = ()
    drop: tuple[str, ...] = ()


class SeLinuxOptions(Model):
    user: str = ""
    role: str = ""
    type: str = ""
    level: str = ""


class SeccompProfile(Choice):
    type: str
    localhost_profile: str = ""


class AppArmorProfile(Choice):
    type: str
    localhost_profile: str = ""


class WindowsOptions(Model):
    gmsa_credential_spec_name: str | None = None
    gmsa_credential_spec: str | None = None
    run_as_user_name: str | None = None
    host_process: bool | None = None


class _RunAs(Model):
    run_as_user: int | None = None
    run_as_group: int | None = None
    run_as_non_root: bool | None = None
    se_linux_options: SeLinuxOptions | None = None
    seccomp_profile: SeccompProfile | None = None
    app_armor_profile: AppArmorProfile | None = None
    windows_options: WindowsOptions | None = None


class SecurityContext(_RunAs):
    privileged: bool | None = None
    read_only_root_filesystem: bool | None = None
    allow_privilege_escalation: bool | None = None
    capabilities: Capabilities | None = None
    proc_mount: str | None = None


class PodSecurityContext(_RunAs):
    fs_group: int | None = None
    supplemental_groups: tuple[int, ...] = ()
    supplemental_groups_policy: str | None = None
    fs_group_change_policy: str | None = None
    se_linux_change_policy: str | None = None
    sysctls: tuple[NameValue, ...] = ()


class ResizePolicy(Model):
    resource_name: str
    restart_policy: str


class ExitCodes(Model):
    operator: str
    values: tuple[int, ...] = ()


class RestartRule(Model):
    action: str
    exit_codes: ExitCodes | None = None


class Container(Model):
    name: str
    image: str = ""
    image_pull_policy: str = ""
    """The server's default depends on the image: see `default_pull_policy`."""
    command: tuple[str, ...] = ()
    args: tuple[str, ...] = ()
    working_dir: str = ""
    env: tuple[EnvVar, ...] = ()
    env_from: tuple[EnvFrom, ...] = ()
    ports: tuple[ContainerPort, ...] = ()
    resources: Resources = Resources()
    resize_policy: tuple[ResizePolicy, ...] = ()
    restart_policy: str | None = None
    """`Always` makes an init container a sidecar."""
    restart_policy_rules: tuple[RestartRule, ...] = ()
    volume_mounts: tuple[VolumeMount, ...] = ()
    volume_devices: tuple[VolumeDevice, ...] = ()
    liveness_probe: Probe | None = None
    readiness_probe: Probe | None = None
    startup_probe: Probe | None = None
    lifecycle: Lifecycle | None = None
    security_context: SecurityContext | None = None
    termination_message_path: str = "/dev/termination-log"
    termination_message_policy: str = "File"
    stdin: bool = False
    stdin_once: bool = False
    tty: bool = False


def default_pull_policy(image: str) -> str:
    """What the API server sets for a container that names none."""
    name, at, _ = image.rpartition("/")[2].partition("@")
    tag = name.partition(":")[2]
    return "Always" if tag == "latest" or not (tag or at) else "IfNotPresent"


class EphemeralContainer(Container):
    target_container_name: str = ""


class TopologySpread(Model):
    max_skew: int
    topology_key: str
    when_unsatisfiable: str
    label_selector: LabelSelector | None = None
    match_label_keys: tuple[str, ...] = ()
    min_domains: int | None = None
    node_affinity_policy: str | None = None
    node_taints_policy: str | None = None


class SchedulingGate(Model):
    name: str


class ReadinessGate(Model):
    condition_type: str


class HostAlias(Model):
    ip: str
    hostnames: tuple[str, ...] = ()


class DnsOption(Model):
    name: str = ""
    value: str | None = None


class DnsConfig(Model):
    nameservers: tuple[str, ...] = ()
    searches: tuple[str, ...] = ()
    options: tuple[DnsOption, ...] = ()


class PodOs(Model):
    name: str


class PodResourceClaim(Choice):
    name: str
    resource_claim_name: str | None = None
    resource_claim_template_name: str | None = None


class PodSpec(Model):
    containers: tuple[Container, ...] = ()
    init_containers: tuple[Container, ...] = ()
    ephemeral_containers: tuple[EphemeralContainer, ...] = ()
    volumes: tuple[Volume, ...] = ()
    service_account_name: str = ""
    service_account: str = ""
    """An old alias that the server keeps equal to the name, and restores the name from. Set or clear both."""
    automount_service_account_token: bool | None = None
    image_pull_secrets: tuple[LocalReference, ...] = ()
    node_name: str = ""
    node_selector: dict[str, str] = {}
    affinity: Affinity | None = None
    tolerations: tuple[Toleration, ...] = ()
    topology_spread_constraints: tuple[TopologySpread, ...] = ()
    scheduling_gates: tuple[SchedulingGate, ...] = ()
    readiness_gates: tuple[ReadinessGate, ...] = ()
    priority_class_name: str = ""
    priority: int | None = None
    preemption_policy: str | None = None
    resources: Resources | None = None
    resource_claims: tuple[PodResourceClaim, ...] = ()
    overhead: dict[str, Quantity] = {}
    os: PodOs | None = None
    runtime_class_name: str | None = None
    scheduler_name: str = "default-scheduler"
    host_network: bool = False
    host_pid: bool = msgspec.field(default=False, name="hostPID")
    host_ipc: bool = msgspec.field(default=False, name="hostIPC")
    host_users: bool | None = None
    hostname: str = ""
    hostname_override: str | None = None
    set_hostname_as_fqdn: bool | None = msgspec.field(default=None, name="setHostnameAsFQDN")
    subdomain: str = ""
    host_aliases: tuple[HostAlias, ...] = ()
    enable_service_links: bool | None = None
    share_process_namespace: bool | None = None
    dns_policy: str = "ClusterFirst"
    dns_config: DnsConfig | None = None
    restart_policy: str = "Always"
    active_deadline_seconds: int | None = None
    termination_grace_period_seconds: int = 30
    security_context: PodSecurityContext = PodSecurityContext()


class PodTemplate(Model):
    metadata: TemplateMeta = TemplateMeta()
    spec: PodSpec = PodSpec()


class PodPlacement(Model):
    node_name: str = ""


class Pod(Resource, api_version="v1", plural="pods"):
    """A Pod with little but where it runs, which keeps a cache of thousands small. Subclass it for more fields."""

    spec: PodPlacement = PodPlacement()
