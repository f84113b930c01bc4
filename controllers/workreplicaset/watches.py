"""What the controller reads, and which changes enqueue which ManifestWorkReplicaSets."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from datetime import timedelta

from api import Key, LabelSelector, ObjectMeta, has_label, metadata_only
from api.cluster import ManagedCluster
from api.decisions import is_signed, is_unfinished
from api.placement import PLACEMENT_LABEL, Placement, PlacementDecision
from api.workreplicaset import ALL, KEY_ANNOTATION, OWNER_LABEL, PAUSE_AFTER_ANNOTATION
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
from manager import Setup, debounce_by_size

_LEAST_DEBOUNCE, _DEBOUNCE_PER_WORK = timedelta(seconds=0.01), timedelta(seconds=0.0003)
# This waits for the scheduler's final status write. That write enqueues at once, so an earlier reconcile is wasted.
_SCHEDULER_DEBOUNCE = timedelta(seconds=0.25)


@dataclass
class LatestReconcile:
    """What the event handlers and the latest reconcile of a ManifestWorkReplicaSet tell each other."""

    work_debounce: Callable[[], timedelta]
    waits_for_decisions: bool = False
    """The reconcile found a Placement's decisions incomplete, so any change to a decision may complete them."""
    superseded: bool = False
    """A change has made the plan stale, so the reconcile stops writing. The same change enqueues the next one."""


class Watches:
    """The controller's caches and event handlers, and the live reads that confirm a cache before a delete."""

    def __init__(self, setup: Setup) -> None:
        self._client, self._clock = setup.client, setup.clock
        self._is_plan = not setup.identity
        self._latest: dict[Key, LatestReconcile] = {}
        self._listed = _ListedClusters()
        self._contacts: dict[str, Contact] = {}

        self.sets = setup.reconciles(WorkSet, ignore_echo=True)
        self.sets.on_change(self._set_changed)
        self._sets_by_placement = self.sets.index("placement", _placements_of)

        self._placements = setup.watches(
            Placement,
            lambda placement: self._sets_by_placement.keys(placement.key),
            delay=_SCHEDULER_DEBOUNCE,
            can_wait=_awaits_scheduler,
        )
        self._decisions = setup.watches(PlacementDecision, handler=self._decision_changed)
        self._decisions_by_placement = self._decisions.index("placement key", lambda d: [_placement_of(d.metadata)])

        verbs = "create patch delete execute-as"
        self._works = setup.owns(Work, handler=self._work_changed, labels=has_label(OWNER_LABEL), writes=verbs)
        self._works_by_set = self._works.index("set", lambda work: [owner_of(work.metadata)])

        self._clusters = setup.watches(ManagedCluster, handler=self._cluster_changed, optional=True)
        self._clusters.on_unreadable(self._cluster_undecodable)

    def begin_reconcile(self, key: Key) -> LatestReconcile:
        began = self._clock.monotonic()
        # A reconcile visits every work of its set, so a larger set leaves more time between two of them.
        debounce = debounce_by_size(
            lambda: len(self._works_by_set.keys(key)),
            per_object=_DEBOUNCE_PER_WORK,
            least=_LEAST_DEBOUNCE,
            most=timedelta(seconds=1),
            elapsed=lambda: timedelta(seconds=self._clock.monotonic() - began),
        )
        self._latest[key] = latest = LatestReconcile(debounce)
        return latest

    def selections(self, work_set: WorkSet) -> dict[str, Selection]:
        return {key.name: self._selection(key) for key in _placements_of(work_set)}

    def contacts(self) -> Contacts:
        since = self._clusters.watched_since
        watched_for = 0 if since is None else self._clock.monotonic() - since
        watched_since = self._clock.now().timestamp() - watched_for
        return Contacts(by_cluster=dict(self._contacts), watched_since=watched_since, is_snapshot=self._is_plan)

    async def confirm_selections(self, namespace: str, selections: Mapping[str, Selection]) -> None:
        """Raises Conflict if a Placement has changed. Behind a stalled watch, old decisions still look complete."""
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
        """The set's works. An undecodable one counts as current and pending, so it is not rewritten or duplicated."""
        works = {key: work for key in self._works_by_set.keys(work_set.key) if (work := self._works.get(key))}
        for item in self._works.unreadable():
            if owner_of(item.metadata) == work_set.key:
                works[item.key] = Work(metadata=item.metadata, digest=work_set.template, is_undecodable=True)
        return works

    async def live_works(self, work_set: WorkSet) -> list[Work]:
        """Lists the metadata of the set's works from the API server."""
        labels = LabelSelector(match_labels={OWNER_LABEL: work_set.owner_label})
        listing = await self._client.list(Scope(metadata_only(Work), labels=labels))
        return [Work(metadata=item.metadata) for item in listing.items]

    def _selection(self, key: Key) -> Selection:
        try:
            placement = self._placements.get(key)
        except Unreadable as error:
            return undecodable(str(error))
        for item in self._decisions.unreadable() if placement else ():
            if _placement_of(item.metadata) == key:
                return undecodable(f"the decision {item.key} cannot be read: {item.error}")
        return selection_of(placement, self._decisions_by_placement.get(key))

    def _set_changed(self, change: Change[WorkSet]) -> None:
        old, new = change.old, change.new
        if old and (new is None or _desired_fields(old) != _desired_fields(new)):
            self._supersede(old.key)
        if old and new is None:
            self._latest.pop(old.key, None)

    def _decision_changed(self, change: Change[PlacementDecision]) -> Iterator[tuple[Key, timedelta]]:
        old, new = change.old, change.new
        selection_changed = old is not new and self._listed.replace(old, new)
        if change.is_sync:
            return
        always_matters = selection_changed or not (old and new) or _is_relabelled(old, new)
        has_moves = bool(old and new and set(old.cluster_names) != set(new.cluster_names))
        for placement in {_placement_of(decision.metadata) for decision in (old, new) if decision}:
            for key in self._sets_by_placement.keys(placement):
                waits = (latest := self._latest.get(key)) is not None and latest.waits_for_decisions
                matters = always_matters or (has_moves and self._is_progressive(key))
                if matters:
                    self._supersede(key)
                if matters or waits:
                    follows = self._status_follows(placement, waits=waits)
                    yield key, _SCHEDULER_DEBOUNCE if follows else timedelta()

    def _status_follows(self, key: Key, *, waits: bool) -> bool:
        """Whether to expect a write of the Placement's status. A reconcile that `waits` may have seen it already."""
        with suppress(Unreadable):
            if placement := self._placements.get(key):
                return is_unfinished(placement) or (is_signed(placement) and not waits)
        return False

    def _work_changed(self, change: Change[Work]) -> Iterator[tuple[Key, timedelta]]:
        old, new = change.old, change.new
        if old and not new and (contact := self._contacts.get(cluster := old.metadata.namespace)) and contact.deleted:
            self._forget_if_gone(cluster)
        if change.is_sync or (old and new and _observed_fields(old) == _observed_fields(new)):
            return
        for key in {owner_of(work.metadata) for work in (old, new) if work}:
            yield key, latest.work_debounce() if (latest := self._latest.get(key)) else _LEAST_DEBOUNCE
            if new and new.progress.state is State.FAILED and self._is_progressive(key):
                self._supersede(key)

    def _cluster_changed(self, change: Change[ManagedCluster]) -> Iterator[tuple[Key, timedelta]]:
        # A kind that stops being served empties its cache, but that does not mean that any cluster was deleted.
        if (either := change.new or change.old) and (change.new or self._clusters.served):
            previous, has_works = self._contacts.get(either.name), bool(self._works.in_namespace(either.name))
            contact = contact_after(previous, change.new, has_works=has_works, now=self._clock.now().timestamp())
            yield from ((key, _SCHEDULER_DEBOUNCE) for key in self._set_contact(either.name, contact))

    def _cluster_undecodable(self, item: SetAside, present: bool) -> None:
        """Updates the contact only. The runtime enqueues every set when an undecodable object comes or goes."""
        if present:
            self._set_contact(item.key.name, UNDECODABLE)
        elif self._contacts.get(item.key.name) is UNDECODABLE and self._clusters.get(item.key) is None:
            self._set_contact(item.key.name, None)

    def _set_contact(self, cluster: str, contact: Contact | None) -> list[Key]:
        """Stores the contact. If it has changed, returns the sets that have a work on the cluster."""
        previous = self._contacts.pop(cluster, None)
        if contact:
            self._contacts[cluster] = contact
        works = self._works.in_namespace(cluster) if contact != previous else []
        for work in works:
            if work.is_canary:
                self._supersede(owner_of(work.metadata))
        return [owner_of(work.metadata) for work in works]

    def _forget_if_gone(self, cluster: str) -> None:
        """A deleted cluster is remembered only for as long as it has works."""
        with suppress(Unreadable):
            if not self._works.in_namespace(cluster) and self._clusters.get(Key("", cluster)) is None:
                del self._contacts[cluster]

    def _is_progressive(self, key: Key) -> bool:
        """Whether groups and failures decide which clusters start, as they do not under a plain All."""
        if (work_set := self.sets.get(key)) is None:
            return False
        strategies = (ref.rollout_strategy for ref in work_set.spec.placement_refs)
        has_pauses = PAUSE_AFTER_ANNOTATION in work_set.metadata.annotations
        return has_pauses or any(strategy.type != ALL or strategy.failure_strategy for strategy in strategies)

    def _supersede(self, key: Key) -> None:
        if latest := self._latest.get(key):
            latest.superseded = True


def _placements_of(work_set: WorkSet) -> list[Key]:
    return [Key(work_set.metadata.namespace, ref.name) for ref in work_set.spec.placement_refs]


def _awaits_scheduler(old: Placement, new: Placement) -> bool:
    return is_unfinished(new) or (is_signed(new) and old.status == new.status)


def _is_relabelled(old: PlacementDecision, new: PlacementDecision) -> bool:
    return old.metadata.labels != new.metadata.labels


def _desired_fields(work_set: WorkSet) -> object:
    """The fields that decide which writes are due: the spec, and the annotations other than our own."""
    return work_set.metadata.generation, work_set.metadata.annotations | {STATE_ANNOTATION: "", KEY_ANNOTATION: ""}


def _observed_fields(work: Work) -> object:
    failure = work.failure if work.progress.state is State.FAILED else ""
    return work.digest, work.progress, work.tally, failure, work.deleting, work.metadata.labels


def _placement_of(decision: ObjectMeta) -> Key:
    return Key(decision.namespace, decision.labels.get(PLACEMENT_LABEL, ""))


class _ListedClusters:
    """Counts how many decisions of each Placement list each cluster, to tell a new selection from a mere move.

    Decisions are pages of one sorted list, so a single cluster that comes or goes rewrites every later page.
    """

    def __init__(self) -> None:
        self._counts: dict[Key, Counter[str]] = {}

    def replace(self, old: PlacementDecision | None, new: PlacementDecision | None) -> bool:
        """Counts `new` in place of `old`. Returns True if the Placement has gained or lost a cluster."""
        came = new is not None and self._add(new)
        went = old is not None and self._remove(old)
        return came or went

    def _add(self, decision: PlacementDecision) -> bool:
        counts = self._counts.setdefault(_placement_of(decision.metadata), Counter())
        before = len(counts)
        counts.update(decision.cluster_names)
        return len(counts) > before

    def _remove(self, decision: PlacementDecision) -> bool:
        counts = self._counts.pop(placement := _placement_of(decision.metadata), Counter[str]())
        before = len(counts)
        for name in decision.cluster_names:
            counts[name] -= 1
            if not counts[name]:
                counts.pop(name)
        if counts:
            self._counts[placement] = counts
        return len(counts) < before
