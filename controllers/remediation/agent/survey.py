"""In good times: finding out which peers answer, because only their silence will mean anything in an outage."""

from __future__ import annotations

from collections.abc import Awaitable, Callable, Iterable

from controllers.remediation.agent.check import ask_all
from controllers.remediation.agent.peers import Peer, Peers
from controllers.remediation.agent.verdict import Answer

_MOST_MISSES = 2


class Survey:
    """Every question costs the peer a request to the API server, so listed peers are asked one at a time."""

    def __init__(self, ask: Callable[[str], Awaitable[Answer | None]]) -> None:
        self._ask = ask
        self._misses: dict[Peer, int] = {}
        """For each peer that counts, the questions in a row that it has missed. The longest unasked comes first."""

    def answering(self, peers: Iterable[Peer]) -> tuple[str, ...]:
        return tuple(sorted(peer.name for peer in peers if peer in self._misses))

    async def take(self, peers: Peers) -> None:
        """Asks those that do not count yet, those that have just missed a question, and one more in turn."""
        candidates = {peer for peer in peers.workers + peers.control_plane if peer.witness}
        self._misses = {peer: misses for peer, misses in self._misses.items() if peer in candidates}
        steady = [peer for peer, misses in self._misses.items() if not misses]
        await self._question(candidates - set(steady[1:]))
        if steady and self._misses[steady[0]]:  # Whatever blocks this peer may block them all.
            await self._question(set(steady[1:]))

    async def _question(self, peers: set[Peer]) -> None:
        answers = await ask_all(self._ask, peers)
        for peer in peers:
            misses = self._misses.pop(peer, _MOST_MISSES) + 1
            if peer.name in answers:
                self._misses[peer] = 0
            elif misses < _MOST_MISSES:
                self._misses[peer] = misses
