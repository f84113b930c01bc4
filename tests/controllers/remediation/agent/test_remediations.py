from datetime import timedelta

import msgspec
import pytest

from api import format_time
from controllers.remediation.agent.remediations import SlimRemediation, calls_for_reboot
from tests.support.virtual_time import EPOCH

DELETED = {"deletionTimestamp": format_time(EPOCH)}
TIMED_OUT = {"annotations": {"remediation.medik8s.io/nhc-timed-out": ""}}


def reboots(phase="Pre-Reboot-Completed", uptime=1000, reported="one", **metadata):
    metadata["creationTimestamp"] = format_time(EPOCH - timedelta(seconds=100))
    remediation = msgspec.convert(
        {"metadata": metadata, "spec": 1, "status": {"phase": phase, "conditions": 1}}, SlimRemediation
    )
    return calls_for_reboot(remediation, boot_id="one", reported_boot_id=reported, now=EPOCH, uptime=uptime)


@pytest.mark.parametrize("uptime", [1, 1000])
def test_the_reboot_request_is_for_the_boots_that_it_names_whatever_the_clocks_say(uptime):
    earlier = {"watchbill.io/boot-id": "zero"}
    assert reboots(uptime=uptime, annotations={"watchbill.io/boot-id": "one"})
    assert not reboots(uptime=uptime, annotations=earlier)
    assert reboots(uptime=uptime, annotations=earlier | {"watchbill.io/later-boot-id": "one"})


def test_the_clocks_decide_if_the_kubelet_reports_the_named_boot_and_the_kernel_another():
    remediation = {"reported": "zero", "annotations": {"watchbill.io/boot-id": "zero"}}
    assert (reboots(uptime=99, **remediation), reboots(uptime=100, **remediation)) == (False, True)


@pytest.mark.parametrize("phase", ["", "Pre-Reboot-Completed", "Reboot-Completed", "Fencing-Completed", "Other"])
def test_one_phase_is_the_reboot_request(phase):
    assert reboots(phase) == (phase == "Pre-Reboot-Completed")


def test_a_node_that_has_booted_since_does_not_reboot_again():
    assert (reboots(uptime=99), reboots(uptime=100)) == (False, True)


def test_only_deletion_and_a_time_out_together_spare_the_node():
    assert (reboots(**DELETED), reboots(**TIMED_OUT), reboots(**DELETED, **TIMED_OUT)) == (True, True, False)
