"""An adapter: all that the reconciler knows about one kind of device plugin."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Generic, NamedTuple, TypeAlias, TypeVar

from api.deviceplugin import DevicePlugin
from api.pods import (
    Capabilities,
    ConfigMapSource,
    EmptyDir,
    EnvVar,
    HostPath,
    Resources,
    SeccompProfile,
    SecurityContext,
    SeLinuxOptions,
    Volume,
    VolumeMount,
)

P = TypeVar("P", bound=DevicePlugin)
T = TypeVar("T")

Items: TypeAlias = Sequence[T] | Callable[[P], Sequence[T]]
"""A list that is the same for every resource, or a pure function from the resource to a list."""

AMD64 = {"kubernetes.io/arch": "amd64"}
CONFINED = SecurityContext(
    read_only_root_filesystem=True,
    allow_privilege_escalation=False,
    capabilities=Capabilities(drop=("ALL",)),
    seccomp_profile=SeccompProfile(type="RuntimeDefault"),
    se_linux_options=SeLinuxOptions(type="container_device_plugin_t"),
)


class Mount(NamedTuple):
    """A volume, and where one container sees it. Two containers that name the same volume share it."""

    volume: Volume
    path: str
    read_only: bool = False

    @property
    def in_container(self) -> VolumeMount:
        return VolumeMount(name=self.volume.name, mount_path=self.path, read_only=self.read_only)


def host(name: str, path: str, type: str = "", *, read_only: bool = False) -> Mount:
    """A path of the node, at the same path in the container."""
    return Mount(Volume(name=name, host_path=HostPath(path=path, type=type)), path, read_only)


def scratch(name: str, path: str) -> Mount:
    """An empty directory."""
    return Mount(Volume(name=name, empty_dir=EmptyDir()), path)


def config_map(name: str, path: str, source: str, *, mode: int = 0o644) -> tuple[Mount, ...]:
    """The ConfigMap called `source`, or nothing if that is unset. List `name` in the adapter's `occasional`."""
    volume = Volume(name=name, config_map=ConfigMapSource(name=source, default_mode=mode))
    return (Mount(volume, path),) if source else ()


def flag(name: str, value: str | int | bool) -> tuple[str, ...]:
    """The flag and its value, the flag alone for True, and nothing for a value that is unset."""
    if not value:
        return ()
    return (name,) if value is True else (name, str(value))


@dataclass(frozen=True, kw_only=True)
class Init(Generic[P]):
    """The init container. It runs the spec's `init_image`, and is left out while that resolves to nothing."""

    name: str
    security: SecurityContext
    env: Items[EnvVar, P] = ()
    mounts: Items[Mount, P] = ()


@dataclass(frozen=True, kw_only=True)
class SharedAccount(Generic[P]):
    """A ServiceAccount, and its binding to the installer's ClusterRole. Both exist while a resource needs them."""

    name: str
    binding: str
    cluster_role: str
    needed_by: Callable[[P], bool]


@dataclass(frozen=True, kw_only=True)
class Adapter(Generic[P]):
    """Describes the Pod of one kind of device plugin."""

    kind: type[P]
    device: str
    """The device's name in lower case. It names the controller, and with `vendor` the DaemonSets."""
    vendor: str = "intel"
    args: Items[str, P] = ()
    """The container's arguments, after `-v LEVEL`."""
    env: Items[EnvVar, P] = ()
    mounts: Items[Mount, P] = ()
    resources: Resources = Resources()  # noqa: RUF009 (frozen)
    security: SecurityContext = CONFINED
    termination_message_path: str = "/dev/termination-log"
    automount_token: bool | None = None
    """None leaves it to the ServiceAccount, and to whoever edits the DaemonSet."""
    forced_selector: Mapping[str, str] = field(default_factory=dict)
    """Node labels that are required whatever the resource's `nodeSelector` says."""
    init: Init[P] | None = None
    occasional: Sequence[str] = ()
    """The volumes and variables that only some specs need. They are removed when the spec no longer does."""
    account: SharedAccount[P] | None = None

    @property
    def app(self) -> str:
        """The container's name, the value of the `app` label, and how each DaemonSet's name begins."""
        return f"{self.vendor}-{self.device}-plugin"


def items_for(items: Items[T, P], resource: P) -> tuple[T, ...]:
    return tuple(items(resource) if callable(items) else items)
