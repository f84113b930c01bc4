"""Whether a node that cannot reach the API server must reboot."""

from __future__ import annotations

from dataclasses import dataclass
from enum import Enum, IntEnum, auto

from controllers.remediation.rounds import ISOLATED_AFTER


class Answer(IntEnum):
    """What a peer says of this node, with its number on the wire."""

    HEALTHY = 1
    UNHEALTHY = 2
    API_ERROR = 3


class Row(IntEnum):
    """The situations, in the order in which they are tried. Logs and the manual give these numbers."""

    CONTROL_PLANE_PEER_SAYS_UNHEALTHY = 0
    UNDER_THRESHOLD = 1
    TOO_FEW_PEERS = 2
    NO_PEERS = 3
    PEER_SAYS_HEALTHY = 4
    PEER_SAYS_UNHEALTHY = 5
    API_SERVER_DOWN = 6
    ISOLATED = 7
    RECENTLY_ANSWERED = 8


@dataclass(frozen=True)
class Verdict:
    row: Row
    healthy: bool


class Missing(Enum):
    """What must be found out before there can be a verdict."""

    NEXT_BATCH = auto()
    CONTROL_PLANE_ANSWER = auto()
    DIAGNOSTICS = auto()


@dataclass(frozen=True, kw_only=True)
class Evidence:
    """What is known after a failed check. None is "not found out yet"."""

    control_plane: bool
    errors: int
    """Failed checks in a row."""
    threshold: int
    min_peers: int
    workers: int
    """Worker peers."""
    witnesses: int
    """Those of them whose ApiError counts."""
    answers: tuple[Answer, ...] = ()
    """Of the batches so far, without those that do not count."""
    all_asked: bool = False
    silence: float = 0
    """Seconds since a worker peer last gave an answer that counts."""
    denounced: bool = False
    """A control-plane peer has answered Unhealthy."""
    control_plane_answered: bool | None = None
    diagnostics_pass: bool | None = None


def decide(evidence: Evidence) -> Verdict | Missing:
    row = _situation(evidence)
    if row is None:
        return Missing.NEXT_BATCH
    if row in (Row.CONTROL_PLANE_PEER_SAYS_UNHEALTHY, Row.PEER_SAYS_UNHEALTHY):
        return Verdict(row, healthy=False)
    alone = row in (Row.NO_PEERS, Row.ISOLATED)
    if not evidence.control_plane:
        return Verdict(row, healthy=not alone)

    # A control-plane node may itself be why the API server is gone, and its own kind can vouch for it.
    conditions: dict[Missing, bool | None] = {}
    if row in (Row.TOO_FEW_PEERS, Row.API_SERVER_DOWN):
        conditions[Missing.DIAGNOSTICS] = evidence.diagnostics_pass
    if row is Row.TOO_FEW_PEERS or alone:
        conditions[Missing.CONTROL_PLANE_ANSWER] = evidence.control_plane_answered
    if False in conditions.values():
        return Verdict(row, healthy=False)
    return next((missing for missing, met in conditions.items() if met is None), Verdict(row, healthy=True))


def _situation(evidence: Evidence) -> Row | None:
    if evidence.control_plane and evidence.denounced:
        return Row.CONTROL_PLANE_PEER_SAYS_UNHEALTHY
    if evidence.errors < evidence.threshold:
        return Row.UNDER_THRESHOLD
    if evidence.workers < evidence.min_peers:
        return Row.TOO_FEW_PEERS
    if not evidence.workers:
        return Row.NO_PEERS
    if Answer.HEALTHY in evidence.answers:
        return Row.PEER_SAYS_HEALTHY
    if Answer.UNHEALTHY in evidence.answers:
        return Row.PEER_SAYS_UNHEALTHY
    if evidence.answers.count(Answer.API_ERROR) > evidence.witnesses // 2:
        return Row.API_SERVER_DOWN
    if not evidence.all_asked:
        return None
    return Row.ISOLATED if evidence.silence > ISOLATED_AFTER.total_seconds() else Row.RECENTLY_ANSWERED
