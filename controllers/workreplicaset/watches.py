"""What a pass reads, and which changes call for a pass."""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import timedelta

from api import Key, LabelSelector, ObjectMeta, has_label, metadata_only
from api.cluster import ManagedCluster
from api.decisions import is_signed, is_unfinished
from api.placement import PLACEMENT_LABEL, Placement, PlacementDecision
from api.workreplicaset import ALL, OWNER_LABEL, ReplicaSetStatus
from controllers.workreplicaset.decide.memory import STATE_ANNOTATION
from controllers.workreplicaset.decide.rollout import State
from controllers.workreplicaset.decide.selection import (
    UNDECODABLE,
    Contact,
    Contacts,
    Selection,
    contact_after,
    selection_of,
    undecodable,
)
from controllers.workreplicaset.objects import Work, WorkSet, owner_of
from informers import Change, Conflict, Scope, SetAside, Unreadable
from manager import Setup

# A pass visits every work of its set, so a larger set lets more reports gather before the next. Seconds.
_LEAST_PAUSE, _PAUSE_PER_WORK, _LONGEST_PAUSE = 0.01, 0.0003, 1.0
# Debounce for a change that the scheduler will answer. Its finished status enqueues the set at once, and a reconcile
# that ran before it would find nothing to do and stand in the way.
_SCHEDULER_DEBOUNCE = timedelta(seconds=0.25)


@dataclass
class Pass:
    """The latest pass over a set, as the handlers need to know it."""

    began: float
    status: ReplicaSetStatus | None = None
    """What it wrote."""
    waits_for_decisions: bool = False
    """It found a Placement incomplete, so any change to a decision may be the last that is missing."""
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
            Placement,
            lambda placement: self._sets_by_placement.keys(placement.key),
            delay=_SCHEDULER_DEBOUNCE,
            can_wait=_awaits_scheduler,
        )
        # No keys here, because `_decision_changed` says whether and when each set is enqueued.
        self._decisions = setup.watches(PlacementDecision, lambda _: ())
        self._listings = Listings()
        self._decisions.on_change(self._decision_changed)
        self._decisions_by_placement = self._decisions.index("placement key", lambda d: [placement_of(d.metadata)])

        # No keys here, because `_work_changed` enqueues each set after a pause of its own.
        rights = "create patch delete execute-as"
        self._works = setup.owns(Work, lambda _: (), labels=has_label(OWNER_LABEL), writes=rights)
        self._works.on_change(self._work_changed)
        self._works_by_set = self._works.index("set", lambda work: [owner_of(work.metadata)])

        self._contacts: dict[str, Contact] = {}
        self._clusters = setup.watches(ManagedCluster, optional=True)
        self._clusters.on_change(self._cluster_changed)
        self._clusters.on_unreadable(self._cluster_unreadable)

    def begin_pass(self, key: Key) -> Pass:
        self._passes[key] = latest = Pass(self._clock.monotonic())
        return latest

    def selections(self, work_set: WorkSet) -> dict[str, Selection]:
        return {key.name: self._selection(key) for key in _placements_of(work_set)}

    def contacts(self) -> Contacts:
        since = self._clusters.watched_since
        watched_for = 0 if since is None else self._clock.monotonic() - since
        return Contacts(by_cluster=self._contacts, watched_since=self._clock.now().timestamp() - watched_for)

    async def confirm_selections(self, namespace: str, selections: Mapping[str, Selection]) -> None:
        """Raises Conflict if a Placement has changed. Behind a stalled watch, an old answer still looks complete."""
        for name, selection in selections.items():
            live = await self._client.get(metadata_only(Placement), Key(namespace, name))
            if live is None or live.metadata.resource_version != selection.version:
                raise Conflict(f"the cache has yet to hear of a change to the Placement {name}", 409)

    async def confirm_in_touch(self, name: str) -> None:
        """Raises Conflict if the cache is behind, as it can be when the scheduler runs in another process."""
        if name in self._contacts:
            live = contact_after(None, await self._client.get(ManagedCluster, Key("", name)), has_works=False, now=0)
            if live and live.out_of_touch:
                raise Conflict("the cache has yet to hear that this cluster is out of touch", 409)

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
            return undecodable(str(error))
        unreadable = [item for item in self._decisions.unreadable() if placement_of(item.metadata) == key]
        return _read(placement, [*self._decisions_by_placement.get(key), *unreadable])

    def _is_news(self, old: WorkSet, new: WorkSet) -> bool:
        """False for the echo of our own status write."""
        latest = self._passes.get(new.key)
        echo = latest is not None and old.status != new.status == latest.status
        return not echo or _intent(old) != _intent(new)

    def _set_changed(self, change: Change[WorkSet]) -> None:
        old, new = change.old, change.new
        if old and (new is None or _orders(old) != _orders(new)):
            self._overtake(old.key)
        if old and new is None:
            self._passes.pop(old.key, None)

    def _decision_changed(self, change: Change[PlacementDecision]) -> None:
        old, new = change.old, change.new
        selects_otherwise = old is not new and self._listings.replace(old, new)
        if change.is_sync:
            return
        is_news = selects_otherwise or not (old and new) or _is_relabelled(old, new)
        has_moves = bool(old and new and set(old.cluster_names) != set(new.cluster_names))
        for placement in {placement_of(decision.metadata) for decision in (old, new) if decision}:
            for key in self._sets_by_placement.keys(placement):
                waits = (latest := self._passes.get(key)) is not None and latest.waits_for_decisions
                matters = is_news or (has_moves and self._goes_in_steps(key))
                if matters:
                    self._overtake(key)
                if matters or waits:
                    follows = self._status_follows(placement, waits=waits)
                    self._enqueue(key, after=_SCHEDULER_DEBOUNCE if follows else timedelta())

    def _status_follows(self, key: Key, *, waits: bool) -> bool:
        """Whether a change to a decision will be followed by a status. If the set `waits`, that may have come first."""
        with suppress(Unreadable):
            if placement := self._placements.get(key):
                return is_unfinished(placement) or (is_signed(placement) and not waits)
        return False

    def _work_changed(self, change: Change[Work]) -> None:
        old, new = change.old, change.new
        if old and not new and (contact := self._contacts.get(cluster := old.metadata.namespace)) and contact.deleted:
            self._forget_if_gone(cluster)
        if change.is_sync or (old and new and _gist(old) == _gist(new)):
            return
        for key in {owner_of(work.metadata) for work in (old, new) if work}:
            self._enqueue_after_pause(key)
            if new and new.progress.state is State.FAILED and self._goes_in_steps(key):
                self._overtake(key)

    def _cluster_changed(self, change: Change[ManagedCluster]) -> None:
        # A kind that stops being served empties its cache, which is no deletion of any cluster.
        if (either := change.new or change.old) and (change.new or self._clusters.served):
            previous, has_works = self._contacts.get(either.name), bool(self._works.in_namespace(either.name))
            contact = contact_after(previous, change.new, has_works=has_works, now=self._clock.now().timestamp())
            self._set_contact(either.name, contact)

    def _cluster_unreadable(self, item: SetAside, present: bool) -> None:
        if present:
            self._set_contact(item.key.name, UNDECODABLE)
        elif self._contacts.get(item.key.name) is UNDECODABLE and self._clusters.get(item.key) is None:
            self._set_contact(item.key.name, None)

    def _set_contact(self, cluster: str, contact: Contact | None) -> None:
        previous = self._contacts.pop(cluster, None)
        if contact:
            self._contacts[cluster] = contact
        for work in self._works.in_namespace(cluster) if contact != previous else ():
            self._enqueue(key := owner_of(work.metadata), after=_SCHEDULER_DEBOUNCE)
            if work.is_canary:
                self._overtake(key)

    def _forget_if_gone(self, cluster: str) -> None:
        """A deleted cluster is remembered only for as long as it has works."""
        with suppress(Unreadable):
            if not self._works.in_namespace(cluster) and self._clusters.get(Key("", cluster)) is None:
                del self._contacts[cluster]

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
        return undecodable(f"the decision {unreadable.key} cannot be read: {unreadable.error}")
    return selection_of(placement, [item for item in items if isinstance(item, PlacementDecision)])


def _placements_of(work_set: WorkSet) -> list[Key]:
    return [Key(work_set.metadata.namespace, ref.name) for ref in work_set.spec.placement_refs]


def _awaits_scheduler(old: Placement, new: Placement) -> bool:
    return is_unfinished(new) or (is_signed(new) and old.status == new.status)


def _is_relabelled(old: PlacementDecision, new: PlacementDecision) -> bool:
    return old.metadata.labels != new.metadata.labels


def _intent(work_set: WorkSet) -> object:
    return _orders(work_set), work_set.metadata.labels, work_set.metadata.finalizers


def _orders(work_set: WorkSet) -> object:
    """What decides which writes are due: the spec, and the annotations other than our own."""
    return work_set.metadata.generation, work_set.metadata.annotations | {STATE_ANNOTATION: ""}


def _gist(work: Work) -> object:
    return work.digest, work.progress, work.tally, work.deleting, work.metadata.labels


def placement_of(decision: ObjectMeta) -> Key:
    return Key(decision.namespace, decision.labels.get(PLACEMENT_LABEL, ""))


class Listings:
    """How many decisions of each Placement list each cluster.

    Decisions are pages of one sorted list, so a single cluster that comes or goes rewrites every later page.
    """

    def __init__(self) -> None:
        self._counts: dict[Key, Counter[str]] = {}

    def replace(self, old: PlacementDecision | None, new: PlacementDecision | None) -> bool:
        """True if some cluster got its first listing, or lost its last."""
        came = new is not None and self._add(new)
        went = old is not None and self._remove(old)
        return came or went

    def _add(self, decision: PlacementDecision) -> bool:
        counts = self._counts.setdefault(placement_of(decision.metadata), Counter())
        before = len(counts)
        counts.update(decision.cluster_names)
        return len(counts) > before

    def _remove(self, decision: PlacementDecision) -> bool:
        counts = self._counts.pop(placement := placement_of(decision.metadata), Counter[str]())
        before = len(counts)
        for name in decision.cluster_names:
            counts[name] -= 1
            if not counts[name]:
                counts.pop(name)
        if counts:
            self._counts[placement] = counts
        return len(counts) < before
