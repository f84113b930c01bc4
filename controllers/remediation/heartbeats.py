"""When each node last gave a sign of life, on this process's monotonic clock. No other machine's clock is read."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass

from api.core import Lease
from api.scheduling import Node
from controllers.remediation.names import PEERS_ANNOTATION, REBOOT_CAPABLE_ANNOTATION, WATCHDOG_TIMEOUT_ANNOTATION
from controllers.remediation.occupants import Occupant
from controllers.remediation.rounds import is_control_plane, is_worker
from informers import Change, Clock

_DEFAULT_LEASE_SECONDS = 40


@dataclass(frozen=True, kw_only=True)
class Heartbeat:
    """What is known of one node. Durations are seconds, and count only the time of an unbroken watch."""

    has_lease: bool = False
    renewing: bool = False
    """Its Lease was seen to change, less than the Lease's duration ago."""
    silence: float = 0
    """Since its Lease last changed, or its kubelet or its agent reported anything that a release depends on."""
    expired: bool = False
    """The silence has lasted for the Lease's duration."""
    lost_agents: tuple[Occupant, ...] = ()
    """Its agents' Pods that were deleted after its Lease had expired, as they were then. The kubelet has not heard."""


@dataclass(frozen=True, kw_only=True)
class Neighbour:
    """A node as a possible peer of the one under remediation. Durations are as in `Heartbeat`."""

    worker: bool
    control_plane: bool
    has_agent: bool
    in_touch: float
    """For how long it has renewed its Lease without missing a turn, with no unready agent."""
    since_renewal: float
    fenced: float = 0
    """For how long it has been known to be fenced, with no sign of life."""


@dataclass(slots=True)
class _History:
    has_node: bool = False
    unreachable: bool = False
    """Kubernetes has set Ready to Unknown."""
    sign_of_life: float = -math.inf
    lease_seconds: float = 0
    """0 without a Lease."""
    renewed: float = -math.inf
    """When the Lease last changed, or was first listed."""
    renewing_since: float = math.inf
    seen_changing: bool = False
    seen_updated: bool = False
    unready_agents: int = 0
    ready_since: float = -math.inf
    lost_agents: tuple[Occupant, ...] = ()


def reports(node: Node) -> tuple[str | None, ...]:
    """What a node says of itself. A change shows that something on it is running, whatever its Lease does."""
    promises = (REBOOT_CAPABLE_ANNOTATION, WATCHDOG_TIMEOUT_ANNOTATION, PEERS_ANNOTATION)
    return node.metadata.uid, node.status.node_info.boot_id, *map(node.metadata.annotations.get, promises)


def ready_status(node: Node) -> str | None:
    return next((condition.status for condition in node.status.conditions if condition.type == "Ready"), None)


def has_had_kubelet(node: Node, heartbeat: Heartbeat) -> bool:
    return heartbeat.has_lease or ready_status(node) is not None


class Heartbeats:
    """Follows the changes of three caches, on a standby too. `watched_since` is None during a break in any of them."""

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
        """Ready, or renewing its Lease. Until a renewal is seen, a new Lease counts unless Kubernetes has given up."""
        history, ready = self._nodes.get(node.name) or _History(), ready_status(node)
        fresh = self._clock.monotonic() - history.renewed < history.lease_seconds
        return ready == "True" or (fresh and (history.seen_updated or ready != "Unknown"))

    def lease_changed(self, change: Change[Lease]) -> None:
        if not (lease := change.new or change.old) or (change.is_sync and change.old):
            return
        history = self._stir(lease.name)
        if change.new is None:
            history.lease_seconds = 0
            self._tidy(lease.name)
            return
        if history.sign_of_life - history.renewed > _longest_gap(history):
            history.renewing_since = history.sign_of_life
        history.renewed = history.sign_of_life
        history.lease_seconds = lease.spec.lease_duration_seconds or _DEFAULT_LEASE_SECONDS
        history.seen_changing, history.seen_updated = not change.is_sync, change.old is not None

    def node_changed(self, change: Change[Node]) -> None:
        if change.new and (change.old is None or reports(change.old) != reports(change.new)):
            self._stir(change.new.name).has_node = True
        elif change.old and change.new is None:
            self._stir(change.old.name).has_node = False
            self._tidy(change.old.name)
        if change.new:
            self._nodes[change.new.name].unreachable = ready_status(change.new) == "Unknown"

    def agent_changed(self, change: Change[Occupant]) -> None:
        old, new = change.old, change.new
        for pod, count in ((old, -1), (new, 1)):
            if pod and pod.status.unready:
                history = self._nodes[pod.spec.node_name]
                history.unready_agents += count
                history.ready_since = self._clock.monotonic()
                self._tidy(pod.spec.node_name)
        if new and new.is_working and not (old and old.is_working):
            self._stir(new.spec.node_name)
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

    def _stir(self, name: str) -> _History:
        history = self._nodes[name]
        history.sign_of_life, history.lost_agents = self._clock.monotonic(), ()
        return history

    def _tidy(self, name: str) -> None:
        history = self._nodes[name]
        if not (history.has_node or history.lease_seconds or history.unready_agents):
            del self._nodes[name]


def _longest_gap(history: _History) -> float:
    """A kubelet renews four times in the Lease's duration. A node that misses a turn may have been cut off."""
    return history.lease_seconds / 2
