"""One pass over a set: which cluster belongs to which Placement, where each stands, and what to write next."""

from __future__ import annotations

import math
from collections.abc import Iterable, Mapping, Sequence

from api import Model
from api.workreplicaset import ALL, PLACEMENT_NAME_LABEL, PlacementRef
from controllers.workreplicaset.objects import Work, WorkSet
from controllers.workreplicaset.progress import Tally
from controllers.workreplicaset.rollout import Group, Progress, State, Strategy, advance, parse_strategy
from controllers.workreplicaset.selection import Selection, without_repeats
from controllers.workreplicaset.template import Digest
from controllers.workreplicaset.writes import Setback, Task, Write

_WAITING = Progress(state=State.WAITING)


class Standing(Model):
    """Where the clusters of one entry of `placementRefs` stand."""

    name: str
    selection: Selection
    states: dict[str, State]
    tallies: list[Tally]
    """One for each current work."""
    problem: str
    """Why nothing can be started."""


class Plan(Model):
    writes: list[Write]
    """Due now, the deletes first."""
    standings: list[Standing]
    setbacks: dict[Task, Setback]
    """Those whose write is still needed."""
    wake_at: float


def plan(
    work_set: WorkSet,
    selections: Mapping[str, Selection],
    works: Iterable[Work],
    setbacks: Mapping[Task, Setback],
    now: float,
) -> Plan:
    """`selections` are by the name of the Placement, and `works` are all that the set owns."""
    return _Planner(work_set, works, setbacks, now).plan(selections)


class _Planner:
    def __init__(self, work_set: WorkSet, works: Iterable[Work], setbacks: Mapping[Task, Setback], now: float) -> None:
        self._set, self._template, self._setbacks, self._now = work_set, work_set.template, setbacks, now
        self._works, self._surplus = _one_for_each_cluster(works, self._template)
        self._taken: set[str] = set()
        self._untouchable: set[str] = set()
        self._writes: list[Write] = []
        self._standing_setbacks: dict[Task, Setback] = {}
        self._wake_at = math.inf

    def plan(self, selections: Mapping[str, Selection]) -> Plan:
        standings = [self._roll_out(ref, selections[ref.name]) for ref in self._set.spec.placement_refs]
        unselected = [work for cluster, work in self._works.items() if cluster not in self._taken]
        deletes = [
            Write(action="delete", cluster=work.metadata.namespace, work=work)
            for work in (*unselected, *self._surplus)
            if not work.deleting and work.metadata.namespace not in self._untouchable
        ]
        due = [write for write in (*deletes, *self._writes) if not self._backing_off(write.task)]
        return Plan(writes=due, standings=standings, setbacks=self._standing_setbacks, wake_at=self._wake_at)

    def _roll_out(self, ref: PlacementRef, selection: Selection) -> Standing:
        groups, labels = without_repeats(selection.groups, self._taken), self._set.work_labels(ref.name)
        if partial := self._now < selection.partial_until:
            self._wake_at = min(self._wake_at, selection.partial_until)
        if partial or not selection.known:
            self._keep_works_of(ref.name)
        strategy, problem = _strategy_of(ref, selection)
        progress, tallies = self._survey(groups)
        step = advance(groups, progress, strategy, self._now)
        self._wake_at = min(self._wake_at, step.wake_at)
        start = [] if problem or (partial and _lacks_mandatory_group(groups, strategy)) else step.start
        self._writes += (Write(action="start", cluster=c, work=self._works.get(c), labels=labels) for c in start)
        self._relabel(progress.keys() - start, labels)
        return Standing(name=ref.name, selection=selection, states=step.states, tallies=tallies, problem=problem)

    def _keep_works_of(self, placement: str) -> None:
        """Nothing says all that this Placement selects, so it is taken to select the clusters that it last did."""
        for cluster, work in self._works.items():
            if work.metadata.labels.get(PLACEMENT_NAME_LABEL) == placement and cluster not in self._taken:
                self._taken.add(cluster)
                self._untouchable.add(cluster)

    def _survey(self, groups: Sequence[Group]) -> tuple[dict[str, Progress], list[Tally]]:
        progress, tallies = {}, []
        for cluster in (cluster for group in groups for cluster in group.clusters):
            work = self._works.get(cluster)
            if work is not None and work.digest == self._template:
                progress[cluster] = work.progress
                tallies.append(work.tally)
            elif work is not None and work.deleting:
                progress[cluster] = work.progress
            elif setback := self._backing_off(("start", cluster)):
                progress[cluster] = Progress(state=setback.state)
            else:
                progress[cluster] = _WAITING
        return progress, tallies

    def _relabel(self, clusters: Iterable[str], labels: dict[str, str]) -> None:
        for cluster in clusters:
            work = self._works.get(cluster)
            if work is not None and not work.has_labels(labels) and not work.deleting:
                self._writes.append(Write(action="relabel", cluster=cluster, work=work, labels=labels))

    def _backing_off(self, task: Task) -> Setback | None:
        """For a task that still needs doing: its setback, if that has yet to run out."""
        if (setback := self._setbacks.get(task)) is None:
            return None
        self._standing_setbacks[task] = setback
        if setback.retry_at <= self._now:
            return None
        self._wake_at = min(self._wake_at, setback.retry_at)
        return setback


def _one_for_each_cluster(works: Iterable[Work], template: Digest) -> tuple[dict[str, Work], list[Work]]:
    """The work to keep in each namespace, and the others."""

    def rank(work: Work) -> tuple[bool, bool, str, str]:
        return work.deleting, work.digest != template, work.metadata.creation_timestamp or "", work.name

    kept: dict[str, Work] = {}
    surplus = []
    for work in works:
        cluster = work.metadata.namespace
        if (rival := kept.setdefault(cluster, work)) is not work:
            kept[cluster], loser = sorted((work, rival), key=rank)
            surplus.append(loser)
    return kept, surplus


def _strategy_of(ref: PlacementRef, selection: Selection) -> tuple[Strategy, str]:
    """The strategy, and why it cannot be followed."""
    try:
        strategy = parse_strategy(ref.rollout_strategy)
    except ValueError as error:
        return Strategy(), str(error)
    groups_matter = strategy.type != ALL
    return strategy, selection.problem if groups_matter or not selection.known else ""


def _lacks_mandatory_group(groups: Sequence[Group], strategy: Strategy) -> bool:
    return any(not any(group.is_named_by(entry) for group in groups) for entry in strategy.mandatory)
