"""The adapters of Intel's eight kinds."""

from __future__ import annotations

from typing import Any

from api import replace
from api.deviceplugin import (
    QAT_DEVICE_IDS,
    DlbDevicePlugin,
    DsaDevicePlugin,
    FpgaDevicePlugin,
    GpuDevicePlugin,
    IaaDevicePlugin,
    NpuDevicePlugin,
    QatDevicePlugin,
    SgxDevicePlugin,
)
from api.pods import EnvVar, Resources, SecurityContext, SeLinuxOptions, env_from_field
from controllers.deviceplugin.adapter import AMD64, CONFINED, Adapter, Init, config_map, flag, host, scratch

_CREATE = "DirectoryOrCreate"
_NFD_HOOKS = "/etc/kubernetes/node-feature-discovery/source.d/"
_NODE_NAME = env_from_field("NODE_NAME", "spec.nodeName")

_SOCKETS = host("kubeletsockets", "/var/lib/kubelet/device-plugins")
_CDI = host("cdipath", "/var/run/cdi", _CREATE)
_CHAR_DEVICES = host("chardevs", "/dev/char", read_only=True)
_DSA_BUS = host("sys-bus-dsa", "/sys/bus/dsa")
_SYS_DEVICES = host("sys-devices", "/sys/devices")
_IDXD_SCRATCH = scratch("scratch", "/idxd-init/scratch")

_LABELLED = SecurityContext(
    read_only_root_filesystem=True, se_linux_options=SeLinuxOptions(type="container_device_plugin_init_t")
)
_PRIVILEGED = replace(_LABELLED, privileged=True)


def _resources(*, cpu: tuple[str, str], memory: tuple[str, str]) -> Resources:
    """Each argument is a pair of a request and a limit."""
    return Resources(requests={"cpu": cpu[0], "memory": memory[0]}, limits={"cpu": cpu[1], "memory": memory[1]})


def _gpu_args(gpu: GpuDevicePlugin) -> tuple[str, ...]:
    spec = gpu.spec
    return (
        *flag("-enable-monitoring", spec.enable_monitoring),
        *flag(f"-monitoring-mode={spec.monitoring_mode}", spec.enable_monitoring and bool(spec.monitoring_mode)),
        *flag("-shared-dev-num", spec.shared_dev_num or 1),
        *flag("-allocation-policy", spec.preferred_allocation_policy or "none"),
        *flag("-allow-ids", spec.allow_ids),
        *flag("-deny-ids", spec.deny_ids),
        *flag("-bypath", spec.bypath_mode),
    )


GPU = Adapter[GpuDevicePlugin](
    kind=GpuDevicePlugin,
    device="gpu",
    args=_gpu_args,
    env=(_NODE_NAME, env_from_field("HOST_IP", "status.hostIP")),
    mounts=(
        host("devfs", "/dev/dri", read_only=True),
        host("sysfsdrm", "/sys/class/drm", read_only=True),
        _SOCKETS,
        _CDI,
    ),
    resources=_resources(cpu=("40m", "100m"), memory=("45Mi", "90Mi")),
    init=Init(name="intel-gpu-initcontainer", security=_LABELLED, mounts=(host("nfd-sources", _NFD_HOOKS, _CREATE),)),
)


def _qat_device_ids(qat: QatDevicePlugin) -> str:
    # A later release of the CRD may allow a driver that we do not know.
    return " ".join(id for driver in qat.spec.kernel_vf_drivers for id in QAT_DEVICE_IDS.get(driver, ()))


QAT = Adapter[QatDevicePlugin](
    kind=QatDevicePlugin,
    device="qat",
    args=lambda qat: (
        *flag("-dpdk-driver", qat.spec.dpdk_driver or "vfio-pci"),
        *flag("-kernel-vf-drivers", ",".join(qat.spec.kernel_vf_drivers) or "c6xxvf,4xxxvf"),
        *flag("-max-num-devices", qat.spec.max_num_devices or 32),
        *flag("-allocation-policy", qat.spec.preferred_allocation_policy),
    ),
    env=(_NODE_NAME,),
    mounts=(
        host("devdir", "/dev/vfio", read_only=True),
        host("debugfsdir", "/sys/kernel/debug", read_only=True),
        host("pcidir", "/sys/bus/pci"),
        _SOCKETS,
    ),
    resources=_resources(cpu=("70m", "140m"), memory=("15Mi", "30Mi")),
    automount_token=False,
    init=Init(
        name="intel-qat-initcontainer",
        security=_PRIVILEGED,
        env=lambda qat: (EnvVar(name="ENABLED_QAT_PF_PCIIDS", value=_qat_device_ids(qat)), _NODE_NAME),
        mounts=lambda qat: (
            host("sysfs", "/sys", _CREATE),
            *config_map("intel-qat-config-volume", "/qat-init/conf", qat.spec.provisioning_config, mode=0o440),
        ),
    ),
    occasional=("intel-qat-config-volume",),
)

SGX = Adapter[SgxDevicePlugin](
    kind=SgxDevicePlugin,
    device="sgx",
    args=lambda sgx: (
        *flag("-enclave-limit", sgx.spec.enclave_limit or 1),
        *flag("-provision-limit", sgx.spec.provision_limit or 1),
        *flag("-dcap-infra-resources", sgx.spec.dcap_infra_resources),
    ),
    mounts=(
        _SOCKETS,
        host("sgx-enclave", "/dev/sgx_enclave", "CharDevice", read_only=True),
        host("sgx-provision", "/dev/sgx_provision", "CharDevice", read_only=True),
        _CDI,
    ),
    resources=_resources(cpu=("40m", "100m"), memory=("15Mi", "30Mi")),
    automount_token=False,
    init=Init(name="intel-sgx-initcontainer", security=_LABELLED, mounts=(host("nfd-features", _NFD_HOOKS, _CREATE),)),
)

DSA = Adapter[DsaDevicePlugin](
    kind=DsaDevicePlugin,
    device="dsa",
    args=lambda dsa: (*flag("-driver", dsa.spec.driver), *flag("-shared-dev-num", dsa.spec.shared_dev_num or 1)),
    env=(_NODE_NAME,),
    mounts=lambda dsa: (
        host("devfs", "/dev/vfio" if dsa.spec.driver == "vfio-pci" else "/dev/dsa", read_only=True),
        _CHAR_DEVICES,
        host("sysfs", "/sys/bus/dsa", read_only=True),
        _SOCKETS,
    ),
    resources=_resources(cpu=("50m", "100m"), memory=("25Mi", "50Mi")),
    automount_token=False,
    init=Init(
        name="intel-idxd-config-initcontainer",
        security=_PRIVILEGED,
        env=lambda dsa: (
            _NODE_NAME,
            EnvVar(name="DEVICE_TYPE", value="dsa"),
            EnvVar(name="DSA_DRIVER", value=dsa.spec.driver),
        ),
        mounts=lambda dsa: (
            _DSA_BUS,
            host("sys-bus-pci", "/sys/bus/pci"),
            _SYS_DEVICES,
            _IDXD_SCRATCH,
            *config_map("intel-dsa-config-volume", "/idxd-init/conf", dsa.spec.provisioning_config),
        ),
    ),
    occasional=("intel-dsa-config-volume",),
)

IAA = Adapter[IaaDevicePlugin](
    kind=IaaDevicePlugin,
    device="iaa",
    args=lambda iaa: flag("-shared-dev-num", iaa.spec.shared_dev_num or 1),
    env=(_NODE_NAME,),
    mounts=(
        host("devfs", "/dev/iax", read_only=True),
        _CHAR_DEVICES,
        host("sysfs", "/sys/bus/dsa/devices", read_only=True),
        _SOCKETS,
    ),
    resources=_resources(cpu=("60m", "120m"), memory=("25Mi", "50Mi")),
    automount_token=False,
    forced_selector=AMD64,
    init=Init(
        name="intel-iaa-initcontainer",
        security=_PRIVILEGED,
        env=(_NODE_NAME, EnvVar(name="DEVICE_TYPE", value="iaa")),
        mounts=lambda iaa: (
            _DSA_BUS,
            _SYS_DEVICES,
            _IDXD_SCRATCH,
            *config_map("intel-iaa-config-volume", "/idxd-init/conf", iaa.spec.provisioning_config),
        ),
    ),
    occasional=("intel-iaa-config-volume",),
)

DLB = Adapter[DlbDevicePlugin](
    kind=DlbDevicePlugin,
    device="dlb",
    env=(_NODE_NAME,),
    mounts=(host("devfs", "/dev", read_only=True), host("sysfs", "/sys/class/dlb2", read_only=True), _SOCKETS),
    resources=_resources(cpu=("40m", "100m"), memory=("15Mi", "30Mi")),
    security=replace(CONFINED, se_linux_options=None),
    termination_message_path="/tmp/termination-log",
    automount_token=False,
    init=Init(
        name="enable-vfs",
        security=SecurityContext(read_only_root_filesystem=True, privileged=True),
        mounts=(
            host("sysfs-devices", "/sys/devices", _CREATE),
            host("sysfs-driver-dlb2", "/sys/bus/pci/drivers/dlb2", _CREATE),
        ),
    ),
)

FPGA = Adapter[FpgaDevicePlugin](
    kind=FpgaDevicePlugin,
    device="fpga",
    args=lambda fpga: flag("-mode", fpga.spec.mode or "af"),
    env=(_NODE_NAME,),
    mounts=(
        host("devfs", "/dev", read_only=True),
        host("sysfs", "/sys/class", read_only=True),
        _SOCKETS,
        host("cdidir", "/var/run/cdi", _CREATE),
    ),
    resources=_resources(cpu=("80m", "160m"), memory=("30Mi", "60Mi")),
    termination_message_path="/tmp/termination-log",
    init=Init(
        name="intel-fpga-initcontainer",
        security=SecurityContext(read_only_root_filesystem=True, allow_privilege_escalation=False),
        mounts=(host("intel-fpga-sw", "/opt/intel/fpga-sw", _CREATE),),
    ),
)

NPU = Adapter[NpuDevicePlugin](
    kind=NpuDevicePlugin,
    device="npu",
    args=lambda npu: flag("-shared-dev-num", npu.spec.shared_dev_num or 1),
    env=(_NODE_NAME,),
    mounts=(
        host("devfs", "/dev/accel", read_only=True),
        host("sysfsaccel", "/sys/class/accel", read_only=True),
        _SOCKETS,
    ),
    resources=_resources(cpu=("40m", "100m"), memory=("45Mi", "90Mi")),
)

ADAPTERS: dict[str, Adapter[Any]] = {each.device: each for each in (GPU, QAT, SGX, DSA, IAA, DLB, FPGA, NPU)}
