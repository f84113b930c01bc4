"""Gates fail closed."""

from datetime import UTC, datetime

import pytest

from api.workreplicaset import CANARY_LABEL, ROLLED_OUT, STARTED_ANNOTATION, VERIFIED, WORKS_APPLIED
from controllers.workreplicaset.decide.selection import selection_of
from controllers.workreplicaset.status import health
from tests.controllers.workreplicaset.builders import (
    MISSING,
    NOW,
    History,
    Outcome,
    contact,
    decision,
    failed,
    per_group,
    placement,
    progressive,
    said,
    selects,
    stamp,
    succeeded,
    template,
    work,
    work_set,
)

SILENT = contact(available="Unknown")
DRAINED = contact(available="Unknown", taints=[{"key": "upkeep", "effect": "NoSelect"}])
WHOLE, WITHOUT_A = selects("ab", "cd"), selects("b", "cd")


def at_the_canaries(**settings):
    """Version 1 has completed. Version 2 has reached the canaries a and b, and b has succeeded."""
    history = History(work_set(progressive(mandatoryDecisionGroups=[{"groupName": "g0"}], **settings)))
    for batch in ("ab", "cd", ""):
        assert history.reconcile(WHOLE).started == batch
        history.report(batch, succeeded())
    history.release(2)
    assert history.reconcile(WHOLE).started == "ab"
    history.report("b", succeeded())
    return history


@pytest.mark.parametrize("selection", [WHOLE, WITHOUT_A], ids=["selected", "not selected"])
def test_a_canary_that_falls_silent_holds_the_rollout_until_it_is_back(selection):
    history = at_the_canaries()
    history.report("a", succeeded())
    history.contacts["a"] = SILENT
    history.restart()
    assert history.reconcile(selection).started == ""
    verdict = health(history.owner, datetime.now(UTC))
    assert (verdict.well, "a (canary, silent)" in verdict.detail) == (False, True)
    history.contacts["a"] = contact(previous=SILENT)
    assert history.reconcile(WITHOUT_A).started == ""
    assert history.reconcile(WHOLE).started == "cd"


def test_canaries_that_were_started_without_the_label_get_it_unless_the_template_has_completed():
    owner = work_set(progressive(mandatoryDecisionGroups=[{"groupName": "g0"}]))
    assert History(owner, "abcd").reconcile(WHOLE).plan.writes == []
    history = History(owner, "ab")
    history.report("a", [])
    assert history.reconcile(WHOLE).relabelled == "ab"
    history.contacts["a"] = SILENT
    assert history.reconcile(WITHOUT_A).started == ""


def test_draining_a_silent_canary_lets_the_rollout_go_on():
    history = at_the_canaries()
    history.contacts["a"] = SILENT
    history.reconcile(WITHOUT_A)
    history.contacts["a"] = DRAINED
    outcome = history.reconcile(WITHOUT_A)
    assert (outcome.deleted, outcome.started) == ("a", "cd")


@pytest.mark.parametrize("loss", ["status", "annotations"])
@pytest.mark.parametrize("report", [failed(), []], ids=["failed", "timed out"])
def test_a_canarys_failure_outlives_its_work_until_the_template_changes(report, loss):
    history = at_the_canaries(progressDeadline="1m")
    history.report("a", report)
    assert history.reconcile(WITHOUT_A, after=60).deleted == "a"
    history.restart(lose=loss)
    outcome = history.reconcile(selects("be", "cd"))
    assert (outcome.started, "a (canary, failed)" in outcome.conditions[ROLLED_OUT].message) == ("", True)
    history.release(3)
    assert history.reconcile(WITHOUT_A).started == "b"


def test_the_next_template_reaches_the_other_canaries_but_goes_no_further_while_one_is_away():
    history = at_the_canaries()
    history.contacts["a"] = SILENT
    history.reconcile(WITHOUT_A)
    history.release(3)
    assert history.reconcile(WITHOUT_A).started == "b"
    history.report("b", succeeded())
    assert history.reconcile(WITHOUT_A).started == ""


def test_a_template_that_has_completed_reaches_new_clusters_with_no_canary():
    history = at_the_canaries()
    history.contacts = {"a": SILENT, "b": SILENT}
    outcome = history.reconcile(selects("", "cde"))
    assert (outcome.started, outcome.restored) == ("", "e")
    history.release(1)
    history.restart(lose="status")
    assert history.reconcile(selects("", "cdef")).started == "f"


def test_a_canary_that_fails_after_completion_does_not_stop_a_failover():
    history = at_the_canaries()
    history.report("a", succeeded())
    history.report(history.reconcile(WHOLE).started, succeeded())
    history.reconcile(WHOLE)
    history.report("a", failed())
    assert history.reconcile(selects("ab", "ce")).started == "e"


def test_a_canary_that_follows_an_earlier_placement_is_still_waited_for():
    owner = work_set(per_group(mandatoryDecisionGroups=[{"groupName": "g0"}]), refs="qp")
    selections = {"q": selects("a"), "p": selects("a", "b")}
    assert Outcome(owner, selections, work("a", ref="q")).started == ""
    assert Outcome(owner, selections, work("a", succeeded(), ref="q")).started == "b"


def test_a_mistyped_reference_does_not_hand_its_clusters_to_a_later_placement():
    owner, selections = work_set(refs=["tpyo", "q"], spec=template(2)), {"tpyo": MISSING, "q": selects("abc")}
    outcome = Outcome(owner, selections, work("a", ref="typo"), work("b", ref="q"))
    assert (outcome.started, outcome.relabelled, outcome.deleted) == ("bc", "", "")


def test_a_cluster_that_leaves_the_mandatory_group_stops_being_a_canary():
    history = at_the_canaries()
    assert history.reconcile(selects("b", "acd")).relabelled == "a"
    assert [name for name, each in history.works.items() if CANARY_LABEL in each.metadata.labels] == ["b"]


@pytest.mark.parametrize(
    ("entry", "present", "problem"),
    [
        ({"groupName": "canery"}, ["canary", ""], "'canery' has no cluster (the Placement's groups are canary, early)"),
        ({"groupName": "early"}, ["canary", ""], "'early' has no cluster."),
        ({"groupIndex": 2}, ["canary", "early"], "index 2 has no cluster"),
        ({"groupIndex": 0}, ["early", ""], "index 0 has shifted, because the group 'canary' has no cluster"),
        ({"groupIndex": 1}, ["canary", ""], "index 1 has shifted, because the group 'early' has no cluster"),
        ({"groupIndex": 0}, ["canary", ""], ""),
        ({"groupName": "early"}, ["early", ""], ""),
    ],
)
def test_a_mandatory_group_that_cannot_be_found_starts_nothing_and_is_named(entry, present, problem):
    declared = [{"groupName": name, "groupClusterSelector": {}} for name in ("canary", "early")]
    stated = placement(2, spec={"decisionStrategy": {"groupStrategy": {"decisionGroups": declared}}})
    selection = selection_of(stated, [decision("ab"[index], index, name) for index, name in enumerate(present)])
    outcome = Outcome(work_set(progressive(mandatoryDecisionGroups=[entry])), selection)
    assert (outcome.started, outcome.conditions[VERIFIED].status) == (("", "False") if problem else ("a", "True"))
    assert problem in outcome.conditions[VERIFIED].message


@pytest.mark.parametrize(("generation", "started"), [(1, "b"), (2, "")])
def test_applied_false_is_a_failure_only_on_the_present_generation(generation, started):
    refused = work("a", [said("Applied", False), said("Available", True)], generation=generation)
    outcome = Outcome(work_set(per_group(maxFailures=1)), selects("a", "b"), refused)
    assert (outcome.started, outcome.conditions[WORKS_APPLIED].status) == (started, "False")


@pytest.mark.parametrize(
    "metadata",
    [
        {"creationTimestamp": stamp(NOW)},
        {"creationTimestamp": stamp(1), "annotations": {STARTED_ANNOTATION: stamp(NOW)}},
        {"creationTimestamp": stamp(NOW), "annotations": {STARTED_ANNOTATION: "soon"}},
    ],
)
def test_the_deadline_runs_from_the_write_for_a_cluster_that_never_reports(metadata):
    owner = work_set(progressive(maxConcurrency=1, maxFailures=1, progressDeadline="1m"))
    early, late = (Outcome(owner, selects("ab"), work("a", **metadata), now=NOW + age) for age in (59, 60))
    assert (early.started, early.plan.wake_at, late.started) == ("", NOW + 60, "b")
    assert "a (timed out)" in late.conditions[ROLLED_OUT].message


@pytest.mark.parametrize(
    "label", ["argocd.argoproj.io/instance", "app.kubernetes.io/instance", "applyset.kubernetes.io/part-of"]
)
def test_a_label_by_which_tools_prune_is_not_inherited_and_is_taken_off(label):
    labels = {label: "x", "app.kubernetes.io/name": "till"}
    outcome = Outcome(work_set(labels=labels), selects("ab"), work("a", labels=labels))
    assert (outcome.relabelled, outcome.started) == ("a", "b")
    assert [labels.keys() & write.labels for write in outcome.plan.writes] == [{"app.kubernetes.io/name"}] * 2
