"""From `Observed` to `Plan`: which Placement each cluster belongs to, how far it is, and what to write next."""

from __future__ import annotations

import math
from collections.abc import Iterable, Iterator, Mapping, Sequence, Set

from api import Model, replace
from api.workreplicaset import ALL, CANARY_LABEL, Phase, PlacementRef
from controllers.workreplicaset.decide.gates import canaries_of, lost_canaries, missing_group, missing_pause, next_pause
from controllers.workreplicaset.decide.memory import Action, Backoff, Backoffs, Halt, Memory, load_memory, with_record
from controllers.workreplicaset.decide.release import aborted, completed, recalled, release_of, taken_over
from controllers.workreplicaset.decide.removal import Cause, Limit, decide_removal, limit_of
from controllers.workreplicaset.decide.result import Plan, Rollout, Write
from controllers.workreplicaset.decide.rollout import (
    BUSY,
    FAILURES,
    UNSTARTED,
    Group,
    Progress,
    State,
    Step,
    Strategy,
    advance,
    fatal_failures,
    parse_strategy,
)
from controllers.workreplicaset.decide.selection import Contacts, Selection, without_repeats
from controllers.workreplicaset.objects import Tally, Work, WorkSet
from controllers.workreplicaset.settings import DEFAULT_MAX_REMOVAL
from controllers.workreplicaset.steering import requests_of

_WAITING, _GATED, _SILENT = (Progress(state=state) for state in (State.WAITING, State.GATED, State.SILENT))
_ELSEWHERE = "not done under an earlier Placement"
_FAILED_FOR_GOOD = Progress(state=State.FAILED, since=0)
_MOST_FAILURES = 100  # They are stored in an annotation.


class Observed(Model):
    """Everything that a plan depends on. `selections` are by Placement name, and `works` are all that the set owns."""

    work_set: WorkSet
    selections: Mapping[str, Selection]
    works: Sequence[Work]
    now: float
    contacts: Contacts = Contacts()
    backoffs: Backoffs = {}
    memory: Memory | None = None
    """The last plan's memory, or None if this process has made no plan for the set."""
    max_removal: int = DEFAULT_MAX_REMOVAL


def plan(observed: Observed) -> Plan:
    work_set, limit = observed.work_set, limit_of(observed.work_set, observed.max_removal)
    memory = observed.memory or load_memory(work_set, limit.percent, observed.now, has_works=bool(observed.works))
    limit = limit_of(work_set, observed.max_removal, held_at=memory.record.held_at)
    planner = _Planner(observed, recalled(memory, work_set.template, observed.works))
    planned = planner.plan(limit)
    concluded = _concluded(planned, observed)
    if (concluded.current, concluded.record.aborted) != (planned.memory.current, planned.memory.record.aborted):
        return _Planner(observed, concluded).plan(limit)
    return replace(planned, memory=concluded)


def _concluded(planned: Plan, observed: Observed) -> Memory:
    """The memory once the release has succeeded everywhere or is to be taken back, if the plan shows either."""
    memory, release, works = planned.memory, planned.release, planned.works
    if memory.is_taking_over and not any(rollout.selection.incomplete for rollout in planned.rollouts):
        selected = [works.get(cluster) for rollout in planned.rollouts for cluster in rollout.states]
        memory = taken_over(memory, release.update, selected)
    fatal = {cluster: state for rollout in planned.rollouts for cluster, state in rollout.fatal.items()}
    if release.can_abort and (fatal or release.requests.abort):
        return aborted(memory, release.update, fatal, works, observed.now)
    # If the clusters behind a pause have only dropped out of the selection, they must still wait when they return.
    kept = (works[cluster] for cluster, cause in planned.removals.items() if cause.outcome != "deleted")
    if not planned.is_complete or (release.pauses and any(work.digest != release.update for work in kept)):
        return replace(memory, soaking=b"")
    if State.SOAKING in planned.states:
        return replace(memory, soaking=release.update.checksum)
    return completed(memory, release.update.checksum)


class _Planner:
    """Builds one plan. A cluster that several Placements select belongs to the first of them in `placementRefs`."""

    def __init__(self, observed: Observed, memory: Memory) -> None:
        self._set, self._template, self._selections = observed.work_set, observed.work_set.template, observed.selections
        self._backoffs, self._contacts, self._now = observed.backoffs, observed.contacts, observed.now
        self._memory, self._release = memory, release_of(self._template, memory, requests_of(observed.work_set))
        self._works, self._duplicates = _one_for_each_cluster(observed.works, self._release.desired, self._contacts)
        self._taken: set[str] = set()
        self._halted_by: list[str] = []
        self._writes: list[Write] = []
        self._needed_backoffs: Backoffs = {}
        self._wake_at = math.inf

    def plan(self, limit: Limit) -> Plan:
        selections, contacts, now, release = self._selections, self._contacts, self._now, self._release
        live = {cluster: work for cluster, work in self._works.items() if not work.deleting}
        confirm = release.requests.confirm
        removal = decide_removal(
            selections, live, contacts, self._memory, max_removal=limit.percent, now=now, confirm=confirm
        )
        memory, self._wake_at = removal.memory, removal.wake_at
        unselected = {cluster: live[cluster] for cluster in removal.causes}
        refs = self._set.spec.placement_refs
        deadlines = {ref.name: _strategy_of(ref, selections[ref.name])[0].deadline for ref in refs}
        lost = lost_canaries(
            memory.record, unselected, selections, contacts, deadlines=deadlines, template=self._template, now=now
        )
        memory = with_record(memory, lost_canaries=lost if release.is_new else ())
        rollouts = [self._roll_out(ref, memory, removal.causes) for ref in refs]
        awaiting = (each.pause for each in rollouts if each.stop is Phase.AWAITING_PROMOTION and not release.abort)
        writes = (*self._deletes(removal.causes), *self._writes, *self._restores_of_kept(removal.causes))
        due = [write for write in writes if not self._backing_off(write.key)]
        return Plan(
            writes=due,
            rollouts=rollouts,
            release=release,
            works=self._works,
            removals=removal.causes,
            limit=limit,
            memory=with_record(memory, awaiting=tuple(dict.fromkeys(awaiting)), halt=self._halt()),
            backoffs=self._needed_backoffs,
            wake_at=self._wake_at,
        )

    def _halt(self) -> Halt | None:
        """The failures to remember. The list is bounded, so the clusters that have lost their works come first."""
        if self._release.abort or not self._release.is_new:
            return None
        earlier = self._memory.record.halt
        if any(selection.incomplete for selection in self._selections.values()):
            return earlier
        clusters = sorted(self._halted_by, key=lambda cluster: (self._has_template(cluster), cluster))[:_MOST_FAILURES]
        at = earlier.at if earlier else int(self._now)
        return Halt(template=self._template.name, at=at, clusters=tuple(clusters)) if clusters else None

    def _has_template(self, cluster: str) -> bool:
        return (work := self._works.get(cluster)) is not None and work.digest == self._template and not work.deleting

    def _restores_of_kept(self, causes: Mapping[str, Cause]) -> Iterator[Write]:
        """An abort reaches the works that are kept or held too, since the release may be why a cluster fell silent."""
        for cluster, cause in causes.items() if self._release.abort and self._release.current else ():
            work = self._works[cluster]
            if cause.outcome != "deleted" and work.digest == self._template and not work.is_undecodable:
                yield Write(action="restore", cluster=cluster, work=work, labels=work.metadata.labels)

    def _deletes(self, causes: Mapping[str, Cause]) -> Iterator[Write]:
        for cluster, cause in causes.items():
            if cause.outcome == "deleted":
                yield Write(action="delete", cluster=cluster, work=self._works[cluster], cause=cause)
        is_held = any(cause.outcome == "held" for cause in causes.values())
        in_doubt = is_held or any(each.incomplete for each in self._selections.values())
        for work in self._duplicates:
            cluster = work.metadata.namespace
            if _is_unseen(work, self._contacts) and self._works[cluster].looks_restored:
                is_due = True  # It goes before the agent is back, since nothing is uninstalled until then.
            elif cluster in causes:
                is_due = causes[cluster].outcome == "deleted"
            else:
                is_due = not in_doubt and not self._contacts.is_out_of_touch(cluster)
            if is_due and not work.deleting:
                yield Write(action="delete", cluster=cluster, work=work, cause=Cause.DUPLICATE)

    def _roll_out(self, ref: PlacementRef, memory: Memory, causes: Mapping[str, Cause]) -> Rollout:
        selection = self._selections[ref.name]
        groups = without_repeats(selection.groups, self._taken)
        if selection.incomplete:
            # The Placement may still want the clusters that it last selected, so no later one takes them over.
            # If the reference is mistyped, those works name a Placement that is in no reference, so they count too.
            others = {"", *self._selections} - {ref.name}
            self._taken.update(cluster for cluster, work in self._works.items() if work.placement not in others)
        strategy, problem = _strategy_of(ref, selection)
        release, canaries = self._release, canaries_of(selection, strategy.mandatory)
        progress, tallies, failing = self._progress_in(groups, strategy)
        fatal = self._fatal(ref.name, groups, progress, strategy, memory)
        pause, behind = next_pause(groups, strategy, release.pauses)
        progress |= {each: _GATED for each in behind if progress[each] is _WAITING}
        problem = problem or missing_pause(self._selections, release.pauses)
        lost, away = dict[str, str](), dict[str, str]()
        if strategy.mandatory and release.is_new:
            silent = filter(self._contacts.is_out_of_touch, canaries & progress.keys())
            progress |= {each: _SILENT for each in silent if progress[each].state not in {*UNSTARTED, State.FAILED}}
            lost, away = _lost_from(ref.name, memory), self._canaries_away(ref.name, canaries - progress.keys(), causes)
            if selection.groups_are_whole and selection.clusters:
                problem = problem or missing_group(selection, strategy.mandatory)
        step = advance(groups, progress, strategy, self._now, failing=failing)
        self._wake_at = min(self._wake_at, step.wake_at)
        if self._halts(step, strategy):
            self._halted_by += (cluster for cluster, state in step.states.items() if state in FAILURES)
        is_blocked = bool(problem or lost or set(away.values()) - {_ELSEWHERE})
        stop = _stop(step, is_blocked=is_blocked, is_paused=release.requests.paused)
        if release.abort:
            self._write(ref.name, [], self._not_back(progress), progress.keys(), None if problem else canaries)
        elif selection.groups_are_whole or (strategy.type == ALL and not release.pauses):
            # While a canary is away, the others may still get the template, which may be the fix.
            start = [each for each in self._starts(step, groups, progress, strategy) if not away or each in canaries]
            start = [] if problem or lost or release.requests.paused else start
            back = [] if release.is_new else sorted(failing)
            if stop or release.requests.paused:
                back += [each for each in progress if each not in self._works]
            self._write(ref.name, start, back, progress.keys(), None if problem else canaries)
        return Rollout(
            name=ref.name,
            selection=selection,
            states=step.states,
            tallies=tallies,
            failing=sum(self._works[cluster].tally.degraded for cluster in failing),
            problem=problem,
            absent_canaries=away | lost,
            stop=stop,
            pause=pause,
            fatal=fatal,
        )

    def _halts(self, step: Step, strategy: Strategy) -> bool:
        """Whether failures stop an update everywhere, even in the group that they are in.

        A first release goes on within that group, since its clusters would otherwise have nothing. The record says
        whether this is one, since after a restore no work may have confirmed the current revision yet.
        """
        is_update = bool(self._memory.record.completed) and self._release.is_new and not self._release.abort
        return is_update and step.too_many_failures and strategy.type != ALL

    def _starts(
        self, step: Step, groups: Sequence[Group], progress: Mapping[str, Progress], strategy: Strategy
    ) -> list[str]:
        """The clusters that the strategy gives the present template now."""
        if self._release.is_new:
            return [] if self._halts(step, strategy) else step.start
        if not strategy.mandatory:
            return step.start
        # The template has passed its canaries before, so a new cluster does not wait for them.
        _, rest = strategy.split(groups)
        theirs = {cluster: progress[cluster] for group in rest for cluster in group.clusters}
        newcomers = [each for each in advance(rest, theirs, strategy, self._now).start if each not in self._works]
        return list(dict.fromkeys(step.start + newcomers))

    def _not_back(self, clusters: Iterable[str]) -> list[str]:
        """The clusters that an abort has yet to give `currentRevision`."""

        def is_due(work: Work | None) -> bool:
            return work is None or not (work.deleting or work.is_undecodable or self._release.is_current(work))

        return [cluster for cluster in clusters if is_due(self._works.get(cluster))]

    def _fatal(
        self,
        placement: str,
        groups: Sequence[Group],
        progress: Mapping[str, Progress],
        strategy: Strategy,
        memory: Memory,
    ) -> dict[str, State]:
        """The failures for which AbortAll takes the release back. Silence is one only once it has timed out."""
        if not (strategy.aborts and self._release.can_abort and self._selections[placement].groups_are_whole):
            return {}
        fatal, wake_at = fatal_failures(groups, progress, strategy, self._now)
        for canary in memory.record.lost_canaries:
            work = self._works.get(canary.cluster)
            if canary.placement != placement or (work and work.progress.state is State.DONE):
                continue
            # A canary that still has its work may recover until the deadline.
            deadline = work.progress.since + strategy.deadline if work and not work.deleting else math.inf
            if self._now < deadline < math.inf:
                wake_at = min(wake_at, deadline)
            elif canary.failed:
                fatal[canary.cluster] = State.FAILED
        self._wake_at = min(self._wake_at, wake_at)
        return fatal

    def _canaries_away(self, placement: str, taken: Set[str], causes: Mapping[str, Cause]) -> dict[str, str]:
        """The canaries whose works are kept or held, and those that have yet to succeed under an earlier Placement."""
        away = {}
        for cluster, cause in causes.items():
            work = self._works[cluster]
            if work.is_canary and work.placement == placement and cause.outcome != "deleted":
                away[cluster] = "silent" if self._contacts.is_out_of_touch(cluster) else "not selected"
        for cluster in taken:
            other = self._works.get(cluster)
            succeeded = other is not None and other.digest == self._template and other.progress.state is State.DONE
            if not succeeded or self._contacts.is_out_of_touch(cluster):
                away[cluster] = _ELSEWHERE
        return away

    def _progress_in(
        self, groups: Sequence[Group], strategy: Strategy
    ) -> tuple[dict[str, Progress], list[Tally], set[str]]:
        """Each cluster's progress, the tallies of the present template, and the clusters that fail on another one."""
        progress, tallies, failing = {}, [], set()
        for cluster in (cluster for group in groups for cluster in group.clusters):
            work = self._works.get(cluster)
            if work is not None and work.digest == self._template:
                progress[cluster] = work.progress
                tallies.append(work.tally)
            elif work is not None and work.deleting:
                progress[cluster] = work.progress
            else:
                backoff = self._backing_off(("start", cluster))
                progress[cluster] = Progress(state=backoff.state) if backoff else _WAITING
                if work is not None and (work.tally.degraded or work.progress.has_failed(strategy.deadline, self._now)):
                    failing.add(cluster)
        return progress | dict(self._remembered_failures(progress)), tallies, failing

    def _remembered_failures(self, progress: Mapping[str, Progress]) -> Iterator[tuple[str, Progress]]:
        """A failed cluster does not recover by losing its work, or by getting it back from a backup with no status."""
        if (halt := self._memory.record.halt) is None:
            return
        for cluster in progress.keys() & halt.clusters:
            if not self._has_template(cluster):
                yield cluster, _FAILED_FOR_GOOD
            elif progress[cluster].state is State.PENDING and progress[cluster].since > halt.at:
                yield cluster, replace(progress[cluster], state=State.FAILED)

    def _write(
        self, placement: str, start: Sequence[str], back: Sequence[str], clusters: Set[str], canaries: Set[str] | None
    ) -> None:
        """Starts some clusters, gives those in `back` the current revision, and corrects the labels of the others.

        `canaries` is None if they are not known. Once the template has completed, a work gets the canary label only
        with another write, so that taking a set over writes no work.
        """
        plain, release = self._set.work_labels(placement), self._release
        marked = plain | {CANARY_LABEL: "true"}
        actions = dict[str, Action].fromkeys(back if release.current else (), release.way_back)
        actions.update(dict.fromkeys(start, "start"))
        for cluster, action in actions.items():
            labels = marked if canaries and cluster in canaries else plain
            self._writes.append(Write(action=action, cluster=cluster, work=self._works.get(cluster), labels=labels))
        for cluster in clusters - actions.keys():
            if (work := self._works.get(cluster)) is None or work.deleting:
                continue
            is_canary = work.is_canary if canaries is None else cluster in canaries
            is_mislabelled = work.is_canary != is_canary and (work.is_canary or release.is_new)
            if work.invites_pruning or not work.has_labels(plain) or is_mislabelled:
                labels = marked if is_canary else plain
                self._writes.append(Write(action="relabel", cluster=cluster, work=work, labels=labels))

    def _backing_off(self, key: tuple[Action, str]) -> Backoff | None:
        """Notes that this write is still needed, and returns its backoff unless that has expired."""
        if (backoff := self._backoffs.get(key)) is None:
            return None
        self._needed_backoffs[key] = backoff
        if backoff.retry_at <= self._now:
            return None
        self._wake_at = min(self._wake_at, backoff.retry_at)
        return backoff


def _stop(step: Step, *, is_blocked: bool, is_paused: bool) -> Phase | None:
    """Why a Placement's rollout does not go on by itself. It `is_blocked` by a missing canary or a faulty setting."""
    states = set(step.states.values())
    is_idle = not step.start and states.isdisjoint(BUSY)
    if is_blocked or State.SILENT in states:
        return Phase.HALTED
    if is_idle and State.GATED in states and State.WAITING not in states and not step.too_many_failures:
        return Phase.AWAITING_PROMOTION
    # Failures that are tolerated still stop a rollout once they fill its slots, or nothing else is left.
    if step.too_many_failures or (is_idle and states & FAILURES and step.wake_at == math.inf):
        return Phase.HALTED if states & UNSTARTED else Phase.FAILING
    return Phase.PAUSED if is_paused and states & UNSTARTED else None


def _is_unseen(work: Work, contacts: Contacts) -> bool:
    """Whether the work's agent is away and has never seen it, as for one made before a restore reached the real one."""
    return not work.is_taken_up and contacts.is_out_of_touch(work.metadata.namespace)


def _one_for_each_cluster(
    works: Iterable[Work], desired: bytes, contacts: Contacts
) -> tuple[dict[str, Work], list[Work]]:
    """Returns the work to keep in each cluster's namespace, and the duplicates."""

    def rank(work: Work) -> tuple[bool, bool, bool, str, str]:
        return work.deleting, _is_unseen(work, contacts), work.digest.checksum != desired, work.created, work.name

    kept: dict[str, Work] = {}
    duplicates = []
    for work in works:
        cluster = work.metadata.namespace
        if (rival := kept.setdefault(cluster, work)) is not work:
            kept[cluster], loser = sorted((work, rival), key=rank)
            duplicates.append(loser)
    return kept, duplicates


def _strategy_of(ref: PlacementRef, selection: Selection) -> tuple[Strategy, str]:
    """Returns the strategy, and the reason why it cannot be followed, if there is one."""
    try:
        strategy = parse_strategy(ref.rollout_strategy)
    except ValueError as error:
        return Strategy(), str(error)
    groups_matter = strategy.type != ALL
    return strategy, selection.problem if groups_matter or not selection.groups else ""


def _lost_from(placement: str, memory: Memory) -> dict[str, str]:
    lost = (canary for canary in memory.record.lost_canaries if canary.placement == placement)
    return {canary.cluster: "failed" if canary.failed else "silent" for canary in lost}
