"""Which DaemonSet is a resource's own."""

from __future__ import annotations

from collections.abc import Sequence

from api import Key
from api.workloads import DaemonSet, selects_other_pods


def preferred(owned: Sequence[DaemonSet], regular: Key) -> DaemonSet | None:
    """The one to keep: that with the regular name, or else the oldest. One that is on its way out comes last."""

    def rank(each: DaemonSet) -> tuple[bool, bool, str, Key]:
        return each.deleting, each.key != regular, each.metadata.creation_timestamp or "", each.key

    return min(owned, key=rank, default=None)


def is_matching_orphan(live: DaemonSet, *, wanted: DaemonSet) -> bool:
    """Whether `live` may be adopted: it has no controller, and selects the same Pods."""
    return live.metadata.controller is None and not selects_other_pods(live, wanted)
