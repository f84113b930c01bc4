import json

import msgspec
import pytest

from api.cluster import AVAILABLE, UNAVAILABLE_TAINT, UNREACHABLE_TAINT, ManagedCluster, Taint
from controllers.managedcluster.taints import wanted_taints
from manager.sandbox import wait_for
from manager.sandbox.relay import Reply
from tests.support.objects import cluster, condition, taint_keys

UNAVAILABLE, UNREACHABLE = (Taint(key=key, effect="NoSelect") for key in (UNAVAILABLE_TAINT, UNREACHABLE_TAINT))


def wanted(available, *taints):
    return wanted_taints(
        msgspec.convert(cluster("a", available=available, taints=msgspec.to_builtins(taints)), ManagedCluster)
    )


@pytest.mark.parametrize("before", [(), (UNAVAILABLE,), (UNREACHABLE,), (UNREACHABLE, UNAVAILABLE)])
@pytest.mark.parametrize(
    ("available", "after"), [(None, (UNREACHABLE,)), ("Unknown", (UNREACHABLE,)), (False, (UNAVAILABLE,)), (True, ())]
)
def test_the_hubs_taints_follow_the_available_condition(before, available, after):
    assert wanted(available, *before) == after


def test_a_taint_with_another_value_or_effect_is_a_users_and_stays_in_order():
    users = (
        Taint(key=UNAVAILABLE_TAINT, value="x", effect="NoSelect"),
        Taint(key=UNREACHABLE_TAINT, effect="NoSelectIfNew"),
    )
    assert wanted(False, users[0], UNREACHABLE, users[1]) == (*users, UNAVAILABLE)


@pytest.fixture
def replica(sandbox, relay):
    sandbox.install("managedcluster")
    with sandbox.start_manager("managedcluster", port=relay.port) as started:
        yield started


def test_times_are_stamped_once_and_never_changed_not_even_by_a_restart(sandbox, replica):
    kube, old = sandbox.admin, {"key": "old", "effect": "NoSelect", "timeAdded": "2020-01-01T01:00:00.5+01:00"}
    stored = kube.create(cluster("stamped", taints=[old, {"key": "new", "effect": "NoSelect", "timeAdded": None}]))
    wait_for(lambda: taint_keys(kube.refresh(stored)) == ["old", "new", "unreachable"])
    taints = kube.refresh(stored)["spec"]["taints"]
    assert taints[0] == old
    assert taints[1]["timeAdded"] == taints[2]["timeAdded"]
    replica.wait_until_idle()
    writes = len(sandbox.writes(replica))
    replica.restart().wait_until_idle()
    assert len(sandbox.writes(replica)) == writes
    kube.set_status(stored, {"conditions": [condition(AVAILABLE, True)]})
    wait_for(lambda: kube.refresh(stored)["spec"]["taints"] == taints[:2])


def test_a_cluster_that_is_being_deleted_is_left_alone(sandbox, replica):
    kube, leaving = sandbox.admin, cluster("leaving")
    leaving["metadata"]["finalizers"] = ["example.test/hold"]
    stored = kube.create(leaving)
    wait_for(lambda: taint_keys(kube.refresh(stored)))
    kube.delete(stored)
    kube.set_status(stored, {"conditions": [condition(AVAILABLE, False)]})
    replica.wait_until_idle()
    assert taint_keys(kube.refresh(stored)) == ["unreachable"]


def test_while_the_old_webhook_refuses_a_time_the_taint_is_written_without_one(sandbox, relay, replica):
    refusal = Reply(
        400,
        json.dumps({"reason": "BadRequest", "message": 'It is not allowed to set TimeAdded of Taint "x".'}).encode(),
    )
    relay.intercept = lambda request: refusal if b"timeAdded" in request.body else None
    stored = sandbox.admin.create(cluster("migrating"))
    wait_for(lambda: taint_keys(sandbox.admin.refresh(stored)) == ["unreachable"])
