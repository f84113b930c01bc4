"""`promtool test rules` on the chart's PrometheusRule: each case is an invented hour, and what fires at its end."""

import json
import re
import subprocess

import pytest

from charts.generator.files import ROOT
from tests.chart.helm import CONTROLLERS, of_kind, only, render
from tests.chart.prometheus import ALERTS, RULES
from tests.chart.promtool import find_promtool

MINUTES = 60

LEADS = "leader_election_master_status instance=a name=watchbill"
ERRORS = "controller_runtime_reconcile_errors_total instance=a controller=c"
TIMEOUTS = "controller_runtime_reconcile_timeouts_total instance=a controller=c"
TASK = "watchbill_task_failures_total instance=a controller=c task=poll"
LONGEST = "workqueue_longest_running_processor_seconds instance=a controller=c"
DEPTH = "workqueue_depth instance=a controller=c priority=0"
CONTACT = "watchbill_informer_last_contact_timestamp_seconds instance=a kind=Pod"
UNDECODABLE = "watchbill_informer_undecodable_object instance=a kind=Pod object=ns/a"
LAG = "watchbill_event_loop_lag_seconds instance=a"
LOST = "watchbill_managedclusters instance=a accepted=true available=unknown"
OVERDUE, MASS = "watchbill_managedclusters_overdue instance=a", "watchbill_mass_silence instance=a"
UNHEALTHY = "watchbill_unhealthy_object instance=a"
PLUGINS = f"{UNHEALTHY} group=deviceplugin.intel.com kind=GpuDevicePlugin object=gpus"
REBOOTING = f"{UNHEALTHY} kind=SelfNodeRemediation object=ns/a state=Rebooting"
RELEASES_HELD = "watchbill_remediation_held_release instance=a object=ns/a"
INCAPABLE = "watchbill_remediation_incapable_node instance=a object=n1"
DELETING = "watchbill_managedcluster_deletion_timestamp_seconds instance=a cluster=lima"
EXPIRES = "watchbill_hub_certificate_expiry_timestamp_seconds instance=a secret=work"

# By series: its value, None for no sample, or a function of the minute.
WELL = {
    "up instance=a": 1,
    LEADS: 1,
    ERRORS: 3,
    TIMEOUTS: 1,
    LONGEST: 1,
    DEPTH: 0,
    CONTACT: lambda minute: 60 * minute,
    LAG: 0.1,
    "kubevirt_hpp_cr_ready instance=a": 1,
    "watchbill_managedclusters instance=a accepted=true available=true": 95,
    LOST: 5,
    OVERDUE: 4,
    MASS: 0,
    "watchbill_managedclusters instance=a accepted=false available=unknown": 50,
    f"{UNHEALTHY} kind=ManagedCluster object=oslo state=Unreachable": 1,
    f"{UNHEALTHY} kind=ManagedCluster object=lima state=Unavailable": 1,
    f"{UNHEALTHY} kind=ManagedCluster object=new state=Pending": 1,
    f"{UNHEALTHY} kind=SelfNodeRemediation object=ns/done state=Fenced": 1,
    # The standby, whose queue has a key for every object.
    "up instance=b": 1,
    "leader_election_master_status instance=b name=watchbill": 0,
    "workqueue_depth instance=b controller=c priority=0": lambda minute: 5000 + minute,
    "kubevirt_hpp_cr_ready instance=b": -1,
    # Another program of controller-runtime's, and another release.
    f"{ERRORS} job=other": lambda minute: minute,
    "up instance=z namespace=other": 1,
    "leader_election_master_status instance=z name=watchbill namespace=other": 0,
}

QUIET = {
    "all is well": {},
    "a cluster is being deleted": {DELETING: lambda minute: 2400 if minute >= 40 else None},
    "a certificate is about to be renewed": {EXPIRES: 10 * 86400},
    "one replica is down": {"up instance=b": 0},
    "a hand-over": {LEADS: lambda minute: minute < 58},
    "the API server restarts": {CONTACT: lambda minute: 60 * min(minute, 55)},
    "a short burst of errors": {ERRORS: lambda minute: 500 * (minute > 42)},
    "an outage of 12 minutes has ended": {ERRORS: lambda minute: 100 * min(max(minute - 29, 0), 12)},
    "two errors that are unrelated": {ERRORS: lambda minute: (minute > 27) + (minute > 44)},
    "a task fails during an outage of 10 minutes": {TASK: lambda minute: min(max(minute - 35, 0), 10)},
    "a long queue drains": {DEPTH: lambda minute: 10_000 - 100 * minute},
    "the loop stalls once": {LAG: lambda minute: 3 * (minute == MINUTES)},
    "a plugin rolls out": {PLUGINS: lambda minute: minute > 45 or None},
    "a node reboots": {REBOOTING: lambda minute: minute > 55 or None},
    "one node after another reboots": {
        f"{REBOOTING} object=ns/{first}": lambda minute, first=first: first <= minute <= first + 10 or None
        for first in range(0, MINUTES, 10)
    },
}
# The series that differ, the alert with its labels beside the namespace, and how its summary reads.
TROUBLE = {
    "both replicas are down": (
        {"up instance=a": 0, "up instance=b": 0},
        "Down job=watchbill",
        "No replica of Watchbill can be scraped.",
    ),
    "the Pods fail and then go": (
        dict.fromkeys(("up instance=a", "up instance=b"), lambda minute: None if minute > 57 else minute < 54),
        "Down job=watchbill",
        "No replica of Watchbill can be scraped.",
    ),
    "an original holds a further Lease": (
        {"leader_election_master_status instance=a name=theirs": 0},
        "NoLeader",
        "No replica of Watchbill leads, so nothing is reconciled.",
    ),
    "upstream runs, and the keys of its controller queue up": (
        {"watchbill_waiting_for_upstream instance=a controller=c lease=lock": 1, DEPTH: 500},
        "WaitingForUpstream lease=lock",
        "A controller waits, because its upstream operator holds the Lease lock.",
    ),
    "the operator runs, and is about to renew a certificate": (
        {"watchbill_waiting_for_upstream instance=a controller=c lease=clustermanager-lock": 1, EXPIRES: 6 * 86400},
        "WaitingForUpstream lease=clustermanager-lock",
        "A controller waits, because its upstream operator holds the Lease clustermanager-lock.",
    ),
    "the policy for clusters is gone": (
        {"watchbill_admission_check_missing instance=a": 1},
        "NoAdmissionCheck",
        "Nothing checks who may accept a cluster, so no new one is accepted.",
    ),
    "a kind was never listed": (
        {CONTACT: 0},
        "InformerStale job=watchbill instance=a kind=Pod",
        "a hears nothing about Pod objects from the API server.",
    ),
    "unreadable objects": (
        {UNDECODABLE: 1},
        "UnreadableObjects kind=Pod object=ns/a",
        "The Pod ns/a cannot be read and is ignored.",
    ),
    "a reconcile hangs": ({LONGEST: 600}, "ReconcileStuck controller=c", "A reconcile of c does not end."),
    "a reconcile timed out": (
        {TIMEOUTS: lambda minute: minute > 50},
        "ReconcileStuck controller=c",
        "A reconcile of c does not end.",
    ),
    "one object fails at the longest backoff": (
        {ERRORS: lambda minute: minute},
        "ReconcileFailing controller=c",
        "Reconciles of c keep failing.",
    ),
    "everything has failed for 22 minutes": (
        {ERRORS: lambda minute: 100 * max(minute - 38, 0)},
        "ReconcileFailing controller=c",
        "Reconciles of c keep failing.",
    ),
    "a task dies every ten minutes": (
        {TASK: lambda minute: minute // 10},
        "TaskFailing controller=c task=poll",
        "The background task poll of c keeps failing.",
    ),
    "a write keeps being undone": (
        {"watchbill_slowed_writes instance=a kind=DaemonSet object=ns/a fields=spec.image": 1},
        "WriteDoesNotStick kind=DaemonSet object=ns/a fields=spec.image",
        "Something keeps undoing writes to DaemonSet ns/a: spec.image.",
    ),
    "a queue grows": (
        {DEPTH: lambda minute: 10 * minute},
        "QueueGrowing instance=a controller=c",
        "The queue of c holds 600 keys and is not shrinking.",
    ),
    "a queue stands still": (
        {DEPTH: 333},
        "QueueGrowing instance=a controller=c",
        "The queue of c holds 333 keys and is not shrinking.",
    ),
    "the loop keeps stalling": (
        {LAG: 3},
        "EventLoopBlocked job=watchbill instance=a",
        "a keeps stalling for over a second, which can cost it the Lease.",
    ),
    "the driver is down": (
        {"kubevirt_hpp_cr_ready instance=a": 0},
        "HostPathUnavailable",
        "The HostPathProvisioner is neither available nor progressing.",
    ),
    "a pool waits": (
        {"watchbill_hostpath_waiting instance=a": 1},
        "HostPathWaiting",
        "A storage pool is not ready, or a change to it is being held back.",
    ),
    "many clusters are lost": (
        {LOST: 30},
        "ClustersUnavailable",
        "24% of the accepted clusters are not available, among them lima, oslo.",
    ),
    "most agents stopped renewing three minutes ago": (
        {OVERDUE: lambda minute: 90 * (minute >= MINUTES - 1), MASS: lambda minute: minute >= MINUTES - 1},
        "MassSilence",
        "90 clusters have fallen silent together, so their eviction is held.",
    ),
    "a cluster's deletion hangs": (
        {DELETING: 0},
        "ClusterDeletionStuck cluster=lima",
        "The deletion of the cluster lima has not ended after 30 minutes.",
    ),
    "a certificate was not renewed": (
        {EXPIRES: 6 * 86400},
        "HubCertificateExpiring secret=work",
        "The hub's certificate in the Secret work is unusable, or expires within a week.",
    ),
    "plugins are not ready": (
        {PLUGINS: 1},
        "DevicePluginNotReady kind=GpuDevicePlugin object=gpus",
        "The GpuDevicePlugin gpus is not ready.",
    ),
    "Placements find nothing": (
        {f"{UNHEALTHY} kind=Placement object=shop/all instance={replica}": 1 for replica in "ab"},
        "PlacementUnsatisfied object=shop/all",
        "The Placement shop/all is misconfigured or short of clusters.",
    ),
    "rollouts have failed": (
        {
            f"{UNHEALTHY} kind=ManifestWorkReplicaSet object=shop/till state=Halted": lambda minute: (
                minute < 55 or None
            ),
            f"{UNHEALTHY} kind=ManifestWorkReplicaSet object=shop/till state=Aborted": lambda minute: (
                minute > 54 or None
            ),
        },
        "RolloutInTrouble object=shop/till",
        "The rollout of shop/till has failed clusters, is aborted or held, or lacks its Placement's answer.",
    ),
    "a removal is held": (
        {"watchbill_held_works instance=a set=shop/till": lambda minute: 4 if minute > 56 else None},
        "RemovalHeld set=shop/till",
        "The removal of 4 works of shop/till is held.",
    ),
    "a release is held": (
        {RELEASES_HELD: 1},
        "ReleaseHeld object=ns/a",
        "The remediation ns/a releases no workload, because its node may still be running.",
    ),
    "a remediation is stuck": (
        {REBOOTING: 1},
        "RemediationStuck object=ns/a",
        "The remediation ns/a does not end, so its node's workloads are not released.",
    ),
    "nodes cannot reboot": (
        {INCAPABLE: 1},
        "NodesCannotReboot object=n1",
        "The node n1 cannot reboot itself, and would not be remediated.",
    ),
}


@pytest.fixture(scope="module")
def promtool(pytestconfig, tmp_path_factory):
    """Runs it in a folder that has the chart's rules as `rules.yaml`, and any `test.yaml` that it is given."""
    program, folder = find_promtool(pytestconfig.cache.mkdir("promtool")), tmp_path_factory.mktemp("promtool")
    [rule] = of_kind(render(only(*CONTROLLERS) | {"prometheusRule": {"enabled": True}}), "PrometheusRule")
    (folder / "rules.yaml").write_text(json.dumps(rule["spec"]))

    def run(*arguments, test=None):
        (folder / "test.yaml").write_text(json.dumps(test))
        done = subprocess.run([program, *arguments], cwd=folder, capture_output=True, text=True)
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout

    return run


def parse(text, **defaults):
    name, *pairs = text.split()
    return name, {"namespace": "home", **defaults, **dict(pair.split("=") for pair in pairs)}


def input_series(text, value):
    name, labels = parse(text, job="watchbill")
    samples = (value(minute) if callable(value) else value for minute in range(MINUTES + 1))
    return {
        "series": name + "{" + ",".join(f'{label}="{text}"' for label, text in labels.items()) + "}",
        "values": " ".join("stale" if sample is None else str(float(sample)) for sample in samples),
    }


def hour(changes, firing):
    """Every alert that is not in `firing` must be silent."""
    case = {
        "interval": "1m",
        "input_series": [input_series(*each) for each in (WELL | changes).items()],
        "alert_rule_test": [
            {"eval_time": f"{MINUTES}m", "alertname": name, "exp_alerts": firing.get(name, [])} for name in ALERTS
        ],
    }
    return {"rule_files": ["rules.yaml"], "evaluation_interval": "1m", "tests": [case]}


@pytest.mark.parametrize("file", ["rules.yaml", RULES], ids=["in the chart", "as a file"])
def test_the_rules_are_well_formed(promtool, file):
    assert f"SUCCESS: {len(ALERTS)} rules found" in promtool("check", "rules", file)


@pytest.mark.parametrize("changes", QUIET.values(), ids=QUIET)
def test_no_alert_fires_for_what_passes_by_itself(promtool, changes):
    assert "SUCCESS" in promtool("test", "rules", "test.yaml", test=hour(changes, {}))


@pytest.mark.parametrize(("changes", "alert", "summary"), TROUBLE.values(), ids=TROUBLE)
def test_an_alert_fires_for_its_own_trouble_and_no_other(promtool, changes, alert, summary):
    name, labels = parse(f"Watchbill{alert}")
    rule = ALERTS[name]
    expected = {"exp_labels": rule["labels"] | labels, "exp_annotations": rule["annotations"] | {"summary": summary}}
    assert "SUCCESS" in promtool("test", "rules", "test.yaml", test=hour(changes, {name: [expected]}))


def test_every_alert_has_a_case_above_and_a_runbook():
    documented = set(re.findall(r"^## (Watchbill\w+)$", (ROOT / "docs/runbooks.md").read_text(), re.MULTILINE))
    assert {f"Watchbill{alert.split()[0]}" for _, alert, _ in TROUBLE.values()} == documented == set(ALERTS)


def test_every_alert_links_to_its_own_runbook_wherever_the_user_keeps_the_page():
    page = "https://git.example.com/ops/runbooks.md?at=main&raw=1"
    [rule] = of_kind(
        render(only(*CONTROLLERS) | {"prometheusRule": {"enabled": True, "runbookUrl": page}}), "PrometheusRule"
    )
    links = {
        each["alert"]: each["annotations"]["runbook_url"] for group in rule["spec"]["groups"] for each in group["rules"]
    }
    assert links == {name: f"{page}#{name.lower()}" for name in ALERTS}
