"""What must hold at every moment. Each function reads a complete record, and yields the breaches."""

import json
import signal
from collections import defaultdict

from api import parse_time
from api.placement import PLACEMENT_LABEL
from api.workreplicaset import OWNER_LABEL, PLACEMENT_NAME_LABEL
from controllers.remediation.taints import OUT_OF_SERVICE
from tests.chaos.users import ANCHORS, FLEET, WORKLOAD

LEASE = "watchbill"
_SAFE_SECONDS = 180
"""The least that docs/remediation.md promises for the default config."""
_WRITTEN_UNDER_ONE_KEY = ("/placement", "/manifestwork", "deviceplugins/", "/hostpathprovisioners/")


def one_writer_at_a_time(audit):
    """A write, even one that is refused, comes from the replica that last wrote the Lease."""
    holder = None
    for record in sorted(audit, key=lambda record: record["requestReceivedTimestamp"]):
        user, target = record["user"]["username"], record["objectRef"]
        if (target["resource"], target.get("name")) == ("leases", LEASE):
            holder = user if record["responseStatus"]["code"] < 300 else holder
        elif user != holder:
            yield f"{user} wrote while {holder} had the Lease: {record['verb']} {record['requestURI']}"


def no_deleted_claim(audit):
    for record in audit:
        if record["verb"].startswith("delete") and record["objectRef"]["resource"] == "persistentvolumeclaims":
            yield f"a claim was deleted: {record['requestURI']}"


def no_deleted_work(audit):
    """For a hub on which nobody has changed anything on purpose."""
    for record in audit:
        if record["verb"].startswith("delete") and record["objectRef"]["resource"] == "manifestworks":
            yield f"a work was deleted: {record['requestURI']}"


def one_work_for_a_set_and_a_cluster(changes):
    places = {}
    for change in changes:
        if change.resource == "manifestworks":
            places.pop(change.path, None)
            if work := change.object:
                place = work["metadata"]["labels"][OWNER_LABEL], work["metadata"]["namespace"]
                if place in places.values():
                    yield f"{change.path} is a second work of {place[0]}"
                places[change.path] = place


def no_gap_in_a_decision(changes):
    decisions, before = {}, set()
    for change in changes:
        if change.resource == "placementdecisions":
            decisions.pop(change.path, None)
            if change.object and change.object["metadata"]["labels"].get(PLACEMENT_LABEL) == FLEET:
                decisions[change.path] = change.object.get("status", {}).get("decisions", ())
            listed = {entry["clusterName"] for entries in decisions.values() for entry in entries}
            for cluster in sorted(before.intersection(ANCHORS) - listed):
                yield f"{cluster} was in no decision after a write to {change.path}"
            before = listed


def no_needless_removal(changes):
    """A work that is deleted and made again leaves no trace in the final state, but its workload was down."""
    sets, needed = set(), {}
    for change in changes:
        if change.resource not in ("manifestworkreplicasets", "manifestworks"):
            continue
        metadata = change.object["metadata"] if change.object else None
        going = metadata is None or "deletionTimestamp" in metadata
        if change.resource == "manifestworkreplicasets":
            (sets.discard if going else sets.add)(change.path.replace("/", "."))
        elif going:
            if (owner := needed.pop(change.path, None)) in sets:
                yield f"{change.path} was deleted, though {owner} still selects its cluster"
        elif metadata["namespace"] in ANCHORS and metadata["labels"][PLACEMENT_NAME_LABEL] == FLEET:
            needed[change.path] = metadata["labels"][OWNER_LABEL]


def no_early_release(changes):
    deadlines = {}
    for change in changes:
        if change.resource == "selfnoderemediations":
            if change.object and (stored := change.object.get("status", {}).get("timeAssumedRebooted")):
                wait = parse_time(stored) - parse_time(change.object["metadata"]["creationTimestamp"])
                if change.name not in deadlines and wait.total_seconds() < _SAFE_SECONDS:
                    yield f"{change.name} was given only {wait} to reboot"
                deadlines[change.name] = parse_time(stored).timestamp()
        elif (node := _released_node(change)) and change.at < deadlines.get(node, float("inf")):
            yield f"the workloads of {node} were released before its deadline"


def _released_node(change):
    if change.resource == "pods" and change.name.startswith(WORKLOAD) and not change.stored:
        return change.name.removeprefix(WORKLOAD)
    if change.resource == "minions" and OUT_OF_SERVICE.key.encode() in change.stored:  # Storage's name for Nodes.
        return change.name
    return None


def own_writes_are_read(requests, acknowledged):
    """No patch is based on a version that the same replica knew it had replaced.

    The promise is made to each key of a queue, so this looks only at objects that just one key patches.
    """
    heard, replaced = set(map(id, acknowledged)), defaultdict(set)
    for request in requests:
        if "json-patch" in request.headers.get("content-type", ""):
            target = request.path.partition("?")[0].removesuffix("/status")
            guard = json.loads(request.body)[0]
            if guard["path"] == "/metadata/resourceVersion" and any(kind in target for kind in _WRITTEN_UNDER_ONE_KEY):
                if guard["value"] in replaced[target]:
                    yield f"{target} was patched from version {guard['value']}, which that replica had replaced"
                if id(request) in heard:
                    replaced[target].add(guard["value"])


def nothing_unexpected(logs):
    """A fault is reported in a line. A traceback means that the code did not foresee it."""
    for line in logs:
        if "exception" in line:
            yield f"{line['msg']}: {line['exception']}"


def no_crash(statuses, logs):
    """A replica that ends is started again, which would hide a crash. It may be killed, or lose the Lease."""
    own = [status for status in statuses if status != -signal.SIGKILL]
    losses = sum(line["msg"] == "lost the Lease" for line in logs)
    if len(own) > losses or set(own) - {1}:
        yield f"a replica that lost the Lease {losses} times ended with the statuses {own}"
