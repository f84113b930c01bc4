"""Works out what is reported: the conditions, the pools' status, the Events, and the row in `watchbill status`."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime
from enum import Enum
from typing import NamedTuple

from semver import Version

from api import abridged, format_time, replace
from api.hostpath import (
    HeartbeatCondition,
    HostPathProvisioner,
    HostPathProvisionerSpec,
    HostPathProvisionerStatus,
    PoolClaim,
    PoolStatus,
)
from api.storage import PersistentVolumeClaim
from api.workloads import DaemonSet, Deployment
from controllers.hostpath.decide.observed import MounterPod, Users
from controllers.hostpath.desired.driver import pools_of
from controllers.hostpath.desired.install import Install
from controllers.hostpath.desired.pools import Site, claim_name
from controllers.hostpath.names import FINALIZER, POOL_LABEL, POOL_SUFFIX
from manager import Health

RECONCILE_FAILED = "Reconcile Failed"
POOL_NOT_READY = "StoragePoolNotReady"
POOL_IN_USE = "PoolInUse"
DELETING = "Deleting"
MOST_PODS_NAMED = 50
MOST_CLAIMS_LISTED = 5000
"""A claim takes up to 200 bytes, so this leaves room in the 1.5 MiB that etcd takes for one object."""
_TYPES = ("Available", "Progressing", "Degraded")


class State(Enum):
    """The state of an install, as the conditions that are true in it. The first of them carries the reason."""

    PROGRESSING = ("Progressing",)
    HEALTHY = ("Available",)
    POSTPONED = ("Progressing", "Available")
    UPGRADING = ("Degraded", "Progressing", "Available")
    FAILED = ("Degraded",)
    HEALING = ("Degraded", "Progressing")


class Verdict(NamedTuple):
    """The state that a reconcile reports, with its reason and message."""

    state: State
    reason: str
    message: str


@dataclass(frozen=True, kw_only=True)
class Facts:
    """What a reconcile found. If it stops early, the later fields stay empty."""

    displaced_by: str = ""
    other_namespace: str = ""
    """The message about an install in another namespace."""
    spec_problem: str = ""
    deleting: bool = False
    failures: Sequence[str] = ()
    unbound_claims: Sequence[str] = ()
    pool_problems: Sequence[str] = ()
    unmounted_pools: Sequence[str] = ()
    """The pools with a claim template that no node has mounted."""
    daemon_sets: Sequence[DaemonSet] = ()
    users: Sequence[str] = ()
    """The Pods that a deletion, or a change to a pool, is waiting for."""


def judge(facts: Facts, observed_version: str, version: str) -> Verdict:
    verdict = _first_that_applies(facts, observed_version, version)
    if not facts.users:
        return verdict
    waiting = f"Pools stay as they are until these Pods are gone: {abridged(facts.users, MOST_PODS_NAMED)}"
    if verdict.state is State.HEALTHY:
        return Verdict(State.POSTPONED, POOL_IN_USE, waiting)
    return verdict._replace(message=f"{verdict.message}. {waiting}")


def _first_that_applies(facts: Facts, observed_version: str, version: str) -> Verdict:
    ready = all(map(_ready, facts.daemon_sets))
    rolled_out = all(map(_rolled_out, facts.daemon_sets))
    serving = all(each.status.number_ready > 0 for each in facts.daemon_sets)
    if facts.displaced_by:
        return Verdict(State.FAILED, "Duplicate", f"A cluster has one HostPathProvisioner: {facts.displaced_by}")
    if facts.other_namespace:
        return Verdict(State.FAILED, "OtherNamespace", facts.other_namespace)
    if facts.spec_problem:
        return Verdict(State.FAILED, "InvalidSpec", facts.spec_problem)
    if facts.failures:
        return Verdict(State.HEALING, RECONCILE_FAILED, abridged(sorted(facts.failures), 1))
    if facts.deleting:
        return Verdict(State.PROGRESSING, DELETING, "Waiting for the pools to be released and unmounted")
    if facts.pool_problems:
        return Verdict(State.HEALING, POOL_NOT_READY, abridged(facts.pool_problems, 3))
    if facts.unbound_claims:
        return Verdict(State.HEALING, POOL_NOT_READY, f"Not bound: {abridged(sorted(facts.unbound_claims), 5)}")
    if not ready and not observed_version:
        return Verdict(State.PROGRESSING, "DeployStarted", "Waiting for the driver's Pods")
    if facts.unmounted_pools and serving:
        return Verdict(State.HEALING, POOL_NOT_READY, f"Mounted on no node: {abridged(facts.unmounted_pools, 5)}")
    if is_upgrade(observed_version, version) and not rolled_out and serving:
        return Verdict(State.UPGRADING, "UpgradeStarted", f"Rolling out {version}")
    if not ready:
        return Verdict(State.FAILED, "Degraded", "The driver is not ready on every node, or runs on none")
    return Verdict(State.HEALTHY, "Complete", "The driver is ready on every node")


def _ready(daemon_set: DaemonSet) -> bool:
    return daemon_set.status.number_ready >= max(1, daemon_set.status.desired_number_scheduled)


def _rolled_out(daemon_set: DaemonSet) -> bool:
    status = daemon_set.status
    return (
        _ready(daemon_set)
        and status.observed_generation >= daemon_set.metadata.generation
        and status.updated_number_scheduled >= status.desired_number_scheduled
    )


def _compare(observed: str, version: str) -> int:
    """Compares two versions. If either is not a semantic version, any difference counts as an upgrade."""
    try:
        return Version.parse(observed.removeprefix("v")).compare(version.removeprefix("v"))
    except ValueError:
        return 0 if observed in ("", version) else -1


def is_upgrade(observed: str, version: str) -> bool:
    return _compare(observed, version) < 0


def is_downgrade(observed: str, version: str) -> bool:
    return _compare(observed, version) > 0


def next_status(
    old: HostPathProvisionerStatus, verdict: Verdict, version: str, pools: tuple[PoolStatus, ...], now: datetime
) -> HostPathProvisionerStatus:
    """The status to write. It is `old` if only the time has changed, since each write causes another reconcile."""
    before, stamp, true = {each.type: each for each in old.conditions}, format_time(now), verdict.state.value

    def condition(type: str) -> HeartbeatCondition:
        was, status = before.get(type, HeartbeatCondition(type=type, status="")), str(type in true)
        return replace(
            was,
            status=status,
            reason=verdict.reason if type == true[0] else "",
            message=verdict.message if type == true[0] else "",
            last_transition_time=(was.status == status and was.last_transition_time) or stamp,
        )

    new = HostPathProvisionerStatus(
        conditions=tuple(map(condition, _TYPES)),
        operator_version=version,
        target_version=version,
        observed_version=version if verdict.state in (State.HEALTHY, State.POSTPONED) else old.observed_version,
        storage_pool_statuses=pools,
    )
    if new == old:
        return old
    return replace(new, conditions=tuple(replace(each, last_heartbeat_time=stamp) for each in new.conditions))


class StatusEvent(NamedTuple):
    """An Event that a change of state calls for."""

    warning: bool
    reason: str
    message: str


def events_for(old: HostPathProvisionerStatus, verdict: Verdict, version: str) -> Iterator[StatusEvent]:
    """The Events for the change from `old` to `verdict`. They follow from the status, so no restart repeats one."""
    was = reason_of(old)
    not_begun = ("", "Duplicate", "OtherNamespace", "InvalidSpec", DELETING)
    if verdict.reason in not_begun:
        return
    if not old.observed_version and was in not_begun:
        yield StatusEvent(False, "DeployStarted", f"Installing {version}")
    if is_upgrade(old.observed_version, version) and (old.target_version != version or was in ("", "Complete")):
        yield StatusEvent(True, "UpgradeStarted", f"Upgrading from {old.observed_version} to {version}")
    if verdict.reason == RECONCILE_FAILED != was:
        yield StatusEvent(True, RECONCILE_FAILED, verdict.message)
    if verdict.state is State.HEALTHY and (was != verdict.reason or old.observed_version != version):
        yield StatusEvent(False, "ProvisionerHealthy", f"{version} is ready on every node")


def reason_of(status: HostPathProvisionerStatus) -> str:
    return next((each.reason for each in status.conditions if each.reason), "")


def is_waiting(status: HostPathProvisionerStatus) -> bool:
    """Whether the install is in a state that may never end unless an administrator acts."""
    return reason_of(status) in (POOL_NOT_READY, POOL_IN_USE, DELETING)


def readiness(status: HostPathProvisionerStatus) -> int | None:
    """The value of the ready gauge, or None while the install is progressing and the gauge keeps its last value."""
    statuses = {each.type: each.status for each in status.conditions}
    if statuses.get("Available") == "True":
        return 1
    return 0 if statuses and statuses.get("Progressing") != "True" else None


class PoolReport(NamedTuple):
    """The status of each pool, and the problems that the conditions should name."""

    statuses: tuple[PoolStatus, ...]
    unbound_claims: list[str]
    """Only claims that a mounter uses count. A claim that a departed node left behind harms nobody."""
    clashes: Sequence[str] = ()
    problems: Sequence[str] = ()
    """Why a pool gets no mounter, or why its mounter fails."""
    held: Sequence[Site] = ()
    """The mounters that would be retired, but that a Pod uses."""


def report_pools(
    spec: HostPathProvisionerSpec,
    mounters: Mapping[Site, Deployment | None],
    claims: Mapping[str, PersistentVolumeClaim],
) -> PoolReport:
    """`mounters` has every desired site, with None where its mounter is yet to be made."""
    by_pool: defaultdict[str, dict[str, Deployment | None]] = defaultdict(dict)
    for site, mounter in mounters.items():
        by_pool[site.pool][site.node] = mounter
    labels = {pool.name + POOL_SUFFIX for pool in spec.storage_pools if pool.pvc_template is not None}
    listed = _listed([claim for claim in claims.values() if claim.metadata.labels.get(POOL_LABEL) in labels])
    bound = {name for name, claim in claims.items() if _is_bound(claim)}

    statuses: list[PoolStatus] = []
    unbound: list[str] = []
    for pool in sorted(pools_of(spec), key=lambda pool: pool.name):
        on_nodes = by_pool[pool.name]
        made = {node: mounter for node, mounter in on_nodes.items() if mounter}
        pending = {claim_name(pool, node) for node in made} - bound
        ready = sum(mounter.status.ready_replicas > 0 for mounter in made.values())
        unbound += pending
        nowhere = pool.pvc_template is not None and not on_nodes  # No driver Pod has a node yet.
        statuses.append(
            PoolStatus(
                name=pool.name,
                phase="Preparing" if pending or nowhere else "Mounting" if ready < len(on_nodes) else "Ready",
                desired_ready=len(made),
                current_ready=ready,
                claim_statuses=tuple(listed[pool.name + POOL_SUFFIX]),
            )
        )
    return PoolReport(tuple(statuses), sorted(unbound))


def unmounted_pools(install: Install, statuses: Iterable[PoolStatus]) -> list[str]:
    backed = {pool.name for pool in install.spec.storage_pools if pool.pvc_template} - install.leaving
    return [each.name for each in statuses if each.name in backed and not each.current_ready]


def user_names(users: Users, sites: Iterable[Site]) -> list[str]:
    return [f"{pod.key} (pool {site.pool} on {site.node})" for site in sorted(set(sites)) for pod in users[site]]


def mounter_failures(pods: Iterable[MounterPod]) -> list[str]:
    return sorted({f"on node {pod.spec.node_name}, {pod.failure}" for pod in pods if pod.failure and not pod.deleting})


def _is_bound(claim: PersistentVolumeClaim) -> bool:
    return claim.status.phase == "Bound"


def _listed(claims: Iterable[PersistentVolumeClaim]) -> defaultdict[str, list[PoolClaim]]:
    """The claims to list, sorted and by pool label. Past the limit, bound claims are the first to be left out."""
    chosen = sorted(claims, key=lambda claim: (_is_bound(claim), claim.name))[:MOST_CLAIMS_LISTED]
    listed = defaultdict(list)
    for claim in sorted(chosen, key=lambda claim: claim.name):
        listed[claim.metadata.labels[POOL_LABEL]].append(PoolClaim(name=claim.name, status=claim.status))
    return listed


def health(resource: HostPathProvisioner, now: datetime) -> Health:
    """The row in `watchbill status`. It goes by the conditions' statuses, so it is right about upstream's too."""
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
