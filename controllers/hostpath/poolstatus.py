"""What the status says about each pool."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

from api.hostpath import HostPathProvisionerSpec, PoolClaim, PoolStatus
from api.storage import PersistentVolumeClaim
from api.workloads import Deployment
from controllers.hostpath.driver import pools_of
from controllers.hostpath.install import Install
from controllers.hostpath.names import POOL_LABEL, POOL_SUFFIX
from controllers.hostpath.observed import MounterPod
from controllers.hostpath.pools import Site, claim_name
from controllers.hostpath.users import Users

MOST_CLAIMS_LISTED = 5000
"""At up to 200 bytes each, this leaves room in the 1.5 MiB that etcd takes for one object."""


class PoolReport(NamedTuple):
    statuses: tuple[PoolStatus, ...]
    unbound_claims: list[str]
    """Only those that a mounter uses. A claim that a departed node left behind harms nobody."""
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
    """`mounters` has every wanted site, with None where its mounter is yet to be made."""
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
        nowhere = pool.pvc_template is not None and not on_nodes  # As before the first driver Pod has a node.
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
    """By pool label, and sorted. Past the limit, bound claims are the first to be left out."""
    chosen = sorted(claims, key=lambda claim: (_is_bound(claim), claim.name))[:MOST_CLAIMS_LISTED]
    listed = defaultdict(list)
    for claim in sorted(chosen, key=lambda claim: claim.name):
        listed[claim.metadata.labels[POOL_LABEL]].append(PoolClaim(name=claim.name, status=claim.status))
    return listed
