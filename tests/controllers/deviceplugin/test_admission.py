"""What the real API server accepts, with no manager running."""

import msgspec
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from api import manifest
from api.machinery.diff import json_patch
from api.workloads import DaemonSet
from controllers.deviceplugin.kinds import ADAPTERS
from manager.sandbox import Refused
from tests.controllers.deviceplugin.specs import DIGEST, IDXD_INIT, QAT_INIT, after, created, specs
from tests.support.live import unique


@pytest.fixture(scope="module")
def kube(sandbox):
    sandbox.install("deviceplugin")
    return sandbox.admin


def create(kube, device, spec):
    body = {"kind": ADAPTERS[device].kind.api.kind, "metadata": {"name": unique(device)}}
    return kube.create(body if spec is None else {**body, "spec": spec})


@pytest.mark.parametrize(
    ("device", "spec"),
    [
        ("gpu", {"sharedDevNum": 1}),
        ("gpu", {"preferredAllocationPolicy": "none"}),
        ("gpu", {"preferredAllocationPolicy": "packed", "sharedDevNum": 2}),
        ("gpu", {"image": "", "initImage": "anything:latest", "allowIDs": "", "denyIDs": "0x56a0,0x46a6"}),
        ("gpu", {"image": "localhost:5000/intel-gpu-plugin:v0.37.0-rc.1+build.5"}),
        ("gpu", {"image": "intel-gpu-plugin:0.9.0"}),
        ("npu", {"image": "intel/intel-npu-plugin:0.36.0" + DIGEST}),
        ("dlb", {"initImage": "intel/intel-dlb-initcontainer:0.36.0"}),
        ("dlb", {"initImage": "intel/intel-dlb-initimage:0.36.0"}),
        ("fpga", {"initImage": "intel/intel-fpga-initcontainer:0.36.0"}),
        ("fpga", {"initImage": "intel/intel-fpga-initimage" + DIGEST}),
        ("fpga", {}),
        ("iaa", {"initImage": IDXD_INIT, "provisioningConfig": "engines"}),
        ("qat", {"provisioningConfig": "", "kernelVfDrivers": []}),
        ("qat", {"initImage": QAT_INIT, "provisioningConfig": "services", "kernelVfDrivers": ["c6xxvf", "420xxvf"]}),
    ],
)
def test_a_valid_spec_is_stored_as_it_was_written(kube, device, spec):
    assert create(kube, device, spec)["spec"] == spec


@pytest.mark.parametrize(
    ("device", "spec", "message"),
    [
        ("gpu", {"image": "intel/not-intel-gpu-plugin:0.36.0"}, "spec.image.*named intel-gpu-plugin"),
        ("gpu", {"image": "localhost:5000/intel-gpu-plugin"}, "spec.image"),
        ("gpu", {"image": "intel-gpu-plugin:0.36"}, "spec.image"),
        ("gpu", {"image": "intel-gpu-plugin:0.036.0"}, "spec.image"),
        ("gpu", {"image": "intel-gpu-plugin:0.36.0\n"}, "spec.image"),
        ("gpu", {"image": "intel-gpu-plugin@sha256:" + "A" * 64}, "spec.image"),
        ("gpu", {"image": "intel-gpu-plugin" + DIGEST[:-1]}, "spec.image"),
        (
            "gpu",
            {"preferredAllocationPolicy": "balanced", "sharedDevNum": 1},
            "preferredAllocationPolicy.*sharedDevNum",
        ),
        ("gpu", {"allowIDs": "0x56a0,"}, "allowIDs"),
        ("gpu", {"denyIDs": "0x56A0"}, "denyIDs"),
        ("gpu", {"allowIDs": "0x56a0", "denyIDs": "0x56a1"}, "allowIDs and denyIDs"),
        ("sgx", {"initImage": "intel-sgx-initimage:0.36.0"}, "spec.initImage"),
        ("iaa", {"initImage": "", "provisioningConfig": "engines"}, "provisioningConfig needs initImage"),
        ("qat", {"initImage": QAT_INIT, "provisioningConfig": "services"}, "provisioningConfig.*kernelVfDrivers"),
    ],
)
def test_a_refusal_names_the_fields(kube, device, spec, message):
    with pytest.raises(Refused, match=message):
        create(kube, device, spec)


@pytest.mark.parametrize("field", ["image", "initImage"])
@pytest.mark.parametrize("first", ["no spec", "unset", "0.34.0", "0.36.0"])
def test_an_image_below_the_floor_is_accepted_in_an_update_as_it_is_at_creation(kube, field, first):
    name = {"image": "intel-qat-plugin", "initImage": "intel-qat-initcontainer"}[field]
    plugin = create(kube, "qat", {"no spec": None, "unset": {}}.get(first, {field: f"{name}:{first}"}))
    for tag in ("0.35.9", "v0.9.0", "0.36.0-rc.1", "0.35.9" + DIGEST, "0.100.0"):
        assert kube.patch(plugin, {"spec": {field: f"{name}:{tag}"}})["spec"][field] == f"{name}:{tag}"


@pytest.mark.parametrize("device", ADAPTERS)
@settings(max_examples=10)
@given(data=st.data())
def test_the_server_takes_every_daemon_set_and_update_and_what_it_fills_in_is_no_difference(kube, device, data):
    first, second = data.draw(specs(device)), data.draw(specs(device))
    stored = kube.create(manifest(created(device, first, secret="key")))
    try:
        live = msgspec.convert(stored, DaemonSet)
        assert after(live, device, first, secret="key") == live
        wanted = after(live, device, second)
        patch = msgspec.to_builtins(json_patch(live, wanted))
        assert msgspec.convert(kube.patch(stored, patch), DaemonSet).spec == wanted.spec
    finally:
        kube.delete(stored)
