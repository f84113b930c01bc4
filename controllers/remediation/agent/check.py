"""Notices that the API server is gone, and gathers from the peers the evidence for a verdict."""

from __future__ import annotations

import math
from collections.abc import Collection
from dataclasses import replace
from typing import Protocol

import anyio
import structlog

from api.remediation import SelfNodeRemediation
from controllers.remediation.agent.decide import Answer, Evidence, Missing, Situation, Verdict, decide
from controllers.remediation.agent.peers import Peers, ask_all
from controllers.remediation.agent.settings import AgentSettings
from controllers.remediation.peers import ISOLATED_AFTER, Quorum
from informers import ApiError, Forbidden, Scope, Unauthorized
from manager.program import Request, Transport, error_from

log = structlog.get_logger()

_PAUSE_BETWEEN_ROUNDS = 1


async def api_failure(transport: Transport, timeout: float) -> ApiError | None:
    """The error that would hide a reboot request from this node, or None. `transport` must serve nothing else.

    A server that is cut off from etcd may still call itself ready, so the check also reads the remediations.
    Each check makes a new connection: an old one may be dead while the server lives, or live while no new one can.
    """
    try:
        with anyio.move_on_after(timeout):
            for path in ("/readyz?exclude=shutdown", Scope(SelfNodeRemediation).path(limit=1)):
                async with transport.open(Request(method="GET", path=path, timeout=timeout, once=True)) as response:
                    if response.status != 200:
                        return error_from(b"", response.status)
                    await response.read()
            return None
        return ApiError(f"no reply within {timeout:g} s")
    except ApiError as error:
        return error
    finally:
        await transport.drop_idle_connections()


class CheckContext(Protocol):
    """What an `ApiCheck` can find out, and where it reports its verdicts. No method raises."""

    def is_control_plane(self) -> bool: ...
    def peers(self) -> Peers: ...
    def quorums(self) -> Collection[Quorum]: ...
    async def api_failure(self) -> ApiError | None: ...
    async def ask(self, address: str) -> Answer | None: ...
    async def diagnostics_pass(self) -> bool: ...
    def conclude(self, verdict: Verdict) -> None: ...


class ApiCheck:
    """Checks the API server at an interval, and asks the peers once too many checks in a row have failed."""

    def __init__(self, context: CheckContext, settings: AgentSettings) -> None:
        self._context, self._settings = context, settings
        self._errors = 0
        self._failure: ApiError | None = None

    @property
    def failing(self) -> bool:
        """Whether the last check failed."""
        return self._failure is not None

    async def run(self) -> None:
        async with anyio.create_task_group() as polls:
            while True:
                if failure := await self._check():
                    self._errors += 1
                    log.warning("the API server check failed", error=str(failure), errors=self._errors)
                    if self._errors < self._settings.max_api_errors:
                        # This runs in the background, because the safe time has no room for waiting on it.
                        polls.start_soon(self._poll_control_plane)
                        self._context.conclude(Verdict(Situation.UNDER_THRESHOLD, healthy=True))
                    elif verdict := await self._judge():
                        if verdict.row is Situation.PEER_SAYS_HEALTHY:
                            self._errors = 0
                        self._context.conclude(verdict)
                await anyio.sleep(self._settings.api_check_interval.total_seconds())

    async def _check(self) -> ApiError | None:
        self._failure = await self._context.api_failure()
        if not self.failing:
            self._errors = 0
        return self._failure

    async def _judge(self) -> Verdict | None:
        """Returns None if the API server comes back first. Only the first round may outlast ISOLATED_AFTER."""
        give_up = anyio.current_time() + ISOLATED_AFTER.total_seconds()
        evidence = await self._round(within=math.inf)
        while True:
            refused = isinstance(self._failure, Unauthorized | Forbidden)
            match decide(replace(evidence, refused=refused, out_of_time=anyio.current_time() >= give_up)):
                case Verdict() as verdict:
                    return verdict
                case Missing.DIAGNOSTICS:
                    evidence = replace(evidence, diagnostics_pass=await self._context.diagnostics_pass())
                case Missing.ANOTHER_ROUND:
                    await anyio.sleep_until(min(give_up, anyio.current_time() + _PAUSE_BETWEEN_ROUNDS))
                    async with anyio.create_task_group() as checks:
                        checks.start_soon(self._check_before, give_up)
                        evidence = await self._round(within=give_up - anyio.current_time())
                    if not self.failing:
                        return None

    async def _check_before(self, deadline: float) -> None:
        with anyio.CancelScope(deadline=deadline):
            await self._check()

    async def _round(self, *, within: float) -> Evidence:
        peers = self._context.peers()
        answers = await ask_all(self._context.ask, peers.workers + peers.control_plane, within=within)
        return Evidence(
            control_plane=self._context.is_control_plane(),
            quorums=self._context.quorums(),
            answers=answers,
            reported_unhealthy=any(answers.get(peer.name) is Answer.UNHEALTHY for peer in peers.control_plane),
        )

    async def _poll_control_plane(self) -> None:
        if Answer.UNHEALTHY in (await ask_all(self._context.ask, self._context.peers().control_plane)).values():
            self._context.conclude(Verdict(Situation.CONTROL_PLANE_PEER_SAYS_UNHEALTHY, healthy=False))
