"""Without the API server: noticing that it is gone, and gathering the evidence for a verdict."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import Protocol

import anyio
import structlog
from anyio.abc import TaskGroup

from controllers.remediation.agent.peers import Peer, Peers
from controllers.remediation.agent.settings import AgentSettings
from controllers.remediation.agent.verdict import Answer, Evidence, Missing, Row, Verdict, decide
from controllers.remediation.rounds import batches
from informers import ApiError, Clock
from informers.transport import Request, Transport

log = structlog.get_logger()

_MOST_BATCHES = 11


async def api_failure(transport: Transport, timeout: float) -> str:
    """Why the API server is not ready, or "" if it is. `transport` must serve nothing else.

    Each check makes a new connection: an old one may be dead while the server lives, or live while no new one can.
    """
    request = Request(method="GET", path="/readyz?exclude=shutdown", timeout=timeout, once=True)
    try:
        with anyio.move_on_after(timeout):
            async with transport.open(request) as response:
                return "" if response.status == 200 else f"HTTP {response.status}"
        return f"no reply within {timeout:g} s"
    except ApiError as error:
        return str(error)
    finally:
        await transport.drop_idle_connections()


def in_batches(peers: Sequence[Peer]) -> list[Sequence[Peer]]:
    """Never more batches than the manager has allowed for.

    The cluster may have grown since we were cut off, and fewer peers can need more: 43 make 11, but 42 make 14.
    With all batches past the eleventh joined to it, no number needs more than a larger one is allowed.
    """
    parts = batches(len(peers))
    if len(parts) > _MOST_BATCHES:
        parts[_MOST_BATCHES - 1 :] = [slice(parts[_MOST_BATCHES - 1].start, None)]
    return [peers[part] for part in parts]


class Surroundings(Protocol):
    """What a check can find out, and whom it tells. No method raises."""

    def is_control_plane(self) -> bool: ...
    def peers(self) -> Peers: ...
    async def api_failure(self) -> str: ...
    async def ask(self, address: str) -> Answer | None: ...
    async def diagnostics_pass(self) -> bool: ...
    def conclude(self, verdict: Verdict) -> None: ...


@dataclass
class _Poll:
    """What the control-plane peers have said so far."""

    answered: bool = False
    denounced: bool = False
    settled: anyio.Event = field(default_factory=anyio.Event)
    """One has answered, or none will."""


class ApiCheck:
    def __init__(self, around: Surroundings, settings: AgentSettings, clock: Clock) -> None:
        self._around, self._settings, self._clock = around, settings, clock
        self._errors = 0
        self._last_answer = clock.monotonic()

    async def run(self) -> None:
        async with anyio.create_task_group() as polls:
            while True:
                if failure := await self._around.api_failure():
                    self._errors += 1
                    log.warning("the API server check failed", error=failure, errors=self._errors)
                    verdict = await self._judge(polls)
                    if verdict.row is Row.PEER_SAYS_HEALTHY:
                        self._errors = 0
                    self._around.conclude(verdict)
                else:
                    self._errors = 0
                await anyio.sleep(self._settings.api_check_interval.total_seconds())

    async def _judge(self, polls: TaskGroup) -> Verdict:
        peers = self._around.peers()
        evidence = Evidence(
            control_plane=self._around.is_control_plane(),
            errors=self._errors,
            threshold=self._settings.max_api_errors,
            min_peers=self._settings.min_peers,
            workers=len(peers.workers),
            witnesses=sum(peer.witness for peer in peers.workers),
        )
        own_kind = peers.control_plane if evidence.control_plane else ()
        poll, waiting = self._start_poll(polls, own_kind), in_batches(peers.workers)
        several = len(waiting) > 1
        while True:
            match decide(replace(evidence, denounced=poll.denounced)):
                case Verdict() as verdict:
                    return verdict
                case Missing.NEXT_BATCH:
                    if several and len(waiting) == 1 and not poll.denounced:
                        # The first poll is a whole round old. We may have been cut off since it was answered.
                        poll = self._start_poll(polls, own_kind)
                    answers = evidence.answers + await self._ask_workers(waiting.pop(0))
                    silence = self._clock.monotonic() - self._last_answer
                    evidence = replace(evidence, answers=answers, all_asked=not waiting, silence=silence)
                case Missing.DIAGNOSTICS:
                    evidence = replace(evidence, diagnostics_pass=await self._around.diagnostics_pass())
                case Missing.CONTROL_PLANE_ANSWER:
                    await poll.settled.wait()
                    evidence = replace(evidence, control_plane_answered=poll.answered)

    async def _ask_workers(self, batch: Sequence[Peer]) -> tuple[Answer, ...]:
        answers: list[Answer] = []

        def heard(answer: Answer) -> None:
            answers.append(answer)
            self._last_answer = self._clock.monotonic()

        await self._ask(batch, heard)
        return tuple(answers)

    def _start_poll(self, polls: TaskGroup, peers: Sequence[Peer]) -> _Poll:
        """It may outlive the cycle: the safe time has no room for a cycle that waits for it needlessly."""
        poll = _Poll()
        polls.start_soon(self._poll_control_plane, peers, poll)
        return poll

    async def _poll_control_plane(self, peers: Sequence[Peer], poll: _Poll) -> None:
        def heard(answer: Answer) -> None:
            poll.answered = True
            poll.settled.set()
            if answer is Answer.UNHEALTHY and not poll.denounced:
                poll.denounced = True
                self._around.conclude(Verdict(Row.CONTROL_PLANE_PEER_SAYS_UNHEALTHY, healthy=False))

        await self._ask(peers, heard)
        poll.settled.set()

    async def _ask(self, peers: Sequence[Peer], heard: Callable[[Answer], None]) -> None:
        """Asks all at once, and passes on each answer that counts as it comes."""

        async def ask(peer: Peer) -> None:
            answer = await self._around.ask(peer.address)
            if answer is not None and (peer.witness or answer is not Answer.API_ERROR):
                heard(answer)

        async with anyio.create_task_group() as questions:
            for peer in peers:
                questions.start_soon(ask, peer)
