"""A work is deleted only on a complete, deliberate answer."""

from datetime import UTC, datetime

import pytest

from api import parse_percentage, replace, with_metadata
from api.cluster import UNREACHABLE_TAINT
from api.decisions import signed
from api.placement import DISABLE_ANNOTATION, MISCONFIGURED, SATISFIED, PlacementDecision
from api.work import AGENT_FINALIZER
from api.workreplicaset import MAX_REMOVAL_ANNOTATION, REMOVAL_HELD, ROLLED_OUT
from controllers.workreplicaset.decide.memory import STATE_ANNOTATION, record_of
from controllers.workreplicaset.decide.selection import Contacts, contact_after, selection_of
from controllers.workreplicaset.status import health
from controllers.workreplicaset.steering import NothingToAsk, to_confirm
from tests.controllers.workreplicaset.builders import (
    MISSING,
    NOW,
    History,
    Outcome,
    contact,
    decision,
    per_group,
    placement,
    selects,
    stamp,
    succeeded,
    template,
    work,
    work_set,
)

UPKEEP = {"key": "upkeep", "effect": "NoSelect", "timeAdded": stamp(NOW)}
UNREACHABLE = {"key": UNREACHABLE_TAINT, "effect": "NoSelect"}
SILENT = contact(available="Unknown", taints=[UNREACHABLE])
OUTSIDE = {"annotations": {DISABLE_ANNOTATION: "true"}}
WITH_AND_WITHOUT_RESTARTS = pytest.mark.parametrize("loss", [None, "status", "annotations"])


def says(type=SATISFIED, status="True", message="", **fields):
    return [{"type": type, "status": status, "reason": "R", "message": message, "lastTransitionTime": "", **fields}]


def ours(clusters, *, omits_out_of_touch=False):
    """A selection that our own scheduler has written."""
    decisions = [decision(clusters)]
    message = signed("", decisions, omits_out_of_touch=omits_out_of_touch)
    return selection_of(placement(len(clusters), conditions=says(message=message)), decisions)


@pytest.mark.parametrize(
    ("stated", "decisions", "why"),
    [
        (placement(None), [decision("a")], "not scheduled yet"),
        (placement(1, conditions=says(observedGeneration=1), generation=2), [decision("a")], "an earlier spec"),
        (placement(0), [], "missing"),
        (placement(1, [{"decisions": ["d", "e"]}]), [decision("a")], "missing"),
        (placement(2), [decision("a")], "half written"),
        (placement(1), [decision("a"), decision("a", 1, name="e")], "half written"),
        (placement(1, conditions=says(status="Unknown")), [decision("a")], "half written"),
        (placement(1, conditions=says(MISCONFIGURED)), [decision("a")], "misconfigured"),
        (placement(None, **OUTSIDE), [], "missing"),
        (placement(None, **OUTSIDE), [decision("a"), PlacementDecision()], "missing"),
    ],
)
def test_one_incomplete_placement_stops_every_delete_and_says_why(stated, decisions, why):
    selections = {"p": selection_of(stated, decisions), "q": selects("bc")}
    outcome = Outcome(work_set(refs="pq"), selections, work("a"), work("x"), work("y", ref="q"), work("a", name="twin"))
    assert (outcome.deleted, outcome.started) == ("", "bc")
    assert why in outcome.conditions[ROLLED_OUT].message


@pytest.mark.parametrize(
    "stated",
    [placement(1, conditions=says(), generation=2), placement(9, conditions=says(status="Unknown"), **OUTSIDE)],
    ids=["no observedGeneration", "outside scheduler"],
)
def test_a_status_that_cannot_be_judged_does_not_stand_in_the_way(stated):
    assert Outcome(work_set(), selection_of(stated, [decision("a")]), work("a"), work("x")).deleted == "x"


def test_a_swap_between_groups_is_seen_through_a_status_that_lags():
    before = [decision("a", 0, "canary", "d"), decision("b", 1, "", "e")]
    stated = placement(2, conditions=says(message=signed("", before, omits_out_of_touch=False)))
    swapped = [decision("b", 0, "canary", "d"), decision("a", 1, "", "e")]
    assert Outcome(work_set(per_group()), selection_of(stated, before)).started == "a"
    assert Outcome(work_set(per_group()), selection_of(stated, swapped)).started == ""


@pytest.mark.parametrize(
    "silent",
    [contact(available=None), contact(available=False), contact(available="Unknown"), contact(taints=[UNREACHABLE])],
)
def test_a_cluster_that_is_out_of_touch_keeps_its_work_unchanged_until_shortly_after_its_return(silent):
    history = History(work_set(labels={"new": "label"}), "abc")
    history.contacts["c"], kept = silent, history.works["c"]
    history.release(2)
    assert "out of touch: c." in history.reconcile(ours("ab")).conditions[ROLLED_OUT].message
    history.restart()
    history.reconcile(ours("ab"), after=9000)
    history.contacts["c"] = contact(previous=silent, now=history.now)
    wait = history.reconcile(ours("ab")).plan.wake_at - history.now
    assert history.works["c"] is kept
    assert 0 < wait < 60
    assert history.reconcile(ours("ab"), after=wait).deleted == "c"


@pytest.mark.parametrize(("omits", "deleted"), [(True, ""), (False, "c")])
def test_a_new_process_waits_for_the_scheduler_only_if_a_cluster_may_have_just_returned(omits, deleted):
    history = History(work_set(), "abc")
    history.contacts["c"] = contact()
    assert history.reconcile(ours("ab", omits_out_of_touch=omits)).deleted == deleted
    history.reconcile(ours("ab", omits_out_of_touch=omits), after=59)
    assert "c" not in history.works


def test_a_new_set_waits_for_the_scheduler_only_after_a_break_in_the_watch():
    history = History(work_set())
    history.contacts = dict.fromkeys("abcd", contact())
    history.reconcile(selects("abcd"))
    assert history.reconcile(selects("abc")).deleted == "d"
    contacts = Contacts(by_cluster=history.contacts, watched_since=NOW + 900)
    after_a_break = {"now": NOW + 901, "contacts": contacts, "memory": history.memory}
    assert Outcome(history.owner, selects("ab"), *history.works.values(), **after_a_break).deleted == ""


@pytest.mark.parametrize(
    ("unselected", "selection", "contacts", "cause"),
    [
        (work("c", finalizers=[AGENT_FINALIZER]), ours("ab"), {}, "ClusterMissing"),
        (work("c", finalizers=[AGENT_FINALIZER]), ours("ab"), {"c": contact()}, "NotSelected"),
        (work("c", finalizers=[AGENT_FINALIZER]), selects("ab"), {}, "NotSelected"),
        (work("c", succeeded(), finalizers=[AGENT_FINALIZER]), ours("ab"), {}, "NotSelected"),
        (work("c"), ours("ab"), {}, "NotSelected"),
    ],
    ids=["restored", "its cluster is back", "another scheduler", "it has a status", "no agent has taken it up"],
)
def test_only_a_restored_work_waits_for_a_missing_managed_cluster(unselected, selection, contacts, cause):
    history = History(work_set(), "ab")
    history.works["c"], history.contacts = unselected, contacts
    outcome = history.reconcile(selection)
    assert (outcome.plan.removals, outcome.deleted) == ({"c": cause}, "" if cause == "ClusterMissing" else "c")


@pytest.mark.parametrize("version", [1, 2])
@pytest.mark.parametrize(("finalizers", "deleted"), [([], ["early"]), ([AGENT_FINALIZER], [])])
def test_a_work_that_was_made_before_the_restore_reached_the_real_one_gives_way(version, finalizers, deleted):
    early = work("a", name="early", creationTimestamp=stamp(NOW - 9), finalizers=finalizers)
    restored = work("a", spec=template(version), creationTimestamp=stamp(NOW), finalizers=[AGENT_FINALIZER])
    outcome = Outcome(work_set(), ours("a"), early, restored, contacts=Contacts(by_cluster={"a": SILENT}))
    assert [write.work.name for write in outcome.plan.writes if write.action == "delete"] == deleted


def test_each_replacement_that_applies_its_work_releases_one_silent_cluster():
    history = History(work_set())
    history.reconcile(selects("abc", numberOfClusters=3))  # c never reports, and need not.
    history.contacts |= {"a": SILENT, "b": SILENT}
    after_failover = selects("cde", numberOfClusters=3)
    assert history.reconcile(after_failover, after=60).started == "de"
    assert history.reconcile(after_failover).deleted == ""
    history.report("e", succeeded())
    assert [history.reconcile(after_failover).deleted for _ in range(2)] == ["a", ""]
    history.report("d", succeeded())
    assert history.reconcile(after_failover).deleted == "b"


@pytest.mark.parametrize("spec", [{}, {"numberOfClusters": 3}])
def test_a_cluster_that_takes_nobodys_place_releases_nothing(spec):
    history = History(work_set(), "abc")
    history.contacts["a"] = SILENT
    assert history.reconcile(selects("bc", **spec)).deleted == ""


@WITH_AND_WITHOUT_RESTARTS
@pytest.mark.parametrize("before", [{}, {"numberOfClusters": 4}])
def test_a_lower_number_of_clusters_replaces_nobody_and_stops_no_later_failover(before, loss):
    history = History(work_set(), "abcd")
    history.reconcile(selects("abcd", **before))
    if loss:
        history.restart(lose=loss)
    history.contacts = dict.fromkeys("bcd", SILENT)
    for _ in range(2):
        assert history.reconcile(selects("a", numberOfClusters=1)).plan.held == ["b", "c", "d"]
        history.restart(lose=loss)
    history.contacts["a"] = SILENT
    history.reconcile(selects("e", numberOfClusters=1))
    history.report("e", succeeded())
    assert history.reconcile(selects("e", numberOfClusters=1)).deleted == "a"


def test_a_failover_ends_the_hold_of_a_set_that_had_no_spare():
    history = History(work_set(), "a")
    history.contacts["a"] = SILENT
    assert history.reconcile(selects("", numberOfClusters=1)).plan.held == ["a"]
    history.reconcile(selects("b", numberOfClusters=1))
    history.report("b", succeeded())
    outcome = history.reconcile(selects("b", numberOfClusters=1))
    assert (outcome.deleted, outcome.plan.held) == ("a", [])


@pytest.mark.parametrize(
    ("instructed", "selection", "cause"),
    [
        (contact(available=None, taints=[UPKEEP]), selects(""), "Taint"),
        (contact(available=None, accepted=False), selects(""), "ClusterDenied"),
        (contact(available=None, deletionTimestamp=stamp(NOW)), selects(""), "ClusterDeleted"),
        (contact_after(SILENT, None, has_works=True, now=NOW), selects(""), "ClusterDeleted"),
        (SILENT, selection_of(placement(None, **OUTSIDE), [decision("")]), "OutsideScheduler"),
    ],
)
def test_an_instruction_is_never_held(instructed, selection, cause):
    history = History(work_set(), "abc")
    history.contacts = dict.fromkeys("abc", instructed)
    outcome = history.reconcile(selection)
    assert (outcome.deleted, set(outcome.plan.removals.values())) == ("abc", {cause})
    assert (record_of(history.owner).peaks, record_of(history.owner).held_at) == ((), None)


@pytest.mark.parametrize(
    ("taint", "tolerations"), [(UPKEEP, [{"operator": "Exists"}]), (UPKEEP | {"effect": "NoSelectIfNew"}, [])]
)
def test_a_taint_that_evicts_nothing_is_no_instruction(taint, tolerations):
    history = History(work_set(), "a")
    history.contacts["a"] = contact(taints=[taint])
    assert history.reconcile(selects("", tolerations=tolerations)).plan.held == ["a"]


def tolerating(**toleration):
    history, tolerations = History(work_set(), "abc"), [{"key": "upkeep", "operator": "Exists", **toleration}]
    history.contacts = dict.fromkeys("abc", contact(taints=[UPKEEP]))
    history.reconcile(selects("abc", tolerations=tolerations))
    return history, tolerations


@WITH_AND_WITHOUT_RESTARTS
@pytest.mark.parametrize(
    "edited", [[], [{"key": "upkep", "operator": "Exists"}], [{"operator": "Exists", "tolerationSeconds": 1}]]
)
def test_an_edited_toleration_does_not_turn_an_old_taint_into_an_instruction(edited, loss):
    history, tolerations = tolerating()
    for _ in range(2):
        if loss:
            history.restart(lose=loss)
        assert history.reconcile(selects("", tolerations=edited), after=9000).plan.held == ["a", "b", "c"]
    assert REMOVAL_HELD not in history.reconcile(selects("abc", tolerations=tolerations)).conditions


@pytest.mark.parametrize("is_dropped", [False, True])
def test_a_taint_drains_when_its_toleration_runs_out_even_if_that_was_dropped_before(is_dropped):
    history, tolerations = tolerating(tolerationSeconds=300)
    if is_dropped:
        tolerations = []
        assert history.reconcile(selects(""), after=100).plan.wake_at == NOW + 300
    history.restart(lose="status")
    history.now = NOW + 300
    assert history.reconcile(selects("", tolerations=tolerations)).plan.removals == dict.fromkeys("abc", "Taint")
    history.reconcile(selects("", tolerations=tolerations))
    assert record_of(history.owner).tolerated == ()


@pytest.mark.parametrize("taints", [[UPKEEP, UPKEEP | {"key": "drain"}], [UPKEEP | {"timeAdded": stamp(NOW + 5)}]])
def test_a_new_taint_drains_a_cluster_whose_toleration_was_dropped(taints):
    history, _ = tolerating()
    history.reconcile(selects(""))
    history.contacts["a"] = contact(taints=taints)
    outcome = history.reconcile(selects(""), after=5)
    assert (outcome.deleted, outcome.plan.held) == ("a", ["b", "c"])


def test_a_toleration_of_one_placement_does_not_hold_a_drain_in_another():
    history = History(work_set(refs="pq"))
    tolerant = selects("a", tolerations=[{"operator": "Exists"}])
    history.reconcile({"p": tolerant, "q": selects("bcd")})
    history.contacts = dict.fromkeys("abcd", contact(taints=[UPKEEP]))
    assert history.reconcile({"p": tolerant, "q": selects("")}).deleted == "bcd"


def outside(*decisions):
    listed = [decision(clusters, name=f"d{number}") for number, clusters in enumerate(decisions)]
    return selection_of(placement(None, **OUTSIDE), listed)


@WITH_AND_WITHOUT_RESTARTS
def test_pruning_an_outside_schedulers_decisions_one_by_one_deletes_nothing(loss):
    history = History(work_set(), "abcde")
    history.reconcile(outside("abc", "d", "e"))
    for left, held in ((["abc", "d"], "e"), (["abc"], "de"), ([], "abcde"), (["abc", "d"], "e")):
        if loss:
            history.restart(lose=loss)
        outcome = history.reconcile(outside(*left), after=9000)
        assert (outcome.deleted, "".join(outcome.plan.held)) == ("", held)
        assert set(outcome.plan.removals.values()) == {outcome.conditions[REMOVAL_HELD].reason} == {"DecisionDeleted"}
        assert "outside scheduler has been deleted" in outcome.conditions[REMOVAL_HELD].message
    assert REMOVAL_HELD not in history.reconcile(outside("abc", "d", "e")).conditions
    assert history.reconcile(outside("a", "d", "e")).deleted == "bc"


def test_a_hold_for_a_deleted_decision_is_called_a_collapse_only_once_there_is_one():
    def held(decisions, others):
        outcome = history.reconcile({"p": outside(*decisions), "q": selects(others)})
        return "".join(outcome.plan.held), outcome.conditions[REMOVAL_HELD].reason

    history = History(work_set(refs=("p", "q")))
    history.reconcile({"p": outside("a", "b"), "q": selects("uvwxyz")})
    assert held(["a"], "uvwxy") == ("bz", "DecisionDeleted")
    assert held(["a", "b"], "uvwxy") == ("z", "DecisionDeleted")
    assert held(["a", "b"], "u") == ("vwxyz", "SelectionCollapsed")


@pytest.mark.parametrize("allow", [to_confirm, lambda _: {MAX_REMOVAL_ANNOTATION: "100%"}])
def test_the_works_of_a_deleted_decision_go_when_that_is_allowed(allow):
    history = History(work_set(), "abcd")
    history.reconcile(outside("abc", "d"))
    history.reconcile(outside("abc"))
    history.annotate(allow(history.owner))
    assert history.reconcile(outside("abc")).deleted == "d"
    assert history.reconcile(outside("")).deleted == "abc"


@pytest.mark.parametrize(("first", "deleted"), [(["abc", ""], "d"), (["abcd"], "")])
def test_an_outside_scheduler_may_delete_a_decision_whose_clusters_it_has_dropped_or_moved(first, deleted):
    history = History(work_set(), "abcd")
    history.reconcile(outside("abc", "d"))
    assert history.reconcile(outside(*first)).deleted == deleted
    assert history.reconcile(outside("a")).plan.held == []
    assert list(history.works) == ["a"]


@WITH_AND_WITHOUT_RESTARTS
@pytest.mark.parametrize(("pause", "left"), [(1, "cd"), (299, "cd"), (620, "d")])
def test_a_creeping_collapse_is_held_at_half_of_the_most_works_in_ten_minutes(pause, left, loss):
    history = History(work_set(), "abcd")
    for selected in ("bcd", "cd", "d", ""):
        outcome = history.reconcile(selects(selected), after=pause)
        if loss:
            history.restart(lose=loss)
    assert "".join(outcome.plan.held) == "".join(history.works) == left


@pytest.mark.parametrize(
    ("before", "after", "spec", "limit", "deleted"),
    [
        ("ab", "cd", {}, 50, "ab"),
        ("abcdef", "defghi", {}, 50, "abc"),
        ("abc", "cde", {"numberOfClusters": 3}, 50, "ab"),
        ("abc", "def", {}, 100, "abc"),
    ],
    ids=["two clusters", "half of them", "numberOfClusters", "allowed"],
)
def test_a_move_to_other_clusters_that_is_small_or_asked_for_goes_ahead(before, after, spec, limit, deleted):
    history = History(work_set(), before)
    assert history.reconcile(selects(after, **spec), max_removal=limit).deleted == deleted
    assert "".join(history.works) == after


@WITH_AND_WITHOUT_RESTARTS
@pytest.mark.parametrize("starts_early", [False, True])
@pytest.mark.parametrize(("after", "dropped"), [("efgh", "abcd"), ("efghijklm", "abcd"), ("defg", "abc")])
def test_a_typo_that_selects_other_clusters_instead_is_held_until_it_is_confirmed(after, dropped, starts_early, loss):
    history = History(work_set(), "abcd")
    history.reconcile(selects("abcd"))
    if starts_early:  # The new clusters get their works while the scheduler has yet to write the status.
        assert history.reconcile(selection_of(placement(99), [decision(after)])).started
    if loss:
        history.restart(lose=loss)
    for _ in range(2):
        assert "".join(history.reconcile(selects(after), after=9000).plan.held) == dropped
        if loss:
            history.restart(lose=loss)
    history.annotate(to_confirm(history.owner))
    assert history.reconcile(selects(after), after=60).deleted == dropped


def test_a_removal_that_is_allowed_is_not_held_because_its_deletes_are_repeated():
    history = History(work_set(), "abcdefgh")
    before = dict(history.works)
    for _ in range(2):
        history.works = dict(before)
        assert history.reconcile(selects("abcd")).deleted == "efgh"


def test_a_typo_is_held_under_number_of_clusters_too():
    assert History(work_set(), "abc").reconcile(selects("def", numberOfClusters=3)).plan.held == list("abc")


def test_a_failover_of_a_whole_fleet_is_no_move():
    history, replacements = History(work_set(), "abc"), selects("def", numberOfClusters=3)
    history.contacts = dict.fromkeys("abc", SILENT)
    assert set(history.reconcile(replacements, after=60).plan.removals.values()) == {"OutOfTouch"}
    history.report("def", succeeded())
    assert history.reconcile(replacements).deleted == "abc"


def regions(**spec):
    """A set whose three Placements have three clusters each."""
    history = History(work_set(refs="pqr"))
    selections = {"p": selects("abc"), "q": selects("def"), "r": selects("ghi")}
    history.reconcile(selections | {name: selects(clusters) for name, clusters in spec.items()})
    return history, selections


@WITH_AND_WITHOUT_RESTARTS
@pytest.mark.parametrize("starts_early", [False, True])
@pytest.mark.parametrize("instead", [("jkl", "mno", "stu"), ("j", "m", "s"), ("jkl",) * 3])
def test_a_typo_that_reaches_several_placements_one_after_the_other_deletes_nothing(instead, starts_early, loss):
    history, selections = regions()
    for name, clusters in zip("pqr", instead, strict=True):
        if starts_early:
            history.reconcile(selections | {name: selection_of(placement(99), [decision(clusters)])})
        if loss:
            history.restart(lose=loss)
        selections[name] = selects(clusters)
        outcome = history.reconcile(selections, after=1)
    assert "".join(outcome.plan.held) == "abcdefghi"


@pytest.mark.parametrize("left", ["", "def"], ids=["to nothing", "to what another selects"])
def test_one_of_several_placements_may_shrink(left):
    history, selections = regions(r="defghi")
    assert history.reconcile(selections | {"r": selects(left)}).deleted == "ghi"


def test_a_placement_that_came_while_another_was_missing_may_shrink_too():
    history = History(work_set(refs="pqr"), "abcdefgh")
    selections = {"p": selects("abcdefgh"), "q": selects(""), "r": selects("")}
    history.reconcile(selections)
    history.reconcile(selections | {"q": selects("stuvwxyz"), "r": MISSING})
    assert history.reconcile(selections | {"q": selects("vwxyz")}).deleted == "stu"


def test_the_order_of_the_cached_works_does_not_change_what_a_held_set_stores():
    history, selections = regions()
    selections["p"] = selects("jkl")
    assert history.reconcile(selections).plan.held == list("abc")
    stored, history.works = history.owner.status.rollout_state, dict(reversed(history.works.items()))
    history.reconcile(selections)
    assert history.owner.status.rollout_state == stored


def test_a_new_cluster_in_a_region_that_is_out_of_touch_is_no_move():
    history, selections = regions()
    history.contacts = dict.fromkeys("abc", SILENT)
    assert set(history.reconcile(selections | {"p": selects("z")}).plan.removals.values()) == {"OutOfTouch"}


def test_works_that_went_while_a_placement_was_incomplete_do_not_make_a_later_move_look_smaller():
    def unfinished(clusters):
        return selection_of(placement(99), [decision(clusters)])

    history = History(work_set(), "abcdefghij")
    history.reconcile(selects("abcdefghij"))
    history.reconcile(unfinished("abcdefghijk"))
    history.works = {cluster: history.works[cluster] for cluster in "abcd"}
    for clusters in ("abcd", "wxyz"):
        history.reconcile(unfinished(clusters))
    assert history.reconcile(selects("wxyz"), after=9000).plan.held == list("abcd")


def test_a_held_move_is_still_measured_against_the_works_from_before():
    history = History(work_set(), "abcd")
    history.reconcile(selects("efgh"))
    history.annotate({MAX_REMOVAL_ANNOTATION: "75%"})
    assert history.reconcile(selects("efgh")).plan.held == list("abcd")


def test_works_that_go_by_instruction_do_not_make_a_move_look_smaller():
    history = History(work_set(), "abcdefgh")
    history.contacts = dict.fromkeys("abcd", contact(accepted=False))
    outcome = history.reconcile(selects("wxyz"))
    assert (outcome.deleted, outcome.plan.held) == ("abcd", list("efgh"))


def test_works_that_a_new_set_got_before_its_decisions_were_complete_all_count():
    history = History(work_set(refs="pq"))
    for clusters in ("abc", "abcdefgh"):
        history.reconcile({"p": selects(clusters), "q": MISSING})
    assert history.reconcile({"p": selects("defgh"), "q": selects("")}).deleted == "abc"


def test_works_that_a_restore_brings_before_their_placement_all_count():
    history = History(work_set(), "a")
    history.reconcile(selects("a"))
    history.reconcile(MISSING)
    history.works |= {cluster: work(cluster) for cluster in "bcdefgh"}
    history.contacts = dict.fromkeys("abc", SILENT)
    assert set(history.reconcile(selects("defgh")).plan.removals.values()) == {"OutOfTouch"}


def test_under_the_upstream_crd_an_old_copy_of_the_set_does_not_end_a_hold():
    history = History(work_set(), "abcd")
    history.reconcile(selects("abcd"))
    exported = history.owner.metadata.annotations
    history.reconcile(selects("efgh"))
    history.use_upstream_crd()
    history.restart()
    history.annotate(exported)
    assert history.reconcile(selects("efgh"), after=60).plan.held == list("abcd")


def test_another_placement_in_the_references_is_a_move_too():
    assert History(work_set(refs="q"), "abc").reconcile({"q": selects("def")}).plan.held == ["a", "b", "c"]


@WITH_AND_WITHOUT_RESTARTS
@pytest.mark.parametrize("text", [None, "none"])
def test_a_lost_or_mistyped_annotation_does_not_end_its_hold(text, loss):
    history = History(work_set(annotations={MAX_REMOVAL_ANNOTATION: "0%"}), "abcd")
    history.reconcile(selects("abc"))
    annotations = history.owner.metadata.annotations | {MAX_REMOVAL_ANNOTATION: text}
    history.owner = with_metadata(history.owner, annotations={key: each for key, each in annotations.items() if each})
    if loss:
        history.restart(lose=loss)
    assert [history.reconcile(selects("abc")).plan.held for _ in range(2)] == [["d"], ["d"]]
    history.annotate({MAX_REMOVAL_ANNOTATION: "25%"})
    assert history.reconcile(selects("abc")).deleted == "d"


def test_the_flag_at_100_percent_ends_a_hold():
    assert held().reconcile(selects(""), max_removal=100).deleted == "abcd"


def test_under_the_upstream_crd_a_replace_can_allow_the_held_removal():
    history = held()
    history.use_upstream_crd()
    history.restart(lose="annotations")
    history.annotate({MAX_REMOVAL_ANNOTATION: "100%"})
    assert history.reconcile(selects("")).deleted == "abcd"


@pytest.mark.parametrize(("selected", "left"), [("cd", "ab"), ("bcde", "a")])
def test_at_zero_percent_a_move_waits_to_be_confirmed(selected, left):
    history = History(work_set(annotations={MAX_REMOVAL_ANNOTATION: "0%"}), "ab")
    assert "".join(history.reconcile(selects(selected)).plan.held) == left
    history.annotate(to_confirm(history.owner))
    assert history.reconcile(selects(selected)).deleted == left
    assert REMOVAL_HELD not in history.reconcile(selects(selected)).conditions


def test_zero_percent_holds_neither_a_drain_nor_a_failover():
    history = History(work_set(annotations={MAX_REMOVAL_ANNOTATION: "0%"}), "ab")
    history.contacts = {"a": contact(taints=[UPKEEP]), "b": SILENT}
    assert history.reconcile(selects("c", numberOfClusters=1)).deleted == "a"
    history.report("c", succeeded())
    outcome = history.reconcile(selects("c", numberOfClusters=1))
    assert (outcome.deleted, outcome.plan.held) == ("b", [])


def test_a_replace_with_an_old_copy_of_the_set_does_not_take_the_record_back():
    history = History(work_set(), "abcd")
    history.reconcile(selects("abcd"))
    exported = history.owner.metadata.annotations
    assert history.reconcile(selects("cd")).deleted == "ab"
    history.restart()
    history.annotate(exported)
    assert history.reconcile(selects("d")).plan.held == ["c"]


def test_works_that_went_by_instruction_or_by_hand_add_to_no_collapse():
    history = History(work_set(), "abcdefghij")
    assert history.reconcile(selects("abcdefghi")).deleted == "j"
    history.contacts = dict.fromkeys("def", contact(taints=[UPKEEP]))
    for cluster in "ghi":
        del history.works[cluster]
    assert history.reconcile(selects("abc")).deleted == "def"
    assert history.reconcile(selects("ab")).deleted == "c"
    assert history.reconcile(selects("a")).plan.held == ["b"]


def held(clusters="abcd"):
    history = History(work_set(), clusters)
    history.reconcile(selects(""))
    return history


def test_a_hold_names_the_clusters_and_the_ways_out_and_freezes_the_works():
    history = held()
    history.release(2)
    outcome = history.reconcile(selects("a"))
    assert (outcome.started, outcome.relabelled, outcome.deleted) == ("a", "", "")
    assert outcome.conditions[ROLLED_OUT].status == "False"
    verdict = health(history.owner, datetime.now(UTC))
    assert (verdict.state, verdict.well) == ("Removal held", False)
    assert all(text in verdict.detail for text in ("b, c, d", "selected again", "by hand", MAX_REMOVAL_ANNOTATION))


@pytest.mark.parametrize(
    ("loss", "has_upstream_crd"), [("nothing", False), ("status", False), ("annotations", False), ("annotations", True)]
)
def test_a_hold_lasts_through_time_a_restart_a_missing_placement_and_a_partial_return(loss, has_upstream_crd):
    history = held()
    history.contacts["d"] = contact(previous=SILENT)
    if has_upstream_crd:
        history.use_upstream_crd()
    history.restart(lose=loss)
    assert history.reconcile(MISSING).conditions[REMOVAL_HELD].status == "True"
    assert history.reconcile(selects("abc"), after=9000).plan.held == ["d"]
    assert REMOVAL_HELD not in history.reconcile(selects("abcd")).conditions
    assert history.reconcile(selects("abc")).deleted == "d"


def test_a_hold_ends_when_its_works_are_deleted_by_hand():
    history = held()
    history.works["a"] = work("a", deletionTimestamp=stamp(NOW))
    for cluster in "bcd":
        del history.works[cluster]
    assert REMOVAL_HELD not in history.reconcile(selects("")).conditions


@pytest.mark.parametrize(("text", "deleted"), [("100%", "abc"), (" 100 % ", "abc"), ("80%", ""), ("100", "")])
def test_the_annotation_ends_a_hold_if_it_allows_that_much_but_silence_still_keeps_a_work(text, deleted):
    history = held()
    history.contacts["d"] = SILENT
    annotations = history.owner.metadata.annotations | {MAX_REMOVAL_ANNOTATION: text}
    history.owner = with_metadata(history.owner, annotations=annotations)
    outcome = history.reconcile(selects(""))
    assert outcome.deleted == deleted
    assert ("is ignored" in outcome.plan.limit.problem) == (text == "100")


@pytest.mark.parametrize(("flag", "annotations", "deleted"), [(0, {}, ""), (0, {MAX_REMOVAL_ANNOTATION: "25%"}, "d")])
def test_the_flag_is_the_default_for_sets_without_the_annotation(flag, annotations, deleted):
    history = History(work_set(annotations=annotations), "abcd")
    assert history.reconcile(selects("abc"), max_removal=flag).deleted == deleted


@pytest.mark.parametrize("text", ["", "50", "101%", "-1%", "0.5%", "half"])
def test_what_is_no_whole_percentage_is_refused(text):
    with pytest.raises(ValueError, match="percentage"):
        parse_percentage(text)


@pytest.mark.parametrize("text", ["", "[]", '{"peaks": 1}', "[" * 100_000])
def test_a_damaged_record_is_written_anew(text):
    history = History(work_set(annotations={STATE_ANNOTATION: text}), "ab")
    assert history.reconcile(selects("")).plan.held == ["a", "b"]
    assert record_of(history.owner).held_at == 50


def test_a_set_that_waits_for_decisions_is_unhealthy():
    owner = work_set()
    status = Outcome(owner, selection_of(placement(None), [])).status
    verdict = health(replace(owner, status=status), datetime.now(UTC))
    assert (verdict.state, verdict.well) == ("Undecided", False)


@pytest.mark.parametrize("restarts", [False, True])
def test_a_confirmation_lets_one_removal_go_ahead_and_the_same_collapse_is_held_again(restarts):
    history = History(work_set(), "abcd")
    for _ in range(2):
        assert history.reconcile(selects("a")).plan.held == ["b", "c", "d"]
        request = to_confirm(history.owner)
        history.annotate(request)
        if restarts:
            history.restart()
        assert history.reconcile(selects("a")).deleted == "bcd"
        assert request.keys().isdisjoint(history.owner.metadata.annotations)
        history.reconcile(selects("abcd"))
        with pytest.raises(NothingToAsk):
            to_confirm(history.owner)


def test_a_confirmed_removal_that_is_interrupted_goes_on_after_a_restart():
    history = History(work_set(), "abcde")
    history.reconcile(selects("a"))
    history.annotate(to_confirm(history.owner))
    undeleted = {cluster: history.works[cluster] for cluster in "bcd"}
    history.reconcile(selects("a"))
    history.works |= undeleted
    history.restart(lose="status")
    assert history.reconcile(selects("a")).deleted == "bcd"
    assert history.reconcile(selects("")).plan.held == ["a"]


def test_a_confirmation_does_not_cover_a_hold_that_has_grown():
    history = History(work_set(), "abcd")
    history.reconcile(selects("a"))
    history.annotate(to_confirm(history.owner))
    assert history.reconcile(selects("")).plan.held == ["a", "b", "c", "d"]
    assert history.reconcile(selects("a")).plan.held == ["b", "c", "d"]
