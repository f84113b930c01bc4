"""What becomes of a work whose cluster is not selected. Silence and absence are not instructions to delete it."""

from __future__ import annotations

import hashlib
import math
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence, Set
from enum import StrEnum
from typing import Literal

from api import Model, parse_percentage, replace
from api.workreplicaset import MAX_REMOVAL_ANNOTATION
from controllers.workreplicaset.decide.drains import drained_at, tolerations_in_use
from controllers.workreplicaset.decide.memory import Memory, Peak, Record, with_record
from controllers.workreplicaset.decide.moves import counted, has_moved
from controllers.workreplicaset.decide.selection import Contact, Contacts, Selection
from controllers.workreplicaset.objects import Work, WorkSet

COLLAPSE_WINDOW_SECONDS = 600
RETURN_GRACE_SECONDS = 30
"""The time that the scheduler gets to select a cluster again that is back in touch."""

_PEAK_RESOLUTION_SECONDS = 10  # It bounds the number of peaks that are stored.
_MOST_PLACELESS = 2000  # It bounds `Record.placeless`, which is stored. At the limit, no cluster counts as replaced.

Outcome = Literal["deleted", "kept", "held"]


class Cause(StrEnum):
    """Why a work is deleted, kept or held. The values appear in logs, Events and a metric's label."""

    SET_DELETED = "SetDeleted"
    CLUSTER_DELETED = "ClusterDeleted"
    CLUSTER_DENIED = "ClusterDenied"
    TAINT = "Taint"
    OUTSIDE_SCHEDULER = "OutsideScheduler"
    REPLACED = "Replaced"
    NOT_SELECTED = "NotSelected"
    DUPLICATE = "Duplicate"
    INCOMPLETE_DECISIONS = "IncompleteDecisions"
    OUT_OF_TOUCH = "OutOfTouch"
    JUST_RETURNED = "JustReturned"
    CLUSTER_MISSING = "ClusterMissing"
    COLLAPSE = "Collapse"
    DECISION_DELETED = "DecisionDeleted"

    @property
    def outcome(self) -> Outcome:
        if self in (Cause.COLLAPSE, Cause.DECISION_DELETED):
            return "held"
        kept = (Cause.INCOMPLETE_DECISIONS, Cause.OUT_OF_TOUCH, Cause.JUST_RETURNED, Cause.CLUSTER_MISSING)
        return "kept" if self in kept else "deleted"


class Limit(Model):
    """The share of a set's works that may be removed within the collapse window. Beyond it, removals are held."""

    percent: int
    problem: str = ""
    """Why the set's annotation is ignored."""


class Removal(Model):
    """The decision on removals, with a cause for each cluster that has a work and is not selected."""

    causes: dict[str, Cause]
    memory: Memory
    wake_at: float = math.inf


def limit_of(work_set: WorkSet, default: int, *, held_at: int | None = None) -> Limit:
    """A lost annotation is no consent, so a hold keeps its limit, `held_at`, unless the default allows any removal."""
    if held_at is not None and default < 100:
        default = min(default, held_at)
    text = work_set.metadata.annotations.get(MAX_REMOVAL_ANNOTATION)
    try:
        return Limit(percent=default if text is None else parse_percentage(text))
    except ValueError as error:
        return Limit(percent=default, problem=f"The annotation {MAX_REMOVAL_ANNOTATION} is ignored: {error}.")


def decide_removal(
    selections: Mapping[str, Selection],
    works: Mapping[str, Work],
    contacts: Contacts,
    memory: Memory,
    *,
    max_removal: int,
    now: float,
    confirm: str = "",
) -> Removal:
    """Decides on each unselected work. `works` are by cluster, and leave out those that are being deleted.

    `confirm` is the token of a hold that the user lets go ahead.
    """
    selected = {cluster for selection in selections.values() for cluster in selection.clusters}
    unselected = {cluster: work for cluster, work in works.items() if cluster not in selected}
    memory = with_record(memory, tolerated=tolerations_in_use(memory.record.tolerated, selections, works, contacts))
    was_held = memory.record.held_at is not None and max_removal <= memory.record.held_at
    works_before = counted(works.values())
    if memory.record.works_before:
        works_before &= Counter(memory.record.works_before)  # The lower of each count, since works may have gone.
    if any(selection.incomplete for selection in selections.values()):
        may_grow = bool(memory.record.places) and not selected <= works.keys()  # New clusters get works meanwhile.
        if may_grow or memory.record.works_before:
            memory = with_record(memory, works_before=dict(sorted(works_before.items())))
        cause = _hold_cause(memory.record.held_for_decision) if was_held else Cause.INCOMPLETE_DECISIONS
        return Removal(causes=dict.fromkeys(unselected, cause), memory=memory)

    causes: dict[str, Cause] = {}
    for cluster, work in unselected.items():
        if order := instruction_for(contacts.by_cluster.get(cluster), work.placement, selections, memory.record, now):
            causes[cluster] = order
    silent = [
        work for cluster, work in unselected.items() if cluster not in causes and contacts.is_out_of_touch(cluster)
    ]
    placeless = _placeless(silent, selections, memory)
    if len(placeless) < _MOST_PLACELESS:
        replaceable = [work for work in silent if work.metadata.namespace not in placeless]
        causes |= dict.fromkeys(_replaced(replaceable, selections, works), Cause.REPLACED)
    undecided = {cluster: work.placement for cluster, work in unselected.items() if cluster not in causes}
    # These Placements' outside schedulers have not dropped the clusters. A decision that listed them was deleted.
    partial = {name for name in set(undecided.values()) if _has_lost_a_decision(name, selections, memory.record)}

    count = len(works) - len(causes)
    peaks = _recent_peaks(memory, count, now)
    most = max([count, *(peak.works for peak in peaks)])
    has_shrunk = len(selected) * 100 < most * (100 - max_removal)
    before = works_before - counted(works[cluster] for cluster in causes)
    collapsed = has_shrunk or max_removal == 0 or has_moved(undecided, works, before, selections, contacts, max_removal)
    # A confirmation holds for one selection. So it covers no work that was not held, however long the deletes take.
    token = _token(selected) if undecided else ""
    is_confirmed = bool(token) and (token == memory.record.confirmed or token == confirm == memory.record.hold)
    held = bool(undecided) and (collapsed or was_held or (bool(partial) and max_removal < 100)) and not is_confirmed
    # A hold outlasts its cause. Clusters that another Placement dropped meanwhile stay held once the decision is back.
    for_decision = bool(partial) or (memory.record.held_for_decision and not collapsed)
    drains = (
        drained_at(contacts.by_cluster.get(cluster), placement, selections, memory.record.tolerated, now)
        for cluster, placement in undecided.items()
    )
    wake_at = min(drains, default=math.inf)
    if held:
        causes |= dict.fromkeys(undecided, _hold_cause(for_decision))
    else:
        missed_returns_until = _missed_returns_until(selections, contacts, memory)
        for cluster in undecided:
            if contact := contacts.by_cluster.get(cluster):
                causes[cluster], until = _by_contact(contact, missed_returns_until, now)
                wake_at = min(wake_at, until)
            else:
                causes[cluster] = _without_cluster(works[cluster], selections)

    if removed := sum(cause is Cause.NOT_SELECTED for cause in causes.values()):
        peaks = _with_peak(peaks, count, now)
    stored = tuple(sorted(placeless)[:_MOST_PLACELESS])
    record = replace(
        memory.record,
        peaks=() if is_confirmed else peaks,
        works_before=dict(sorted(works_before.items())) if held else {},
        held_at=max_removal if held else None,
        held_for_decision=held and for_decision,
        hold=token if held else "",
        confirmed=token if is_confirmed else "",
        placeless=stored,
        places={name: selection.number_of_clusters for name, selection in selections.items()},
        decisions=_decisions_in_use(selections) | {name: memory.record.decisions[name] for name in partial if held},
    )
    memory = replace(memory, record=record, works=count - removed)
    return Removal(causes=causes, memory=memory, wake_at=wake_at)


def instruction_for(
    contact: Contact | None, placement: str, selections: Mapping[str, Selection], record: Record, now: float
) -> Cause | None:
    """The deliberate act, if any, that took a cluster out of `placement`."""
    own = selections.get(placement)
    if contact is not None:
        if contact.deleted:
            return Cause.CLUSTER_DELETED
        if contact.denied:
            return Cause.CLUSTER_DENIED
        if drained_at(contact, placement, selections, record.tolerated, now) <= now:
            return Cause.TAINT
    is_written = own and own.has_outside_scheduler and not _has_lost_a_decision(placement, selections, record)
    return Cause.OUTSIDE_SCHEDULER if is_written else None


def _hold_cause(for_decision: bool) -> Cause:
    return Cause.DECISION_DELETED if for_decision else Cause.COLLAPSE


def _decisions_in_use(selections: Mapping[str, Selection]) -> dict[str, int]:
    """An outside scheduler states no list of its decisions, so only an earlier count can show that one is missing."""
    counts = {name: sum(map(bool, each.decision_sizes)) for name, each in selections.items()}
    return {name: count for name, count in counts.items() if count > 1 and selections[name].has_outside_scheduler}


def _has_lost_a_decision(placement: str, selections: Mapping[str, Selection], record: Record) -> bool:
    own = selections.get(placement, Selection())
    return own.has_outside_scheduler and len(own.decision_sizes) < record.decisions.get(placement, 0)


def _token(selected: Set[str]) -> str:
    return hashlib.sha256(" ".join(sorted(selected)).encode()).hexdigest()[:16]


def _placeless(silent: Sequence[Work], selections: Mapping[str, Selection], memory: Memory) -> set[str]:
    """The silent clusters that were left out when `numberOfClusters` was lowered or first set."""
    earlier, lowered = set(memory.record.placeless), set()
    for name, before in memory.record.places.items():
        desired = selections[name].number_of_clusters if name in selections else None
        if desired is not None and (before is None or desired < before):
            lowered.add(name)
    return {
        work.metadata.namespace for work in silent if work.placement in lowered or work.metadata.namespace in earlier
    }


def _replaced(silent: Sequence[Work], selections: Mapping[str, Selection], works: Mapping[str, Work]) -> Iterator[str]:
    """The silent clusters whose places under `numberOfClusters` have gone to clusters that have applied their works."""
    by_placement = defaultdict[str, list[Work]](list)
    for work in sorted(silent, key=lambda each: (each.created, each.key)):
        by_placement[work.placement].append(work)
    for placement, kept in by_placement.items():
        if (selection := selections.get(placement)) and selection.number_of_clusters is not None:
            filled = _filled_places(selection.clusters, works, kept[0].created)
            surplus = max(filled + len(kept) - selection.number_of_clusters, 0) if filled else 0
            yield from (work.metadata.namespace for work in kept[:surplus])


def _filled_places(selected: Set[str], works: Mapping[str, Work], kept_since: str) -> int:
    """A replacement fills its place once it has applied its work. A cluster that was there all along fills its own."""
    present = [works[cluster] for cluster in selected if cluster in works]
    newest_applied = max((work.created for work in present if work.tally.updated), default="")
    return sum(work.tally.updated or work.created <= kept_since < newest_applied for work in present)


def _recent_peaks(memory: Memory, count: int, now: float) -> tuple[Peak, ...]:
    """The peaks within the window, less the works that were removed on purpose, which never count as a collapse."""
    gone = max(memory.works - count, 0)
    recent = (peak for peak in memory.record.peaks if now < peak.until + COLLAPSE_WINDOW_SECONDS)
    return tuple(replace(peak, works=peak.works - gone) for peak in recent if peak.works > gone)


def _with_peak(peaks: tuple[Peak, ...], count: int, now: float) -> tuple[Peak, ...]:
    until = math.ceil(now / _PEAK_RESOLUTION_SECONDS) * _PEAK_RESOLUTION_SECONDS
    higher = tuple(peak for peak in peaks if peak.works > count)
    return higher if higher and higher[-1].until >= until else (*higher, Peak(works=count, until=until))


def _missed_returns_until(selections: Mapping[str, Selection], contacts: Contacts, memory: Memory) -> float:
    """Until this time a cluster may have come back in touch without this process, or the scheduler, acting on it."""
    if contacts.is_snapshot or not any(selection.may_omit_out_of_touch for selection in selections.values()):
        return -math.inf
    if contacts.watched_since > memory.since:
        return contacts.watched_since
    return memory.since if memory.found_works else -math.inf


def _without_cluster(work: Work, selections: Mapping[str, Selection]) -> Cause:
    """A name with no ManagedCluster counts as in touch, unless a restore may have yet to bring that object back."""
    own = selections.get(work.placement, Selection())
    return Cause.CLUSTER_MISSING if own.is_signed and work.looks_restored else Cause.NOT_SELECTED


def _by_contact(contact: Contact, missed_returns_until: float, now: float) -> tuple[Cause, float]:
    """The cause for a cluster that is simply not selected, and when it changes with no further event."""
    if contact.out_of_touch:
        return Cause.OUT_OF_TOUCH, math.inf
    until = max(contact.returned_at, missed_returns_until) + RETURN_GRACE_SECONDS
    return (Cause.JUST_RETURNED, until) if now < until else (Cause.NOT_SELECTED, math.inf)
