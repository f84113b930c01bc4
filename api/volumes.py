"""A Pod's volumes, with every source that Kubernetes has. As in `api.pods`, a field's default is the API server's."""

from __future__ import annotations

from msgspec import field

from api.machinery.model import Choice, Model, TemplateMeta
from api.machinery.quantity import Quantity
from api.machinery.selectors import LabelSelector
from api.storage import ClaimSpec


class LocalReference(Model):
    name: str = ""


class FieldRef(Model):
    api_version: str = "v1"
    field_path: str


class ResourceFieldRef(Model):
    container_name: str = ""
    resource: str
    divisor: Quantity | None = None


class HostPath(Model):
    path: str
    type: str = ""


class EmptyDir(Model):
    medium: str = ""
    size_limit: Quantity | None = None


class KeyToPath(Model):
    key: str
    path: str
    mode: int | None = None


class KeysProjection(Model):
    """The keys of a ConfigMap or a Secret, as files."""

    name: str = ""
    items: tuple[KeyToPath, ...] = ()
    optional: bool | None = None


class ConfigMapSource(KeysProjection):
    default_mode: int = 0o644


class SecretSource(Model):
    secret_name: str = ""
    items: tuple[KeyToPath, ...] = ()
    optional: bool | None = None
    default_mode: int = 0o644


class DownwardApiFile(Choice):
    path: str
    field_ref: FieldRef | None = None
    resource_field_ref: ResourceFieldRef | None = None
    mode: int | None = None


class DownwardApiProjection(Model):
    items: tuple[DownwardApiFile, ...] = ()


class DownwardApiSource(DownwardApiProjection):
    default_mode: int = 0o644


class TokenProjection(Model):
    path: str
    audience: str = ""
    expiration_seconds: int = 3600


class TrustBundleProjection(Model):
    path: str
    name: str | None = None
    signer_name: str | None = None
    label_selector: LabelSelector | None = None
    optional: bool | None = None


class CertificateProjection(Model):
    signer_name: str
    key_type: str
    max_expiration_seconds: int | None = None
    credential_bundle_path: str = ""
    key_path: str = ""
    certificate_chain_path: str = ""


class Projection(Choice):
    config_map: KeysProjection | None = None
    secret: KeysProjection | None = None
    downward_api: DownwardApiProjection | None = field(default=None, name="downwardAPI")
    service_account_token: TokenProjection | None = None
    cluster_trust_bundle: TrustBundleProjection | None = None
    pod_certificate: CertificateProjection | None = None


class ProjectedSource(Model):
    sources: tuple[Projection, ...] | None = None
    """The server sends null for an empty list."""
    default_mode: int = 0o644


class ClaimSource(Model):
    claim_name: str
    read_only: bool = False


class ClaimTemplate(Model):
    metadata: TemplateMeta = TemplateMeta()
    spec: ClaimSpec


class EphemeralSource(Model):
    volume_claim_template: ClaimTemplate | None = None


class ImageSource(Model):
    reference: str = ""
    pull_policy: str = ""


class CsiSource(Model):
    driver: str
    fs_type: str | None = None
    read_only: bool | None = None
    volume_attributes: dict[str, str] = {}
    node_publish_secret_ref: LocalReference | None = None


class NfsSource(Model):
    server: str
    path: str
    read_only: bool = False


class _Disk(Model):
    fs_type: str = ""
    read_only: bool = False


class _DiskWithSecret(_Disk):
    secret_ref: LocalReference | None = None


class IscsiSource(_DiskWithSecret):
    target_portal: str
    portals: tuple[str, ...] = ()
    iqn: str
    lun: int
    iscsi_interface: str = "default"
    initiator_name: str | None = None
    chap_auth_discovery: bool = False
    chap_auth_session: bool = False


class FibreChannelSource(_Disk):
    target_wwns: tuple[str, ...] = field(default=(), name="targetWWNs")
    lun: int | None = None
    wwids: tuple[str, ...] = ()


# Kubernetes has deprecated the sources from here to `Volume`, but its API still accepts them.


class AwsDiskSource(_Disk):
    volume_id: str = field(name="volumeID")
    partition: int = 0


class AzureDiskSource(Model):
    disk_name: str
    disk_uri: str = field(name="diskURI")
    kind: str = "Shared"
    caching_mode: str = "ReadWrite"
    fs_type: str = "ext4"
    read_only: bool = False


class AzureFileSource(Model):
    secret_name: str
    share_name: str
    read_only: bool = False


class CephFsSource(Model):
    monitors: tuple[str, ...]
    path: str = ""
    user: str = ""
    secret_file: str = ""
    secret_ref: LocalReference | None = None
    read_only: bool = False


class CinderSource(_DiskWithSecret):
    volume_id: str = field(name="volumeID")


class FlexSource(_DiskWithSecret):
    driver: str
    options: dict[str, str] = {}


class FlockerSource(Model):
    dataset_name: str = ""
    dataset_uuid: str = field(default="", name="datasetUUID")


class GceDiskSource(_Disk):
    pd_name: str
    partition: int = 0


class GitRepoSource(Model):
    repository: str
    revision: str = ""
    directory: str = ""


class GlusterFsSource(Model):
    endpoints: str
    path: str
    read_only: bool = False


class PhotonDiskSource(Model):
    pd_id: str = field(name="pdID")
    fs_type: str = ""


class PortworxSource(_Disk):
    volume_id: str = field(name="volumeID")


class QuobyteSource(Model):
    registry: str
    volume: str
    tenant: str = ""
    user: str = ""
    group: str = ""
    read_only: bool = False


class RbdSource(_DiskWithSecret):
    monitors: tuple[str, ...]
    image: str
    pool: str = "rbd"
    user: str = "admin"
    keyring: str = "/etc/ceph/keyring"


class ScaleIoSource(Model):
    gateway: str
    system: str
    secret_ref: LocalReference | None = None
    ssl_enabled: bool = False
    protection_domain: str = ""
    storage_pool: str = ""
    storage_mode: str = "ThinProvisioned"
    volume_name: str = ""
    fs_type: str = "xfs"
    read_only: bool = False


class StorageOsSource(_DiskWithSecret):
    volume_name: str = ""
    volume_namespace: str = ""


class VsphereDiskSource(Model):
    volume_path: str
    fs_type: str = ""
    storage_policy_name: str = ""
    storage_policy_id: str = field(default="", name="storagePolicyID")


class Volume(Choice):
    name: str
    host_path: HostPath | None = None
    empty_dir: EmptyDir | None = None
    config_map: ConfigMapSource | None = None
    secret: SecretSource | None = None
    downward_api: DownwardApiSource | None = field(default=None, name="downwardAPI")
    projected: ProjectedSource | None = None
    persistent_volume_claim: ClaimSource | None = None
    ephemeral: EphemeralSource | None = None
    image: ImageSource | None = None
    csi: CsiSource | None = None
    nfs: NfsSource | None = None
    iscsi: IscsiSource | None = None
    fc: FibreChannelSource | None = None
    aws_elastic_block_store: AwsDiskSource | None = None
    azure_disk: AzureDiskSource | None = None
    azure_file: AzureFileSource | None = None
    cephfs: CephFsSource | None = None
    cinder: CinderSource | None = None
    flex_volume: FlexSource | None = None
    flocker: FlockerSource | None = None
    gce_persistent_disk: GceDiskSource | None = None
    git_repo: GitRepoSource | None = None
    glusterfs: GlusterFsSource | None = None
    photon_persistent_disk: PhotonDiskSource | None = None
    portworx_volume: PortworxSource | None = None
    quobyte: QuobyteSource | None = None
    rbd: RbdSource | None = None
    scale_io: ScaleIoSource | None = field(default=None, name="scaleIO")
    storageos: StorageOsSource | None = None
    vsphere_volume: VsphereDiskSource | None = None
