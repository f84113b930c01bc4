"""Claims, volumes, storage classes and CSI drivers.

A claim's spec and status have every field, because a CRD embeds them and they pass through it.
"""

from __future__ import annotations

from typing import Annotated

from api.core import ProbedCondition
from api.machinery.model import Model, Resource
from api.machinery.quantity import Quantity
from api.machinery.schema import Schema
from api.machinery.selectors import LabelSelector

GROUP = "storage.k8s.io"

_MOST_ACCESS_MODES = 16  # There are four. A CEL rule that reads the list needs a bound on its cost.

AccessModes = Annotated[tuple[str, ...], Schema(list_type="atomic")]


class DataSource(Model):
    """The snapshot, claim or other object that a new volume is filled from."""

    api_group: str | None = None
    kind: str
    name: str


class DataSourceRef(DataSource):
    """A data source that may be in another namespace."""

    namespace: str | None = None


class VolumeResources(Model):
    requests: dict[str, Quantity] = {}
    limits: dict[str, Quantity] = {}


class ClaimSpec(Model):
    """The spec of a PersistentVolumeClaim."""

    access_modes: Annotated[tuple[str, ...], Schema(list_type="atomic", max_items=_MOST_ACCESS_MODES)] = ()
    resources: VolumeResources | None = None
    storage_class_name: Annotated[str | None, "Unset means the default class, and empty means no class."] = None
    volume_mode: Annotated[str | None, "Filesystem, which is also what unset means, or Block."] = None
    volume_name: str = ""
    volume_attributes_class_name: str | None = None
    selector: Annotated[LabelSelector | None, Schema(map_type="atomic")] = None
    data_source: Annotated[DataSource | None, Schema(map_type="atomic")] = None
    data_source_ref: DataSourceRef | None = None

    @property
    def shared(self) -> bool:
        """Whether several nodes may write to the volume at once."""
        return "ReadWriteMany" in self.access_modes

    @property
    def block(self) -> bool:
        return self.volume_mode == "Block"


class VolumeModification(Model):
    status: str
    target_volume_attributes_class_name: str = ""


class ClaimStatus(Model):
    """The status of a PersistentVolumeClaim."""

    phase: str = ""
    access_modes: AccessModes = ()
    capacity: dict[str, Quantity] = {}
    conditions: Annotated[tuple[ProbedCondition, ...], Schema(list_map_keys=("type",))] = ()
    allocated_resources: dict[str, Quantity] = {}
    allocated_resource_statuses: Annotated[dict[str, str], Schema(map_type="granular")] = {}
    current_volume_attributes_class_name: str | None = None
    modify_volume_status: VolumeModification | None = None


class PersistentVolumeClaim(Resource, api_version="v1", plural="persistentvolumeclaims"):
    spec: ClaimSpec = ClaimSpec()
    status: ClaimStatus = ClaimStatus()


class ClaimReference(Model):
    namespace: str = ""
    name: str = ""
    uid: str = ""


class CSISource(Model):
    """A CSI volume, in a PersistentVolume or inline in a Pod."""

    driver: str = ""
    volume_attributes: dict[str, str] = {}


class PersistentVolumeSpec(Model):
    claim_ref: ClaimReference | None = None
    csi: CSISource | None = None
    persistent_volume_reclaim_policy: str = ""


class PersistentVolumeStatus(Model):
    phase: str = ""


class PersistentVolume(Resource, api_version="v1", plural="persistentvolumes", namespaced=False):
    spec: PersistentVolumeSpec = PersistentVolumeSpec()
    status: PersistentVolumeStatus = PersistentVolumeStatus()


class StorageClass(Resource, api_version=f"{GROUP}/v1", plural="storageclasses", namespaced=False):
    provisioner: str
    parameters: dict[str, str] = {}
    reclaim_policy: str = ""
    volume_binding_mode: str = ""


class CSIDriverSpec(Model):
    attach_required: bool | None = None
    pod_info_on_mount: bool | None = None
    storage_capacity: bool | None = None
    volume_lifecycle_modes: tuple[str, ...] = ()
    fs_group_policy: str = ""
    requires_republish: bool | None = None


class CSIDriver(Resource, api_version=f"{GROUP}/v1", plural="csidrivers", namespaced=False):
    spec: CSIDriverSpec = CSIDriverSpec()
