"""A short run, and proof that each invariant can be breached."""

import json

from api import parse_time
from api.placement import PLACEMENT_LABEL
from api.workreplicaset import OWNER_LABEL, PLACEMENT_NAME_LABEL
from manager.sandbox.relay import Seen
from tests.chaos import invariants
from tests.chaos.history import Change
from tests.chaos.run import run, run_accidents
from tests.chaos.state import differences
from tests.chaos.users import ANCHORS, FLEET, WORKLOAD


def test_faults_leave_no_trace():
    assert run(seed=1, count=30).total() == 30


def test_a_restore_and_an_outage_delete_no_work():
    assert run_accidents(seed=1, count=2).keys() == {"hub restored without status", "every agent cut off"}


def stored(resource, path, obj=None, at=0):
    return Change(at, resource, path, json.dumps(obj).encode() if obj else b"")


def audited(second, user, verb, resource, code=200):
    return {
        "requestReceivedTimestamp": second,
        "user": {"username": user},
        "verb": verb,
        "requestURI": resource,
        "objectRef": {"resource": resource, "name": invariants.LEASE},
        "responseStatus": {"code": code},
    }


def test_a_write_after_losing_the_lease_is_a_breach():
    audit = [audited(1, "a", "update", "leases"), audited(2, "b", "update", "leases", 409)]
    audit.append(audited(4, "a", "patch", "nodes"))
    assert not list(invariants.one_writer_at_a_time(audit))
    assert list(invariants.one_writer_at_a_time([*audit, audited(3, "b", "update", "leases")]))


def test_even_trying_to_delete_a_claim_is_a_breach():
    assert list(invariants.no_deleted_claim([audited(1, "a", "delete", "persistentvolumeclaims", 403)]))


def test_deleting_a_work_is_a_breach_and_patching_one_is_not():
    assert list(invariants.no_deleted_work([audited(1, "a", "delete", "manifestworks")]))
    assert not list(invariants.no_deleted_work([audited(1, "a", "patch", "manifestworks")]))


def test_a_second_work_is_a_breach_unless_the_first_has_gone():
    work = {"metadata": {"namespace": "east", "labels": {OWNER_LABEL: "apps.till"}}}
    first, second = (stored("manifestworks", path, work) for path in ("east/a", "east/b"))
    gone = stored("manifestworks", "east/a")
    assert not list(invariants.one_work_for_a_set_and_a_cluster([first, first, gone, second]))
    assert list(invariants.one_work_for_a_set_and_a_cluster([first, second, gone]))


def test_a_cluster_that_leaves_one_decision_before_it_enters_the_next_is_a_breach():
    decision = {
        "metadata": {"labels": {PLACEMENT_LABEL: FLEET}},
        "status": {"decisions": [{"clusterName": ANCHORS[0]}]},
    }
    first, second = (stored("placementdecisions", path, decision) for path in "12")
    gone = stored("placementdecisions", "1")
    assert not list(invariants.no_gap_in_a_decision([first, second, gone]))
    assert list(invariants.no_gap_in_a_decision([first, gone, second]))


def test_deleting_the_work_of_a_cluster_that_stays_selected_is_a_breach_unless_its_set_is_going():
    work = {"metadata": {"namespace": ANCHORS[0], "labels": {OWNER_LABEL: "apps.till", PLACEMENT_NAME_LABEL: FLEET}}}
    alive, going = (
        stored("manifestworkreplicasets", "apps/till", {"metadata": metadata})
        for metadata in ({"name": "till"}, {"deletionTimestamp": "now"})
    )
    made, gone = stored("manifestworks", "a/b", work), stored("manifestworks", "a/b")
    assert not list(invariants.no_needless_removal([alive, made, going, gone]))
    assert list(invariants.no_needless_removal([alive, made, gone, made]))


def test_ending_is_a_breach_unless_by_our_kill_or_for_a_lost_lease():
    lost = [{"msg": "lost the Lease"}]
    assert not list(invariants.no_crash([-9, 1], lost))
    assert list(invariants.no_crash([1, 1], lost))
    assert list(invariants.no_crash([-11], lost))


def test_a_release_before_the_deadline_or_a_short_deadline_is_a_breach():
    def breaches(deadline, released):
        metadata, status = {"creationTimestamp": "2030-01-01T00:00:00Z"}, {"timeAssumedRebooted": deadline}
        remediation = stored("selfnoderemediations", "a/sick", {"metadata": metadata, "status": status})
        release = stored("pods", f"a/{WORKLOAD}sick", at=parse_time(deadline).timestamp() + released)
        return len(list(invariants.no_early_release([remediation, release])))

    assert breaches("2030-01-01T00:03:00Z", 0) == 0
    assert breaches("2030-01-01T00:03:00Z", -1) == breaches("2030-01-01T00:02:59Z", 0) == 1


def test_patching_one_version_twice_is_a_breach_unless_the_first_reply_was_lost():
    body = json.dumps([{"path": "/metadata/resourceVersion", "value": "7"}]).encode()
    patches = [Seen("PATCH", "/placements/a", {"content-type": "application/json-patch+json"}, body) for _ in "12"]
    assert not list(invariants.own_writes_are_read(patches, patches[1:]))
    assert list(invariants.own_writes_are_read(patches, patches[:1]))


def test_each_object_that_differs_is_named():
    missing, changed, left_over = differences({"a": 1, "b": {"x": 1}, "c": 1}, {"b": {"x": 2}, "c": 1, "d": 1})
    assert (missing, left_over) == ("a is missing", "d is left over")
    assert changed.endswith("-x: 1\n+x: 2")
