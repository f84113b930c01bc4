"""The six caches, and the handlers that keep the indexes in step with them and start passes."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Iterator, Set
from contextlib import suppress
from datetime import timedelta
from typing import NamedTuple, TypeVar

from api import Key, ObjectMeta, Resource
from api.cluster import ManagedCluster, ManagedClusterSet, ManagedClusterSetBinding
from api.placement import PLACEMENT_LABEL, AddOnPlacementScore, Placement, PlacementDecision
from controllers.placement.decide.fleet import DEFAULT_SET, Cluster, DroppedLabels, Fleet, Usage
from controllers.placement.decide.layout import NAME_INFIX
from controllers.placement.decide.memory import AWAITED_ANNOTATION, CHOSEN_ANNOTATION
from controllers.placement.decide.policy import Policy
from informers import Change, Clock, SetAside, Unreadable
from manager import Cache, Children, Setup

R = TypeVar("R", bound=Resource)


class Watches:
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


LONGEST_DELAY = 1.0
_DELAY_PER_CHANGE = 0.02


class Pace:
    """No delay for the first changes of a second, and then more with each, so that a burst merges into few passes."""

    def __init__(self, allowance: int) -> None:
        self._allowance = allowance
        self._recent, self._counted_at = 0.0, 0.0

    def count(self, now: float) -> None:
        self._recent, self._counted_at = self._rate(now) + 1, now

    def delay(self, now: float) -> float:
        return min(LONGEST_DELAY, max(0, self._rate(now) - self._allowance) * _DELAY_PER_CHANGE)

    def _rate(self, now: float) -> float:
        # The cap lets the delay end within a few seconds of even the largest burst.
        return min(self._recent, self._allowance + LONGEST_DELAY / _DELAY_PER_CHANGE) * math.exp(self._counted_at - now)


class _Interest(NamedTuple):
    sets: Iterable[str]
    policy: Policy | None


class Triggers:
    """Each pass says what it reads. Whatever could make that untrue, such as a new binding, starts a pass itself."""

    def __init__(self, enqueue: Callable[[Key, timedelta], None], clock: Clock) -> None:
        self._enqueue, self._clock = enqueue, clock
        self._interests: dict[Key, _Interest] = {}
        self._readers: dict[str, set[Key]] = {}
        self._due: dict[Key, float] = {}
        # Taints are counted apart, so that a stream of scores or labels does not hold up a failover.
        self._taints, self._others = Pace(allowance=20), Pace(allowance=5)

    def reading(self, key: Key, sets: Iterable[str], policy: Policy | None) -> None:
        """Call it with no await after reading the sets. Without a policy, only their membership matters."""
        self.forget(key)
        self._interests[key] = _Interest(sets, policy)
        for name in sets:
            self._readers.setdefault(name, set()).add(key)

    def forget(self, key: Key) -> None:
        self._due.pop(key, None)
        for name in interest.sets if (interest := self._interests.pop(key, None)) else ():
            self._readers[name].remove(key)
            if not self._readers[name]:
                del self._readers[name]

    def starting(self, key: Key) -> None:
        """The queue has handed out the key, and with it any run that was due."""
        self._due.pop(key, None)

    def cluster_changed(self, old: Cluster | None, new: Cluster | None, before: Set[str], after: Set[str]) -> None:
        """`before` and `after` are the cluster's sets."""
        now = self._clock.monotonic()
        pace = self._taints if old and (not new or old.taints != new.taints) else self._others
        due = now + (delay := pace.delay(now))
        concerned = self._readers_of(before ^ after)
        if old and new:
            differs = old.differs_from(new)
            for key in self._readers_of(before & after):
                policy = self._interests[key].policy
                if policy and (differs or policy.expressions) and policy.notices(old, new):
                    concerned.add(key)
        if concerned:
            pace.count(now)
        for key in sorted(key for key in concerned if self._due.get(key, math.inf) > due):
            self._due[key] = due
            self._enqueue(key, timedelta(seconds=delay))

    def recheck(self, key: Key) -> None:
        """For what is nearly always the echo of our own write. Running at once would keep a burst from merging."""
        now = self._clock.monotonic()
        self._enqueue(key, timedelta(seconds=max(0.25, self._taints.delay(now), self._others.delay(now))))

    def _readers_of(self, sets: Iterable[str]) -> set[Key]:
        return {key for name in sets for key in self._readers.get(name, ())}
