import re
from datetime import UTC, datetime

import msgspec
import pytest

from api import ObjectMeta, replace, with_metadata
from api.hostpath import HostPathProvisioner, HostPathProvisionerStatus, PoolStatus
from controllers.hostpath.cli import UPSTREAM, blockers_for, disruptions
from controllers.hostpath.desired import pools
from controllers.hostpath.desired.driver import daemon_sets
from controllers.hostpath.desired.install import REMADE
from controllers.hostpath.desired.rbac import csi_access
from controllers.hostpath.settings import Settings
from controllers.hostpath.status import State, Verdict, health, next_status
from manager import Health, PlannedWrite
from tests.controllers.hostpath.support import backed, install, mounter_of, plain

NOW = datetime(2026, 1, 1, tzinfo=UTC)
INSTALL = install(backed("a"))
NEW = HostPathProvisioner(metadata=ObjectMeta(name="hpp"), spec=INSTALL.spec)


def in_state(state, *pools):
    old = HostPathProvisionerStatus(observed_version="v1.0.0")
    return replace(NEW, status=next_status(old, Verdict(state, "Why", "why"), "v2.0.0", pools, NOW))


@pytest.mark.parametrize(
    ("resource", "expected"),
    [
        (NEW, Health("Pending", "no controller has reported on it", well=False)),
        (in_state(State.PROGRESSING), Health("Deploying", "why", well=False)),
        (in_state(State.HEALING), Health("Degraded", "why", well=False)),
        (in_state(State.UPGRADING), Health("Upgrading", "from v1.0.0 to v2.0.0")),
        (in_state(State.HEALTHY, PoolStatus(name="a", phase="Ready")), Health("Available", "v2.0.0")),
        (
            in_state(State.HEALTHY, PoolStatus(name="a", phase="Ready", desired_ready=3, current_ready=2)),
            Health("Mounting", "pool a has 2 of 3 mounters ready", well=False),
        ),
        (with_metadata(NEW, deletion_timestamp="2026-01-01T00:00:00Z"), Health("Deleting", well=False)),
    ],
)
def test_the_state_comes_with_its_reason_or_progress(resource, expected):
    assert health(resource, NOW) == expected


@pytest.mark.parametrize(
    ("resource", "settings", "commands"),
    [
        (in_state(State.HEALTHY), Settings(version="v2.0.0"), []),
        (in_state(State.HEALTHY), Settings(version="v1.9.0"), ["export HOSTPATH_VERSION=v2.0.0"]),
        (replace(NEW, spec=install().spec), Settings(), ["kubectl edit hostpathprovisioner hpp"]),
        (NEW, Settings(mounter_image="example.test/hostpath-provisioner-operator:1"), ["unset OPERATOR_IMAGE"]),
    ],
)
def test_what_would_keep_the_controller_from_working_is_a_blocker(resource, settings, commands):
    assert [each.command for each in blockers_for([resource], settings)] == commands


@pytest.mark.parametrize("name", ["virt-api-validator.kubevirt.io", "validate-hostpath-provisioner.kubevirt.io.corp"])
def test_no_other_webhook_is_taken_for_upstreams(name):
    assert not re.search(UPSTREAM.webhooks, name)


def write(before, after):
    def wire(obj):
        return obj and msgspec.to_builtins(obj) | {"apiVersion": obj.api.api_version, "kind": obj.api.kind}

    return PlannedWrite(controller="hostpath", before=wire(before), after=wire(after))


def test_unmounts_are_one_line_for_each_pool_and_a_finished_job_is_none():
    mounter = mounter_of(INSTALL)
    jobs = [pools.cleanup_job(INSTALL, mounter, pools.Site("a", node), "/mnt/a/csi", "host") for node in "21"]
    assert list(disruptions([write(None, job) for job in jobs])) == [
        "The pool at /mnt/a/csi would be unmounted on 1, 2, with the volumes in it."
    ]
    assert list(disruptions([write(jobs[0], None)])) == []


def test_a_first_install_disrupts_nothing_but_a_remade_account_does():
    account, *rest = csi_access(INSTALL)
    assert list(disruptions([write(None, each) for each in (account, *rest)])) == []
    (line,) = disruptions([write(None, with_metadata(account, annotations={REMADE: "true"}))])
    assert "the Pods that use it replaced" in line


def test_a_driver_that_must_roll_to_wait_for_its_pools_is_explained():
    before, after = (daemon_sets(each, "")[0] for each in (install(plain("a")), INSTALL))
    (line,) = disruptions([write(before, after)])
    assert "waits for the pools" in line
    assert list(disruptions([write(after, after)])) == []
