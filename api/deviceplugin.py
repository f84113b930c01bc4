"""The kinds of `deviceplugin.intel.com`, and what a further kind of device plugin is made from.

Zero and empty mean unset. What an unset field stands for is the controller's business, and is not stored.
"""

from __future__ import annotations

from typing import Annotated, Any

import msgspec

from api.core import ObjectReference
from api.machinery.conditions import Conditions
from api.machinery.model import Model, Resource
from api.machinery.schema import AGE, Column, Int32, Rule, Schema
from api.pluginimages import image_field
from api.scheduling import Toleration

QAT_DEVICE_IDS = {
    "dh895xccvf": ("0434", "0435"),
    "c3xxxvf": ("19e2",),
    "c6xxvf": ("37c8",),
    "d15xxvf": ("6f54",),
    "4xxxvf": ("4940", "4942", "4944"),
    "420xxvf": ("4946",),
    "c4xxxvf": ("18a0",),
    "6xxxvf": ("4948",),
}
"""For each driver of virtual functions, the PCI IDs of the physical functions that provide them."""


class DevicePluginSpec(Model):
    """What every kind has. A subclass declares `image` again, with an `image_field`."""

    image: str = ""
    log_level: Annotated[int, Schema(minimum=0), "How much the plugin logs."] = 0
    node_selector: Annotated[dict[str, str], "Labels of the nodes to run on. Unset: every amd64 node."] = {}
    tolerations: tuple[Toleration, ...] = ()


class DevicePluginStatus(Model):
    """The state of the plugin's DaemonSet."""

    controlled_daemon_set: Annotated[ObjectReference | None, Schema(map_type="atomic")] = None
    desired_number_scheduled: Annotated[Int32, "How many nodes should run the plugin."]
    number_ready: Annotated[Int32, "On how many it is ready."]
    node_names: Annotated[tuple[str, ...], "The nodes that have one of its Pods, ready or not."] = ()
    conditions: Conditions = ()


class DevicePlugin(Resource):
    """The base of every kind. A subclass narrows `spec`, and takes its class keywords from `served_as`."""

    spec: DevicePluginSpec = DevicePluginSpec()
    status: DevicePluginStatus | None = None


def served_as(
    plural: str, spec: type[DevicePluginSpec], api_version: str = "deviceplugin.intel.com/v1"
) -> dict[str, Any]:
    """The scope and the columns that all kinds share."""
    if not issubclass(spec, DevicePluginSpec):
        raise TypeError(f"{spec.__name__} must be a subclass of DevicePluginSpec")
    columns = (
        Column("Desired", ".status.desiredNumberScheduled", "integer"),
        Column("Ready", ".status.numberReady", "integer"),
        Column("Node Selector", ".spec.nodeSelector"),
        AGE,
    )
    return {"api_version": api_version, "plural": plural, "namespaced": False, "columns": columns}


def _given(field: str) -> str:
    return f"(has(self.{field}) && self.{field} != '')"


def _pci_ids(field: str) -> Schema:
    message = f"{field} must be PCI device IDs in lower case, separated by commas alone, such as 0x56a0,0x56a1"
    rule = Rule("self == '' || self.matches('^0x[0-9a-f]{4}(,0x[0-9a-f]{4})*$')", message)
    return Schema(max_length=8192, rules=[rule])


_CONFIG_NEEDS_INIT = Rule(
    f"!{_given('provisioningConfig')} || {_given('initImage')}", "provisioningConfig needs initImage"
)
_CONFIG_NEEDS_GEN4 = Rule(
    f"!{_given('provisioningConfig')}"
    " || (has(self.kernelVfDrivers) && self.kernelVfDrivers.exists(d, d in ['4xxxvf', '420xxvf']))",
    "provisioningConfig needs 4xxxvf or 420xxvf in kernelVfDrivers",
)
_POLICY_NEEDS_SHARING = Rule(
    "!has(self.preferredAllocationPolicy) || self.preferredAllocationPolicy == 'none'"
    " || (has(self.sharedDevNum) && self.sharedDevNum > 1)",
    "preferredAllocationPolicy balanced or packed needs a sharedDevNum above 1",
)
_ALLOW_OR_DENY = Rule(f"!{_given('allowIDs')} || !{_given('denyIDs')}", "set only one of allowIDs and denyIDs")

_Positive = Annotated[int, Schema(minimum=1)]
_SharedDevNum = Annotated[_Positive, "How many containers may use one device. Unset: 1."]
_ProvisioningConfig = Annotated[
    str, Schema(max_length=253), "A ConfigMap that the init container sets devices up from."
]
_IdxdInitImage = Annotated[str, image_field("intel-idxd-config-initcontainer"), "Configures the work queues."]


class GpuSpec(DevicePluginSpec):
    image: Annotated[str, image_field("intel-gpu-plugin", default_from="intel")] = ""
    init_image: Annotated[str, image_field(), "Installs hooks for Node Feature Discovery."] = ""
    enable_monitoring: Annotated[bool, "Offers a resource that gives a monitor every GPU of the node."] = False
    monitoring_mode: Annotated[str, Schema(enum=("split", "single")), "Has no effect without enableMonitoring."] = ""
    shared_dev_num: _SharedDevNum = 0
    preferred_allocation_policy: Annotated[str, Schema(enum=("balanced", "packed", "none")), "Unset: none."] = ""
    allow_ids: Annotated[str, _pci_ids("allowIDs"), "Only these models."] = msgspec.field(default="", name="allowIDs")
    deny_ids: Annotated[str, _pci_ids("denyIDs"), "All but these models."] = msgspec.field(default="", name="denyIDs")
    bypath_mode: Annotated[str, Schema(enum=("none", "single", "all")), "Which by-path links a container gets."] = ""


class GpuDevicePlugin(DevicePlugin, **served_as("gpudeviceplugins", GpuSpec)):
    """Offers Intel GPUs to the kubelet."""

    spec: Annotated[GpuSpec, Schema(rules=[_POLICY_NEEDS_SHARING, _ALLOW_OR_DENY])] = GpuSpec()


class QatSpec(DevicePluginSpec):
    image: Annotated[str, image_field("intel-qat-plugin", default_from="intel")] = ""
    init_image: Annotated[str, image_field("intel-qat-initcontainer"), "Enables the virtual functions."] = ""
    provisioning_config: _ProvisioningConfig = ""
    dpdk_driver: Annotated[str, Schema(enum=("igb_uio", "vfio-pci")), "Unset: vfio-pci."] = ""
    kernel_vf_drivers: Annotated[
        tuple[Annotated[str, Schema(enum=tuple(QAT_DEVICE_IDS))], ...],
        Schema(max_items=64),
        "Unset: c6xxvf and 4xxxvf.",
    ] = ()
    max_num_devices: Annotated[_Positive, "How many devices a node offers at most. Unset: 32."] = 0
    preferred_allocation_policy: Annotated[str, Schema(enum=("balanced", "packed"))] = ""


class QatDevicePlugin(DevicePlugin, **served_as("qatdeviceplugins", QatSpec)):
    """Offers QuickAssist accelerators to the kubelet."""

    spec: Annotated[QatSpec, Schema(rules=[_CONFIG_NEEDS_INIT, _CONFIG_NEEDS_GEN4])] = QatSpec()


class SgxSpec(DevicePluginSpec):
    image: Annotated[str, image_field("intel-sgx-plugin", default_from="intel")] = ""
    init_image: Annotated[str, image_field("intel-sgx-initcontainer"), "Installs hooks for Node Feature Discovery."] = (
        ""
    )
    enclave_limit: Annotated[_Positive, "How many containers of a node may use the enclave device. Unset: 1."] = 0
    provision_limit: Annotated[_Positive, "How many may use the provisioning device. Unset: 1."] = 0
    dcap_infra_resources: Annotated[bool, "Deprecated. Offers resources for DCAP's infrastructure."] = False


class SgxDevicePlugin(DevicePlugin, **served_as("sgxdeviceplugins", SgxSpec)):
    """Offers SGX enclaves to the kubelet."""

    spec: SgxSpec = SgxSpec()


class DsaSpec(DevicePluginSpec):
    image: Annotated[str, image_field("intel-dsa-plugin", default_from="intel")] = ""
    init_image: _IdxdInitImage = ""
    provisioning_config: _ProvisioningConfig = ""
    driver: Annotated[str, Schema(enum=("idxd", "vfio-pci")), "The kernel driver that holds the devices."] = "idxd"
    shared_dev_num: _SharedDevNum = 0


class DsaDevicePlugin(DevicePlugin, **served_as("dsadeviceplugins", DsaSpec)):
    """Offers Data Streaming Accelerators to the kubelet."""

    spec: Annotated[DsaSpec, Schema(rules=[_CONFIG_NEEDS_INIT])] = DsaSpec()


class IaaSpec(DevicePluginSpec):
    image: Annotated[str, image_field("intel-iaa-plugin", default_from="intel")] = ""
    init_image: _IdxdInitImage = ""
    provisioning_config: _ProvisioningConfig = ""
    shared_dev_num: _SharedDevNum = 0


class IaaDevicePlugin(DevicePlugin, **served_as("iaadeviceplugins", IaaSpec)):
    """Offers In-Memory Analytics Accelerators to the kubelet."""

    spec: Annotated[IaaSpec, Schema(rules=[_CONFIG_NEEDS_INIT])] = IaaSpec()


class DlbSpec(DevicePluginSpec):
    image: Annotated[str, image_field("intel-dlb-plugin", default_from="intel")] = ""
    init_image: Annotated[
        str, image_field("intel-dlb-initcontainer", "intel-dlb-initimage"), "Enables the virtual functions."
    ] = ""


class DlbDevicePlugin(DevicePlugin, **served_as("dlbdeviceplugins", DlbSpec)):
    """Offers Dynamic Load Balancers to the kubelet."""

    spec: DlbSpec = DlbSpec()


class FpgaSpec(DevicePluginSpec):
    image: Annotated[str, image_field("intel-fpga-plugin", default_from="intel")] = ""
    init_image: Annotated[
        str,
        image_field("intel-fpga-initcontainer", "intel-fpga-initimage", default_from="intel"),
        "Installs the tools that program an FPGA. It always runs.",
    ] = ""
    mode: Annotated[str, Schema(enum=("af", "region", "regiondevel")), "What counts as one device. Unset: af."] = ""


class FpgaDevicePlugin(DevicePlugin, **served_as("fpgadeviceplugins", FpgaSpec)):
    """Offers FPGAs to the kubelet."""

    spec: FpgaSpec = FpgaSpec()


class NpuSpec(DevicePluginSpec):
    image: Annotated[str, image_field("intel-npu-plugin", default_from="intel")] = ""
    shared_dev_num: _SharedDevNum = 0


class NpuDevicePlugin(DevicePlugin, **served_as("npudeviceplugins", NpuSpec)):
    """Offers neural processors to the kubelet."""

    spec: NpuSpec = NpuSpec()
