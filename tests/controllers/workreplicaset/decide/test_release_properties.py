"""Revisions under any mix of failures, reverts, pauses, promotions, aborts, joins and restarts.

The fleet keeps its own account of which version has passed which gate, and judges each write and each pruning by that.
"""

from contextlib import suppress

from hypothesis import given, settings
from hypothesis import strategies as st

from api import ObjectMeta, Resource, replace
from api.workreplicaset import HASH_LABEL, KEY_ANNOTATION, PAUSE_AFTER_ANNOTATION, PAUSED_ANNOTATION, Phase
from controllers.workreplicaset.decide.retention import surplus, update_number
from controllers.workreplicaset.history import NUMBER_ANNOTATION, number_of, revision_hash
from controllers.workreplicaset.steering import NothingToAsk, to_abort, to_promote
from tests.controllers.workreplicaset.builders import (
    History,
    failed,
    per_group,
    progressive,
    selects,
    succeeded,
    template,
    work,
    work_set,
)

CANARY = {"mandatoryDecisionGroups": [{"groupName": "g0"}]}
STRATEGIES = [{}, progressive(**CANARY), progressive(maxConcurrency=1, **CANARY), per_group(), per_group(**CANARY)]
NAMES = {str(version): work("a", spec=template(version)).digest.name for version in range(1, 7)}


class Fleet:
    def __init__(self, strategy, aborts, has_pause, limit):
        owner = work_set(
            strategy | ({"failureStrategy": "AbortAll"} if aborts else {}), annotations={KEY_ANNOTATION: "key"}
        )
        self.history = History(replace(owner, spec=replace(owner.spec, revision_history_limit=limit)), "abc")
        self.has_canaries, self.has_pause, self.limit = bool(strategy), has_pause, limit
        self.groups, self.joiners = ["a", "bc"], list("defg")
        self.version = self.good = "1"
        self.has, self.reports = dict.fromkeys("abc", "1"), dict.fromkeys("abc", "succeeds")
        self.paused = self.promoted = self.aborted = False
        self.revisions = {}
        self.history.annotate({PAUSE_AFTER_ANNOTATION: "g0"} if has_pause else {})
        self.reconcile()

    def happen(self, event, number):
        history, cluster = self.history, sorted(self.has)[number % len(self.has)]
        if event in ("succeeds", "fails"):
            self.report(cluster, event)
        elif event == "all succeed":
            for each in self.has:
                self.report(each, "succeeds")
        elif event == "release" and (version := str(number % len(NAMES) + 1)) != self.version:
            self.version, self.promoted, self.aborted = version, False, False
            history.release(version)
        elif event == "pause or resume":
            self.paused = not self.paused
            history.annotate({PAUSED_ANNOTATION: str(self.paused)})
        elif event in ("promote", "abort"):
            with suppress(NothingToAsk):
                history.annotate((to_promote if event == "promote" else to_abort)(history.owner))
                self.promoted, self.aborted = self.promoted or event == "promote", self.aborted or event == "abort"
        elif event == "join" and self.joiners:
            self.groups[number % 2] += self.joiners.pop()
        elif event == "work lost" and len(self.has) > 1:
            del history.works[cluster], self.has[cluster], self.reports[cluster]
        elif event == "restart":
            history.restart(lose="status" if number % 2 and self.good in self.has.values() else "nothing")

    def report(self, cluster, event):
        self.reports[cluster] = event
        self.history.report(cluster, succeeded() if event == "succeeds" else failed())

    def has_passed(self, clusters):
        return all((self.has.get(each), self.reports.get(each)) == (self.version, "succeeds") for each in clusters)

    def reconcile(self):
        clusters, works = "".join(self.groups), list(self.history.works.values())
        if self.has_passed(clusters) and not self.aborted:
            self.good = self.version
        outcome = self.history.reconcile(selects(*self.groups))
        self.aborted |= outcome.plan.phase is Phase.ABORTED
        self.prune(outcome.plan, works)
        now = dict(zip(sorted(self.history.works), self.history.versions, strict=True))
        written = outcome.started + outcome.restored
        for cluster in written:
            self.check(cluster, now[cluster])
        self.has, self.reports = now, self.reports | dict.fromkeys(written, "")
        assert not outcome.deleted
        if self.aborted:
            assert now == dict.fromkeys(clusters, self.good), "an abort has left a cluster behind"
        if self.paused or outcome.plan.phase in (Phase.HALTED, Phase.AWAITING_PROMOTION):
            assert now.keys() == set(clusters), "a cluster has nothing"

    def check(self, cluster, version):
        if version == self.good:
            return
        assert (version, self.paused, self.aborted) == (self.version, False, False)
        if cluster in self.groups[1]:
            assert self.promoted or not self.has_pause, "it was not promoted"
            assert self.has_passed(self.groups[0]) or not self.has_canaries, "it has not passed the canaries"

    def prune(self, plan, works):
        owner = self.history.owner
        hashes = {version: revision_hash(owner, name) for version, name in NAMES.items()}
        annotations = {NUMBER_ANNOTATION: str(update_number(list(self.revisions.values()), hashes[self.version]))}
        metadata = ObjectMeta(name=self.version, labels={HASH_LABEL: hashes[self.version]}, annotations=annotations)
        self.revisions[self.version] = Resource(metadata=metadata)
        ordered = sorted(self.revisions.values(), key=number_of)
        for revision in surplus(owner, ordered, plan, works):
            del self.revisions[revision.name]
        in_use = {self.version, self.good, *self.has.values()}
        unused = [revision.name for revision in ordered if revision.name not in in_use]
        assert ordered[-1].name == self.version
        assert self.revisions.keys() == in_use | set(unused[::-1][: self.limit])
        assert owner.status.current_revision == hashes[self.good]


EVENTS = "succeeds,fails,all succeed,all succeed,release,release,pause or resume,promote,abort,join,work lost,restart"


@settings(max_examples=100)
@given(
    st.sampled_from(STRATEGIES),
    st.booleans(),
    st.booleans(),
    st.integers(0, 2),
    st.lists(st.tuples(st.sampled_from(EVENTS.split(",")), st.integers(0, 11)), min_size=20, max_size=40),
)
def test_no_cluster_gets_a_revision_before_its_gates_and_none_in_use_is_pruned(strategy, aborts, pause, limit, events):
    fleet = Fleet(strategy, aborts, pause, limit)
    for event, number in events:
        fleet.happen(event, number)
        fleet.reconcile()
