"""The CSIDriver and the two DaemonSets.

Every list here is in upstream's order. Another order would be another Pod template, so that taking over an install
would restart the driver on every node.
"""

from __future__ import annotations

import posixpath
from collections.abc import Mapping, Sequence

import msgspec

from api import LabelSelector, Model, replace
from api.hostpath import REFLINK, HostPathProvisionerSpec, PathConfig, StoragePool
from api.openshift import REQUIRED_SCC, APIServer
from api.pods import (
    Container,
    ContainerPort,
    EnvVar,
    HostPath,
    HttpGet,
    PodSpec,
    PodTemplate,
    Probe,
    Resources,
    SecurityContext,
    TemplateMeta,
    Volume,
    VolumeMount,
    env_from_field,
)
from api.storage import ClaimSpec, CSIDriver, CSIDriverSpec
from api.workloads import DaemonSet, DaemonSetSpec, RollingUpdate, UpdateStrategy
from controllers.hostpath import names
from controllers.hostpath.desired.install import Install
from manager import adopt, overwrite

_TLS_VERSIONS = ("VersionTLS10", "VersionTLS11", "VersionTLS12", "VersionTLS13")
_TLS_PROFILES = {"Old": "VersionTLS10", "Intermediate": "VersionTLS12", "Modern": "VersionTLS13"}
_KUBEVIRT = "quay.io/kubevirt"
_HEALTH_PORT = 9898
_ADDRESS = "--csi-address=/csi/csi.sock"
_SOCKET = VolumeMount(name="socket-dir", mount_path="/csi")
_NODE_NAME = env_from_field("NODE_NAME", "spec.nodeName")
_PRIVILEGED = SecurityContext(privileged=True)
_REQUESTS = Resources(requests={"cpu": "10m", "memory": "150Mi"})


def csi_driver(install: Install) -> CSIDriver:
    return CSIDriver(
        metadata=install.metadata(CSIDriver, names.DRIVER),
        spec=CSIDriverSpec(
            attach_required=False,
            pod_info_on_mount=True,
            storage_capacity=True,
            volume_lifecycle_modes=("Persistent", "Ephemeral"),
            fs_group_policy="File",
            requires_republish=False,
        ),
    )


def restore_csi_driver(live: CSIDriver, desired: CSIDriver) -> CSIDriver:
    """Restores two fields. The others are immutable on some servers, and a new object would disturb running volumes."""
    spec = replace(
        live.spec, fs_group_policy=desired.spec.fs_group_policy, requires_republish=desired.spec.requires_republish
    )
    return replace(adopt(live, desired), spec=spec)


def restore_but_for_port(live: DaemonSet, desired: DaemonSet) -> DaemonSet:
    """Like `overwrite`, but keeps the template if only its metrics port differs, which is not worth a restart."""
    template, pod = desired.spec.template, desired.spec.template.spec
    ports = tuple(
        replace(port, container_port=8080) if port.name == "metrics" else port for port in pod.containers[0].ports
    )
    pod = replace(pod, containers=(replace(pod.containers[0], ports=ports), *pod.containers[1:]))
    lenient = overwrite(live, replace(desired, spec=replace(desired.spec, template=replace(template, spec=pod))))
    return lenient if lenient.spec.template == live.spec.template else overwrite(live, desired)


def tls_version(override: str, server: APIServer | None) -> str:
    """The lowest TLS version that the driver accepts for its metrics."""
    if override or server is None:
        chosen = override
    elif (profile := server.spec.tls_security_profile) and profile.type == "Custom" and profile.custom:
        chosen = profile.custom.min_tls_version
    else:
        chosen = _TLS_PROFILES.get(profile.type if profile else "", "VersionTLS12")
    return chosen if chosen in _TLS_VERSIONS else "VersionTLS13"


def daemon_sets(install: Install, tls: str) -> list[DaemonSet]:
    """The CSI driver's DaemonSet, followed by the legacy provisioner's if the spec has a `pathConfig`."""
    config = install.spec.path_config
    return [_csi(install, tls), *([_legacy(install, config)] if config else [])]


class _DataDir(Model):
    """A pool as the driver's `--datadir` describes it."""

    name: str
    path: str
    snapshot_path: str | None = None
    snapshot_provider: str | None = None
    shared: bool | None = None


def pools_of(spec: HostPathProvisionerSpec) -> list[StoragePool]:
    """All pools of the spec, including the one that `pathConfig` stands for."""
    legacy = [StoragePool(name=names.LEGACY_POOL, path=spec.path_config.path)] if spec.path_config else []
    return [*legacy, *spec.storage_pools]


def served_by(driver: DaemonSet) -> list[StoragePool]:
    """Reads the pools back from a live DaemonSet. A pool with claims gets a template that only says if it is shared."""
    pod = driver.spec.template.spec
    paths = {volume.name: volume.host_path.path for volume in pod.volumes if volume.host_path}
    backed = {mount.name for each in pod.containers for mount in each.volume_mounts if mount.read_only}
    text = next((var.value for each in pod.containers for var in each.env if var.name == "PV_DIR"), "")
    try:
        described = msgspec.json.decode(text, type=list[_DataDir])
    except msgspec.DecodeError:
        return []
    pools = []
    for each in described:
        if (volume := each.path.removesuffix("/csi")) in paths:
            template = ClaimSpec(access_modes=("ReadWriteMany",) if each.shared else ()) if volume in backed else None
            pool = StoragePool(name=each.name, path=paths[volume], snapshot_provider=each.snapshot_provider)
            pools.append(replace(pool, pvc_template=template))
    return pools


def _pools_by_volume(install: Install) -> dict[str, StoragePool]:
    return {
        "csi-data-dir" if install.legacy and pool.name == names.LEGACY_POOL else f"{pool.name}-data-dir": pool
        for pool in pools_of(install.spec)
    }


def _data_dirs(install: Install, pools: Mapping[str, StoragePool]) -> str:
    def describe(volume: str, pool: StoragePool) -> _DataDir:
        described = _DataDir(name=pool.name, path=f"{volume}/csi")
        if not install.release.pool_options:
            return described
        if pool.snapshot_provider == REFLINK:
            described = replace(described, snapshot_path=f"{volume}/csi/snapshots", snapshot_provider=REFLINK)
        return replace(described, shared=pool.shared)

    return msgspec.json.encode([describe(volume, pool) for volume, pool in pools.items()]).decode()


def _pool_mount(volume: str, *, read_only: bool) -> VolumeMount:
    return VolumeMount(name=volume, mount_path=f"/{volume}", mount_propagation="HostToContainer", read_only=read_only)


def _wait_for_pools(install: Install, pools: Mapping[str, StoragePool]) -> list[Container]:
    """The init container that waits for the pools with a claim template. The kubelet runs it again after each boot."""
    backed = {volume: pool for volume, pool in pools.items() if pool.pvc_template is not None}
    if not backed:
        return []

    def flag(pool: str) -> str:
        return (
            "--directory"
            if pool not in install.awaited
            else "--anyMount"
            if pool in install.unrecorded
            else "--mountPath"
        )

    flags = (f"{flag(pool.name)}=/{volume}/csi" for volume, pool in backed.items())
    return [
        Container(
            name="wait-for-pools",
            image=install.settings.mounter_image,
            command=("watchbill", "hostpath", "wait", *flags),
            volume_mounts=tuple(_pool_mount(volume, read_only=False) for volume in backed),
            resources=_REQUESTS,
            security_context=SecurityContext(privileged=True, run_as_user=0),
        )
    ]


def _kubelet(install: Install, path: str) -> str:
    return posixpath.join(install.settings.kubelet_root, path)


def _host_volume(name: str, path: str, type: str = "DirectoryOrCreate") -> Volume:
    return Volume(name=name, host_path=HostPath(path=path, type=type))


def _csi(install: Install, tls: str) -> DaemonSet:
    pools = _pools_by_volume(install)
    # `readOnly` does not reach the mounts below it. So the driver can write to a pool with a claim template only
    # while the claim is mounted at `csi`, and never to the node's own disk in its place.
    mounts = tuple(_pool_mount(name, read_only=pool.pvc_template is not None) for name, pool in pools.items())
    return _daemon_set(
        install,
        names.CSI,
        labels=names.METRICS_LABEL,
        annotations={REQUIRED_SCC: names.CSI},
        account=names.CSI_ACCOUNT,
        init_containers=_wait_for_pools(install, pools),
        containers=[_driver(install, tls, _data_dirs(install, pools), mounts), *_sidecars(install, mounts)],
        volumes=[
            _host_volume("socket-dir", _kubelet(install, "plugins/csi-hostpath")),
            _host_volume("mountpoint-dir", _kubelet(install, "pods")),
            _host_volume("registration-dir", _kubelet(install, "plugins_registry"), "Directory"),
            _host_volume("plugins-dir", _kubelet(install, "plugins"), "Directory"),
            *(_host_volume(name, pool.path) for name, pool in pools.items()),
        ],
    )


def _driver(install: Install, tls: str, data_dirs: str, pool_mounts: tuple[VolumeMount, ...]) -> Container:
    secure = install.release.metrics_tls
    certificate_names = (
        env_from_field("POD_IP", "status.podIP"),
        env_from_field("POD_NAMESPACE", "metadata.namespace"),
        EnvVar(name="SERVICE_NAME", value=names.METRICS_SERVICE),
    )
    return Container(
        name=names.APP,
        image=install.settings.driver_image or f"{_KUBEVIRT}/hostpath-csi-driver:{install.settings.version}",
        args=(
            f"--drivername={names.DRIVER}",
            f"--v={install.settings.verbosity}",
            "--endpoint=$(CSI_ENDPOINT)",
            "--nodeid=$(NODE_NAME)",
            "--version=$(VERSION)",
            "--datadir=$(PV_DIR)",
            *([f"--metrics-tls-version={tls}"] if secure else []),
        ),
        env=(
            EnvVar(name="CSI_ENDPOINT", value="unix:///csi/csi.sock"),
            _NODE_NAME,
            EnvVar(name="PV_DIR", value=data_dirs),
            EnvVar(name="VERSION", value=install.settings.version),
            *(certificate_names if secure else ()),
        ),
        ports=(
            ContainerPort(name="healthz", container_port=_HEALTH_PORT),
            ContainerPort(name="metrics", container_port=install.release.metrics_port),
        ),
        liveness_probe=Probe(
            http_get=HttpGet(path="/healthz", port=_HEALTH_PORT),
            initial_delay_seconds=10,
            timeout_seconds=3,
            period_seconds=2,
            failure_threshold=5,
        ),
        volume_mounts=(
            VolumeMount(name="plugins-dir", mount_path=_kubelet(install, "plugins"), mount_propagation="Bidirectional"),
            VolumeMount(name="mountpoint-dir", mount_path=_kubelet(install, "pods"), mount_propagation="Bidirectional"),
            _SOCKET,
            *pool_mounts,
        ),
        resources=_REQUESTS,
        security_context=_PRIVILEGED,
    )


def _sidecars(install: Install, pool_mounts: tuple[VolumeMount, ...]) -> list[Container]:
    settings, verbosity = install.settings, f"--v={install.settings.verbosity}"
    socket_on_host = _kubelet(install, "plugins/csi-hostpath/csi.sock")
    registrar = Container(
        name="node-driver-registrar",
        image=settings.registrar_image,
        args=(verbosity, _ADDRESS, f"--kubelet-registration-path={socket_on_host}"),
        env=(env_from_field("KUBE_NODE_NAME", "spec.nodeName"),),
        volume_mounts=(_SOCKET, VolumeMount(name="registration-dir", mount_path="/registration"), *pool_mounts),
        resources=_REQUESTS,
        security_context=_PRIVILEGED,
    )
    liveness = Container(
        name="liveness-probe",
        image=settings.liveness_image,
        args=(_ADDRESS, f"--health-port={_HEALTH_PORT}"),
        volume_mounts=(_SOCKET,),
        resources=_REQUESTS,
    )
    provisioner = Container(
        name="csi-provisioner",
        image=settings.provisioner_image,
        args=(
            verbosity,
            _ADDRESS,
            "--feature-gates=Topology=true",
            "--enable-capacity=true",
            "--capacity-for-immediate-binding=true",
            "--extra-create-metadata=true",
            "--immediate-topology=false",
            "--strict-topology=true",
            "--node-deployment=true",
            "--default-fstype=xfs",
        ),
        env=(
            env_from_field("NAMESPACE", "metadata.namespace"),
            env_from_field("POD_NAME", "metadata.name"),
            _NODE_NAME,
        ),
        volume_mounts=(_SOCKET,),
        resources=_REQUESTS,
        security_context=_PRIVILEGED,
    )
    snapshotter = Container(
        name="csi-snapshotter",
        image=settings.snapshotter_image,
        args=(verbosity, _ADDRESS, "--leader-election"),
        volume_mounts=(_SOCKET,),
        security_context=_PRIVILEGED,
    )
    return [registrar, liveness, provisioner, *([snapshotter] if install.snapshots else [])]


def _legacy(install: Install, config: PathConfig) -> DaemonSet:
    provisioner = Container(
        name=names.APP,
        image=install.settings.legacy_image or f"{_KUBEVIRT}/hostpath-provisioner:{install.settings.version}",
        env=(
            EnvVar(name="USE_NAMING_PREFIX", value=str(config.use_naming_prefix).lower()),
            _NODE_NAME,
            EnvVar(name="PV_DIR", value=config.path),
            env_from_field("INSTALLER_PART_OF_LABEL", f"metadata.labels['{names.PART_OF_LABEL}']"),
            env_from_field("INSTALLER_VERSION_LABEL", f"metadata.labels['{names.VERSION_LABEL}']"),
        ),
        volume_mounts=(VolumeMount(name="pv-volume", mount_path=config.path),),
        resources=_REQUESTS,
    )
    return _daemon_set(
        install,
        names.APP,
        labels={"np.kubevirt.io/allow-access-cluster-services": "true"} if install.release.network_label else {},
        annotations={},
        account=names.LEGACY_ACCOUNT,
        containers=[provisioner],
        volumes=[_host_volume("pv-volume", config.path)],
    )


def _daemon_set(
    install: Install,
    name: str,
    *,
    labels: Mapping[str, str],
    annotations: dict[str, str],
    account: str,
    containers: list[Container],
    volumes: list[Volume],
    init_containers: Sequence[Container] = (),
) -> DaemonSet:
    def with_policy(container: Container) -> Container:
        return replace(container, image_pull_policy=install.pull_policy(container.image))

    metadata, workload = install.metadata(DaemonSet, name, labels, owned=True), install.spec.workload
    pod = PodSpec(
        init_containers=tuple(map(with_policy, init_containers)),
        containers=tuple(map(with_policy, containers)),
        volumes=tuple(volumes),
        service_account_name=account,
        service_account=account,
        node_selector=workload.node_selector,
        affinity=workload.affinity,
        tolerations=workload.tolerations,
    )
    return DaemonSet(
        metadata=metadata,
        spec=DaemonSetSpec(
            selector=LabelSelector(match_labels=names.APP_LABEL),  # A selector is immutable, so it must not vary.
            template=PodTemplate(metadata=TemplateMeta(labels=metadata.labels, annotations=annotations), spec=pod),
            update_strategy=UpdateStrategy(rolling_update=RollingUpdate(max_unavailable="10%", max_surge=0)),
        ),
    )
