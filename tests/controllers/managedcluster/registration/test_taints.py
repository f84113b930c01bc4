from datetime import timedelta

import msgspec
import pytest

from api import format_time, replace, with_metadata
from api.cluster import AVAILABLE, UNAVAILABLE_TAINT, UNREACHABLE_TAINT, ManagedCluster, Taint
from controllers.managedcluster.names import TAINT_TIMES
from controllers.managedcluster.registration.decide import (
    EarlierTimes,
    desired_taints,
    may_be_restored,
    recorded_times,
    with_taints,
)
from controllers.managedcluster.status import HELD, SILENT
from informers import Change
from tests.controllers.managedcluster.hub import typed
from tests.support.objects import cluster, condition
from tests.support.virtual_time import EPOCH

UNAVAILABLE, UNREACHABLE = (Taint(key=key, effect="NoSelect") for key in (UNAVAILABLE_TAINT, UNREACHABLE_TAINT))
HOLDING, UPKEEP = Taint(key=UNREACHABLE_TAINT, effect="NoSelectIfNew"), Taint(key="upkeep", effect="NoSelect")
LATER = EPOCH + timedelta(hours=1)


def desired(available, *taints):
    return desired_taints(
        msgspec.convert(cluster("a", available=available, taints=msgspec.to_builtins(taints)), ManagedCluster)
    )


@pytest.mark.parametrize("before", [(), (UNAVAILABLE,), (UNREACHABLE,), (HOLDING,), (UNREACHABLE, UNAVAILABLE)])
@pytest.mark.parametrize(
    ("available", "after"), [(None, (UNREACHABLE,)), ("Unknown", (UNREACHABLE,)), (False, (UNAVAILABLE,)), (True, ())]
)
def test_the_hubs_taints_follow_the_available_condition(before, available, after):
    assert desired(available, *before) == after


def test_a_taint_with_another_value_or_effect_is_a_users_and_stays_in_order():
    users = (
        Taint(key=UNAVAILABLE_TAINT, value="x", effect="NoSelect"),
        Taint(key=UNREACHABLE_TAINT, effect="PreferNoSelect"),
    )
    assert desired(False, users[0], UNREACHABLE, users[1]) == (*users, UNAVAILABLE)


def tainted(cluster, *taints):
    return replace(cluster, spec=replace(cluster.spec, taints=taints))


def unknown(finding, *, accepted=True):
    said = condition(AVAILABLE, "Unknown", finding.reason, message=finding.message)
    return typed(hubAcceptsClient=accepted, status={"conditions": [said]})


@pytest.mark.parametrize("before", [(), (UNAVAILABLE,), (UNREACHABLE,), (HOLDING,)])
def test_the_effect_follows_the_heartbeats_verdict_and_a_denial_ends_a_hold(before):
    assert desired_taints(tainted(unknown(HELD), *before)) == (HOLDING,)
    assert desired_taints(tainted(unknown(SILENT), *before)) == (UNREACHABLE,)
    assert desired_taints(tainted(unknown(HELD, accepted=False), *before)) == (UNREACHABLE,)


def test_a_restored_cluster_is_held_unless_it_was_given_up_before_the_backup():
    bare = typed(hubAcceptsClient=True)
    assert may_be_restored(bare)
    assert desired_taints(bare, restored=True) == desired_taints(tainted(bare, HOLDING)) == (HOLDING,)
    assert not may_be_restored(tainted(bare, UNREACHABLE))
    assert not may_be_restored(typed())


def stamp(cluster, now, memory=None):
    return with_taints(cluster, cluster.spec.taints, (memory or EarlierTimes()).of(cluster), now)


def times(cluster):
    return [taint.time_added for taint in cluster.spec.taints]


def test_a_taint_that_is_sent_again_while_no_manager_runs_gets_its_time_back_and_a_changed_one_does_not():
    first = stamp(tainted(typed(), UPKEEP), EPOCH)
    again = stamp(tainted(first, replace(UPKEEP, value="x"), UPKEEP), LATER)
    assert times(again) == [format_time(LATER), format_time(EPOCH)]
    assert stamp(again, LATER) == again
    assert TAINT_TIMES not in stamp(tainted(again), LATER).metadata.annotations


def test_a_running_manager_remembers_the_time_through_writes_that_drop_the_annotation_too():
    first, memory = stamp(tainted(typed(), UPKEEP), EPOCH), EarlierTimes()
    replaced = with_metadata(tainted(first, UPKEEP), annotations={})
    memory.follow(Change(first, replaced))
    memory.follow(Change(replaced, replaced))
    assert stamp(replaced, LATER, memory) == first


def test_the_hubs_taint_returns_with_its_time_if_a_sync_drops_it_and_not_if_the_cluster_was_back_meanwhile():
    first, memory = stamp(tainted(unknown(SILENT), UNREACHABLE), EPOCH), EarlierTimes()
    memory.follow(Change(first, synced := tainted(first)))
    assert with_taints(synced, desired_taints(synced), memory.of(synced), LATER) == first
    memory.follow(Change(synced, back := typed(status={"conditions": [condition(AVAILABLE, True)]})))
    memory.follow(Change(back, synced))
    assert times(with_taints(synced, desired_taints(synced), memory.of(synced), LATER)) == [format_time(LATER)]


def test_a_taint_that_is_removed_and_added_again_before_any_reconcile_starts_afresh():
    first, memory = stamp(tainted(typed(), UPKEEP), EPOCH), EarlierTimes()
    memory.follow(Change(first, tainted(first)))
    memory.follow(Change(tainted(first), again := tainted(first, UPKEEP)))
    assert times(stamp(again, LATER, memory)) == [format_time(LATER)]


@pytest.mark.parametrize("text", ["", "[]", '{"a": 1}', '{"a": "0001-01-01T00:00:00+01:00"}', "[" * 100_000])
def test_a_record_that_cannot_be_read_is_empty(text):
    assert recorded_times(typed(metadata={"annotations": {TAINT_TIMES: text}})) == {}
