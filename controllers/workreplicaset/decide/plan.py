"""One reconcile of a set: which cluster belongs to which Placement, where each stands, and what to write next."""

from __future__ import annotations

import math
from collections.abc import Iterable, Iterator, Mapping, Sequence, Set

from api import Model, replace
from api.workreplicaset import ALL, CANARY_LABEL, PlacementRef
from controllers.workreplicaset.decide.gates import canaries_of, lost_canaries, missing_group
from controllers.workreplicaset.decide.memory import Memory, recall
from controllers.workreplicaset.decide.removal import Cause, Limit, decide_removal, limit_of
from controllers.workreplicaset.decide.rollout import Group, Progress, State, Strategy, advance, parse_strategy
from controllers.workreplicaset.decide.selection import Contacts, Selection, without_repeats
from controllers.workreplicaset.objects import Digest, Tally, Work, WorkSet
from controllers.workreplicaset.settings import DEFAULT_MAX_REMOVAL
from controllers.workreplicaset.writes import Setback, Task, Write

SUCCEEDED = frozenset({State.SOAKING, State.DONE})

_WAITING, _SILENT = Progress(state=State.WAITING), Progress(state=State.SILENT)
_NO_CONTACTS = Contacts()


class Standing(Model):
    """Where the clusters of one entry of `placementRefs` stand."""

    name: str
    selection: Selection
    states: dict[str, State]
    tallies: list[Tally]
    """One for each current work."""
    problem: str
    """Why nothing can be started."""
    absent_canaries: dict[str, str]
    """The canaries that hold the rollout though they are not in `states`, each with what has become of it."""


class Plan(Model):
    writes: list[Write]
    """Due now, the deletes first."""
    standings: list[Standing]
    removals: dict[str, Cause]
    """For each cluster that has a work and is not selected: why the work is deleted, kept or held."""
    limit: Limit
    memory: Memory
    """For the next plan. Store its record before the writes."""
    setbacks: dict[Task, Setback]
    """Those whose write is still needed."""
    wake_at: float

    @property
    def held(self) -> list[str]:
        return sorted(cluster for cluster, cause in self.removals.items() if cause is Cause.COLLAPSE)

    @property
    def is_complete(self) -> bool:
        """Whether some cluster is selected, all of them have succeeded, and nothing is in doubt."""
        if self.held or any(each.selection.incomplete or each.absent_canaries for each in self.standings):
            return False
        states = {state for standing in self.standings for state in standing.states.values()}
        return bool(states) and states <= SUCCEEDED


def plan(
    work_set: WorkSet,
    selections: Mapping[str, Selection],
    works: Iterable[Work],
    setbacks: Mapping[Task, Setback],
    now: float,
    *,
    contacts: Contacts = _NO_CONTACTS,
    memory: Memory | None = None,
    max_removal: int = DEFAULT_MAX_REMOVAL,
) -> Plan:
    """`selections` are by the name of the Placement, and `works` are all that the set owns.

    `memory` is that of the last plan, or None in a process that has made none for this set.
    """
    limit, works = limit_of(work_set, max_removal), list(works)
    memory = memory or recall(work_set, limit.percent, now, has_works=bool(works))
    planner = _Planner(work_set, selections, works, setbacks, contacts, now)
    planned = planner.plan(memory, limit)
    if not planner.has_gates:
        return replace(planned, memory=_with_record(planned.memory, completed=""))
    if planned.is_complete and planned.memory.record.completed != work_set.template.name:
        memory = _with_record(planned.memory, completed=work_set.template.name)
        return _Planner(work_set, selections, works, setbacks, contacts, now).plan(memory, limit)
    return planned


def _with_record(memory: Memory, **changes: object) -> Memory:
    return replace(memory, record=replace(memory.record, **changes))


class _Planner:
    def __init__(
        self,
        work_set: WorkSet,
        selections: Mapping[str, Selection],
        works: Iterable[Work],
        setbacks: Mapping[Task, Setback],
        contacts: Contacts,
        now: float,
    ) -> None:
        self._set, self._template, self._selections = work_set, work_set.template, selections
        self._setbacks, self._contacts, self._now = setbacks, contacts, now
        self._works, self._surplus = _one_for_each_cluster(works, self._template)
        self._taken: set[str] = set()
        self._writes: list[Write] = []
        self._standing_setbacks: dict[Task, Setback] = {}
        self._wake_at = math.inf
        self.has_gates = False

    def plan(self, memory: Memory, limit: Limit) -> Plan:
        selections, contacts, now = self._selections, self._contacts, self._now
        live = {cluster: work for cluster, work in self._works.items() if not work.deleting}
        removal = decide_removal(selections, live, contacts, memory, max_removal=limit.percent, now=now)
        memory, self._wake_at = removal.memory, removal.wake_at
        unselected = {cluster: live[cluster] for cluster in removal.causes}
        earlier, refs = memory.record.lost_canaries, self._set.spec.placement_refs
        deadlines = {ref.name: _strategy_of(ref, selections[ref.name])[0].deadline for ref in refs}
        lost = lost_canaries(
            earlier, unselected, selections, contacts, deadlines=deadlines, template=self._template, now=now
        )
        memory = _with_record(memory, lost_canaries=() if memory.record.completed == self._template.name else lost)
        standings = [self._roll_out(ref, memory, removal.causes) for ref in refs]
        writes = (*self._deletes(removal.causes), *self._writes)
        due = [write for write in writes if not self._backing_off(write.task)]
        return Plan(
            writes=due,
            standings=standings,
            removals=removal.causes,
            limit=limit,
            memory=memory,
            setbacks=self._standing_setbacks,
            wake_at=self._wake_at,
        )

    def _deletes(self, causes: Mapping[str, Cause]) -> Iterator[Write]:
        for cluster, cause in causes.items():
            if cause.outcome == "deleted":
                yield Write(action="delete", cluster=cluster, work=self._works[cluster], cause=cause)
        in_doubt = Cause.COLLAPSE in causes.values() or any(each.incomplete for each in self._selections.values())
        for work in self._surplus:
            cluster = work.metadata.namespace
            if cluster in causes:
                goes = causes[cluster].outcome == "deleted"
            else:
                goes = not in_doubt and not self._contacts.is_out_of_touch(cluster)
            if goes and not work.deleting:
                yield Write(action="delete", cluster=cluster, work=work, cause=Cause.DUPLICATE)

    def _roll_out(self, ref: PlacementRef, memory: Memory, causes: Mapping[str, Cause]) -> Standing:
        selection = self._selections[ref.name]
        groups = without_repeats(selection.groups, self._taken)
        if selection.incomplete:
            # The Placement may still want the clusters that it last selected, so no later one takes them over.
            # If its name is mistyped, their works have one that is in no reference.
            others = {"", *self._selections} - {ref.name}
            self._taken.update(cluster for cluster, work in self._works.items() if work.placement not in others)
        strategy, problem = _strategy_of(ref, selection)
        progress, tallies = self._survey(groups)
        canaries, lost, away = canaries_of(selection, strategy.mandatory), dict[str, str](), dict[str, str]()
        self.has_gates |= bool(strategy.mandatory)
        has_completed = memory.record.completed == self._template.name
        if strategy.mandatory and not has_completed:
            silent = filter(self._contacts.is_out_of_touch, canaries & progress.keys())
            progress |= {each: _SILENT for each in silent if progress[each].state not in (State.WAITING, State.FAILED)}
            lost, away = _lost_from(ref.name, memory), self._canaries_away(ref.name, canaries - progress.keys(), causes)
            if selection.groups_are_whole and selection.clusters:
                problem = problem or missing_group(selection, strategy.mandatory)
        step = advance(groups, progress, strategy, self._now)
        self._wake_at = min(self._wake_at, step.wake_at)
        if strategy.type == ALL or selection.groups_are_whole:
            # While a canary is away, the others may still get the template, which can be the cure.
            start = [each for each in step.start if not away or each in canaries]
            if strategy.mandatory and has_completed:
                start = list(dict.fromkeys(start + self._newcomers(groups, progress, strategy)))
            start = [] if problem or lost else start
            known = None if problem else canaries
            self._write(ref.name, start, progress.keys() - start, known, has_completed=has_completed)
        return Standing(
            name=ref.name,
            selection=selection,
            states=step.states,
            tallies=tallies,
            problem=problem,
            absent_canaries=away | lost,
        )

    def _newcomers(self, groups: Sequence[Group], progress: Mapping[str, Progress], strategy: Strategy) -> list[str]:
        """The clusters with no work whose turn it would be if there were no canaries."""
        rest = [group for group in groups if not any(map(group.is_named_by, strategy.mandatory))]
        theirs = {cluster: progress[cluster] for group in rest for cluster in group.clusters}
        return [cluster for cluster in advance(rest, theirs, strategy, self._now).start if cluster not in self._works]

    def _canaries_away(self, placement: str, ceded: Set[str], causes: Mapping[str, Cause]) -> dict[str, str]:
        """The canaries whose works are kept or held, and those that have yet to succeed under an earlier Placement."""
        away = {}
        for cluster, cause in causes.items():
            work = self._works[cluster]
            if work.is_canary and work.placement == placement and cause.outcome != "deleted":
                away[cluster] = "silent" if self._contacts.is_out_of_touch(cluster) else "not selected"
        for cluster in ceded:
            other = self._works.get(cluster)
            succeeded = other is not None and other.digest == self._template and other.progress.state is State.DONE
            if not succeeded or self._contacts.is_out_of_touch(cluster):
                away[cluster] = "not done under an earlier Placement"
        return away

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

    def _write(
        self,
        placement: str,
        start: Iterable[str],
        others: Iterable[str],
        canaries: Set[str] | None,
        *,
        has_completed: bool,
    ) -> None:
        """Starts some clusters, and corrects the labels of the others. `canaries` is None if they are not known.

        Once the template has completed, a work gets the canary label only with another write, so that taking a set
        over writes no work.
        """
        plain = self._set.work_labels(placement)
        marked = plain | {CANARY_LABEL: "true"}
        for cluster in start:
            labels = marked if canaries and cluster in canaries else plain
            self._writes.append(Write(action="start", cluster=cluster, work=self._works.get(cluster), labels=labels))
        for cluster in others:
            if (work := self._works.get(cluster)) is None or work.deleting:
                continue
            is_canary = work.is_canary if canaries is None else cluster in canaries
            is_mislabelled = work.is_canary != is_canary and (work.is_canary or not has_completed)
            if work.invites_pruning or not work.has_labels(plain) or is_mislabelled:
                labels = marked if is_canary else plain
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
        return work.deleting, work.digest != template, work.created, work.name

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
    return strategy, selection.problem if groups_matter or not selection.groups else ""


def _lost_from(placement: str, memory: Memory) -> dict[str, str]:
    lost = (canary for canary in memory.record.lost_canaries if canary.placement == placement)
    return {canary.cluster: "failed" if canary.failed else "silent" for canary in lost}
