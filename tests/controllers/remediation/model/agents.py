"""When a node that has lost the API server triggers its reboot. The request comes at 0, with default settings."""

import math
from functools import cache

from controllers.remediation.agent.decide import Answer
from controllers.remediation.peers import batches
from informers.client.errors import Unauthorized
from tests.controllers.remediation.agent.outage import Outage
from tests.controllers.remediation.model.partitions import LATE

HORIZON = 600
_CYCLE, _BATCH = 20, 12


def _answer(says, at):
    if says == "nothing":
        return None
    if says == "error" or (says == "late" and at >= LATE):
        return Answer.API_ERROR
    return Answer.UNHEALTHY if at >= 0 else Answer.HEALTHY


@cache
def ours(control_plane, heard, cut_at, *, refused=False):
    """The real check and the real verdict."""
    workers, kin = heard if control_plane else (heard[0], ())
    peers = {f"w{number}": peer for number, peer in enumerate(workers)}
    peers |= {f"c{number}": peer for number, peer in enumerate(kin)}
    listed = [name for name, (_, is_listed) in peers.items() if is_listed]
    outage = Outage(workers, kin if control_plane else None, listed=listed)
    start = cut_at + 15  # The last good check has just ended.
    outage.answer = lambda name: _answer(peers[name][0], start + outage.clock.monotonic())
    if refused:
        outage.failure = Unauthorized("refused", 401)
    # After the last change in the answers, one cycle is like the next.
    verdicts = outage.run(max(LATE - start, 0) + 120)
    return next((start + at for at, _, healthy in verdicts if not healthy), math.inf)


@cache
def older(control_plane, heard, cut_at, *, refused=False):
    """The rules of upstream's agent, which ours had in the last release, with peers asked in the worst order."""
    workers, kin = ([says for says, _ in kind] for kind in heard)
    at, errors = cut_at, 0
    while at < HORIZON:
        at, errors = at + _CYCLE, errors + 1
        answers = [_answer(says, at) for says in workers]
        of_kin = [_answer(says, at) for says in kin if control_plane]
        if Answer.UNHEALTHY in of_kin:
            return at + _BATCH
        if errors < 3 or not (workers or control_plane):
            continue
        at += len(batches(len(workers))) * _BATCH
        if Answer.HEALTHY in answers:
            errors = 0
        elif Answer.API_ERROR not in answers and (Answer.UNHEALTHY in answers or not any(of_kin)):
            return at
    return math.inf
