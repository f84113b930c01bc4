"""The six caches, and the handlers that keep the indexes in step with them and start passes."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from typing import TypeVar

from api import Key, ObjectMeta, Resource
from api.cluster import ManagedCluster, ManagedClusterSet, ManagedClusterSetBinding
from api.decisions import has_outside_scheduler
from api.placement import PLACEMENT_LABEL, AddOnPlacementScore, Placement, PlacementDecision
from controllers.placement.cluster import DEFAULT_SET, Cluster
from controllers.placement.fleet import DroppedLabels, Fleet, Usage
from controllers.placement.layout import NAME_INFIX
from controllers.placement.memory import AWAITED_ANNOTATION, CHOSEN_ANNOTATION
from controllers.placement.triggers import Triggers
from informers import Change, SetAside, Unreadable
from manager import Cache, Children, Setup

R = TypeVar("R", bound=Resource)


def is_scheduled(placement: Placement) -> bool:
    return not placement.deleting and not has_outside_scheduler(placement)


class Inputs:
    def __init__(self, setup: Setup) -> None:
        self._enqueue = setup.enqueue
        self.triggers = Triggers(lambda key, after: setup.enqueue(key, after=after), setup.clock)
        self.fleet, self.usage = Fleet(self._cluster_changed), Usage()

        self.placements = setup.reconciles(Placement, when=_asks_anew, writes="patch status:patch")
        self.placements.on_change(self._placement_changed)
        # A changed decision goes through `Triggers`, so its declaration enqueues nothing.
        self.decisions: Children[PlacementDecision] = setup.owns(
            PlacementDecision, lambda _: (), writes="create patch delete status:patch"
        )
        setup.uses(Placement, "finalizers:update")  # Some clusters demand it for `blockOwnerDeletion`.
        self._by_placement = self.decisions.index("scheduled-for", lambda each: _labelled_for(each.metadata))
        self.decisions.on_change(self._decision_changed)
        self.decisions.on_unreadable(lambda item, _: self.usage.put(item.key, None))

        self._bindings = setup.watches(
            ManagedClusterSetBinding,
            lambda binding: self._placements_in([binding.metadata.namespace]),
            when=lambda old, new: old.spec != new.spec,
        )
        self._by_set = self._bindings.index("name", lambda binding: [binding.name])
        self._sets = setup.watches(
            ManagedClusterSet,
            self._set_changed,
            when=lambda old, new: old.spec.cluster_selector != new.spec.cluster_selector,
        )
        self._sets.on_unreadable(lambda item, _: self.fleet.forget_set(item.key.name))

        clusters, scores = setup.watches(ManagedCluster), setup.watches(AddOnPlacementScore)
        self._dropped_labels = DroppedLabels()
        clusters.on_change(self._put_cluster)
        clusters.on_unreadable(self._cluster_unreadable)
        _follow(scores, self.fleet.put_score)
        # While a score is unreadable its last readable version counts, since a 0 could evict.
        scores.on_unreadable(lambda item, present: None if present else self.fleet.put_score(item.key, None))

    def decisions_of(self, key: Key) -> list[PlacementDecision]:
        """Raises Unreadable, since without all of them the current selection is unknown."""
        for item in self.decisions.unreadable():
            if key in _labelled_for(item.metadata):
                raise Unreadable(PlacementDecision.api, item.key, item.error)
        return self._by_placement.get(key)

    def bound_sets(self, namespace: str) -> dict[str, ManagedClusterSet | None]:
        """The sets of the valid bindings. None stands for one that is unreadable, or whose binding is."""
        unreadable = {item.key.name for item in self._sets.unreadable()}
        bound: dict[str, ManagedClusterSet | None] = {}
        for binding in self._bindings.in_namespace(namespace):
            if (name := binding.name) != binding.spec.cluster_set:
                continue
            if name in unreadable:
                bound[name] = None
            elif cluster_set := self._sets.get(Key("", name)):
                bound[name] = cluster_set
        return bound | {item.key.name: None for item in self._bindings.unreadable() if item.key.namespace == namespace}

    @property
    def has_default_set(self) -> bool:
        """The managedcluster controller makes this set if, and only if, it gives clusters the default set label."""
        with suppress(Unreadable):
            return self._sets.get(Key("", DEFAULT_SET)) is not None
        return True

    def _placements_in(self, namespaces: Iterable[str]) -> list[Key]:
        return [placement.key for namespace in namespaces for placement in self.placements.in_namespace(namespace)]

    def _set_changed(self, cluster_set: ManagedClusterSet) -> list[Key]:
        self.fleet.forget_set(cluster_set.name)
        return self._placements_in(key.namespace for key in self._by_set.keys(cluster_set.name))

    def _placement_changed(self, change: Change[Placement]) -> None:
        old, new = change.old, change.new
        if old and new and (old.status, old.metadata.annotations) != (new.status, new.metadata.annotations):
            self.triggers.recheck(new.key)

    def _decision_changed(self, change: Change[PlacementDecision]) -> None:
        versions = [each for each in (change.old, change.new) if each]
        self.usage.put(versions[0].key, change.new)
        if not change.is_sync:
            for key in {key for each in versions for key in _concerned_by(each.metadata)}:
                (self.triggers.recheck if change.new else self._enqueue)(key)

    def _put_cluster(self, change: Change[ManagedCluster]) -> None:
        if change.old is not change.new and (either := change.new or change.old):
            self.fleet.put_cluster(either.name, self._dropped_labels.restore(change.old, change.new))

    def _cluster_unreadable(self, item: SetAside, present: bool) -> None:
        self.fleet.put_cluster(
            item.key.name, ManagedCluster(metadata=item.metadata) if present else None, readable=False
        )

    def _cluster_changed(self, old: Cluster | None, new: Cluster | None) -> None:
        before = self.fleet.sets_of(old)
        after = before if old and new and old.labels == new.labels else self.fleet.sets_of(new)
        self.triggers.cluster_changed(old, new, before, after)


def _follow(cache: Cache[R], put: Callable[[Key, R | None], None]) -> None:
    def changed(change: Change[R]) -> None:
        if change.old is not change.new and (either := change.new or change.old):
            put(either.key, change.new)

    cache.on_change(changed)


def _asks_anew(old: Placement, new: Placement) -> bool:
    ours = {CHOSEN_ANNOTATION: "", AWAITED_ANNOTATION: ""}
    annotated = old.metadata.annotations | ours != new.metadata.annotations | ours
    return annotated or old.metadata.generation != new.metadata.generation


def _labelled_for(decision: ObjectMeta) -> list[Key]:
    name = decision.labels.get(PLACEMENT_LABEL)
    return [Key(decision.namespace, name)] if name else []


def _concerned_by(decision: ObjectMeta) -> Iterator[Key]:
    """The Placement that its label names, and the one that would give a decision its name."""
    yield from _labelled_for(decision)
    if name := decision.name.rpartition(NAME_INFIX)[0]:
        yield Key(decision.namespace, name)
