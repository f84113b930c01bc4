"""What `watchbill status` and `watchbill plan` say about an install."""

from __future__ import annotations

import shlex
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from datetime import datetime

from api.core import ServiceAccount
from api.hostpath import HostPathProvisioner, PoolStatus
from api.workloads import DaemonSet, Job
from controllers.hostpath.desired.install import REMADE
from controllers.hostpath.desired.pools import node_of, target_of
from controllers.hostpath.names import FINALIZER, OPERATOR, OPERATOR_LEASE
from controllers.hostpath.settings import Settings
from controllers.hostpath.status import DELETING, POOL_IN_USE, in_charge, is_downgrade, reason_of, some_of
from informers import Client, NotFound, Scope
from manager import Blocker, Health, Original, PlannedWrite


def health(resource: HostPathProvisioner, now: datetime) -> Health:
    """Reads the conditions' statuses and not their reasons, so it is right about the original's too."""
    status = resource.status
    true = {each.type: each for each in status.conditions if each.status == "True"}
    pools = [_progress(pool) for pool in status.storage_pool_statuses if _is_behind(pool)]
    detail = "; ".join([*(each.message or each.reason for each in true.values() if each.reason), *pools])
    if resource.deleting:
        waiting = FINALIZER in resource.metadata.finalizers
        return Health(
            "Deleting",
            (detail if reason_of(status) == DELETING else "waiting to unmount its pools") if waiting else "",
            well=False,
        )
    if not true:
        return Health("Pending", "no controller has reported on it", well=False)
    if "Available" not in true:
        return Health("Degraded" if "Degraded" in true else "Deploying", detail, well=False)
    if reason_of(status) == POOL_IN_USE:
        return Health("Waiting", detail, well=False)
    if "Progressing" in true:
        return Health("Upgrading", "; ".join([f"from {status.observed_version} to {status.target_version}", *pools]))
    if pools:
        return Health("Mounting", "; ".join(pools), well=False)
    return Health("Available", status.observed_version)


def _is_behind(pool: PoolStatus) -> bool:
    return pool.phase != "Ready" or pool.current_ready < pool.desired_ready


def _progress(pool: PoolStatus) -> str:
    return f"pool {pool.name} has {pool.current_ready} of {pool.desired_ready} mounters ready"


def in_the_way(resources: Sequence[HostPathProvisioner], settings: Settings) -> Iterator[Blocker]:
    if OPERATOR in settings.mounter_image.rpartition("/")[2]:
        yield Blocker("OPERATOR_IMAGE is the original's, in which our mounters cannot start", "unset OPERATOR_IMAGE")
    active = in_charge(each.metadata for each in resources)
    for resource in (each for each in resources if each.name == active and not each.deleting):
        if is_downgrade(observed := resource.status.observed_version, settings.version):
            yield Blocker(
                f"{observed} is installed, and HOSTPATH_VERSION {settings.version} would be a downgrade",
                f"export HOSTPATH_VERSION={shlex.quote(observed)}",
            )
        if problem := resource.spec.problem():
            yield Blocker(
                f"the HostPathProvisioner {active} is not valid: {problem}",
                shlex.join(["kubectl", "edit", "hostpathprovisioner", active]),
            )


async def _blockers(client: Client, settings: Settings) -> Iterable[Blocker]:
    try:
        resources = (await client.list(Scope(HostPathProvisioner))).readable
    except NotFound:  # The plan reports a missing CRD by itself.
        resources = []
    return in_the_way(resources, settings)


ORIGINAL = Original(
    name="the HostPathProvisioner operator",
    lease=OPERATOR_LEASE,
    stop=f"kubectl scale deployment {OPERATOR} --replicas=0 --namespace={{namespace}}",
    # The webhook's name and not its configuration's, which the Operator Lifecycle Manager generates.
    webhooks=r"^validate-hostpath-provisioner\.kubevirt\.io$",
    blockers=_blockers,
)


def disruptions(writes: Sequence[PlannedWrite]) -> Iterator[str]:
    unmounts: defaultdict[str, list[str]] = defaultdict(list)
    for write in (each for each in writes if each.controller == "hostpath"):
        if write.is_a(Job) and write.action == "create" and (job := write.typed(Job)[1]):
            unmounts[target_of(job)].append(node_of(job))
        elif write.is_a(ServiceAccount) and write.action == "create" and (account := write.typed(ServiceAccount)[1]):
            if REMADE in account.metadata.annotations:
                yield f"The ServiceAccount {write.key} would be made again, and the Pods that use it replaced."
        elif write.is_a(DaemonSet) and write.action == "change":
            before, after = write.typed(DaemonSet)
            if (
                before
                and after
                and after.spec.template.spec.init_containers
                and not before.spec.template.spec.init_containers
            ):
                yield "The driver would restart so that from then on it waits for the pools that have a pvcTemplate."
    for target, nodes in sorted(unmounts.items()):
        yield f"The pool at {target} would be unmounted on {some_of(sorted(nodes), 5)}, with the volumes in it."
