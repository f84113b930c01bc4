from datetime import UTC, datetime, timedelta

import pytest

from api import ObjectMeta, format_time, replace, with_metadata
from api.hostpath import HostPathProvisionerStatus
from api.storage import ClaimStatus
from api.workloads import DaemonSetStatus, DeploymentStatus
from controllers.hostpath.decide.observed import active_resource
from controllers.hostpath.desired import pools
from controllers.hostpath.desired.driver import daemon_sets
from controllers.hostpath.desired.pools import Site
from controllers.hostpath.names import FINALIZER
from controllers.hostpath.status import (
    Facts,
    events_for,
    is_downgrade,
    is_upgrade,
    judge,
    next_status,
    readiness,
    report_pools,
)
from tests.controllers.hostpath.support import backed, install, mounter_of, plain

OLD, NEW = "v1.9.0", "v1.10.0"
START = datetime(2026, 1, 1, tzinfo=UTC)


def driver(ready=2, updated=2, desired=2, behind=False):
    status = DaemonSetStatus(
        observed_generation=1, number_ready=ready, updated_number_scheduled=updated, desired_number_scheduled=desired
    )
    return replace(with_metadata(daemon_sets(install(plain("a")), "")[0], generation=1 + behind), status=status)


def running(*drivers, **more):
    return Facts(daemon_sets=drivers, **more)


def step(old, facts, now=START):
    verdict = judge(facts, old.observed_version, NEW)
    return next_status(old, verdict, NEW, (), now), [each.reason for each in events_for(old, verdict, NEW)]


@pytest.mark.parametrize(
    ("facts", "observed", "statuses", "speaker", "reason", "gauge"),
    [
        (Facts(displaced_by="first", spec_problem="x"), "", "FFT", "Degraded", "Duplicate", 0),
        (Facts(spec_problem="x", failures=["y"]), NEW, "FFT", "Degraded", "InvalidSpec", 0),
        (running(driver(), failures=["y"], unbound_claims=["z"]), NEW, "FTT", "Degraded", "Reconcile Failed", None),
        (running(driver(), unbound_claims=["z"]), NEW, "FTT", "Degraded", "StoragePoolNotReady", None),
        (Facts(other_namespace="x"), NEW, "FFT", "Degraded", "OtherNamespace", 0),
        (Facts(deleting=True, users=["p"]), NEW, "FTF", "Progressing", "Deleting", None),
        (running(driver(), pool_problems=["z"]), NEW, "FTT", "Degraded", "StoragePoolNotReady", None),
        (running(driver(), unmounted_pools=["z"]), OLD, "FTT", "Degraded", "StoragePoolNotReady", None),
        (running(driver(), users=["p"]), NEW, "TTF", "Progressing", "PoolInUse", 1),
        (running(driver(), driver(ready=1)), "", "FTF", "Progressing", "DeployStarted", None),
        (running(driver(behind=True)), OLD, "TTT", "Degraded", "UpgradeStarted", 1),
        (running(driver(updated=1)), OLD, "TTT", "Degraded", "UpgradeStarted", 1),
        (running(driver(ready=1)), OLD, "TTT", "Degraded", "UpgradeStarted", 1),
        (running(driver(), driver(ready=0)), OLD, "FFT", "Degraded", "Degraded", 0),
        (running(driver(ready=1)), NEW, "FFT", "Degraded", "Degraded", 0),
        (running(driver(0, 0, 0)), NEW, "FFT", "Degraded", "Degraded", 0),
        (running(driver(updated=1)), NEW, "TFF", "Available", "Complete", 1),
        (running(driver()), OLD, "TFF", "Available", "Complete", 1),
    ],
)
def test_the_first_row_that_applies_wins(facts, observed, statuses, speaker, reason, gauge):
    status, _ = step(HostPathProvisionerStatus(observed_version=observed), facts)
    assert "".join(each.status[0] for each in status.conditions) == statuses
    assert [(each.type, each.reason) for each in status.conditions if each.reason or each.message] == [
        (speaker, reason)
    ]
    assert status.observed_version == (NEW if reason == "Complete" else observed)
    assert readiness(status) == gauge


def test_the_pods_that_hold_a_pool_are_named_whatever_else_is_wrong():
    assert "shop/db" in judge(running(driver(ready=0), users=["shop/db"]), NEW, NEW).message


def test_time_and_the_order_of_claims_are_no_change():
    first, _ = step(HostPathProvisionerStatus(), running(driver(), unbound_claims=["a", "b"]))
    assert step(first, running(driver(), unbound_claims=["b", "a"]), START + timedelta(hours=1)) == (first, [])


def test_a_change_moves_every_heartbeat_and_only_its_own_transitions():
    later = START + timedelta(hours=1)
    first, _ = step(HostPathProvisionerStatus(), running(driver(ready=0)))
    second, _ = step(first, running(driver()), later)
    assert {each.last_heartbeat_time for each in second.conditions} == {format_time(later)}
    assert [each.last_transition_time for each in second.conditions] == [*map(format_time, (later, later, START))]


def events(status, *reconciles):
    reasons = []
    for facts in reconciles:
        status, found = step(status, facts)
        reasons += found
    return reasons


def test_each_occurrence_has_one_event():
    waiting, failing, healthy = running(driver(ready=0)), running(driver(), failures=["x"]), running(driver())
    reconciles = [
        Facts(spec_problem="x"),
        waiting,
        waiting,
        failing,
        failing,
        waiting,
        healthy,
        healthy,
        waiting,
        healthy,
    ]
    assert events(HostPathProvisionerStatus(), *reconciles) == [
        "DeployStarted",
        "Reconcile Failed",
        "ProvisionerHealthy",
        "ProvisionerHealthy",
    ]


def test_an_upgrade_is_announced_once_whatever_the_state():
    old = HostPathProvisionerStatus(observed_version=OLD, target_version=OLD)
    reconciles = [running(driver(ready=0)), running(driver(updated=1)), running(driver())]
    assert events(old, *reconciles) == ["UpgradeStarted", "ProvisionerHealthy"]


@pytest.mark.parametrize(
    ("observed", "version", "upgrade", "downgrade"),
    [
        ("v1.9.0", "v1.10.0", True, False),
        ("1.10.0", "v1.9.0", False, True),
        ("v1.0.0-rc.1", "v1.0.0", True, False),
        ("1.0.0+build", "v1.0.0", False, False),
        ("v9.0.0", "latest", True, False),
        ("latest", "latest", False, False),
        ("", "v1.0.0", False, False),
    ],
)
def test_versions_compare_as_semantic_versions(observed, version, upgrade, downgrade):
    assert (is_upgrade(observed, version), is_downgrade(observed, version)) == (upgrade, downgrade)


def test_the_finalizer_outranks_age_and_age_outranks_the_name():
    young, old = format_time(START + timedelta(days=1)), format_time(START)
    ranked = [
        ObjectMeta(name="z", creation_timestamp=young, deletion_timestamp=young, finalizers=(FINALIZER,)),
        ObjectMeta(name="b", creation_timestamp=old),
        ObjectMeta(name="c", creation_timestamp=old),
        ObjectMeta(name="a", creation_timestamp=young),
        ObjectMeta(name="leaving", creation_timestamp=old, deletion_timestamp=young),
    ]
    assert [active_resource(reversed(ranked[start:])) for start in range(5)] == ["z", "b", "c", "a", ""]


def report(ready, phases):
    """For pool `a`: the ready replicas of each node's mounter, and the phase of each node's claim."""
    desired = install(plain("z"), backed("a"))
    mounters = {
        Site("a", node): None
        if count is None
        else replace(mounter_of(install(backed("a")), node), status=DeploymentStatus(ready_replicas=count))
        for node, count in ready.items()
    }
    claims = [
        replace(
            pools.claim(desired, desired.spec.storage_pools[1], f"hpp-pool-a-{node}"), status=ClaimStatus(phase=phase)
        )
        for node, phase in phases.items()
    ]
    return report_pools(desired.spec, mounters, {claim.name: claim for claim in claims})


@pytest.mark.parametrize(
    ("ready", "phases", "expected"),
    [
        ({}, {}, ("Preparing", 0, 0, [])),
        ({"n1": 1, "n2": 0}, {"n1": "Bound", "n2": "Pending"}, ("Preparing", 1, 2, ["hpp-pool-a-n2"])),
        ({"n1": 1, "n2": 0}, {"n1": "Bound", "n2": "Bound"}, ("Mounting", 1, 2, [])),
        ({"n1": 1, "n2": None}, {"n1": "Bound", "n2": "Bound"}, ("Mounting", 1, 1, [])),
        ({"n1": 1}, {"n1": "Bound", "departed": "Lost"}, ("Ready", 1, 1, [])),
    ],
)
def test_the_phase_follows_the_claims_in_use_and_then_the_mounters(ready, phases, expected):
    (pool, _), unbound, *_ = report(ready, phases)
    assert (pool.phase, pool.current_ready, pool.desired_ready, unbound) == expected


def test_pools_and_claims_are_sorted():
    statuses = report({}, {"n2": "Pending", "n3": "Bound", "n1": "Bound"}).statuses
    assert [pool.name for pool in statuses] == ["a", "z"]
    assert [claim.name[-2:] for claim in statuses[0].claim_statuses] == ["n1", "n2", "n3"]


def test_past_the_limit_bound_claims_are_left_out_first(monkeypatch):
    monkeypatch.setattr("controllers.hostpath.status.MOST_CLAIMS_LISTED", 2)
    pool = report({}, {"n1": "Bound", "n2": "Bound", "n3": "Pending"}).statuses[0]
    assert [claim.name[-2:] for claim in pool.claim_statuses] == ["n1", "n3"]
