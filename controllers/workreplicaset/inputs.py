"""What a pass reads, and which changes call for a pass."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from datetime import timedelta

from api import Key, LabelSelector, metadata_only
from api.placement import PLACEMENT_LABEL, Placement, PlacementDecision
from api.selectors import has_label
from api.workreplicaset import ALL, OWNER_LABEL, ReplicaSetStatus
from controllers.workreplicaset.listings import Listings, placement_of
from controllers.workreplicaset.objects import Work, WorkSet, owner_of
from controllers.workreplicaset.rollout import State
from controllers.workreplicaset.selection import Selection, selection_of
from informers import Change, Scope, SetAside, Unreadable
from manager import Setup

# A pass visits every work of its set, so a larger set lets more reports gather before the next. Seconds.
_LEAST_PAUSE, _PAUSE_PER_WORK, _LONGEST_PAUSE = 0.01, 0.0003, 1.0


@dataclass
class Pass:
    """The latest pass over a set, as the handlers need to know it."""

    began: float
    status: ReplicaSetStatus | None = None
    """What it wrote."""
    overtaken: bool = False
    """Something has happened since it began that its remaining writes should not outlast. It brings a new pass."""


class Inputs:
    def __init__(self, setup: Setup) -> None:
        self._client, self._clock, self._enqueue = setup.client, setup.clock, setup.enqueue
        self._passes: dict[Key, Pass] = {}

        self.sets = setup.reconciles(WorkSet, when=self._is_news)
        self.sets.on_change(self._set_changed)
        self._sets_by_placement = self.sets.index("placement", _placements_of)

        self._placements = setup.watches(
            Placement, lambda placement: self._sets_by_placement.keys(placement.key), when=_states_otherwise
        )
        # What a change to the list of clusters calls for is left to `_decision_changed`.
        self._decisions = setup.watches(PlacementDecision, self._sets_deciding_by, when=_is_relabelled)
        self._listings = Listings()
        self._decisions.on_change(self._decision_changed)
        self._decisions_by_placement = self._decisions.index("placement key", lambda d: [placement_of(d.metadata)])

        # No keys here, because `_work_changed` enqueues each set after a pause of its own.
        rights = "create patch delete execute-as"
        self._works = setup.owns(Work, lambda _: (), labels=has_label(OWNER_LABEL), writes=rights)
        self._works.on_change(self._work_changed)
        self._works_by_set = self._works.index("set", lambda work: [owner_of(work.metadata)])

    def begin_pass(self, key: Key) -> Pass:
        self._passes[key] = latest = Pass(self._clock.monotonic())
        return latest

    def selections(self, work_set: WorkSet) -> dict[str, Selection]:
        return {key.name: self._selection(key) for key in _placements_of(work_set)}

    async def live_selection(self, key: Key) -> Selection:
        """The Placement is read last, so decisions that went with it are never taken for an empty selection."""
        labels = LabelSelector(match_labels={PLACEMENT_LABEL: key.name})
        decisions = await self._client.list(Scope(PlacementDecision, key.namespace, labels))
        return _read(await self._client.get(Placement, key), decisions.items)

    def works(self, work_set: WorkSet) -> dict[Key, Work]:
        """One that cannot be read stands there as current and pending, so it is neither rewritten nor doubled."""
        works = {key: work for key in self._works_by_set.keys(work_set.key) if (work := self._works.get(key))}
        for item in self._works.unreadable():
            if owner_of(item.metadata) == work_set.key:
                works[item.key] = Work(metadata=item.metadata, digest=work_set.template)
        return works

    async def live_works(self, work_set: WorkSet) -> list[Work]:
        """Their metadata alone."""
        labels = LabelSelector(match_labels={OWNER_LABEL: work_set.owner_label})
        listing = await self._client.list(Scope(metadata_only(Work), labels=labels))
        return [Work(metadata=item.metadata) for item in listing.items]

    def _selection(self, key: Key) -> Selection:
        try:
            placement = self._placements.get(key)
        except Unreadable as error:
            return Selection(exists=True, problem=str(error))
        unreadable = [item for item in self._decisions.unreadable() if placement_of(item.metadata) == key]
        return _read(placement, [*self._decisions_by_placement.get(key), *unreadable])

    def _sets_deciding_by(self, decision: PlacementDecision) -> Iterable[Key]:
        return self._sets_by_placement.keys(placement_of(decision.metadata))

    def _is_news(self, old: WorkSet, new: WorkSet) -> bool:
        """False for the echo of our own status write."""
        latest = self._passes.get(new.key)
        echo = latest is not None and old.status != new.status == latest.status
        return not echo or _intent(old) != _intent(new)

    def _set_changed(self, change: Change[WorkSet]) -> None:
        old, new = change.old, change.new
        if old and (new is None or old.metadata.generation != new.metadata.generation):
            self._overtake(old.key)
        if old and new is None:
            self._passes.pop(old.key, None)

    def _decision_changed(self, change: Change[PlacementDecision]) -> None:
        old, new = change.old, change.new
        selects_otherwise = old is not new and self._listings.replace(old, new)
        if old is None or change.routine:
            return
        for key in self._sets_deciding_by(old):
            if selects_otherwise or new is None or _is_relabelled(old, new):
                self._enqueue(key)
                self._overtake(key)
            elif self._goes_in_steps(key) and set(old.cluster_names) != set(new.cluster_names):
                self._enqueue_after_pause(key)  # A cluster may have moved to another group.
                self._overtake(key)

    def _work_changed(self, change: Change[Work]) -> None:
        old, new = change.old, change.new
        if change.routine or (old and new and _gist(old) == _gist(new)):
            return
        for key in {owner_of(work.metadata) for work in (old, new) if work}:
            self._enqueue_after_pause(key)
            if new and new.progress.state is State.FAILED and self._goes_in_steps(key):
                self._overtake(key)

    def _enqueue_after_pause(self, key: Key) -> None:
        self._enqueue(key, after=timedelta(seconds=max(self._pause_left(key), _LEAST_PAUSE)))

    def _pause_left(self, key: Key) -> float:
        if (latest := self._passes.get(key)) is None:
            return 0
        pause = min(len(self._works_by_set.keys(key)) * _PAUSE_PER_WORK, _LONGEST_PAUSE)
        return latest.began + pause - self._clock.monotonic()

    def _goes_in_steps(self, key: Key) -> bool:
        """Only then do groups and failures decide which clusters start."""
        work_set = self.sets.get(key)
        return work_set is not None and any(ref.rollout_strategy.type != ALL for ref in work_set.spec.placement_refs)

    def _overtake(self, key: Key) -> None:
        if latest := self._passes.get(key):
            latest.overtaken = True


def _read(placement: Placement | None, items: Sequence[PlacementDecision | SetAside]) -> Selection:
    if placement and (unreadable := next((item for item in items if isinstance(item, SetAside)), None)):
        return Selection(exists=True, problem=f"the decision {unreadable.key} cannot be read: {unreadable.error}")
    return selection_of(placement, [item for item in items if isinstance(item, PlacementDecision)])


def _placements_of(work_set: WorkSet) -> list[Key]:
    return [Key(work_set.metadata.namespace, ref.name) for ref in work_set.spec.placement_refs]


def _states_otherwise(old: Placement, new: Placement) -> bool:
    def stated(placement: Placement) -> object:
        return placement.deleting, placement.status.number_of_selected_clusters, placement.status.decision_groups

    return stated(old) != stated(new)


def _is_relabelled(old: PlacementDecision, new: PlacementDecision) -> bool:
    return old.metadata.labels != new.metadata.labels


def _intent(work_set: WorkSet) -> object:
    return work_set.metadata.generation, work_set.metadata.labels, work_set.metadata.finalizers


def _gist(work: Work) -> object:
    return work.digest, work.progress, work.tally, work.deleting, work.metadata.labels
