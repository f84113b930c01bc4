"""Two plugins of one kind on a node compete for its devices. That is reported, and nothing is blocked."""

from __future__ import annotations

from collections import defaultdict

from api import Key, abridged
from api.deviceplugin import DevicePlugin
from controllers.deviceplugin.adapter import P
from informers import Change
from manager import Cache, Setup

_NODES_NAMED = 5


def _nodes(resource: DevicePlugin | None) -> tuple[str, ...]:
    return resource.status.node_names if resource and resource.status else ()


class Overlaps:
    """Warns of the nodes that two resources share."""

    def __init__(self, setup: Setup, resources: Cache[P]) -> None:
        self._events, self._enqueue = setup.events, setup.enqueue
        self._on_node = resources.index("node", _nodes)
        self._reported: dict[Key, dict[str, set[str]]] = {}
        resources.on_change(self._changed)

    def report(self, resource: DevicePlugin) -> None:
        """Warns once of each node that it shares with another resource, for as long as the two share any."""
        shared = defaultdict(set)
        for node in _nodes(resource):
            for other in self._on_node.keys(node) - {resource.key}:
                shared[other.name].add(node)
        reported = self._reported.get(resource.key, {})
        for name, nodes in shared.items():
            if new := nodes - reported.get(name, set()):
                message = f"{resource.api.kind} {name} also runs on {abridged(sorted(new), _NODES_NAMED)}"
                self._events.warning(resource, "NodeOverlap", f"{message}, and the two compete for the devices there.")
        self._reported[resource.key] = {name: nodes | reported.get(name, set()) for name, nodes in shared.items()}

    def _changed(self, change: Change[P]) -> None:
        """Enqueues the other resources on the nodes that this one has joined or left."""
        if change.old and not change.new:
            self._reported.pop(change.old.key, None)
        if not change.is_sync and (changed := change.new or change.old):
            nodes = set(_nodes(change.old)) ^ set(_nodes(change.new))
            for key in {key for node in nodes for key in self._on_node.keys(node)} - {changed.key}:
                self._enqueue(key)
