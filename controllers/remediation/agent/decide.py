"""Decides whether a node that cannot reach the API server must reboot. It is pure."""

from __future__ import annotations

from collections.abc import Collection, Mapping
from dataclasses import dataclass
from enum import Enum, IntEnum, auto

from controllers.remediation.peers import Quorum


class Answer(IntEnum):
    """What a peer says of this node, with its number on the wire."""

    HEALTHY = 1
    UNHEALTHY = 2
    API_ERROR = 3


class Situation(IntEnum):
    """What a node without the API server finds. Logs and the manual give these numbers as the `row`."""

    CONTROL_PLANE_PEER_SAYS_UNHEALTHY = 0
    UNDER_THRESHOLD = 1
    TOO_FEW_PEERS = 2
    CREDENTIALS_REFUSED = 3
    PEER_SAYS_HEALTHY = 4
    PEER_SAYS_UNHEALTHY = 5
    API_SERVER_DOWN = 6
    ISOLATED = 7
    CONTROL_PLANE_PEER_ANSWERS = 8


@dataclass(frozen=True)
class Verdict:
    """The situation that was found, and whether the node may stay up."""

    row: Situation
    healthy: bool


class Missing(Enum):
    """What must be found out before there can be a verdict."""

    ANOTHER_ROUND = auto()
    DIAGNOSTICS = auto()


@dataclass(frozen=True, kw_only=True)
class Evidence:
    """What is known after a round of questions."""

    control_plane: bool
    quorums: Collection[Quorum]
    """The peer list on the Node, and later ones whose writes may have succeeded. The manager may go by any."""
    answers: Mapping[str, Answer]
    """Each peer's answer in this round alone: a peer that answered ApiError earlier may have recovered."""
    reported_unhealthy: bool = False
    """A control-plane peer has answered Unhealthy."""
    refused: bool = False
    """The API server answered the check with 401 or 403."""
    out_of_time: bool = False
    diagnostics_pass: bool | None = None


def decide(evidence: Evidence) -> Verdict | Missing:
    if evidence.reported_unhealthy:
        return Verdict(Situation.CONTROL_PLANE_PEER_SAYS_UNHEALTHY, healthy=False)
    if Answer.HEALTHY in evidence.answers.values():
        return Verdict(Situation.PEER_SAYS_HEALTHY, healthy=True)
    if Answer.UNHEALTHY in evidence.answers.values():
        return Verdict(Situation.PEER_SAYS_UNHEALTHY, healthy=False)
    if evidence.refused:
        return Verdict(Situation.CREDENTIALS_REFUSED, healthy=True)
    cut_off = evidence.answers.keys()  # Only ApiError answers are left.
    quorums = [quorum for quorum in evidence.quorums if quorum.can_fence]
    if not quorums:
        return Verdict(Situation.TOO_FEW_PEERS, healthy=True)
    if any(quorum.must_fence(cut_off) for quorum in quorums):
        return Verdict(Situation.ISOLATED, healthy=False) if evidence.out_of_time else Missing.ANOTHER_ROUND
    majority = all(quorum.is_majority(cut_off) for quorum in quorums)
    row = Situation.API_SERVER_DOWN if majority else Situation.CONTROL_PLANE_PEER_ANSWERS
    # A control-plane node may itself be why the API server is gone, unless its workers' silence points elsewhere.
    if evidence.control_plane and (majority or not any(quorum.has_enough_workers for quorum in quorums)):
        return Missing.DIAGNOSTICS if evidence.diagnostics_pass is None else Verdict(row, evidence.diagnostics_pass)
    return Verdict(row, healthy=True)
