"""Each alert on an invented hour, which a real Prometheus stores and evaluates."""

import itertools
import re

import pytest

from api.times import parse_duration
from charts.generator.files import ROOT
from tests.chart.prometheus import ALERTS, prometheus

MINUTES = 60
_starts = itertools.count(1_700_000_000, 2 * MINUTES * 60)

# By series: its value, or a function of the minute. Replica `a` leads, and `b` stands by with a full queue.
WELL = {
    "up instance=a": 1,
    "up instance=b": 1,
    "leader_election_master_status instance=a name=watchbill": 1,
    "leader_election_master_status instance=b name=watchbill": 0,
    "workqueue_depth instance=a controller=c priority=0": 0,
    "workqueue_depth instance=b controller=c priority=0": 5000,
    "workqueue_longest_running_processor_seconds instance=a controller=c": 1,
    "watchbill_event_loop_lag_seconds instance=a": 0.1,
    "watchbill_informer_undecodable_objects instance=a kind=Pod": 0,
    "kubevirt_hpp_cr_ready instance=a": 1,
    "kubevirt_hpp_cr_ready instance=b": -1,
    "watchbill_managedclusters instance=a accepted=true available=true": 95,
    "watchbill_managedclusters instance=a accepted=true available=unknown": 5,
    "watchbill_managedclusters instance=a accepted=false available=unknown": 50,
    "watchbill_remediations instance=a phase=Fencing-Completed": 1,
    "watchbill_remediation_incapable_nodes instance=a": 0,
}
ERRORS = "controller_runtime_reconcile_errors_total instance=a controller=c"
TIMEOUTS = "controller_runtime_reconcile_timeouts_total instance=a controller=c"
DEPTH = "workqueue_depth instance=a controller=c priority=0"
CONTACT = "watchbill_informer_last_contact_timestamp_seconds instance=a kind=Pod"
UNWELL = "watchbill_unwell_objects instance=a"
REBOOTING = "watchbill_remediations instance=a phase=Pre-Reboot-Completed"

HOURS = {
    "all is well": ({}, None),
    "one replica is down": ({"up instance=b": 0}, None),
    "both are down": ({"up instance=a": 0, "up instance=b": 0}, "Down"),
    "an original holds a further Lease": ({"leader_election_master_status instance=a name=theirs": 0}, "NoLeader"),
    "a hand-over": ({"leader_election_master_status instance=a name=watchbill": lambda minute: minute != 58}, None),
    "a kind was never listed": ({CONTACT: 0}, "InformerStale"),
    "an unreadable object": ({"watchbill_informer_undecodable_objects instance=a kind=Pod": 1}, "UnreadableObjects"),
    "a reconcile hangs": (
        {"workqueue_longest_running_processor_seconds instance=a controller=c": 600},
        "ReconcileStuck",
    ),
    "a reconcile timed out": ({TIMEOUTS: lambda minute: minute > 50}, "ReconcileStuck"),
    "one object fails at the longest backoff": ({ERRORS: lambda minute: minute // 17}, "ReconcileFailing"),
    "a short burst of errors": ({ERRORS: lambda minute: 500 * (minute > 42)}, None),
    "a queue grows": ({DEPTH: lambda minute: 10 * minute}, "QueueGrowing"),
    "a long queue drains": ({DEPTH: lambda minute: 10_000 - 100 * minute}, None),
    "the loop stalls": ({"watchbill_event_loop_lag_seconds instance=a": 3}, "EventLoopBlocked"),
    "the driver is down": ({"kubevirt_hpp_cr_ready instance=a": 0}, "HostPathUnavailable"),
    "many clusters are lost": (
        {"watchbill_managedclusters instance=a accepted=true available=unknown": 20},
        "ClustersUnavailable",
    ),
    "a plugin is not ready": (
        {f"{UNWELL} group=deviceplugin.intel.com kind=GpuDevicePlugin": 1},
        "DevicePluginNotReady",
    ),
    "a Placement finds nothing": ({f"{UNWELL} kind=Placement": 1}, "PlacementUnsatisfied"),
    "a rollout has failed": ({f"{UNWELL} kind=ManifestWorkReplicaSet": 1}, "RolloutInTrouble"),
    "a node reboots": ({REBOOTING: lambda minute: minute > 55}, None),
    "a remediation is held": ({REBOOTING: 1}, "RemediationStuck"),
    "a node cannot reboot": ({"watchbill_remediation_incapable_nodes instance=a": 2}, "NodesCannotReboot"),
}


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    with prometheus(tmp_path_factory.mktemp("prometheus"), {}) as started:
        yield started


def history(start, values):
    for series, value in values.items():
        name, *pairs = series.split()
        labels = {"__name__": name, "job": "watchbill", "namespace": "home", **dict(pair.split("=") for pair in pairs)}
        yield labels, [(start + 60 * n, value(n) if callable(value) else value) for n in range(MINUTES + 1)]


def fires(server, rule, time):
    """Whether one series has been in the result for as long as the rule asks."""
    minutes = int(parse_duration(rule["for"]).total_seconds()) // 60
    found = server.api("query_range", query=rule["expr"], start=time - 60 * minutes, end=time, step=60)["result"]
    return any(len(series["values"]) == minutes + 1 for series in found)


@pytest.mark.parametrize(("changes", "alert"), HOURS.values(), ids=HOURS)
def test_an_alert_fires_for_its_own_trouble_and_no_other(server, changes, alert):
    start = next(_starts)
    server.write(history(start, {**WELL, CONTACT: lambda minute: start + 60 * minute - 30, **changes}))
    firing = [name for name, rule in ALERTS.items() if fires(server, rule, start + 60 * MINUTES)]
    assert firing == ([f"Watchbill{alert}"] if alert else [])


def test_every_alert_has_a_case_above_and_a_runbook():
    documented = set(re.findall(r"^\| `(Watchbill\w+)`", (ROOT / "docs/monitoring.md").read_text(), re.MULTILINE))
    assert {f"Watchbill{alert}" for _, alert in HOURS.values() if alert} == documented == set(ALERTS)
