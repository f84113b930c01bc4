"""When a node that has had a kubelet is released, and when the release is held."""

import pytest

from api.machinery.model import replace, with_metadata
from api.remediation import ConfigSpec, Phase
from api.scheduling import Taint, Toleration
from controllers.remediation import names
from controllers.remediation.fencing.pods import ContainerSpec, EnvValue
from controllers.remediation.fencing.status import health
from controllers.remediation.taints import FENCE, OUT_OF_SERVICE, with_taint, without_taint
from informers import Change
from tests.controllers.remediation.fencing.world import CONTROL_PLANE, World, agent, annotated, pod

OFF = {names.NODE_IS_OFF_ANNOTATION: "true"}
OURS = (ContainerSpec(env=(EnvValue(name=names.Variable.READINESS_PORT, value="8081"),)),)
UPSTREAM = (ContainerSpec(args=("--is-manager=false",)),)


@pytest.fixture
def world():
    """The node has renewed its Lease for the last time, and its four peers go on."""
    return World().add_peers(*"pqrs").kubelet_reports("one")


def hold(world):
    status, reason = world.conditions().get("ReleaseHeld", ("False", ""))
    return reason if status == "True" else None


def outcome(world, seconds=141):
    world.create().settle().wait(seconds).settle()
    return hold(world) or world.deletions


def add_taint(world, taint):
    world.node = replace(world.node, spec=replace(world.node.spec, taints=(*world.node.spec.taints, taint)))


def test_one_silent_node_among_live_peers_is_released_at_its_deadline(world):
    assert outcome(world, 140) == []
    assert world.wait(1).settle().deletions == ["forced"]
    assert world.conditions()["ReleaseAllowed"] == ("True", "NodeFencedItself")


@pytest.mark.parametrize("ready", ["True", "False", "Unknown"])
def test_a_node_that_renews_its_lease_is_held_whatever_anyone_says_and_then_gets_the_safe_time(world, ready):
    world.kubelet_reports("one", ready).renewing.add("node")
    world.create().settle().annotate(OFF).wait(1000).settle()
    assert (hold(world), world.events.count("ReleaseHeld")) == ("NodeStillRunning", 1)
    assert health(world.remediations["a"], world.now).state == "Held"
    world.renewing.remove("node")
    assert world.wait(139).settle().deletions == []
    assert (world.wait(1).settle().deletions, hold(world)) == (["forced"], None)


def test_the_silence_starts_afresh_after_a_break_in_the_watch_and_with_a_new_manager(world):
    world.create().settle().wait(100).leader.watched_since = None
    assert world.wait(500).settle().deletions == []
    world.leader.watched_since = world.seconds
    assert world.wait(139).settle().restart_manager().wait(139).settle().deletions == []
    assert world.wait(1).settle().deletions == ["forced"]


def test_a_hold_outlasts_a_restart_of_the_manager(world):
    world.renewing.clear()
    assert outcome(world) == "PeersOutOfTouch"
    before = world.status()
    assert world.restart_manager().wait(60).settle().status() == before


def test_a_fast_clock_does_not_shorten_the_time_from_the_reboot_request(world):
    world.wait(1000).create().settle().leader.skew = 600
    assert world.wait(139).settle().deletions == []
    assert world.wait(1).settle().deletions == ["forced"]


@pytest.mark.parametrize("strategy", ["ResourceDeletion", "OutOfServiceTaint"])
@pytest.mark.parametrize("replaced", [False, True])
def test_a_node_that_is_back_ends_its_own_pods(world, strategy, replaced):
    world.pods += (pod("daemon", tolerations=(Toleration(operator="Exists"),)),)
    world.create(strategy=strategy).settle().wait(141)
    world.node = with_metadata(world.node, uid="new" if replaced else "")
    world.kubelet_reports("one" if replaced else "two").settle()
    assert (world.deletions, world.pod_names) == (["graceful"], ["agent", "daemon"])
    assert (world.status().phase, "AddOutOfService" in world.events) == (Phase.FENCING_COMPLETED, False)


def test_pods_that_come_back_to_a_new_node_are_not_ended_again(world):
    world.create().settle().wait(141)
    world.node = without_taint(with_metadata(world.node, uid="new"), FENCE)
    world.take("a", world.kubelet_reports("two").decide())
    world.take("a", world.decide())
    world.wait(1).pods += (pod("replacement", creation_timestamp=world.in_seconds(1)),)
    assert (world.settle().pod_names, world.status().phase) == (["agent", "replacement"], Phase.FENCING_COMPLETED)


@pytest.mark.parametrize(("boot", "deletions"), [("one", []), ("two", ["graceful"])])
def test_the_taint_is_taken_back_if_the_node_returns_during_the_release(world, boot, deletions):
    assert world.create(strategy="OutOfServiceTaint").settle().wait(141).settle().taints[-1] == OUT_OF_SERVICE.key
    assert (world.kubelet_reports(boot).settle().taints, world.deletions) == ([FENCE.key], deletions)


def test_a_node_that_has_rebooted_and_fallen_silent_again_is_asked_to_reboot_again(world):
    world.create().settle().wait(91).kubelet_reports("two").wait(50).settle()
    assert world.remediations["a"].metadata.annotations[names.LATER_BOOT_ID_ANNOTATION] == "two"
    assert world.wait(139).settle().deletions == []
    assert world.wait(1).settle().deletions == ["forced"]


def test_a_node_that_dies_while_it_ends_its_pods_is_fenced_anew(world):
    world.pods = (agent(), pod("db", deletion_timestamp="x"))
    assert world.create().settle().wait(141).kubelet_reports("two").settle().status().phase == Phase.REBOOT_COMPLETED
    assert world.wait(40).settle().status().phase == Phase.PRE_REBOOT_COMPLETED
    assert world.wait(140).settle().deletions == ["forced"]


def test_the_reboot_request_names_the_boot_in_which_it_is_given(world):
    world.take("a", world.create().decide())
    world.kubelet_reports("two").settle()
    assert world.remediations["a"].metadata.annotations[names.BOOT_ID_ANNOTATION] == "two"


def test_a_silent_node_under_the_old_name_is_held(world):
    world.create().settle().node = with_metadata(world.node, uid="new")
    assert hold(world.wait(141).settle()) == "NodeReplaced"


@pytest.mark.parametrize("fault", [{"ready": False}, {"deletion_timestamp": "x"}], ids=["unready", "told to stop"])
def test_an_agent_that_fails_before_the_reboot_request_prevents_it_and_after_the_reboot_request_holds_the_release(
    world, fault
):
    world.pods = (agent(**fault), pod("db"))
    assert "cannot reboot" in world.create().settle().status().last_error
    world.pods = (agent(ready=True), pod("db"))
    world.settle().pods = (agent(**fault), pod("db"))
    assert hold(world.wait(141).settle()) == "NodeNotCapable"


def test_an_agent_whose_pod_is_deleted_after_the_lease_has_expired_still_counts(world):
    world.create().settle().wait(40).pods = (pod("db"),)
    assert world.wait(101).settle().deletions == ["forced"]


@pytest.mark.parametrize(
    ("ready", "renews", "expected"),
    [("Unknown", False, ["forced"]), ("Unknown", True, "NodeNotCapable"), ("True", False, "NodeNotCapable")],
)
def test_an_upgrade_that_rolls_the_agents_does_not_hold_a_node_that_was_dead_already(world, ready, renews, expected):
    world.kubelet_reports("one", ready).create().settle().wait(60).restart_manager()
    if renews:
        world.renew("node")
    world.wait(1).pods = (agent(deletion_timestamp="x"), pod("db"))
    assert world.wait(138).settle().deletions == []
    assert (hold(world.wait(1).settle()) or world.deletions) == expected


def test_an_agent_that_becomes_capable_during_the_silence_gets_the_safe_time(world):
    world.create().settle().node = annotated(world.node, {names.REBOOT_CAPABLE_ANNOTATION: "false"})
    world.wait(141).settle().node = annotated(world.node, {names.REBOOT_CAPABLE_ANNOTATION: "true"})
    assert world.wait(139).settle().deletions == []


@pytest.mark.parametrize(("containers", "expected"), [((), "NoWatchdog"), (UPSTREAM, ["forced"])])
def test_a_time_out_of_0_is_no_watchdog_except_from_upstreams_agent(world, containers, expected):
    world.node = annotated(world.node, {names.WATCHDOG_TIMEOUT_ANNOTATION: "0"})
    world.pods = (agent(containers=containers),)
    assert outcome(world, 181) == expected


def test_our_agent_without_a_list_from_this_boot_has_not_started(world):
    world.pods = (agent(containers=OURS),)
    assert outcome(world.list_peers("pqrs").kubelet_reports("two")) == "NodeNotCapable"


def test_an_older_agent_that_started_after_the_remediation_may_ignore_it(world):
    world.pods = (agent(containers=UPSTREAM, started=world.in_seconds(5)),)
    assert outcome(world) == "CueIgnored"


@pytest.mark.parametrize(
    ("listed", "min_peers", "silent", "expected"),
    [
        ("pqrs", 1, "p", ["forced"]),
        ("pqrs", 1, "pq", "PeersOutOfTouch"),
        ("pqr", 1, "ps", ["forced"]),
        ("p", 1, "qrs", ["forced"]),
        (("p", "deleted", "gone"), 1, "", "PeersOutOfTouch"),
        ("", 0, "", "TooFewPeers"),
        ("pq", 3, "", "TooFewPeers"),
        (None, 1, "p", "PeersOutOfTouch"),
        (None, 5, "", "TooFewPeers"),
    ],
)
def test_the_node_must_have_been_outvoted(world, listed, min_peers, silent, expected):
    if listed is None:
        world.config = replace(world.config, spec=ConfigSpec(min_peers_for_remediation=min_peers))
    else:
        world.list_peers(listed, min_peers=min_peers)
    world.renewing -= set(silent)
    assert outcome(world) == expected


@pytest.mark.parametrize("text", ["", "{", "[]", '{"bootID": 1}', "[" * 5000])
def test_a_list_that_cannot_be_decoded_is_no_list(world, text):
    world.node = annotated(world.node, {names.PEERS_ANNOTATION: text})
    world.renewing.remove("p")
    assert outcome(world) == "PeersOutOfTouch"


@pytest.mark.parametrize("lapse", ["Lease", "agent"])
def test_a_peer_must_be_in_touch_for_a_whole_safe_time(world, lapse):
    world.create().settle().wait(50)
    world.renewing.discard("p") if lapse == "Lease" else world.set_agent("p", agent(node="p", ready=False))
    world.wait(30).renewing.add("p")
    world.set_agent("p", agent(node="p"))
    assert hold(world.wait(139).settle()) == "PeersOutOfTouch"
    assert world.wait(11).settle().deletions == ["forced"]


def test_a_peer_that_is_declared_off_no_longer_counts_after_a_safe_time(world):
    world.renewing.remove("p")
    assert outcome(world) == "PeersOutOfTouch"
    world.leader.node_changed(Change(world.peers["p"], with_taint(world.peers["p"], OUT_OF_SERVICE, world.now)))
    assert world.wait(139).settle().deletions == []
    assert world.wait(1).settle().deletions == ["forced"]


@pytest.mark.parametrize("listed", [False, True])
def test_a_control_plane_node_needs_all_its_own_kind_in_touch(world, listed):
    world.add_peers("c", "d", labels=CONTROL_PLANE).node = with_metadata(world.node, labels=CONTROL_PLANE)
    if listed:
        world.list_peers("pqrs", "cd")
    world.renewing.remove("c")
    assert outcome(world) == "PeersOutOfTouch"


def test_an_administrators_word_ends_a_hold_and_starts_a_remediation_of_an_incapable_node(world):
    world.pods = (pod("db"),)
    assert (outcome(world), world.status().phase) == ([], "")
    world.annotate({names.NODE_IS_OFF_ANNOTATION: "True\n"}).settle().wait(141).settle()
    assert (world.deletions, world.conditions()["ReleaseAllowed"]) == (["forced"], ("True", "NodeIsOff"))


@pytest.mark.parametrize("time_added", [None, "2030-01-01T00:00:00Z"])
def test_an_administrators_taint_ends_a_hold_and_is_never_removed(world, time_added):
    world.renewing.clear()
    assert hold(world.create(strategy="OutOfServiceTaint").settle().wait(141).settle())
    add_taint(world, replace(OUT_OF_SERVICE, time_added=time_added))
    world.settle().pods = ()
    assert (world.settle().status().phase, hold(world)) == (Phase.FENCING_COMPLETED, None)
    assert world.delete().settle().taints == [OUT_OF_SERVICE.key]


def test_a_taint_that_replaces_ours_during_the_release_is_kept(world):
    world.create(strategy="OutOfServiceTaint").settle().wait(141).settle()
    world.node = without_taint(world.node, OUT_OF_SERVICE)
    add_taint(world, Taint(key=OUT_OF_SERVICE.key, value=OUT_OF_SERVICE.value, effect="NoExecute"))
    assert world.delete().wait(61).settle().taints == [OUT_OF_SERVICE.key]


def test_deleting_a_held_remediation_releases_nothing(world):
    world.renewing.clear()
    assert outcome(world) == "PeersOutOfTouch"
    assert (world.delete().settle().remediations, world.taints, world.deletions) == ({}, [], [])


def test_a_release_that_has_taken_the_agents_pod_is_finished_by_the_next_manager(world):
    world.take("a", world.create().settle().wait(141).decide())
    world.take("a", world.decide(), writes=2)
    assert world.restart_manager().settle().wait(140).settle().status().phase == Phase.FENCING_COMPLETED


@pytest.mark.parametrize("phase", [Phase.PRE_REBOOT_COMPLETED, Phase.REBOOT_COMPLETED])
def test_a_remediation_of_an_earlier_manager_is_judged_anew(world, phase):
    world.renewing.add("node")
    world.create(finalizers=(names.FINALIZER,), phase=phase, time_assumed_rebooted=world.in_seconds(-5)).settle()
    assert (hold(world), world.status().phase, world.deletions) == ("NodeStillRunning", Phase.PRE_REBOOT_COMPLETED, [])
    assert world.kubelet_reports("two").settle().deletions == ["graceful"]
