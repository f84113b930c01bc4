"""The gates, the phases and recovery, on the pure function."""

from datetime import timedelta

import pytest

from api.machinery.model import replace, with_metadata
from api.remediation import ConfigSpec, Phase
from api.scheduling import NodeSpec, Taint, Toleration
from controllers.remediation import names
from controllers.remediation.taints import EVICT_EARLY, FENCE, OUT_OF_SERVICE
from controllers.remediation.target import NoNodeRef
from tests.controllers.remediation.fencing.world import World, agent, annotated, capable_node, pod

OURS = (names.FINALIZER,)
STARTED = {"Processing": ("True", "RemediationStarted"), "Succeeded": ("Unknown", "RemediationStarted")}
FINISHED = {
    "ReleaseAllowed": ("True", "NoKubelet"),
    "Processing": ("False", "RemediationFinishedSuccessfully"),
    "Succeeded": ("True", "RemediationFinishedSuccessfully"),
}


@pytest.fixture
def world():
    return World()


def test_a_remediation_fences_waits_releases_and_recovers_with_one_event_for_each(world):
    world.create().settle()
    assert (world.status().phase, world.taints, world.conditions()) == (
        Phase.PRE_REBOOT_COMPLETED,
        [FENCE.key],
        STARTED,
    )
    assert world.deadline() - world.now == timedelta(seconds=140.75)  # Rounded up to a whole second.
    assert world.wait(140.7).settle().pod_names == ["agent", "db"]
    assert world.wait(0.05).settle().pod_names == []
    assert (world.status().phase, world.taints, world.conditions()) == (Phase.FENCING_COMPLETED, [FENCE.key], FINISHED)
    world.delete().settle()
    assert (world.remediations, world.node) == ({}, capable_node())
    assert world.events == [
        *("RemediationStarted", "AddFinalizer", "AddNoScheduleTaint", "UpdateTimeAssumedRebooted"),
        *("DeleteResources", "RemoveNoScheduleTaint", "RemoveFinalizer", "RemediationFinished"),
    ]


@pytest.mark.parametrize("pods", [(), (agent(phase="Pending"),), (agent(namespace="default"),), (pod("x", "agents"),)])
def test_only_a_running_agent_in_its_own_namespace_makes_a_node_capable(world, pods):
    world.pods = pods
    world.create().settle()
    assert "no agent Pod" in world.status().last_error
    assert (world.status().phase, world.remediations["a"].metadata.finalizers, world.taints) == ("", (), [])


def test_the_agent_may_vanish_with_its_node_once_the_wait_has_begun(world):
    world.create().settle()
    world.pods, world.node = (pod("db"),), annotated(world.node, {names.REBOOT_CAPABLE_ANNOTATION: "false"})
    assert world.wait(141).settle().pod_names == []


def test_neither_deletion_nor_a_new_config_shortens_the_wait(world):
    world.create().settle().delete()
    world.config = replace(world.config, spec=ConfigSpec(max_api_error_threshold=1, api_check_interval="1s"))
    assert world.wait(140).settle().pod_names == ["agent", "db"]
    world.wait(1).settle()
    assert (world.pods, world.remediations, world.taints) == ((), {}, [])


def test_one_that_is_deleted_before_it_was_claimed_is_left_alone(world):
    world.create(finalizers=("someone-else",)).delete().settle()
    assert (world.remediations["a"].metadata.finalizers, world.taints, world.events) == (("someone-else",), [], [])


def test_a_configured_safe_time_counts_only_if_it_is_longer(world):
    for name, seconds in (("short", 10), ("long", 600), ("absurd", 2**63 - 1)):
        world.config = replace(world.config, spec=ConfigSpec(safe_time_to_assume_node_rebooted_seconds=seconds))
        world.events.clear()
        assert ("SafeTimeIgnored" in world.create(name).settle().events) == (name == "short")
    assert [(world.deadline(name) - world.now).seconds for name in ("short", "long")] == [140, 600]
    assert world.deadline("absurd").year > 3000


CLOSED_GATES = {
    "config deleted": lambda world: setattr(world, "config", None),
    "config being deleted": lambda world: setattr(world, "config", with_metadata(world.config, deletion_timestamp="x")),
    "timed out": World.time_out,
    "excluded": World.exclude,
    "Machine deleted": lambda world: setattr(world, "target", None),
    "Machine without a node": lambda world: setattr(world, "target", NoNodeRef("no nodeRef")),
    "another node named": lambda world: setattr(world, "target", "other"),
}


@pytest.mark.parametrize("close", CLOSED_GATES.values(), ids=CLOSED_GATES)
def test_a_closed_gate_releases_nothing_and_never_blocks_deletion(world, close):
    close(world.create().settle())
    world.wait(1000).settle()
    assert (world.status().phase, world.taints) == (Phase.PRE_REBOOT_COMPLETED, [FENCE.key])
    world.delete().settle()
    assert (world.remediations, world.taints, world.pod_names) == ({}, [], ["agent", "db"])


@pytest.mark.parametrize("timed_out", [False, True])
def test_one_whose_node_is_gone_can_be_deleted(world, timed_out):
    world.create().settle().node = None
    if timed_out:
        world.time_out()
    reason = "RemediationTimeoutByNHC" if timed_out else "RemediationSkippedNodeNotFound"
    assert world.settle().conditions() == {"Processing": ("False", reason), "Succeeded": ("False", reason)}
    assert world.delete().settle().remediations == {}


def test_work_resumes_with_the_same_deadline_when_the_config_is_back(world):
    config, deadline, world.config = world.config, world.create().settle().deadline(), None
    assert world.settle().conditions()["Disabled"] == ("True", "ConfigurationNotFound")
    world.config = config
    assert (world.wait(5).settle().conditions(), world.deadline()) == (STARTED, deadline)


def test_a_finished_remediation_stays_finished_when_its_node_is_excluded(world):
    world.create().settle().wait(141).settle().exclude()
    assert world.settle().conditions() == FINISHED
    assert world.events.count("RemediationSkipped") == 1


def test_an_unknown_phase_is_reported_and_not_retried(world):
    world.create(finalizers=OURS, phase="Dancing", time_assumed_rebooted=world.in_seconds(-5)).settle()
    assert "Dancing" in world.status().last_error
    assert world.decide().terminal
    assert (world.delete().settle().remediations, world.pod_names) == ({}, ["agent", "db"])


def test_the_last_of_two_remediations_lifts_the_fence(world):
    world.create("a").settle().wait(141).settle()
    world.pods = (agent(),)
    world.create("b").settle().delete("b").delete("a").settle()
    assert (list(world.remediations), world.taints) == (["b"], [FENCE.key])
    world.wait(141).settle()
    assert (world.remediations, world.taints) == ({}, [])


def test_a_remediation_that_never_started_does_not_keep_anothers_fence(world):
    world.create("a").settle().wait(141).settle()
    assert "cannot reboot" in world.create("b").settle().status("b").last_error
    assert world.delete("a").settle().taints == []


@pytest.mark.parametrize("phase", ["", Phase.PRE_REBOOT_COMPLETED, Phase.REBOOT_COMPLETED])
def test_a_remediation_of_upstream_keeps_its_deadline(world, phase):
    world.create(finalizers=OURS, phase=phase, time_assumed_rebooted=world.in_seconds(10)).settle()
    assert world.wait(9).settle().pod_names == ["agent", "db"]
    assert world.wait(1).settle().pod_names == []


@pytest.mark.parametrize("phase", [Phase.PRE_REBOOT_COMPLETED, Phase.REBOOT_COMPLETED])
def test_nothing_is_released_without_a_stored_deadline(world, phase):
    world.create(finalizers=OURS, phase=phase).settle()
    assert (world.status().phase, (world.deadline() - world.now).seconds) == (Phase.PRE_REBOOT_COMPLETED, 140)
    assert world.pod_names == ["agent", "db"]


@pytest.mark.parametrize(
    ("strategy", "kubernetes", "by_taint"),
    [
        ("Automatic", (1, 27), False),
        ("Automatic", (1, 28), True),
        ("OutOfServiceTaint", (1, 27), True),
        ("ResourceDeletion", (1, 33), False),
        ("NodeDeletion", (1, 33), False),
    ],
)
def test_the_strategy_decides_between_deleting_and_tainting(world, strategy, kubernetes, by_taint):
    world.kubernetes = kubernetes
    world.create(strategy=strategy).settle().wait(141).settle()
    assert (OUT_OF_SERVICE.key in world.taints, "db" in world.pod_names) == (by_taint, by_taint)


TOLERANT = (Toleration(operator="Exists"),)


@pytest.mark.parametrize(
    ("left", "holds"),
    [
        (pod("not yet terminating"), True),
        (pod("terminating", tolerations=TOLERANT, deletion_timestamp="x"), True),
        (agent(namespace="default"), True),
        (agent(), False),
        (pod("tolerant", tolerations=TOLERANT), False),
        (pod("mirror", annotations={"kubernetes.io/config.mirror": "x"}), False),
        (pod("done", phase="Succeeded"), False),
        (pod("failed", phase="Failed"), False),
    ],
)
def test_the_out_of_service_taint_is_held_until_the_pods_that_it_evicts_are_gone(world, left, holds):
    world.create(strategy="OutOfServiceTaint").settle().pods = (left,)
    world.wait(141).settle()
    assert OUT_OF_SERVICE.key in world.taints if holds else world.conditions() == FINISHED
    world.pods = ()
    assert (world.settle().taints, world.conditions()) == ([FENCE.key], FINISHED)
    assert world.events[-3:] == ["AddOutOfService", "RemoveOutOfService", "DeleteResources"]


def test_a_stuck_attachment_keeps_a_node_out_of_service_only_until_deletion_and_a_minute(world):
    world.attachments, world.pods = 1, (agent(),)
    world.create("kept", "OutOfServiceTaint").settle().wait(200).settle()
    assert not world.status("kept").last_error
    assert "1 VolumeAttachments" in world.wait(1).settle().status("kept").last_error
    assert world.delete("kept").settle().taints == []
    world.create("deleted", "OutOfServiceTaint").settle().delete("deleted").wait(200).settle()
    assert world.taints == [FENCE.key, OUT_OF_SERVICE.key]
    assert world.wait(1).settle().taints == []
    assert world.events.count("OutOfServiceTimestampExpired") == 2


@pytest.mark.parametrize("cordoned", [False, True])
def test_evict_early_cordons_and_recovery_puts_back_what_was_there(world, cordoned):
    world.config = annotated(world.config, {names.EVICT_EARLY_ANNOTATION: "true"})
    foreign = Taint(key=FENCE.key, effect="NoExecute")
    before = world.node = replace(world.node, spec=NodeSpec(unschedulable=cordoned, taints=(foreign,)))
    world.create("a").settle().create("b").settle()
    assert (world.taints, world.node.spec.unschedulable) == ([foreign.key, FENCE.key, EVICT_EARLY.key], True)
    assert world.delete("a").delete("b").wait(141).settle().node == before


def test_recovery_removes_the_taint_and_cordon_that_an_old_release_left(world):
    world.node = replace(world.node, spec=NodeSpec(unschedulable=True, taints=(EVICT_EARLY,)))
    assert world.create(finalizers=OURS, phase=Phase.FENCING_COMPLETED).delete().settle().node == capable_node()
