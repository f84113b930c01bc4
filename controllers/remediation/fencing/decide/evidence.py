"""Whether a node's workloads may be released, once the stored deadline has passed.

The invariant: nothing is forced while the node can still be running. Silence alone proves nothing, because a node that
is cut off is silent too. It takes silence for the whole safe time, and then proof that the node has fenced itself or an
administrator's word. Everything else is a hold.
"""

from __future__ import annotations

from dataclasses import dataclass
from enum import StrEnum

from api import Resource, find_condition, parse_time
from api.remediation import Phase, SelfNodeRemediation, SelfNodeRemediationConfig, Strategy
from api.scheduling import Node
from controllers.remediation.fencing.decide import safetime
from controllers.remediation.fencing.decide.steps import Observed, has_had_kubelet
from controllers.remediation.fencing.pods import NodePod, why_it_cannot_reboot
from controllers.remediation.fencing.status import RELEASE_ALLOWED
from controllers.remediation.names import NODE_IS_OFF_ANNOTATION, Variable
from controllers.remediation.peers import Quorum, is_control_plane, published_quorum
from controllers.remediation.taints import OUT_OF_SERVICE, find_taint
from controllers.remediation.target import boots_to_end, has_restarted, is_replaced

_MOST_NAMES = 5


class Ground(StrEnum):
    """The evidence that makes a release safe. It is stored as the reason of the condition `ReleaseAllowed`."""

    REBOOTED = "NodeRebooted"
    """The node is back, so its kubelet ends the Pods. This is the one ground on which nothing is forced."""
    SELF_FENCED = "NodeFencedItself"
    SAID_OFF = "NodeIsOff"
    TAINTED = "NodeOutOfService"
    """Someone other than a remediation has given the node the out-of-service taint."""
    NO_KUBELET = "NoKubelet"


@dataclass(frozen=True)
class Hold:
    """Why a release must wait. It is stored as the condition `ReleaseHeld`."""

    reason: str
    message: str


def judge(observed: Observed, config: SelfNodeRemediationConfig, node: Node) -> Ground | Hold | None:
    """The ground to release, or the reason to hold, or None while it is too early to tell."""
    remediation, heartbeat = observed.remediation, observed.heartbeat
    if heartbeat.renewing and has_restarted(remediation, node):
        return Ground.REBOOTED
    ours = any(has_set_taint(each, node) for each in (remediation, *observed.siblings))
    tainted_by_others = find_taint(node, OUT_OF_SERVICE) is not None and not ours
    if not has_had_kubelet(node, heartbeat) and not is_replaced(remediation, node):
        return Ground.TAINTED if tainted_by_others else Ground.NO_KUBELET
    minimum = minimum_for(observed, config, node)
    if heartbeat.silence < minimum:
        message = f"Node {node.name} has not rebooted: its boot ID is unchanged and it has gone on renewing its Lease"
        return Hold("NodeStillRunning", message) if heartbeat.renewing else None
    if tainted_by_others:
        return Ground.TAINTED
    if is_said_off(remediation):
        return Ground.SAID_OFF
    if is_replaced(remediation, node):
        return _doubt(node, "NodeReplaced", "it is another Node than the one that was told to reboot")
    boots = boots_to_end(remediation)
    is_named_boot = not (boots and node.status.node_info.boot_id) or node.status.node_info.boot_id in boots
    if ours or (is_named_boot and noted_ground(remediation) is Ground.SELF_FENCED):
        return Ground.SELF_FENCED
    # Peers answered Healthy until the request. The stored deadline covers that too, but by another manager's clock.
    if not is_named_boot or observed.request_age < minimum:
        return None
    hold = _doubt_about_agent(observed, node) or _doubt_about_peers(observed, config, node, minimum)
    return hold or Ground.SELF_FENCED


def minimum_for(observed: Observed, config: SelfNodeRemediationConfig, node: Node) -> float:
    return safetime.minimum_seconds(config.spec, node, observed.agents, workers=observed.workers, peers=observed.peers)


def is_said_off(remediation: Resource) -> bool:
    return remediation.metadata.annotations.get(NODE_IS_OFF_ANNOTATION, "").strip().lower() == "true"


def noted_ground(remediation: SelfNodeRemediation) -> Ground | None:
    condition = find_condition(remediation.status.conditions, RELEASE_ALLOWED)
    return Ground(condition.reason) if condition and condition.reason in tuple(Ground) else None


def has_set_taint(remediation: SelfNodeRemediation, node: Node) -> bool:
    """Whether the node's out-of-service taint is this remediation's.

    A taint that was there before the release is stored as its ground, and one from `kubectl taint` has no time.
    """
    taint = find_taint(node, OUT_OF_SERVICE)
    return (
        taint is not None
        and taint.value == OUT_OF_SERVICE.value
        and bool(taint.time_added)
        and remediation.status.phase == Phase.REBOOT_COMPLETED
        and remediation.spec.remediation_strategy != Strategy.RESOURCE_DELETION
        and noted_ground(remediation) not in (Ground.TAINTED, Ground.REBOOTED)
    )


def _doubt(node: Node, reason: str, cause: str) -> Hold:
    way_out = f"Once you know that it is off, annotate this remediation with {NODE_IS_OFF_ANNOTATION}=true"
    return Hold(reason, f"Node {node.name} is silent but may still be running: {cause}. {way_out}")


def _doubt_about_agent(observed: Observed, node: Node) -> Hold | None:
    if cause := why_it_cannot_reboot(node, observed.agents):
        return _doubt(node, "NodeNotCapable", cause)
    agents = [agent for agent in observed.agents if agent.is_working]
    # Upstream's agent reports a time-out of 0 whether or not it has armed a watchdog.
    if not safetime.reported_watchdog_seconds(node) and not all(map(_is_upstream, agents)):
        return _doubt(node, "NoWatchdog", "its agent has armed no watchdog")
    if any(map(_lists_peers, agents)) and _current_quorum(observed, node) is None:
        return _doubt(node, "NodeNotCapable", "its agent has not started in this boot")
    if any(_may_ignore_request(agent, observed.remediation) for agent in agents):
        return _doubt(node, "CueIgnored", "its agent may have taken the cue for one that it need not obey")
    return None


def _doubt_about_peers(
    observed: Observed, config: SelfNodeRemediationConfig, node: Node, minimum: float
) -> Hold | None:
    """Holds if peers may have kept the node up: one that lost the API server too may have answered it ApiError.

    A peer that was in touch with the API server would have answered Unhealthy, or nothing.
    """
    leeway = safetime.seconds_after_verdict(config.spec, node, observed.agents)
    others = {name: each for name, each in observed.neighbours.items() if name != node.name}
    in_touch = {name for name, each in others.items() if each.in_touch >= minimum and each.since_renewal <= leeway}
    certain = in_touch | {name for name, each in others.items() if each.fenced >= minimum}
    if quorum := _current_quorum(observed, node):
        has_peers, suspects = quorum.can_fence, {*quorum.workers, *quorum.control_plane} - certain
        outvoted = quorum.must_fence(suspects)
    else:
        # Without a list, one answer from anyone may have kept the node up.
        own_kind = is_control_plane(node.metadata.labels)
        suspects = {name for name, each in others.items() if each.worker or (own_kind and each.control_plane)} - certain
        workers = sum(others[name].worker and others[name].has_agent for name in in_touch | suspects)
        fewest = max([config.spec.min_peers_for_remediation, *map(safetime.running_min_peers, observed.agents)])
        has_control_plane_peers = own_kind and any(others[name].control_plane for name in in_touch | suspects)
        has_peers, outvoted = workers >= fewest or has_control_plane_peers, not suspects
    if not has_peers:
        return _doubt(node, "TooFewPeers", "it has too few peers to fence itself")
    if outvoted:
        return None
    names = ", ".join(sorted(suspects)[:_MOST_NAMES]) + (" and others" if len(suspects) > _MOST_NAMES else "")
    return _doubt(node, "PeersOutOfTouch", f"it may have been cut off together with {names}")


def _current_quorum(observed: Observed, node: Node) -> Quorum | None:
    """The peer list from this boot, unless the agent that published it has been replaced by an older version."""
    quorum = published_quorum(node)
    if quorum is None or quorum.boot_id != node.status.node_info.boot_id:
        return None
    return None if any(agent.is_working and _is_older(agent) for agent in observed.agents) else quorum


def _may_ignore_request(agent: NodePod, remediation: Resource) -> bool:
    """Unless a boot ID tells it better, an agent ignores a remediation that is older than its boot."""
    if _is_upstream(agent) and remediation.deleting:
        return True
    if boots_to_end(remediation) and not _is_older(agent):
        return False
    created = remediation.metadata.creation_timestamp
    runs = (container.state.running for container in agent.status.container_statuses)
    return any(run and run.started_at and created and parse_time(run.started_at) > parse_time(created) for run in runs)


def _is_upstream(agent: NodePod) -> bool:
    return any("--is-manager=false" in container.args for container in agent.spec.containers)


def _lists_peers(agent: NodePod) -> bool:
    """Whether the agent's version lists its peers. That came in the same release as the readiness probe."""
    return Variable.READINESS_PORT in agent.variables


def _is_older(agent: NodePod) -> bool:
    """Whether the agent is upstream's, or a version of ours that does not list its peers."""
    return _is_upstream(agent) or (Variable.HOST_PORT in agent.variables and not _lists_peers(agent))
