"""What one reconcile writes."""

import math

import pytest

from api.workreplicaset import OWNER_LABEL, PLACEMENT_NAME_LABEL
from controllers.workreplicaset.decide.memory import backoff_after
from controllers.workreplicaset.decide.rollout import Amount
from controllers.workreplicaset.decide.selection import selection_of
from informers import ApiError, Conflict, Forbidden, Invalid, NotFound, TooManyRequests, TransportError
from tests.controllers.workreplicaset.builders import (
    MISSING,
    NOW,
    Outcome,
    decision,
    failed,
    per_group,
    placement,
    progressing,
    progressive,
    selects,
    stamp,
    succeeded,
    template,
    work,
    work_set,
)

ONE_BY_ONE = work_set(progressive(maxConcurrency=1))
CANARY = [{"groupName": "g1"}]
TERMINATING = Forbidden("unable to create new content in namespace a because it is being terminated", 403)


@pytest.mark.parametrize(
    ("number", "percent", "clusters", "size"),
    [(5, True, 3, 1), (40, True, 6, 3), (7, True, 100, 7), (100, True, 3, 3), (3, False, 3, 3)],
)
def test_a_share_is_rounded_up_in_integers(number, percent, clusters, size):
    assert Amount(number=number, percent=percent).of(clusters, fallback=-1) == size


@pytest.mark.parametrize(
    ("written", "started"), [(2, "ab"), ("2", "ab"), ("34%", "ab"), (0, "abc"), (-1, "abc"), (4, "abc")]
)
def test_max_concurrency_is_read_however_it_is_written(written, started):
    assert Outcome(work_set(progressive(maxConcurrency=written)), selects("cba")).started == started


@pytest.mark.parametrize(("tolerated", "started"), [(0, ""), (1, "bc"), ("5%", "bc"), (5, "")])
def test_failures_beyond_the_tolerated_halt_a_rollout(tolerated, started):
    assert Outcome(work_set(progressive(maxFailures=tolerated)), selects("abc"), work("a", failed())).started == started


def test_all_starts_everything_whatever_has_failed_and_whatever_other_settings_say():
    strategy = {"type": "All", "progressive": {"maxConcurrency": 1, "minSuccessTime": "soon"}}
    assert Outcome(work_set(strategy), selects("a", "bc"), work("a", failed())).started == "bc"


@pytest.mark.parametrize(("ago", "started"), [(59, ""), (60, "b")])
def test_a_failed_cluster_holds_its_slot_until_it_times_out(ago, started):
    owner = work_set(progressive(maxConcurrency=1, maxFailures=1, progressDeadline="1m"))
    assert Outcome(owner, selects("abc"), work("a", failed(ago=ago))).started == started


def test_without_a_deadline_a_silent_agent_holds_its_slot_for_ever():
    outcome = Outcome(ONE_BY_ONE, selects("ab"), work("a", creationTimestamp=stamp(1)))
    assert (outcome.started, outcome.plan.wake_at) == ("", math.inf)


def test_an_agent_whose_clock_runs_ahead_causes_no_soak():
    assert Outcome(ONE_BY_ONE, selects("ab"), work("a", succeeded(ago=-300))).started == "b"


@pytest.mark.parametrize("strategy", [progressive, per_group])
def test_mandatory_groups_go_by_index(strategy):
    mandatory = [{"groupIndex": 2}, {"groupName": "g1", "groupIndex": 0}]
    owner = work_set(strategy(mandatoryDecisionGroups=mandatory, maxFailures=1))
    groups, b, c = selects("a", "bc", "d"), work("b", succeeded()), work("c", succeeded())
    assert Outcome(owner, groups).started == "bc"
    assert Outcome(owner, groups, b, work("c", failed())).started == ""
    assert Outcome(owner, groups, b, c).started == "d"
    assert Outcome(owner, groups, b, c, work("d", succeeded())).started == "a"


@pytest.mark.parametrize("count", [None, 0, 2])
def test_decisions_that_disagree_with_the_status_start_only_what_needs_no_groups_and_delete_nothing(count):
    selection = selection_of(placement(count), [decision("a")])
    for strategy, started in (({}, "a"), (progressive(), "")):
        outcome = Outcome(work_set(strategy), selection, work("x"))
        assert (outcome.started, outcome.deleted, outcome.plan.wake_at) == (started, "", math.inf)


def test_a_placement_that_a_finalizer_holds_is_still_followed():
    held = placement(1, deletionTimestamp=stamp(NOW), finalizers=["example.test/hold"])
    outcome = Outcome(work_set(), selection_of(held, [decision("a")]), work("x"))
    assert (outcome.started, outcome.deleted, outcome.reasons[0]) == ("a", "x", "AsExpected")


def test_groups_may_have_gaps_and_a_cluster_that_is_listed_twice_counts_in_the_lowest():
    selection = selection_of(placement(4), [decision("cd", 10), decision("bc", 9), decision("a"), decision("a", 0)])
    assert [(group.index, group.clusters) for group in selection.groups] == [(0, ("a",)), (9, ("b", "c")), (10, ("d",))]


def test_a_group_index_that_is_no_number_stops_only_the_strategies_that_read_it():
    selection = selection_of(placement(1), [decision("a", "first")])
    assert Outcome(work_set(), selection).started == "a"
    stopped = Outcome(work_set(per_group()), selection)
    assert (stopped.started, stopped.reasons[0]) == ("", "NotAsExpected")


@pytest.mark.parametrize(
    ("error", "started"),
    [
        (NotFound("namespaces a not found", 404), "b"),
        (TERMINATING, "b"),
        (Forbidden("exceeded quota", 403), "b"),
        (Invalid("denied", 422), "b"),
        (TransportError("no reply"), ""),
        (ApiError("etcd timed out", 500), ""),
        (TooManyRequests("later", 429), ""),
        (Conflict("changed", 409), ""),
    ],
)
def test_a_failed_start_is_skipped_only_where_that_is_safe(error, started):
    groups, errors = selects("a", "b"), {"a": error}
    assert Outcome(ONE_BY_ONE, groups, errors=errors).started == started
    assert Outcome(work_set(per_group()), groups, errors=errors).started == started
    assert Outcome(work_set(per_group(mandatoryDecisionGroups=[{}])), groups, errors=errors).started == ""
    assert Outcome(work_set(), groups, errors=errors).started == "b"


def test_a_failed_start_is_tried_again_when_its_time_comes_and_forgotten_when_it_is_not_needed():
    errors = {"a": TERMINATING}
    due = Outcome(work_set(), selects("a"), errors=errors).plan.wake_at
    assert Outcome(work_set(), selects("a"), errors=errors, failed_at=NOW, now=due).started == "a"
    assert not Outcome(work_set(), selects("a"), work("a"), errors=errors).plan.backoffs
    assert Outcome(work_set(), selects("b"), work("a", spec=template(0)), errors=errors).deleted == "a"


def test_the_backoff_grows_from_under_a_second_to_a_minute():
    backoff, delays = None, []
    for _ in range(20):
        backoff = backoff_after(TERMINATING, backoff, 0)
        delays.append(backoff.retry_at)
    assert (delays, delays[0] < 1, delays[-1]) == (sorted(delays), True, 60)


def test_a_halt_delays_neither_a_delete_nor_a_new_label():
    owner = work_set(progressive(), labels={"team": "blue", OWNER_LABEL: "someone.else"})
    outcome = Outcome(owner, selects("abc"), work("a", failed()), work("b", spec=template(0)), work("x"))
    assert (outcome.started, outcome.relabelled, outcome.deleted) == ("", "ab", "x")
    assert outcome.plan.writes[0].action == "delete"
    assert outcome.plan.writes[-1].labels == {"team": "blue", OWNER_LABEL: "fleet.app", PLACEMENT_NAME_LABEL: "p"}


def test_a_current_work_is_left_alone_whatever_its_name_and_further_labels():
    assert not Outcome(work_set(), selects("a"), work("a", name="anything", labels={"x": "y"})).plan.writes


def test_a_terminating_work_is_left_alone_and_holds_its_slot():
    leaving = {"deletionTimestamp": stamp(NOW), "spec": template(0), "ref": "old"}
    assert not Outcome(ONE_BY_ONE, selects("ab"), work("a", **leaving), work("x", **leaving)).plan.writes


def test_of_several_works_the_live_then_the_current_then_the_oldest_stays():
    works = [
        work("a", name="terminating", creationTimestamp=stamp(1), deletionTimestamp=stamp(NOW)),
        work("a", name="newer", creationTimestamp=stamp(4)),
        work("a", name="older", creationTimestamp=stamp(3)),
        work("a", name="outdated", creationTimestamp=stamp(2), spec=template(0)),
    ]
    for order in (works, works[::-1]):
        writes = Outcome(work_set(), selects("a"), *order).plan.writes
        assert {(write.action, write.work.name) for write in writes} == {("delete", "newer"), ("delete", "outdated")}


@pytest.mark.parametrize(
    "unknown",
    [
        MISSING,
        selection_of(placement(1, deletionTimestamp=stamp(NOW), finalizers=["foregroundDeletion"]), []),
        selection_of(placement(None, creationTimestamp=stamp(NOW)), []),
    ],
    ids=["missing", "deleted in the foreground", "made again and not scheduled yet"],
)
def test_a_placement_that_says_nothing_stops_every_delete_and_the_others_still_start(unknown):
    kept = [work(cluster, spec=template(0)) for cluster in "ab"]
    outcome = Outcome(work_set(refs="pq"), {"p": unknown, "q": selects("bc")}, *kept, work("x", ref="q"))
    assert (outcome.started, outcome.relabelled, outcome.deleted) == ("c", "", "")


def test_an_earlier_ref_takes_a_cluster_over_from_a_missing_one():
    assert Outcome(work_set(refs="qp"), {"p": MISSING, "q": selects("a")}, work("a")).relabelled == "a"


def test_each_ref_has_its_own_slots():
    owner = work_set(progressive(maxConcurrency=1), refs="pq")
    assert Outcome(owner, {"p": selects("ab"), "q": selects("bcd")}, work("a", progressing())).started == "c"
