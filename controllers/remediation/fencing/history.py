"""When nodes last gave a sign of life, and since when they have been asked to reboot or been fenced.

All times are on this process's monotonic clock, so no other machine's clock matters. A standby keeps them too.
"""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Callable, Iterable
from dataclasses import dataclass

from api import Key, parse_time
from api.core import Lease
from api.remediation import Phase, SelfNodeRemediation
from api.scheduling import Node
from controllers.remediation.fencing.decide.evidence import Ground, noted_ground
from controllers.remediation.fencing.decide.steps import Heartbeat, Neighbour, ready_status
from controllers.remediation.fencing.pods import NodePod
from controllers.remediation.names import PEERS_ANNOTATION, REBOOT_CAPABLE_ANNOTATION, WATCHDOG_TIMEOUT_ANNOTATION
from controllers.remediation.peers import is_control_plane, is_worker
from controllers.remediation.taints import OUT_OF_SERVICE, find_taint
from controllers.remediation.target import boots_to_end, has_restarted
from informers import Change, Clock

_DEFAULT_LEASE_SECONDS = 40


@dataclass(slots=True)
class _History:
    """The monotonic times and the flags from which one node's `Heartbeat` is computed."""

    has_node: bool = False
    unreachable: bool = False
    """Kubernetes has set Ready to Unknown."""
    sign_of_life: float = -math.inf
    lease_seconds: float = 0
    """The Lease's duration, or 0 without a Lease."""
    renewed: float = -math.inf
    """When the Lease last changed, or was first listed."""
    renewing_since: float = math.inf
    seen_changing: bool = False
    seen_updated: bool = False
    unready_agents: int = 0
    ready_since: float = -math.inf
    lost_agents: tuple[NodePod, ...] = ()


def reports(node: Node) -> tuple[str | None, ...]:
    """What a node says of itself. A change shows that something on it is running, whatever its Lease does."""
    annotations = (REBOOT_CAPABLE_ANNOTATION, WATCHDOG_TIMEOUT_ANNOTATION, PEERS_ANNOTATION)
    return node.metadata.uid, node.status.node_info.boot_id, *map(node.metadata.annotations.get, annotations)


class Heartbeats:
    """Follows the Leases, Nodes and agent Pods. `watched_since` gives None during a break in any of those watches."""

    def __init__(self, clock: Clock, watched_since: Callable[[], float | None]) -> None:
        self._clock, self._watched_since = clock, watched_since
        self._nodes: defaultdict[str, _History] = defaultdict(_History)

    def of(self, name: str) -> Heartbeat:
        history, now, since = self._nodes.get(name) or _History(), self._clock.monotonic(), self._since()
        silence, age = now - max(history.sign_of_life, since), now - history.renewed
        return Heartbeat(
            has_lease=bool(history.lease_seconds),
            renewing=history.seen_changing and age < history.lease_seconds,
            silence=silence,
            expired=silence >= (history.lease_seconds or _DEFAULT_LEASE_SECONDS),
            lost_agents=history.lost_agents,
        )

    def as_neighbour(self, node: Node, *, has_agent: bool, fenced_for: float) -> Neighbour:
        history, now, since = self._nodes.get(node.name) or _History(), self._clock.monotonic(), self._since()
        steady = not history.unready_agents and now - history.renewed <= _longest_gap(history)
        return Neighbour(
            worker=is_worker(node.metadata.labels),
            control_plane=is_control_plane(node.metadata.labels),
            has_agent=has_agent,
            in_touch=now - max(history.renewing_since, history.ready_since, since) if steady else 0,
            since_renewal=now - history.renewed,
            fenced=min(fenced_for, now - max(history.sign_of_life, since)),
        )

    def is_live(self, node: Node) -> bool:
        """Whether it is Ready or renews its Lease. Before the first renewal, a Lease counts unless Ready is Unknown."""
        history, ready = self._nodes.get(node.name) or _History(), ready_status(node)
        fresh = self._clock.monotonic() - history.renewed < history.lease_seconds
        return ready == "True" or (fresh and (history.seen_updated or ready != "Unknown"))

    def lease_changed(self, change: Change[Lease]) -> None:
        if not (lease := change.new or change.old) or (change.is_sync and change.old):
            return
        history = self._note_sign_of_life(lease.name)
        if change.new is None:
            history.lease_seconds = 0
            self._forget_if_gone(lease.name)
            return
        if history.sign_of_life - history.renewed > _longest_gap(history):
            history.renewing_since = history.sign_of_life
        history.renewed = history.sign_of_life
        history.lease_seconds = lease.spec.lease_duration_seconds or _DEFAULT_LEASE_SECONDS
        history.seen_changing, history.seen_updated = not change.is_sync, change.old is not None

    def node_changed(self, change: Change[Node]) -> None:
        if change.new and (change.old is None or reports(change.old) != reports(change.new)):
            self._note_sign_of_life(change.new.name).has_node = True
        elif change.old and change.new is None:
            self._note_sign_of_life(change.old.name).has_node = False
            self._forget_if_gone(change.old.name)
        if change.new:
            self._nodes[change.new.name].unreachable = ready_status(change.new) == "Unknown"

    def agent_changed(self, change: Change[NodePod]) -> None:
        old, new = change.old, change.new
        for pod, count in ((old, -1), (new, 1)):
            if pod and pod.status.unready:
                history = self._nodes[pod.spec.node_name]
                history.unready_agents += count
                history.ready_since = self._clock.monotonic()
                self._forget_if_gone(pod.spec.node_name)
        if new and new.is_working and not (old and old.is_working):
            self._note_sign_of_life(new.spec.node_name)
        elif old and old.is_working and (new is None or new.deleting):
            name = old.spec.node_name
            if name in self._nodes and self._has_expired(name):
                self._nodes[name].lost_agents = (old,)

    def _has_expired(self, name: str) -> bool:
        """A Lease may have expired before this process began, and an upgrade rolls the agents at once."""
        history = self._nodes[name]
        return self.of(name).expired or (history.unreachable and not history.seen_changing)

    def _since(self) -> float:
        since = self._watched_since()
        return self._clock.monotonic() if since is None else since

    def _note_sign_of_life(self, name: str) -> _History:
        history = self._nodes[name]
        history.sign_of_life, history.lost_agents = self._clock.monotonic(), ()
        return history

    def _forget_if_gone(self, name: str) -> None:
        history = self._nodes[name]
        if not (history.has_node or history.lease_seconds or history.unready_agents):
            del self._nodes[name]


def _longest_gap(history: _History) -> float:
    """A kubelet renews four times in the Lease's duration. A node that misses a renewal may have been cut off."""
    return history.lease_seconds / 2


@dataclass(frozen=True)
class _FirstSeen:
    """A remediation as it was when it first reached a state, and the monotonic time of that."""

    remediation: SelfNodeRemediation
    at: float


class Milestones:
    """Follows the remediations and Nodes, to time each reboot request and each fencing."""

    def __init__(self, clock: Clock) -> None:
        self._clock = clock
        self._requests: dict[Key, _FirstSeen] = {}
        self._fencings: dict[Key, _FirstSeen] = {}
        self._out_of_service: dict[str, float] = {}

    def request_age(self, remediation: SelfNodeRemediation) -> float:
        """Seconds since the request, plus any by which someone has advanced the stored deadline. Raises ValueError."""
        first = self._requests.get(remediation.key)
        if first is None or not _is_same_request(first.remediation, remediation):
            return 0
        old, new = (each.status.time_assumed_rebooted for each in (first.remediation, remediation))
        vouched = (parse_time(old) - parse_time(new)).total_seconds() if old and new else 0
        return self._clock.monotonic() - first.at + max(0, vouched)

    def fenced_for(self, node: Node, remediations: Iterable[Key]) -> float:
        """For how long the node has been out of service, or been released by force by one of its remediations."""
        now = self._clock.monotonic()
        fencings = (self._fencings[key] for key in remediations if key in self._fencings)
        times = [each.at for each in fencings if not has_restarted(each.remediation, node)]
        return now - min([self._out_of_service.get(node.name, now), *times])

    def remediation_changed(self, change: Change[SelfNodeRemediation]) -> None:
        if (new := change.new) is None:
            if change.old:
                self._requests.pop(change.old.key, None)
                self._fencings.pop(change.old.key, None)
            return
        sighting = _FirstSeen(new, self._clock.monotonic())
        if new.status.phase != Phase.PRE_REBOOT_COMPLETED:
            self._requests.pop(new.key, None)
        elif new.key not in self._requests or not _is_same_request(self._requests[new.key].remediation, new):
            self._requests[new.key] = sighting
        ground = noted_ground(new)
        if ground is not Ground.REBOOTED and (ground or new.status.phase == Phase.FENCING_COMPLETED):
            self._fencings.setdefault(new.key, sighting)
        else:
            self._fencings.pop(new.key, None)

    def node_changed(self, change: Change[Node]) -> None:
        if change.new and find_taint(change.new, OUT_OF_SERVICE):
            self._out_of_service.setdefault(change.new.name, self._clock.monotonic())
        elif node := change.new or change.old:
            self._out_of_service.pop(node.name, None)


def _is_same_request(one: SelfNodeRemediation, other: SelfNodeRemediation) -> bool:
    same = one.metadata.uid == other.metadata.uid and one.status.phase == other.status.phase
    return same and boots_to_end(one) == boots_to_end(other)
