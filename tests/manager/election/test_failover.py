"""Two real processes and one Lease."""

import signal
from datetime import UTC, datetime

import pytest

from api import parse_time
from manager.sandbox import wait_for
from manager.sandbox.relay import Reply
from tests.support.clusters import prove_work
from tests.support.live import unique
from tests.support.objects import cluster, taint_keys

QUICK = ["--leader-election-lease-duration=6s", "--leader-election-renew-deadline=5s"]
PATIENT = ["--leader-election-lease-duration=10m", "--leader-election-renew-deadline=9m"]


@pytest.fixture
def start(sandbox):
    sandbox.install("managedcluster")
    started = []

    def start(timing, *flags, **options):
        election = ["--leader-elect", f"--leader-election-id={start.lease}", *flags]
        run_flags = [*timing, "--leader-election-retry-period=500ms"]
        started.append(sandbox.start_manager("managedcluster", *election, run_flags=run_flags, **options))
        return started[-1]

    start.lease = unique("lock")
    yield start
    for replica in started:
        replica.process.kill()


def pair(start, timing, **options):
    leader = start(timing, **options)
    wait_for(lambda: leader.leading)
    return leader, start(timing)


def test_a_standby_is_warm_ready_and_silent_and_takes_over_a_released_lease(sandbox, start):
    leader, standby = pair(start, PATIENT)  # It would not expire within the test.
    prove_work(sandbox)
    wait_for(lambda: standby.metric("workqueue_depth"))
    assert (standby.probe(), standby.leading, sandbox.writes(standby, housekeeping=True)) == ((200, "ok"), False, [])
    assert leader.process.stop() == 0
    prove_work(sandbox)
    lease = sandbox.admin.get("Lease", start.lease, sandbox.namespace)
    assert (standby.leading, lease["spec"]["leaseTransitions"]) == (True, 1)
    events = wait_for(lambda: len(found := sandbox.admin.events(lease)) == 3 and found)
    assert [event["message"].partition(" ")[2] for event in events] == [
        "became leader",
        "stopped leading",
        "became leader",
    ]
    assert {(event["type"], event["reason"]) for event in events} == {("Normal", "LeaderElection")}


def test_a_killed_leader_is_replaced_once_its_lease_has_run_out(sandbox, start):
    leader, _ = pair(start, QUICK)
    leader.process.kill()
    last = sandbox.admin.get("Lease", start.lease, sandbox.namespace)["spec"]["renewTime"]
    prove_work(sandbox)
    acquired = sandbox.admin.get("Lease", start.lease, sandbox.namespace)["spec"]["acquireTime"]
    assert (parse_time(acquired) - parse_time(last)).total_seconds() >= 6


def test_a_frozen_leader_wakes_to_a_backlog_writes_nothing_and_exits_1(sandbox, start):
    leader, standby = pair(start, QUICK)
    prove_work(sandbox)
    leader.wait_until_idle()
    leader.process.signal(signal.SIGSTOP)
    backlog = [sandbox.admin.create(cluster(unique("backlog"))) for _ in range(50)]
    wait_for(lambda: standby.leading and taint_keys(sandbox.admin.refresh(backlog[-1])))
    woken = datetime.now(UTC)
    leader.process.signal(signal.SIGCONT)
    assert leader.process.wait() == 1
    writes = sandbox.writes(leader, housekeeping=True)
    assert [write for write in writes if parse_time(write["requestReceivedTimestamp"]) >= woken] == []
    assert "lost the Lease" in [line["msg"] for line in leader.logs()]
    assert leader.logs("error")[-1]["msg"] in ("leadership lost", "the manager failed and a task does not end; exiting")


def test_a_leader_that_cannot_renew_exits_1_without_releasing(sandbox, start, relay):
    leader = start(QUICK, port=relay.port)
    prove_work(sandbox)
    relay.intercept = lambda request: Reply(500) if request.method == "PUT" else None
    assert leader.process.wait() == 1
    assert sandbox.admin.get("Lease", start.lease, sandbox.namespace)["spec"]["holderIdentity"]


def test_another_managers_lease_is_waited_for_and_held_too(sandbox, start):
    theirs = {"name": "their-lock", "namespace": "default", "labels": {"kept": "yes"}}
    lease = sandbox.admin.create(
        {"kind": "Lease", "metadata": theirs, "spec": {"holderIdentity": "go", "leaseDurationSeconds": 600}}
    )
    replica = start(QUICK, "--leader-election-id=default/their-lock")
    wait_for(lambda: any(line.get("holder") == "go" for line in replica.logs()))
    assert sandbox.writes(replica, housekeeping=True) == []
    sandbox.admin.patch(lease, {"spec": {"holderIdentity": ""}})
    prove_work(sandbox)
    assert replica.metric("leader_election_master_status") == 2
    assert sandbox.admin.refresh(lease)["metadata"]["labels"] == {"kept": "yes"}
