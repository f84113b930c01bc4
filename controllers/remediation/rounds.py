"""How agents go round their peers. The manager's safe time counts on the slowest of them, which is upstream's."""

from __future__ import annotations

from collections.abc import Mapping
from datetime import timedelta

from controllers.remediation.names import CONTROL_PLANE_LABELS, WORKER_LABEL

ISOLATED_AFTER = timedelta(seconds=30)
"""How long a node goes on asking its peers before it takes itself for cut off."""

DIAGNOSTICS_SECONDS = 5
"""How long a control-plane node may spend on testing itself after a round."""

_SMALLEST_BATCH = 3
_ANSWER_MARGIN = timedelta(seconds=2)


def is_control_plane(labels: Mapping[str, str]) -> bool:
    return any(label in labels for label in CONTROL_PLANE_LABELS)


def is_worker(labels: Mapping[str, str]) -> bool:
    """A node can be both. One without role labels is a worker, as on most clusters outside OpenShift."""
    return WORKER_LABEL in labels or not is_control_plane(labels)


def batches(peers: int) -> list[slice]:
    """The parts of that many peers that upstream's agent asks together: a few first, then a tenth of the rest each."""
    size = max(_SMALLEST_BATCH, (peers - _SMALLEST_BATCH) // 10)
    later = (slice(start, start + size) for start in range(_SMALLEST_BATCH, peers, size))
    return [slice(0, _SMALLEST_BATCH), *later] if peers else []


def effective_request_timeout(*, peer_request: timedelta, api_server: timedelta) -> timedelta:
    """A peer must have time to give up on the API server and say so, or an outage would look like isolation."""
    return max(peer_request, api_server + _ANSWER_MARGIN)
