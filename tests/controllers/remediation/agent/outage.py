"""The real check and verdict, on virtual time, among peers that give set answers."""

import math

import anyio

from controllers.remediation.agent.check import ApiCheck
from controllers.remediation.agent.peers import Peer, Peers
from controllers.remediation.agent.settings import AgentSettings
from controllers.remediation.peers import Quorum
from informers import ApiError
from tests.support.virtual_time import FakeClock, on_virtual_time


class Outage:
    """The API server's checks time out unless `api_up`, and so does each question that has no answer.

    The peers are `w0`, `w1`, ... and `c0`, `c1`, .... All are listed, unless `listed` names some.
    """

    def __init__(self, workers=(), control_plane=None, *, listed=None, **settings):
        self.settings, self.clock = AgentSettings(**settings), FakeClock()
        self.answers = {f"w{number}": answer for number, answer in enumerate(workers)}
        self.answers |= {f"c{number}": answer for number, answer in enumerate(control_plane or ())}
        self.known = Peers(
            workers=tuple(Peer(name, name) for name in self.answers if name[0] == "w"),
            control_plane=tuple(Peer(name, name) for name in self.answers if name[0] == "c"),
        )
        listed = self.answers if listed is None else listed
        self.quorum = Quorum(
            boot_id="one",
            min_peers=self.settings.min_peers,
            workers=tuple(name for name in listed if name[0] == "w"),
            control_plane=tuple(name for name in listed if name[0] == "c"),
        )
        self.is_control_plane = lambda: control_plane is not None
        self.api_up, self.failure, self.well = lambda: False, ApiError("no reply"), True
        self.delay, self.diagnosing, self.cut_at = 0, 0, math.inf
        self.asked, self.verdicts = [], []

    def peers(self):
        return self.known

    def quorums(self):
        return [self.quorum]

    async def api_failure(self):
        if self.api_up():
            return None
        await anyio.sleep(self.settings.api_server_timeout.total_seconds())
        return self.failure

    def answer(self, name):
        return self.answers[name] if self.clock.monotonic() + self.delay < self.cut_at else None

    async def ask(self, address):
        self.asked.append((self.clock.monotonic(), address))
        answer = self.answer(address)
        patience = (self.settings.peer_dial_timeout + self.settings.answer_timeout).total_seconds()
        await anyio.sleep(self.delay if answer else patience)
        return answer

    async def diagnostics_pass(self):
        await anyio.sleep(self.diagnosing)
        return self.well

    def conclude(self, verdict):
        self.verdicts.append((self.clock.monotonic(), verdict.row, verdict.healthy))

    @on_virtual_time
    async def run(self, seconds):
        with anyio.move_on_after(seconds):
            await ApiCheck(self, self.settings).run()
        return self.verdicts
