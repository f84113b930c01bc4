"""Which DaemonSet is a resource's own."""

from __future__ import annotations

from collections.abc import Sequence

from api import Key
from api.workloads import DaemonSet, selects_other_pods


class NameTaken(Exception):
    """Someone else's DaemonSet has the name that a resource needs."""


def preferred(owned: Sequence[DaemonSet], regular: Key) -> DaemonSet | None:
    """The one to keep: that with the regular name, or else the oldest. One that is on its way out comes last."""

    def rank(each: DaemonSet) -> tuple[bool, bool, str, Key]:
        return each.deleting, each.key != regular, each.metadata.creation_timestamp or "", each.key

    return min(owned, key=rank, default=None)


def check_claim(live: DaemonSet, wanted: DaemonSet) -> None:
    """Raises NameTaken unless `live` has the controller of `wanted`, or is an orphan that selects the same Pods."""
    theirs, ours = live.metadata.controller, wanted.metadata.controller
    if theirs and ours and theirs.uid == ours.uid:
        return
    if theirs:
        raise NameTaken(f"DaemonSet {live.key} is controlled by {theirs.kind} {theirs.name} with the uid {theirs.uid}")
    if selects_other_pods(live, wanted):
        raise NameTaken(f"DaemonSet {live.key} exists with another selector")
