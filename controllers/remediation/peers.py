"""The rules about peers that the manager and the agents share, so that they agree on when a node fences itself."""

from __future__ import annotations

from collections.abc import Mapping, Set
from datetime import timedelta

import msgspec

from api import Model, Resource
from controllers.remediation.names import CONTROL_PLANE_LABELS, PEERS_ANNOTATION, WORKER_LABEL


class Quorum(Model):
    """The peers that an agent relies on in an outage. It lists them on its Node, so they are its *listed* peers."""

    boot_id: str = msgspec.field(name="bootID")
    min_peers: int = 1
    workers: tuple[str, ...] = ()
    control_plane: tuple[str, ...] = ()
    """Only the agent of a control-plane node lists these."""

    @property
    def has_enough_workers(self) -> bool:
        return len(self.workers) >= max(self.min_peers, 1)

    @property
    def can_fence(self) -> bool:
        """With too few peers, isolation cannot be told from an outage of the API server, and the node stays up."""
        return self.has_enough_workers or bool(self.control_plane)

    def is_majority(self, cut_off: Set[str]) -> bool:
        """Whether the node and these peers are more than half of the node and its listed workers."""
        return bool(self.workers) and 2 * (1 + len(cut_off & set(self.workers))) > 1 + len(self.workers)

    def must_fence(self, cut_off: Set[str]) -> bool:
        """Whether a node without the API server must reset, if only these peers answer that they have lost it too."""
        return self.can_fence and not self.is_majority(cut_off) and cut_off.isdisjoint(self.control_plane)

    def encode(self) -> str:
        return msgspec.json.encode(self).decode()


def published_quorum(node: Resource) -> Quorum | None:
    """The list on the Node. None if there is none, or if it is undecodable."""
    try:
        return msgspec.json.decode(node.metadata.annotations.get(PEERS_ANNOTATION, ""), type=Quorum)
    except (msgspec.DecodeError, RecursionError):
        return None


ISOLATED_AFTER = timedelta(seconds=30)
"""How long a node goes on asking its peers before it concludes that it is cut off."""

DIAGNOSTICS_SECONDS = 5
"""How long a control-plane node may spend on testing itself after a round of questions to its peers."""

_SMALLEST_BATCH = 3
_ANSWER_MARGIN = timedelta(seconds=2)


def is_control_plane(labels: Mapping[str, str]) -> bool:
    return any(label in labels for label in CONTROL_PLANE_LABELS)


def is_worker(labels: Mapping[str, str]) -> bool:
    """A node can be both. One without role labels is a worker, as on most clusters outside OpenShift."""
    return WORKER_LABEL in labels or not is_control_plane(labels)


def batches(peers: int) -> list[slice]:
    """The groups in which upstream's agent asks its peers: a few first, then a tenth of the rest at a time.

    The manager's safe time allows for these, because upstream's agent is the slowest.
    """
    size = max(_SMALLEST_BATCH, (peers - _SMALLEST_BATCH) // 10)
    later = (slice(start, start + size) for start in range(_SMALLEST_BATCH, peers, size))
    return [slice(0, _SMALLEST_BATCH), *later] if peers else []


def effective_request_timeout(*, peer_request: timedelta, api_server: timedelta) -> timedelta:
    """A peer must have time to give up on the API server and say so, or an outage would look like isolation."""
    return max(peer_request, api_server + _ANSWER_MARGIN)
