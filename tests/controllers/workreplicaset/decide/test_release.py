"""Going back, pausing and promoting, and what the clusters get meanwhile."""

import math
from datetime import UTC, datetime

import pytest

from api import replace, with_metadata
from api.workreplicaset import (
    ABORT_ANNOTATION,
    FAILING_SINCE_ANNOTATION,
    KEY_ANNOTATION,
    PAUSE_AFTER_ANNOTATION,
    PAUSED_ANNOTATION,
    PROMOTE_ANNOTATION,
    ROLLBACK_AVAILABLE,
    ROLLED_OUT,
    ROLLOUT_PROGRESSING,
    STARTED_ANNOTATION,
    VERIFIED,
    Phase,
)
from controllers.workreplicaset.decide.memory import STATE_ANNOTATION
from controllers.workreplicaset.status import health
from controllers.workreplicaset.steering import NothingToAsk, current_revision, to_abort, to_promote
from tests.controllers.workreplicaset.builders import (
    NOW,
    History,
    Outcome,
    contact,
    failed,
    per_group,
    progressing,
    progressive,
    said,
    selects,
    stamp,
    succeeded,
    template,
    work,
    work_set,
)

FLEET, WITH_E = selects("a", "bcd"), selects("a", "bcde")
CANARY = {"mandatoryDecisionGroups": [{"groupName": "g0"}]}
ABORTS = {"failureStrategy": "AbortAll"}


def released(strategy=None, annotations=None):
    """Version 1 has succeeded on a, b, c and d long ago, and the template is now version 2."""
    history = History(work_set(strategy), "abcd")
    history.report("abcd", succeeded(ago=9999))
    history.reconcile(FLEET)
    history.annotate(annotations or {})
    history.release(2)
    return history


def broken_on(clusters, strategy):
    history = released(strategy)
    history.reconcile(FLEET)
    history.report(clusters, failed())
    return history


@pytest.mark.parametrize("strategy", [{}, progressive(**CANARY), progressive(maxConcurrency=2), per_group()])
@pytest.mark.parametrize("loss", ["nothing", "status", "annotations"])
def test_abort_all_returns_every_cluster_until_the_template_changes(strategy, loss):
    history = broken_on("a", strategy | ABORTS)
    outcome = history.reconcile(FLEET)
    assert (history.versions, outcome.started, outcome.status.aborted_time) == ("1111", "", stamp(NOW))
    assert outcome.conditions[ROLLED_OUT].reason == "RolloutDegraded"
    history.report("abcd", succeeded())
    history.restart(lose=loss)
    outcome = history.reconcile(WITH_E, after=60)
    assert (history.versions, outcome.restored, outcome.status.aborted_time) == ("11111", "e", stamp(NOW))
    history.release(3)
    outcome = history.reconcile(WITH_E)
    assert ("a" in outcome.started, outcome.status.aborted_time) == (True, None)


def test_a_replace_while_the_manager_is_down_keeps_the_revisions_and_the_abort():
    history = broken_on("a", ABORTS)
    before = history.reconcile(FLEET).status
    history.restart()
    history.owner = with_metadata(history.owner, annotations={}, generation=9)
    status = history.reconcile(FLEET, after=60).status
    assert (history.versions, status.aborted_time) == ("1111", stamp(NOW))
    assert status.current_revision == before.current_revision != ""


@pytest.mark.parametrize("is_old_copy", [False, True])
def test_under_the_upstream_crd_the_conditions_keep_the_abort_through_a_replace(is_old_copy):
    history = broken_on("a", ABORTS)
    exported = history.owner.metadata.annotations
    history.reconcile(FLEET)
    history.use_upstream_crd()
    history.restart(lose="annotations")
    history.annotate(exported if is_old_copy else {})
    assert (history.reconcile(FLEET).plan.phase, history.versions) == (Phase.ABORTED, "1111")


def test_the_abort_keeps_what_the_agents_said():
    history = broken_on("a", ABORTS)
    history.report("a", [*progressing(), said("Degraded", True) | {"message": "no such\nimage" + "!" * 9999}])
    history.reconcile(FLEET)
    message = history.reconcile(FLEET).conditions[ROLLOUT_PROGRESSING].message
    assert "It failed on a (failed: no such image!" in message
    assert ("4 of 4 clusters have" in message, len(message) < 500) == (True, True)
    assert health(history.owner, datetime.now(UTC)).state == "Aborted"


@pytest.mark.parametrize(("report", "versions"), [(failed(), "1111"), ([], "1111"), (succeeded(), "2222")])
def test_with_a_deadline_a_cluster_has_until_then_to_recover(report, versions):
    history = broken_on("a", progressive(progressDeadline="1m", **CANARY) | ABORTS)
    outcome = history.reconcile(FLEET, after=59)
    assert (outcome.plan.phase, outcome.plan.wake_at) == (Phase.HALTED, NOW + 60)
    history.report("a", report)
    history.reconcile(FLEET, after=1)
    assert history.versions == versions


def test_failures_that_are_tolerated_abort_nothing():
    history = broken_on("a", progressive(maxFailures=1) | ABORTS)
    history.report("bcd", succeeded())
    assert (history.reconcile(FLEET).plan.phase, history.versions) == (Phase.FAILING, "2222")


def test_a_first_release_halts_and_deletes_nothing():
    history = History(work_set(progressive(**CANARY) | ABORTS))
    history.report(history.reconcile(FLEET).started, failed())
    outcome = history.reconcile(FLEET)
    assert (outcome.plan.writes, outcome.plan.phase, outcome.status.aborted_time) == ([], Phase.HALTED, None)
    with pytest.raises(NothingToAsk, match="nothing to go back to"):
        to_abort(history.owner)
    history.report("a", succeeded())
    assert history.reconcile(FLEET).started == "bcd"


def test_a_release_that_silences_its_canary_is_taken_back_from_the_kept_work_at_the_deadline():
    history = released(progressive(progressDeadline="1m", **CANARY) | ABORTS)
    history.reconcile(FLEET)
    history.contacts["a"] = contact(available="Unknown")
    assert history.reconcile(selects("", "bcd"), after=59).plan.wake_at == NOW + 60
    assert history.reconcile(selects("", "bcd"), after=1).restored == "a"


def test_a_failure_during_the_last_soak_is_still_taken_back():
    history = released({"all": {"minSuccessTime": "5m"}} | ABORTS)
    history.report(history.reconcile(FLEET).started, succeeded())
    assert history.reconcile(FLEET).plan.phase is Phase.COMPLETE
    history.report("d", failed())
    assert history.reconcile(FLEET, after=60).restored == "abcd"


def test_a_revision_that_is_replaced_while_it_soaks_everywhere_is_the_one_to_go_back_to():
    history = released({"all": {"minSuccessTime": "5m"}} | ABORTS)
    history.report(history.reconcile(FLEET).started, succeeded())
    history.reconcile(FLEET)
    history.release(3)
    history.report(history.reconcile(FLEET).started, failed())
    history.reconcile(FLEET)
    assert history.versions == "2222"


def test_a_request_to_abort_ends_with_its_revision_and_overrides_a_pause():
    history = released(progressive(**CANARY))
    history.reconcile(FLEET)
    history.annotate(to_abort(history.owner) | {PAUSED_ANNOTATION: "true"})
    assert history.reconcile(FLEET).restored == "a"
    history.annotate({PAUSED_ANNOTATION: "false"})
    for version in (3, 2):
        history.release(version)
        assert history.reconcile(FLEET).started == "a"
    assert ABORT_ANNOTATION not in history.owner.metadata.annotations


@pytest.mark.parametrize("strategy", [progressive(**CANARY), per_group(), progressive(maxConcurrency=1, maxFailures=1)])
def test_a_halted_rollout_gives_the_current_revision_to_a_joiner_and_for_a_lost_work(strategy):
    history = broken_on("a", strategy)
    del history.works["c"]
    outcome = history.reconcile(selects("af", "bcde"))
    assert (outcome.started, outcome.restored, outcome.plan.phase) == ("", "cef", Phase.HALTED)
    assert history.versions == "211111"


@pytest.mark.parametrize("loss", ["status", "annotations"])
@pytest.mark.parametrize("strategy", [progressive(**CANARY), progressive(maxConcurrency=1), per_group()])
def test_losing_the_failed_work_does_not_end_the_halt(strategy, loss):
    history = broken_on("a", strategy)
    history.reconcile(FLEET)
    del history.works["a"]
    history.restart(lose=loss)
    assert history.reconcile(FLEET).restored == "a"
    history.report("a", succeeded())
    assert (history.reconcile(FLEET).plan.phase, history.versions) == (Phase.HALTED, "1111")
    history.release(3)
    assert history.reconcile(FLEET).started == "a"


@pytest.mark.parametrize("strategy", [progressive(**CANARY), progressive(maxConcurrency=1), per_group()])
def test_a_halted_set_that_is_restored_before_its_works_stays_halted(strategy):
    history = broken_on("a", strategy)
    history.reconcile(FLEET)
    history.restart(lose="status")
    history.works = {}
    for _ in range(2):
        outcome = history.reconcile(FLEET)
        assert (outcome.plan.writes, outcome.plan.phase) == ([], Phase.HALTED)


def test_a_failed_work_that_is_restored_without_its_status_counts_as_failed_until_it_reports():
    history = broken_on("a", progressive(maxConcurrency=2))
    history.report("b", succeeded())
    history.reconcile(FLEET)
    history.restart(lose="status")
    history.works["a"] = work("a", spec=template(2), creationTimestamp=stamp(NOW + 60))
    assert [history.reconcile(FLEET, after=60).started for _ in range(2)] == ["", ""]
    history.report("a", succeeded())
    assert history.reconcile(FLEET).started == "cd"


def test_a_longer_deadline_ends_the_halt_of_a_cluster_that_has_not_reported():
    history = released(progressive(maxConcurrency=1, progressDeadline="1m"))
    history.reconcile(FLEET)
    assert history.reconcile(FLEET, after=60).plan.phase is Phase.HALTED
    longer = work_set(progressive(maxConcurrency=1, progressDeadline="1h"), spec=template(2))
    history.owner = replace(history.owner, spec=longer.spec)
    assert history.reconcile(FLEET).plan.phase is Phase.ROLLING_OUT


@pytest.mark.parametrize(("value", "versions"), [("true", "11111"), (" True\n", "11111"), ("false", "22222")])
def test_a_pause_starts_nothing_but_serves_a_joiner(value, versions):
    history = released(annotations={PAUSED_ANNOTATION: value})
    history.reconcile(WITH_E)
    assert history.versions == versions


@pytest.mark.parametrize("strategy", [{}, progressive(), progressive(**CANARY), per_group()])
def test_each_new_revision_waits_after_each_named_group(strategy):
    history, groups = released(strategy, {PAUSE_AFTER_ANNOTATION: "g1, g0,"}), selects("a", "bc", "d")
    for version in (2, 3):
        history.release(version)
        for batch in ("a", "bc"):
            assert history.reconcile(groups).started == batch
            with pytest.raises(NothingToAsk):
                to_promote(history.owner)
            history.report(batch, succeeded())
            history.restart()
            outcome = history.reconcile(groups)
            assert (outcome.started, outcome.plan.phase) == ("", Phase.AWAITING_PROMOTION)
            history.annotate(to_promote(history.owner))
        history.report(history.reconcile(groups).started, succeeded())
        assert history.reconcile(groups).plan.phase is Phase.COMPLETE
        assert PROMOTE_ANNOTATION not in history.owner.metadata.annotations


def test_a_misspelt_pause_starts_nothing_and_is_named():
    outcome = released(annotations={PAUSE_AFTER_ANNOTATION: "canery"}).reconcile(FLEET)
    assert (outcome.started, "'canery'" in outcome.conditions[VERIFIED].message) == ("", True)


def test_clusters_that_were_out_of_touch_do_not_slip_past_a_pause():
    history = released(annotations={PAUSE_AFTER_ANNOTATION: "g0"})
    history.report(history.reconcile(FLEET).started, succeeded())
    history.annotate({"watchbill.io/max-removal": "100%"})
    history.contacts = dict.fromkeys("bcd", contact(available="Unknown"))
    history.reconcile(selects("a"))
    history.contacts = {}
    assert history.reconcile(FLEET).started == ""


def test_failing_clusters_go_first_in_their_turn_and_count_as_degraded_meanwhile():
    history = released(progressive(maxConcurrency=1, **CANARY) | ABORTS)
    history.report("d", failed())
    for cluster, degraded in zip("adbc", (1, 1, 0, 0), strict=True):
        outcome = history.reconcile(FLEET)
        assert (outcome.started, outcome.status.summary.degraded) == (cluster, degraded)
        history.report(cluster, succeeded())


def test_a_return_to_the_current_revision_mends_the_failing_clusters_at_once():
    history = broken_on("cd", progressive())
    history.owner = replace(history.owner, spec=work_set(progressive(maxConcurrency=1, **CANARY)).spec)
    history.annotate({PAUSE_AFTER_ANNOTATION: "g0"})
    outcome = history.reconcile(FLEET)
    assert (outcome.started, outcome.plan.phase) == ("acd", Phase.RETURNING)


@pytest.mark.parametrize(("ago", "phase"), [(90, Phase.ROLLING_OUT), (30, Phase.ABORTED)])
def test_degraded_that_has_lasted_through_the_update_is_no_failure_of_the_new_revision(ago, phase):
    history = released(progressive(**CANARY) | ABORTS)
    annotations = {FAILING_SINCE_ANNOTATION: stamp(NOW - 90), STARTED_ANNOTATION: stamp(NOW - 60)}
    history.works["a"] = work("a", failed(ago=ago), spec=template(2), annotations=annotations)
    outcome = history.reconcile(FLEET)
    assert (outcome.plan.phase, outcome.started, outcome.status.summary.degraded) == (phase, "", 1)


def test_a_set_that_is_taken_over_in_mid_rollout_finds_its_current_revision_and_rolls_nothing():
    history = History(work_set(per_group(), spec=template(2)), "bcd")
    history.works["a"] = work("a", failed(), spec=template(2))
    assert history.reconcile(FLEET).plan.writes == []
    assert history.reconcile(WITH_E).restored == "e"


def test_a_record_that_no_work_confirms_gives_no_way_back():
    forged = work("x", spec=template("forged")).digest.name
    annotations = {STATE_ANNOTATION: f'{{"completed":"{forged}"}}', KEY_ANNOTATION: "key", PAUSED_ANNOTATION: "true"}
    outcome = Outcome(work_set(annotations=annotations), FLEET)
    assert (outcome.plan.writes, outcome.conditions[ROLLBACK_AVAILABLE].reason) == ([], "RevisionUnconfirmed")
    with pytest.raises(NothingToAsk, match="rollout undo"):
        to_abort(replace(work_set(annotations=annotations), status=outcome.status))


def test_under_the_upstream_crd_the_status_has_no_new_field_and_a_restart_still_finds_the_way_back():
    history = released()
    history.owner = replace(history.owner, spec=replace(history.owner.spec, revision_history_limit=None))
    status = history.reconcile(FLEET).status
    assert (history.versions, status.update_revision, status.current_revision) == ("2222", "", "")
    history.restart()
    assert current_revision(history.owner)
    history.annotate(to_abort(history.owner))
    outcome = history.reconcile(FLEET)
    assert (history.versions, outcome.status.aborted_time, outcome.plan.wake_at) == ("1111", None, math.inf)
