"""The upstream faults that one reconcile shows. Those that need a server are in `test_reconciler.py`."""

from api.workreplicaset import PLACEMENT_NAME_LABEL, ROLLED_OUT, VERIFIED
from informers import NotFound
from tests.controllers.workreplicaset.builders import (
    NOW,
    Outcome,
    failed,
    per_group,
    progressing,
    progressive,
    said,
    selects,
    succeeded,
    template,
    work,
    work_set,
)


def test_the_timer_is_set_to_the_first_end_of_a_soak_or_a_deadline():
    owner = work_set(progressive(minSuccessTime="1m", progressDeadline="1h30m"))
    soaking, slow = work("a", succeeded(ago=20)), work("b", progressing(ago=5000))
    assert Outcome(owner, selects("ab"), soaking, slow).plan.wake_at == NOW + 40
    assert Outcome(owner, selects("ab"), soaking, slow, now=NOW + 40).plan.wake_at == NOW + 400


def test_the_success_of_the_last_generation_does_not_count():
    owner, outdated = work_set(progressive(maxConcurrency=1)), work("b", succeeded(), spec=template(0))
    judged_on_the_old_objects = [said("Applied", True), said("Progressing", False, generation=2)]
    for conditions in (succeeded(), judged_on_the_old_objects):
        assert Outcome(owner, selects("ab"), work("a", conditions, generation=2), outdated).started == ""


def test_a_soak_starts_with_the_new_generation_though_progressing_stays_false():
    applications = [said("Applied", True, ago=10, generation=2), said("Applied", True, ago=1, generation=1)]
    updated = work("a", succeeded(ago=9000, generation=2), generation=2, on_manifest=applications)
    outcome = Outcome(work_set(progressive(maxConcurrency=1, minSuccessTime="1m")), selects("ab"), updated)
    assert (outcome.started, outcome.plan.wake_at) == ("", NOW + 50)


def test_the_works_of_a_dropped_ref_are_deleted():
    assert Outcome(work_set(), selects("a"), work("a"), work("b", ref="dropped")).deleted == "b"


def test_a_rollout_is_not_complete_while_a_work_is_unhealthy():
    outcome = Outcome(work_set(), selects("ab"), work("a", succeeded()), work("b", failed()))
    assert outcome.conditions[ROLLED_OUT].reason == "Progressing"


def test_a_finished_work_with_a_ttl_stays():
    spec = template(deleteOption={"ttlSecondsAfterFinished": 0})
    finished = work("a", [*succeeded(ago=500), said("Complete", True, ago=500)], spec=spec)
    assert not Outcome(work_set(spec=spec), selects("a"), finished).plan.writes


def test_a_cluster_that_two_refs_select_has_one_work():
    owner, selections = work_set(refs="pq"), {"p": selects("a"), "q": selects("a")}
    assert [write.labels[PLACEMENT_NAME_LABEL] for write in Outcome(owner, selections).plan.writes] == ["p"]
    assert not Outcome(owner, selections, work("a")).plan.writes


def test_a_cluster_that_leaves_loses_an_outdated_work_too():
    assert Outcome(work_set(), selects("a"), work("a"), work("b", spec=template(0))).deleted == "b"


def test_a_cluster_without_a_namespace_takes_no_slot():
    errors = {"a": NotFound('namespaces "a" not found', 404)}
    assert Outcome(work_set(progressive(maxConcurrency=1)), selects("abc"), errors=errors).started == "b"


def test_the_slots_stay_full_after_the_mandatory_groups():
    owner = work_set(progressive(maxConcurrency=2, mandatoryDecisionGroups=[{"groupName": "g0"}]))
    assert Outcome(owner, selects("a", "bcd"), work("a", succeeded()), work("b", progressing())).started == "c"


def test_a_tolerated_timeout_beside_a_busy_cluster_does_not_start_the_next_group():
    owner = work_set(per_group(maxFailures=1, progressDeadline="1m"))
    assert Outcome(owner, selects("ab", "c"), work("a", progressing(ago=99)), work("b", progressing())).started == ""


def test_a_tolerated_failure_in_a_later_group_holds_nothing_up():
    works = work("a", succeeded()), work("b", failed()), work("c", succeeded())
    assert Outcome(work_set(per_group(maxFailures=1)), selects("a", "bc", "d"), *works).started == "d"


def test_a_strategy_that_cannot_be_parsed_is_reported_and_starts_nothing():
    outcome = Outcome(work_set(progressive(minSuccessTime="soon")), selects("a"), work("x"))
    verified = outcome.conditions[VERIFIED]
    assert (outcome.started, outcome.deleted, verified.reason) == ("", "x", "NotAsExpected")
    assert "minSuccessTime: 'soon' is not a duration" in verified.message
