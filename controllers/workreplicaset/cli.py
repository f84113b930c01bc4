"""This controller's part of `watchbill plan`: the upstream operator, and the writes that users would notice."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace

from api import Key, find_condition
from api.clustermanager import ClusterManager, carry_over, deployments_of, stop_command
from api.gates import WORK_GATES
from api.workreplicaset import REMOVAL_HELD
from controllers.workreplicaset.objects import Work, WorkSet, owner_of
from controllers.workreplicaset.plugin import plugin
from controllers.workreplicaset.status import some_of
from manager import Original, PlannedWrite, UpstreamSettings


def _translate(found: UpstreamSettings) -> UpstreamSettings:
    flags, not_replaced = carry_over("work", found.resources, found.flags, WORK_GATES)
    return replace(found, flags=flags, not_replaced=not_replaced)


UPSTREAM = Original(
    name="Open Cluster Management's work controller",
    lease=plugin.upstream_lease,
    stop=stop_command("work"),
    webhooks=r"^manifestworkvalidators\.admission\.work\.open-cluster-management\.io$",
    webhooks_run_apart=True,
    deployments=deployments_of("work-(controller|webhook)"),
    resource=ClusterManager,
    translate=_translate,
    also_needs=["hubcertificates"],
)


def disruptions(writes: Sequence[PlannedWrite]) -> Iterator[str]:
    yield from _workloads(writes)
    yield from _holds(writes)


def _holds(writes: Sequence[PlannedWrite]) -> Iterator[str]:
    """Describes each hold that would begin or change. A held work is not written, so only the status shows it."""
    first, last = dict[Key, str](), dict[Key, str]()
    for write in (each for each in writes if each.is_a(WorkSet)):
        before, last[write.key] = map(_hold_of, write.typed(WorkSet))
        first.setdefault(write.key, before)
    for key, hold in sorted(last.items()):
        if hold and hold != first[key]:
            yield f"The ManifestWorkReplicaSet {key} would hold the removal of works. {hold}"


def _hold_of(work_set: WorkSet | None) -> str:
    condition = find_condition(work_set.status.conditions, REMOVAL_HELD) if work_set else None
    return condition.message if condition and condition.status == "True" else ""


def _workloads(writes: Sequence[PlannedWrite]) -> Iterator[str]:
    """Describes the writes that change a workload. Creates count too, since a stalled rollout may resume with them."""
    affected: defaultdict[tuple[str, str], set[str]] = defaultdict(set)
    for write in writes:
        if write.controller != "workreplicaset" or not write.is_a(Work):
            continue
        before, after = write.typed(Work)
        if (work := before or after) and not (before and after and before.digest == after.digest):
            affected[str(owner_of(work.metadata)), write.action].add(write.key.namespace)
    for (owner, action), clusters in sorted(affected.items()):
        yield f"The ManifestWorkReplicaSet {owner} would {action} its work on {some_of(sorted(clusters))}."
