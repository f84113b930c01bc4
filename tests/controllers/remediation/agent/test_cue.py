from datetime import timedelta

import msgspec
import pytest

from api import format_time
from controllers.remediation.agent.remediations import Cue, calls_for_reboot
from tests.support.virtual_time import EPOCH

DELETED = {"deletionTimestamp": format_time(EPOCH)}
TIMED_OUT = {"annotations": {"remediation.medik8s.io/nhc-timed-out": ""}}


def reboots(phase="Pre-Reboot-Completed", uptime=1000, **metadata):
    metadata["creationTimestamp"] = format_time(EPOCH - timedelta(seconds=100))
    cue = msgspec.convert({"metadata": metadata, "spec": 1, "status": {"phase": phase, "conditions": 1}}, Cue)
    return calls_for_reboot(cue, now=EPOCH, uptime=uptime)


@pytest.mark.parametrize("phase", ["", "Pre-Reboot-Completed", "Reboot-Completed", "Fencing-Completed", "Other"])
def test_one_phase_is_the_cue(phase):
    assert reboots(phase) == (phase == "Pre-Reboot-Completed")


def test_a_node_that_has_booted_since_does_not_reboot_again():
    assert (reboots(uptime=99), reboots(uptime=100)) == (False, True)


def test_only_deletion_and_a_time_out_together_spare_the_node():
    assert (reboots(**DELETED), reboots(**TIMED_OUT), reboots(**DELETED, **TIMED_OUT)) == (True, True, False)
