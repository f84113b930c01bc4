"""The input and the output of the decision: what is `Observed` of a remediation, and the `Step` that follows."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import datetime, timedelta

from api import ObjectMeta, Resource
from api.remediation import RemediationStatus, SelfNodeRemediation, SelfNodeRemediationConfig
from api.scheduling import Node
from controllers.remediation.fencing.pods import NodePod, is_agent
from controllers.remediation.target import NoNodeRef


@dataclass(frozen=True, kw_only=True)
class Heartbeat:
    """One node's signs of life. Durations are in seconds, and count only the time of an unbroken watch."""

    has_lease: bool = False
    renewing: bool = False
    """Its Lease was seen to change, less than the Lease's duration ago."""
    silence: float = 0
    """The time since its Lease changed, or its kubelet or its agent reported anything that a release depends on."""
    expired: bool = False
    """The silence has lasted for the Lease's duration."""
    lost_agents: tuple[NodePod, ...] = ()
    """Its agents' Pods that were deleted after its Lease had expired, as they were then. The kubelet has not heard."""


@dataclass(frozen=True, kw_only=True)
class Neighbour:
    """A node as a possible peer of the one under remediation. Durations are as in `Heartbeat`."""

    worker: bool
    control_plane: bool
    has_agent: bool
    in_touch: float
    """For how long it has renewed its Lease without a gap, with no unready agent."""
    since_renewal: float
    fenced: float = 0
    """For how long it has been known to be fenced, with no sign of life."""


@dataclass(frozen=True, kw_only=True)
class Observed:
    """Everything that the decision about one remediation depends on."""

    now: datetime
    namespace: str
    """The namespace of the agents and their config."""
    remediation: SelfNodeRemediation
    config: SelfNodeRemediationConfig | None
    target: str | NoNodeRef | None
    """The node that the remediation names now. None if its Machine is gone."""
    node: Node | None
    """The Node that the remediation has fenced, or else its target."""
    workers: int = 0
    peers: int = 0
    """The number of other workers that have an agent."""
    pods: tuple[NodePod, ...] = ()
    attachments: int = 0
    heartbeat: Heartbeat = field(default_factory=Heartbeat)
    live: bool = False
    """The node is Ready, or renews its Lease."""
    request_age: float = 0
    """For how many seconds, on our monotonic clock, the reboot request has stood unchanged."""
    neighbours: Mapping[str, Neighbour] = field(default_factory=dict)
    """All nodes that have had a kubelet. It is filled in only when the node has been silent for a while."""
    why_wait: str = ""
    """Why the node must wait for other nodes' reboots, or "" if it need not."""
    siblings: tuple[SelfNodeRemediation, ...] = ()
    """The node's other remediations."""
    kubernetes: tuple[int, int] = (0, 0)

    @property
    def agents(self) -> list[NodePod]:
        """The node's agent Pods. Once its reboot is requested, this includes those deleted while it was cut off."""
        lost = self.heartbeat.lost_agents if self.remediation.status.phase else ()
        return [*(pod for pod in self.pods if is_agent(pod, self.namespace)), *lost]


@dataclass(frozen=True)
class Notice:
    """An Event to record."""

    about: Resource
    reason: str
    message: str
    warning: bool = False


@dataclass(frozen=True, kw_only=True)
class Step:
    """The writes of one reconcile, in the order in which they are made.

    The process may die after any one, so each must leave a safe state. Every write causes another reconcile.
    """

    node: Node | None = None
    delete: tuple[NodePod, ...] = ()
    gracefully: bool = False
    """The Pods get their grace period, and their kubelet ends them. Otherwise they are force-deleted."""
    metadata: ObjectMeta | None = None
    status: RemediationStatus | None = None
    notices: tuple[Notice, ...] = ()
    requeue: timedelta | None = None
    """When to reconcile again, for changes that no watch reports."""
    halted: bool = False
    """The remediation is finished, or cannot go on for now. If it is being deleted, recovery replaces this step."""
    takes_slot: bool = False
    """The step leads to the reboot of a live node, and only so many of those may reboot at a time."""
    terminal: bool = False
    """The status reports an error that trying again cannot cure."""


def ready_status(node: Node) -> str | None:
    return next((condition.status for condition in node.status.conditions if condition.type == "Ready"), None)


def has_had_kubelet(node: Node, heartbeat: Heartbeat) -> bool:
    return heartbeat.has_lease or ready_status(node) is not None
