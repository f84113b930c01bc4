"""What `watchbill status` and `watchbill plan` are told."""

import re
from datetime import UTC, datetime

import pytest

from api import manifest, replace, with_metadata
from controllers.deviceplugin.cli import UPSTREAM, disruptions
from controllers.deviceplugin.status import Readiness, health, with_findings
from manager import PlannedWrite
from tests.controllers.deviceplugin.specs import created, resource

TOLERANT = {"tolerations": [{"operator": "Exists"}]}


def test_health_follows_a_current_condition_or_else_the_counts():
    def state(status, generation=1):
        found = health(with_metadata(replace(gpu, status=status), generation=generation), now)
        return found.state, found.well

    counts = {"desiredNumberScheduled": 2, "numberReady": 2, "controlledDaemonSet": {"name": "a"}}
    gpu, now = resource("gpu", status=counts), datetime.now(UTC)
    refused = with_findings(gpu.status, Readiness("DaemonSetRefused", ""), {}, generation=1, now=now)
    assert state(None) == state(refused, generation=2) == ("Pending", False)
    assert state(refused) == ("DaemonSetRefused", False)
    assert state(gpu.status) == ("PodsReady", True)
    assert state(replace(gpu.status, number_ready=1)) == ("RollingOut", False)
    assert state(replace(gpu.status, desired_number_scheduled=0, number_ready=0)) == ("NoMatchingNodes", False)
    assert state(replace(gpu.status, controlled_daemon_set=None)) == ("NoDaemonSet", False)


@pytest.mark.parametrize(
    ("name", "matches"),
    [
        ("mgpudeviceplugin.kb.io", True),
        ("vnpudeviceplugin.kb.io", True),
        ("vacmedeviceplugin.kb.io", False),
        ("macmegpudeviceplugin.kb.io", False),
        ("sgx.mutator.webhooks.intel.com", False),  # The stand-alone webhook has this name too, and must stay.
    ],
)
def test_only_the_operators_own_webhooks_are_offered_for_deletion(name, matches):
    assert bool(re.search(UPSTREAM.webhooks, name)) == matches


@pytest.mark.parametrize(
    ("old", "new", "warns"),
    [
        ({}, {"nodeSelector": {"rack": "a"}}, True),
        (TOLERANT, {}, True),
        ({}, TOLERANT, False),
        ({"nodeSelector": {"rack": "a", "row": "b"}}, {"nodeSelector": {"rack": "a"}}, False),
        ({}, {"logLevel": 2}, False),
    ],
)
def test_a_plan_warns_of_a_plugin_that_may_leave_nodes(old, new, warns):
    before, after = manifest(created("gpu", old)), manifest(created("gpu", new))
    ours, theirs = (PlannedWrite(controller=name, before=before, after=after) for name in ("deviceplugin-gpu", "other"))
    assert len(list(disruptions([ours, theirs]))) == warns
