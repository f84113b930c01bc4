"""Since when each cue has stood and each node has been fenced, on this process's monotonic clock."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass

from api import Key, parse_time
from api.remediation import Phase, SelfNodeRemediation
from api.scheduling import Node
from controllers.remediation.fence import OUT_OF_SERVICE, find_taint
from controllers.remediation.grounds import Ground, noted_ground
from controllers.remediation.target import cued_boots, has_restarted
from informers import Change, Clock


@dataclass(frozen=True)
class _FirstSeen:
    remediation: SelfNodeRemediation
    at: float


class Milestones:
    """Follows the changes of two caches, on a standby too."""

    def __init__(self, clock: Clock) -> None:
        self._clock = clock
        self._cues: dict[Key, _FirstSeen] = {}
        self._fencings: dict[Key, _FirstSeen] = {}
        self._out_of_service: dict[str, float] = {}

    def cue_age(self, remediation: SelfNodeRemediation) -> float:
        """Whoever makes the stored deadline earlier vouches for that much time. Raises ValueError."""
        first = self._cues.get(remediation.key)
        if first is None or not _is_same_cue(first.remediation, remediation):
            return 0
        old, new = (each.status.time_assumed_rebooted for each in (first.remediation, remediation))
        vouched = (parse_time(old) - parse_time(new)).total_seconds() if old and new else 0
        return self._clock.monotonic() - first.at + max(0, vouched)

    def fenced_for(self, node: Node, remediations: Iterable[Key]) -> float:
        """For how long the node has been out of service, or been released by force by one of its remediations."""
        now = self._clock.monotonic()
        fencings = (self._fencings[key] for key in remediations if key in self._fencings)
        times = [each.at for each in fencings if not has_restarted(each.remediation, node)]
        return now - min([self._out_of_service.get(node.name, now), *times])

    def remediation_changed(self, change: Change[SelfNodeRemediation]) -> None:
        if (new := change.new) is None:
            if change.old:
                self._cues.pop(change.old.key, None)
                self._fencings.pop(change.old.key, None)
            return
        sighting = _FirstSeen(new, self._clock.monotonic())
        if new.status.phase != Phase.PRE_REBOOT_COMPLETED:
            self._cues.pop(new.key, None)
        elif new.key not in self._cues or not _is_same_cue(self._cues[new.key].remediation, new):
            self._cues[new.key] = sighting
        ground = noted_ground(new)
        if ground is not Ground.REBOOTED and (ground or new.status.phase == Phase.FENCING_COMPLETED):
            self._fencings.setdefault(new.key, sighting)
        else:
            self._fencings.pop(new.key, None)

    def node_changed(self, change: Change[Node]) -> None:
        if change.new and find_taint(change.new, OUT_OF_SERVICE):
            self._out_of_service.setdefault(change.new.name, self._clock.monotonic())
        elif node := change.new or change.old:
            self._out_of_service.pop(node.name, None)


def _is_same_cue(one: SelfNodeRemediation, other: SelfNodeRemediation) -> bool:
    same = one.metadata.uid == other.metadata.uid and one.status.phase == other.status.phase
    return same and cued_boots(one) == cued_boots(other)
