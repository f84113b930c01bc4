"""Limits how many live nodes reboot at a time: one of the control plane, and a tenth of the workers."""

from __future__ import annotations

import math
from contextlib import suppress

from api import Key
from api.remediation import SelfNodeRemediation
from api.scheduling import Node
from controllers.remediation.fencing.watches import Watches
from controllers.remediation.names import EXCLUDE_LABEL, TIMED_OUT_ANNOTATION, WAS_LIVE_ANNOTATION
from controllers.remediation.peers import is_control_plane, is_worker
from controllers.remediation.target import has_restarted
from informers import Unreadable


class RebootLimiter:
    """A live node takes a slot when its reboot is requested, and keeps it until it is back or its remediation stops."""

    def __init__(self, watches: Watches) -> None:
        self._remediations, self._nodes = watches.remediations, watches.nodes
        self._node_name, self._is_live = watches.unchanged_target, watches.heartbeats.is_live
        self._starting: dict[Key, str] = {}

    def reserve(self, remediation: Key, node: str) -> None:
        """Holds a slot for a reboot request that the cache does not show yet."""
        self._starting[remediation] = node

    def unreserve(self, remediation: Key) -> None:
        """Undoes `reserve`. Once the cache shows the reboot request, that holds the slot."""
        self._starting.pop(remediation, None)

    def why_must_wait(self, node: Node) -> str:
        """Why this live node may not reboot yet, or "" if it may."""
        holders = self._holders()
        if node.name in holders:
            return ""
        for has_role, role in ((is_control_plane, "control-plane nodes"), (is_worker, "workers")):
            rivals = sorted(name for name, holder in holders.items() if has_role(holder.metadata.labels))
            if rivals and has_role(node.metadata.labels):
                slots = 1 if has_role is is_control_plane else max(1, math.ceil(self._count_live_workers() / 10))
                if len(rivals) >= slots:
                    limit = f"of the live {role}, {slots} may reboot at a time"
                    return f"Waiting for its turn: {limit}, and {rivals[0]} is not back"
        return ""

    def _count_live_workers(self) -> int:
        return sum(is_worker(node.metadata.labels) and self._is_live(node) for node in self._nodes.all())

    def _holders(self) -> dict[str, Node]:
        holders = {}
        for remediation in self._remediations.all():
            starting = self._starting.get(remediation.key)
            with suppress(Unreadable):
                if remediation.status.phase:
                    node = self._nodes.get(Key("", self._node_name(remediation)))
                    if node and self._keeps_slot(remediation, node):
                        holders[node.name] = node
                elif starting and (node := self._nodes.get(Key("", starting))):
                    holders[node.name] = node
        return holders

    def _keeps_slot(self, remediation: SelfNodeRemediation, node: Node) -> bool:
        annotations = remediation.metadata.annotations
        if TIMED_OUT_ANNOTATION in annotations or node.metadata.labels.get(EXCLUDE_LABEL) == "true":
            return False
        if self._is_live(node):
            return not has_restarted(remediation, node)
        return annotations.get(WAS_LIVE_ANNOTATION) != "false"  # An earlier manager may not have recorded it.
