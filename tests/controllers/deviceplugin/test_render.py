"""The DaemonSet as it is created."""

import pytest

from api.pods import ConfigMapSource
from controllers.deviceplugin.kinds import ADAPTERS
from tests.controllers.deviceplugin.specs import IDXD_INIT, QAT_INIT, created, names, pod


@pytest.mark.parametrize(
    ("device", "spec", "args"),
    [
        ("gpu", {"monitoringMode": "split"}, "-v 0 -shared-dev-num 1 -allocation-policy none"),
        ("gpu", {"enableMonitoring": True}, "-v 0 -enable-monitoring -shared-dev-num 1 -allocation-policy none"),
        (
            "gpu",
            {"enableMonitoring": True, "monitoringMode": "single", "denyIDs": "0x46a6", "bypathMode": "none"},
            "-v 0 -enable-monitoring -monitoring-mode=single -shared-dev-num 1 -allocation-policy none"
            " -deny-ids 0x46a6 -bypath none",
        ),
        ("qat", {}, "-v 0 -dpdk-driver vfio-pci -kernel-vf-drivers c6xxvf,4xxxvf -max-num-devices 32"),
        ("sgx", {"dcapInfraResources": True}, "-v 0 -enclave-limit 1 -provision-limit 1 -dcap-infra-resources"),
        ("dsa", {"sharedDevNum": 3}, "-v 0 -driver idxd -shared-dev-num 3"),
        ("iaa", {}, "-v 0 -shared-dev-num 1"),
        ("dlb", {"logLevel": 5}, "-v 5"),
        ("fpga", {}, "-v 0 -mode af"),
        ("npu", {"sharedDevNum": 1}, "-v 0 -shared-dev-num 1"),
    ],
)
def test_fields_become_arguments_in_a_fixed_order(device, spec, args):
    assert list(pod(created(device, spec)).containers[0].args) == args.split()


@pytest.mark.parametrize("device", ADAPTERS)
def test_a_selector_replaces_the_default_except_for_iaa(device):
    amd64, chosen = {"kubernetes.io/arch": "amd64"}, {"rack": "a", "kubernetes.io/arch": "arm64"}
    assert pod(created(device, {"nodeSelector": {}})).node_selector == amd64
    assert pod(created(device, {"nodeSelector": chosen})).node_selector == chosen | (amd64 if device == "iaa" else {})


def test_dsa_with_vfio_sees_the_devices_where_the_node_has_them():
    spec = pod(created("dsa", {"driver": "vfio-pci"}))
    assert (spec.volumes[0].host_path.path, spec.containers[0].volume_mounts[0].mount_path) == ("/dev/vfio",) * 2


@pytest.mark.parametrize("image", ["", "example.test/intel-fpga-initcontainer:0.37.0"])
def test_fpga_has_the_right_init_image_from_the_first_write(image):
    (init,) = pod(created("fpga", {"initImage": image})).init_containers
    assert init.image == (image or "intel/intel-fpga-initcontainer:0.36.0")


def test_a_provisioning_config_without_an_init_image_is_ignored():
    assert created("dsa", {"provisioningConfig": "queues"}) == created("dsa")


def test_only_the_init_container_mounts_the_provisioning_config_and_last():
    spec = pod(created("qat", {"initImage": QAT_INIT, "provisioningConfig": "services"}))
    assert spec.volumes[-1].config_map == ConfigMapSource(name="services", default_mode=288)
    assert names(spec.init_containers[0].volume_mounts) == ["sysfs", "intel-qat-config-volume"]
    assert "intel-qat-config-volume" not in names(spec.containers[0].volume_mounts)


def test_qat_enables_no_device_unless_drivers_are_listed():
    variable = pod(created("qat", {"initImage": QAT_INIT})).init_containers[0].env[0]
    assert (variable.name, variable.value) == ("ENABLED_QAT_PF_PCIIDS", "")


def test_an_empty_value_means_unset():
    empty = {"image": "", "provisioningConfig": "", "nodeSelector": {}, "tolerations": []}
    assert created("iaa", {"initImage": IDXD_INIT, **empty}) == created("iaa", {"initImage": IDXD_INIT})
