"""Pod templates, and Pods as a controller that only looks at them needs them.

A field that the API server fills in has the server's default here, so a template that we build equals
the one that we read back. Fields typed `Json` are never set by us. They are listed so that a template
which is wholly ours can tell when someone else has set them.
"""

from __future__ import annotations

import msgspec

from api.model import Json, Model, Resource
from api.quantity import Quantity
from api.scheduling import Affinity, Toleration


class FieldRef(Model):
    api_version: str = "v1"
    field_path: str


class EnvSource(Model):
    field_ref: FieldRef | None = None
    resource_field_ref: Json | None = None
    config_map_key_ref: Json | None = None
    secret_key_ref: Json | None = None


class EnvVar(Model):
    name: str
    value: str = ""
    value_from: EnvSource | None = None


def env_from_field(name: str, field_path: str) -> EnvVar:
    """A variable from the downward API."""
    return EnvVar(name=name, value_from=EnvSource(field_ref=FieldRef(field_path=field_path)))


class HostPath(Model):
    path: str
    type: str = ""


class EmptyDir(Model):
    medium: str = ""
    size_limit: Quantity | None = None


class ConfigMapSource(Model):
    name: str = ""
    default_mode: int = 0o644


class ClaimSource(Model):
    claim_name: str
    read_only: bool = False


class Volume(Model):
    name: str
    host_path: HostPath | None = None
    empty_dir: EmptyDir | None = None
    config_map: ConfigMapSource | None = None
    persistent_volume_claim: ClaimSource | None = None
    secret: Json | None = None
    projected: Json | None = None
    csi: Json | None = None
    nfs: Json | None = None


class VolumeMount(Model):
    name: str
    mount_path: str
    read_only: bool = False
    sub_path: str = ""
    mount_propagation: str = ""


class VolumeDevice(Model):
    name: str
    device_path: str


class ContainerPort(Model):
    name: str = ""
    container_port: int
    host_port: int = 0
    protocol: str = "TCP"


class Resources(Model):
    """Write quantities in their canonical form, which is how they are read back."""

    requests: dict[str, Quantity] = {}
    limits: dict[str, Quantity] = {}


class HttpGet(Model):
    path: str = "/"
    port: int | str
    scheme: str = "HTTP"


class Exec(Model):
    command: tuple[str, ...] = ()


class Probe(Model):
    http_get: HttpGet | None = None
    exec: Exec | None = None
    tcp_socket: Json | None = None
    grpc: Json | None = None
    initial_delay_seconds: int = 0
    timeout_seconds: int = 1
    period_seconds: int = 10
    success_threshold: int = 1
    failure_threshold: int = 3


class Capabilities(Model):
    add: tuple[str, ...] = ()
    drop: tuple[str, ...] = ()


class SeLinuxOptions(Model):
    user: str = ""
    role: str = ""
    type: str = ""
    level: str = ""


class SeccompProfile(Model):
    type: str
    localhost_profile: str = ""


class _RunAs(Model):
    run_as_user: int | None = None
    run_as_group: int | None = None
    run_as_non_root: bool | None = None
    se_linux_options: SeLinuxOptions | None = None
    seccomp_profile: SeccompProfile | None = None
    app_armor_profile: Json | None = None


class SecurityContext(_RunAs):
    privileged: bool | None = None
    read_only_root_filesystem: bool | None = None
    allow_privilege_escalation: bool | None = None
    capabilities: Capabilities | None = None


class PodSecurityContext(_RunAs):
    fs_group: int | None = None
    supplemental_groups: tuple[int, ...] = ()
    sysctls: tuple[Json, ...] = ()


class Container(Model):
    name: str
    image: str = ""
    image_pull_policy: str = ""
    """The server's default depends on the image: see `default_pull_policy`."""
    command: tuple[str, ...] = ()
    args: tuple[str, ...] = ()
    working_dir: str = ""
    env: tuple[EnvVar, ...] = ()
    env_from: tuple[Json, ...] = ()
    ports: tuple[ContainerPort, ...] = ()
    resources: Resources = Resources()
    volume_mounts: tuple[VolumeMount, ...] = ()
    volume_devices: tuple[VolumeDevice, ...] = ()
    liveness_probe: Probe | None = None
    readiness_probe: Probe | None = None
    startup_probe: Probe | None = None
    lifecycle: Json | None = None
    security_context: SecurityContext | None = None
    termination_message_path: str = "/dev/termination-log"
    termination_message_policy: str = "File"
    stdin: bool = False
    tty: bool = False


def default_pull_policy(image: str) -> str:
    """What the API server sets for a container that names none."""
    name, at, _ = image.rpartition("/")[2].partition("@")
    tag = name.partition(":")[2]
    return "Always" if tag == "latest" or not (tag or at) else "IfNotPresent"


class LocalReference(Model):
    name: str = ""


class PodSpec(Model):
    containers: tuple[Container, ...] = ()
    init_containers: tuple[Container, ...] = ()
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
    topology_spread_constraints: tuple[Json, ...] = ()
    scheduling_gates: tuple[Json, ...] = ()
    readiness_gates: tuple[Json, ...] = ()
    priority_class_name: str = ""
    runtime_class_name: str | None = None
    scheduler_name: str = "default-scheduler"
    host_network: bool = False
    host_pid: bool = msgspec.field(default=False, name="hostPID")
    host_ipc: bool = msgspec.field(default=False, name="hostIPC")
    host_users: bool | None = None
    hostname: str = ""
    subdomain: str = ""
    host_aliases: tuple[Json, ...] = ()
    enable_service_links: bool | None = None
    share_process_namespace: bool | None = None
    dns_policy: str = "ClusterFirst"
    dns_config: Json | None = None
    restart_policy: str = "Always"
    termination_grace_period_seconds: int = 30
    security_context: PodSecurityContext = PodSecurityContext()


class TemplateMeta(Model):
    labels: dict[str, str] = {}
    annotations: dict[str, str] = {}


class PodTemplate(Model):
    metadata: TemplateMeta = TemplateMeta()
    spec: PodSpec = PodSpec()


class PodPlacement(Model):
    node_name: str = ""


class Pod(Resource, api_version="v1", plural="pods"):
    """Only where it runs, which keeps a cache of thousands small. Subclass it for more."""

    spec: PodPlacement = PodPlacement()
