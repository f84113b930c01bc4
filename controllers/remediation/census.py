"""How many peers a node's agent may have to ask."""

from __future__ import annotations

from api.machinery.model import R
from controllers.remediation.occupants import Occupant
from controllers.remediation.rounds import is_worker
from informers import Change
from manager import Cache


class Census:
    """Follows the caches, so that a pass costs the same on a cluster of any size."""

    def __init__(self, nodes: Cache[R], agents: Cache[Occupant]) -> None:
        self._workers = nodes.index("worker", lambda node: [node.name] * is_worker(node.metadata.labels))
        self.agents = agents.index("node", lambda pod: [pod.spec.node_name])
        self._workers_with_agents: set[str] = set()
        nodes.on_change(self._node_changed)
        agents.on_change(self._agent_changed)

    @property
    def workers(self) -> int:
        return len(self._workers.values())

    def peers_of(self, node: str) -> int:
        """The other workers that have an agent."""
        return len(self._workers_with_agents) - (node in self._workers_with_agents)

    def _node_changed(self, change: Change[R]) -> None:
        for node in filter(None, (change.old, change.new)):
            self._recount(node.name)

    def _agent_changed(self, change: Change[Occupant]) -> None:
        for pod in filter(None, (change.old, change.new)):
            self._recount(pod.spec.node_name)

    def _recount(self, node: str) -> None:
        if self._workers.keys(node) and self.agents.keys(node):
            self._workers_with_agents.add(node)
        else:
            self._workers_with_agents.discard(node)
