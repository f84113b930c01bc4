"""What a Placement's scheduler and consumers agree on: when decisions are complete, and how tolerations apply.

A Placement and its decisions are separate objects that arrive through separate watches, so a consumer can see any
version of one beside any version of the others. Our scheduler therefore ends the message of `PlacementSatisfied` with
a checksum of the decisions. A message is the only place in the status that the upstream CRD does not prune.
"""

from __future__ import annotations

import hashlib
import math
from collections.abc import Sequence
from contextlib import suppress

from api.cluster import Taint
from api.machinery.conditions import find_condition
from api.machinery.times import parse_time
from api.placement import (
    DISABLE_ANNOTATION,
    GROUP_INDEX_LABEL,
    GROUP_NAME_LABEL,
    MISCONFIGURED,
    SATISFIED,
    Placement,
    PlacementDecision,
    Toleration,
)

_CHECKSUM = " Checksum of the decisions: "
_OUT_OF_TOUCH = " Some clusters are left out because they are out of touch."


def has_outside_scheduler(placement: Placement) -> bool:
    return placement.metadata.annotations.get(DISABLE_ANNOTATION) == "true"


def signed(message: str, decisions: Sequence[PlacementDecision], *, omits_out_of_touch: bool) -> str:
    """The message of `PlacementSatisfied`, with what consumers need to know about these decisions."""
    return f"{message}{_OUT_OF_TOUCH if omits_out_of_touch else ''}{_CHECKSUM}{_checksum(decisions)}"


def unsigned(message: str) -> str:
    """The message of `PlacementSatisfied` without its checksum."""
    return message.rpartition(_CHECKSUM)[0] or message


def is_signed(placement: Placement) -> bool:
    return _CHECKSUM in _message(placement) and not has_outside_scheduler(placement)


def may_omit_out_of_touch(placement: Placement) -> bool:
    """False only if the scheduler has stated that the hub's taints kept no cluster out of the decisions."""
    return not is_signed(placement) or _OUT_OF_TOUCH in _message(placement)


def is_unfinished(placement: Placement) -> bool:
    """Whether the scheduler has announced that it is rewriting the decisions."""
    satisfied = find_condition(placement.status.conditions, SATISFIED)
    return satisfied is not None and satisfied.status == "Unknown" and not has_outside_scheduler(placement)


def why_incomplete(placement: Placement, decisions: Sequence[PlacementDecision]) -> str:
    """Why these decisions may not be the Placement's whole and present answer. Empty if they are."""
    if has_outside_scheduler(placement):
        return "" if decisions and all(decision.has_status for decision in decisions) else "its decisions are missing"
    status = placement.status
    if status.number_of_selected_clusters is None:
        return "it is not scheduled yet"
    conditions = (condition for condition in status.conditions if condition.type in (SATISFIED, MISCONFIGURED))
    if any(0 < condition.observed_generation < placement.metadata.generation for condition in conditions):
        return "its status is that of an earlier spec"
    named = {name for group in status.decision_groups for name in group.decisions}
    if not decisions or named.difference(decision.name for decision in decisions):
        return "its decisions are missing"
    if is_unfinished(placement) or not _agree(placement, decisions):
        return "its decisions are half written"
    return ""


def _agree(placement: Placement, decisions: Sequence[PlacementDecision]) -> bool:
    if is_signed(placement):
        return _message(placement).endswith(_checksum(decisions))
    # Another scheduler gives only counts.
    status, by_name = placement.status, {decision.name: decision for decision in decisions}
    for group in status.decision_groups:
        size = sum(len(by_name[name].status.decisions) for name in group.decisions)
        if group.decisions and group.cluster_count not in (0, size):
            return False
    clusters = [name for decision in decisions for name in decision.cluster_names]
    return len(clusters) == len(set(clusters)) == status.number_of_selected_clusters


def _message(placement: Placement) -> str:
    satisfied = find_condition(placement.status.conditions, SATISFIED)
    return satisfied.message if satisfied else ""


def _checksum(decisions: Sequence[PlacementDecision]) -> str:
    """Hashes which clusters are in which group. An empty decision, which a finalizer may hold, adds nothing."""
    checksum = hashlib.sha256()
    for decision in sorted(decisions, key=lambda each: each.name):
        if clusters := decision.cluster_names:
            group = (decision.metadata.labels.get(label, "") for label in (GROUP_INDEX_LABEL, GROUP_NAME_LABEL))
            checksum.update(" ".join((*group, *sorted(clusters), "\n")).encode())
    return checksum.hexdigest()[:12]


def tolerated_until(taint: Taint, tolerations: Sequence[Toleration], *, unstamped: float) -> float:
    """When the last matching toleration expires, in Unix seconds, which cannot overflow. With none, minus infinity.

    A user's taint has no `timeAdded` until the managedcluster controller has stamped it. `unstamped` stands in for it.
    """
    durations = [toleration.toleration_seconds for toleration in tolerations if _matches(toleration, taint)]
    if not durations:
        return -math.inf
    added = unstamped
    with suppress(ValueError):  # The API server accepts the year 0.
        added = parse_time(taint.time_added).timestamp() if taint.time_added else unstamped
    return max(math.inf if seconds is None else added + seconds for seconds in durations)


def _matches(toleration: Toleration, taint: Taint) -> bool:
    if toleration.effect not in ("", taint.effect) or toleration.key not in ("", taint.key):
        return False
    return toleration.operator == "Exists" or (toleration.operator in ("", "Equal") and toleration.value == taint.value)
