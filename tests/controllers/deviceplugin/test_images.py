"""Defaults, the floor and pins."""

import pytest
from structlog.testing import capture_logs

from api.deviceplugin import GpuSpec, QatSpec
from controllers.deviceplugin.decide.images import Images, replacements
from tests.controllers.deviceplugin.specs import DIGEST

PINNED = "example.test:5000/certified/intel-qat-plugin" + DIGEST


def resolved(image, **environ):
    return Images(QatSpec, environ).resolve(QatSpec(image=image))["image"]


@pytest.mark.parametrize("path", ["", "intel/", "localhost:5000/", "example.test:443/a/b/"])
@pytest.mark.parametrize("tag", ["0.9.0", "v0.35.99", "0.36.0-rc.1", "0.35.0+build"])
def test_an_old_tag_is_raised_to_the_floor_whatever_the_registry(path, tag):
    assert resolved(f"{path}intel-qat-plugin:{tag}") == f"{path}intel-qat-plugin:0.36.0"


@pytest.mark.parametrize(
    "suffix",
    ["", ":v0.36.0", ":0.36.0+1", ":0.100.0", ":1.0.0-a", ":devel", ":0.9", ":00.9.0", DIGEST, ":0.9.0" + DIGEST],
)
def test_anything_else_is_left_as_it_is(suffix):
    assert resolved(image := f"localhost:5000/intel-qat-plugin{suffix}") == image


@pytest.mark.parametrize("suffix", [":0.9.0", ":0.40.0", "@sha256:" + "f" * 64, ":0.40.0" + DIGEST])
def test_a_pin_replaces_a_tag_or_a_digest(suffix):
    assert resolved(f"localhost:5000/intel-qat-plugin{suffix}", INTEL_QAT_PLUGIN_SHA=f" {PINNED}\r\n") == PINNED


def test_the_default_is_pinned_too_but_an_unset_field_is_not_reported_as_replaced():
    environ = {"INTEL_QAT_PLUGIN_SHA": PINNED, "INTEL_QAT_INITCONTAINER_SHA": "intel-qat-initcontainer" + DIGEST}
    images = Images(QatSpec, environ).resolve(QatSpec())
    assert images == {"image": PINNED}
    assert replacements(QatSpec(), images) == {}


def test_only_what_differs_is_reported_as_replaced():
    spec = GpuSpec(image="intel-gpu-plugin:0.37.0", init_image="any/name:0.1.0")
    assert replacements(spec, Images(GpuSpec, {}).resolve(spec)) == {"any/name:0.1.0": "any/name:0.36.0"}


@pytest.mark.parametrize("pin", [DIGEST[1:], "intel-gpu-plugin" + DIGEST, PINNED[:-1], "intel-qat-plugin:0.35.0"])
def test_a_pin_that_is_malformed_or_too_old_is_logged_once_and_ignored(pin):
    images, spec = Images(QatSpec, {"INTEL_QAT_PLUGIN_SHA": pin}), QatSpec(image="intel-qat-plugin:0.9.0")
    with capture_logs() as logs:
        assert images.resolve(spec) == images.resolve(spec) == {"image": "intel-qat-plugin:0.36.0"}
    assert [line["variable"] for line in logs] == ["INTEL_QAT_PLUGIN_SHA"]
