"""Rollouts under random reports, failed writes, drift and changes of template.

The fleet keeps its own account of every cluster, and judges each start by that and not by the plan's states.
"""

import math
from dataclasses import dataclass, field
from fractions import Fraction

from hypothesis import given, settings
from hypothesis import strategies as st

from api.workreplicaset import ROLLED_OUT
from informers import NotFound
from tests.controllers.workreplicaset import builders
from tests.controllers.workreplicaset.builders import NOW, Outcome, per_group, progressive, selects, template, work_set

CLUSTERS = "abcdefgh"
REPORTS = ("succeeded", "progressing", "failed")


@dataclass
class Cluster:
    version: int
    generation: int = 1
    report: str = ""
    reported_on: int = 0
    reported_at: int = 0
    labels: dict = field(default_factory=dict)


def size(value, clusters, fallback):
    number = math.ceil(Fraction(int(value[:-1]) * clusters, 100)) if isinstance(value, str) else value
    return number if 0 < number <= clusters else fallback


@dataclass
class Fleet:
    groups: list[str]
    mandatory: set[int]
    by_group: bool
    concurrency: int | str
    failures: int | str
    soak: int
    deadline: int | None

    def __post_init__(self):
        self.version, self.now, self.works, self.homeless = 1, NOW, {}, set()
        self.clusters = "".join(self.groups)

    def state(self, name):
        work = self.works.get(name)
        if work is None or work.version != self.version:
            return "homeless" if name in self.homeless else "waiting"
        if work.reported_on != work.generation:
            return "pending"
        age = self.now - work.reported_at
        if work.report == "succeeded":
            return "soaking" if age < self.soak else "done"
        return "timed out" if self.deadline is not None and age >= self.deadline else work.report

    def count(self, clusters, *states):
        return sum(self.state(name) in states for name in clusters)

    def happen(self, event, name):
        if event == "new template":
            self.version += 1
        elif event == "time passes":
            self.now += 20
        elif name not in self.works:
            self.homeless ^= {name} if event == "deleted" else set()
        elif event == "deleted":
            del self.works[name]
        else:
            work = self.works[name]
            work.report, work.reported_on, work.reported_at = event, work.generation, self.now

    def stored(self, name, work):
        report = (
            getattr(builders, work.report)(ago=NOW - work.reported_at, generation=work.reported_on)
            if work.report
            else ()
        )
        return builders.work(name, report, spec=template(work.version), generation=work.generation, labels=work.labels)

    def reconcile(self):
        strategy = (per_group if self.by_group else progressive)(
            maxConcurrency=self.concurrency,
            maxFailures=self.failures,
            minSuccessTime=f"{self.soak}s",
            progressDeadline="None" if self.deadline is None else f"{self.deadline}s",
            mandatoryDecisionGroups=[{"groupIndex": index} for index in self.mandatory],
        )
        outcome = Outcome(
            work_set(strategy, spec=template(self.version)),
            selects(*self.groups),
            *(self.stored(name, work) for name, work in self.works.items()),
            now=self.now,
            errors=dict.fromkeys(self.homeless, NotFound("no such namespace", 404)),
        )
        self.check(outcome.started)
        for name in outcome.started:
            if old := self.works.get(name):
                old.version, old.generation = self.version, old.generation + 1
            else:
                self.works[name] = Cluster(self.version)
        for write in outcome.plan.writes:
            self.works[write.cluster].labels = write.labels
        return outcome

    def check(self, started):
        first = [group for index, group in enumerate(self.groups) if index in self.mandatory]
        order = first + [group for index, group in enumerate(self.groups) if index not in self.mandatory]
        rest = "".join(order[len(first) :])
        for name in started:
            assert self.state(name) == "waiting"
            place = next(place for place, group in enumerate(order) if name in group)
            for group in first[:place]:
                assert self.count(group, "done") == len(group), "a mandatory group was passed early"
            for group in order[len(first) : place] if self.by_group else ():
                assert not self.count(group, "waiting", "pending", "progressing", "soaking"), "a group was passed early"
                assert self.count(group, "failed", "timed out") <= size(self.failures, len(group), 0), "halted"
        if not self.by_group and set(started) & set(rest):
            assert self.count(rest, "failed", "timed out") <= size(self.failures, len(self.clusters), 0), "halted"
            held = self.count(rest, "pending", "progressing", "soaking", "failed")
            slots = size(self.concurrency, len(rest), len(rest))
            assert len(started) == min(slots - held, self.count(rest, "waiting")), "the slots are not exactly full"


@st.composite
def fleets(draw):
    homes = draw(st.lists(st.integers(0, 3), min_size=2, max_size=len(CLUSTERS)))
    amounts = st.integers(0, 4) | st.integers(0, 100).map("{}%".format)
    return Fleet(
        groups=["".join(name for name, home in zip(CLUSTERS, homes, strict=False) if home == i) for i in range(4)],
        mandatory=draw(st.sets(st.sampled_from(homes), max_size=2)),
        by_group=draw(st.booleans()),
        concurrency=draw(amounts),
        failures=draw(amounts),
        soak=draw(st.sampled_from([0, 20, 30])),
        deadline=draw(st.sampled_from([None, 0, 20, 50])),
    )


EVENTS = st.sampled_from([*REPORTS, "succeeded", "succeeded", "time passes", "time passes", "new template", "deleted"])
HISTORIES = st.lists(st.tuples(EVENTS, st.integers(0, 20)), min_size=15, max_size=40)


def live_through(fleet, history):
    for event, number in history:
        fleet.reconcile()
        started = [] if event == "deleted" else sorted(fleet.works)
        candidates = started or fleet.clusters
        fleet.happen(event, candidates[number % len(candidates)])


@settings(max_examples=300)
@given(fleets(), HISTORIES)
def test_no_start_breaks_the_strategy(fleet, history):
    live_through(fleet, history)
    fleet.reconcile()
    assert not fleet.reconcile().plan.writes


@given(fleets(), HISTORIES)
def test_a_rollout_completes_on_its_own_timers_once_every_agent_succeeds(fleet, history):
    live_through(fleet, history)
    fleet.homeless.clear()
    for _ in range(3 * len(CLUSTERS)):
        for name, work in fleet.works.items():
            if (work.report, work.reported_on) != ("succeeded", work.generation):
                fleet.happen("succeeded", name)
        outcome = fleet.reconcile()
        if outcome.conditions[ROLLED_OUT].reason == "Complete":
            break
        if not outcome.started:
            assert fleet.now < outcome.plan.wake_at < math.inf, "nothing would wake the rollout"
            fleet.now = int(outcome.plan.wake_at)
    assert outcome.conditions[ROLLED_OUT].reason == "Complete"
    assert fleet.count(fleet.clusters, "soaking", "done") == len(fleet.clusters)
