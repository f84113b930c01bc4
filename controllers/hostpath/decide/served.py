"""Decides which pools the driver serves, and on which nodes.

That is what the spec says, unless it would swap a pool's claims, or take a pool or the driver away from a Pod.
The kubelet cannot end a Pod that has one of the driver's volumes once the driver has left its node.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import NamedTuple

from api import replace
from api.hostpath import HostPathProvisionerSpec, HostPathProvisionerStatus, StoragePool, Workload
from api.scheduling import Affinity, NodeAffinity, NodeRequirement, NodeSelector, NodeSelectorTerm, Toleration
from api.storage import ClaimSpec
from api.workloads import DaemonSet, Deployment
from controllers.hostpath.decide.claims import Storage
from controllers.hostpath.decide.observed import NodeView, Observed
from controllers.hostpath.desired.driver import pools_of
from controllers.hostpath.desired.pools import (
    Site,
    claim_name,
    claim_name_of,
    mount_target,
    pool_of,
    predates_record,
    site_of,
    target_of,
)
from controllers.hostpath.names import LEGACY_POOL

_CONDITION_TAINTS = "node.kubernetes.io/"
"""Taints with this prefix come and go with a Node's health, and the DaemonSet controller tolerates them."""


class Served(NamedTuple):
    """The spec to apply now, and the changes that must wait. `Install` describes the first four fields."""

    spec: HostPathProvisionerSpec
    leaving: frozenset[str]
    awaited: frozenset[str]
    unrecorded: frozenset[str]
    postponed: frozenset[str]
    """The pools whose removal or change waits for the Pods that use them."""
    held_nodes: frozenset[str] = frozenset()
    """The nodes that the spec's `workload` would take the driver from, while Pods there need it."""


def served_pools(
    spec: HostPathProvisionerSpec,
    running: Sequence[StoragePool],
    observed: Observed,
    *,
    workload: Workload | None = None,
    deleting: bool = False,
) -> Served:
    """`running` and `workload` are the pools and the placement that the driver's DaemonSet has now, if there is one."""
    desired = {pool.name: pool for pool in pools_of(spec)}
    current = {pool.name: pool for pool in running}
    kept: dict[str, StoragePool] = {}
    for name in sorted({site.pool for site in observed.users}):
        pool = _as_in_use(name, current.get(name), desired.get(name), observed)
        if pool and not _is_same_place(pool, desired.get(name), observed.storage):
            kept[name] = pool
    # A pool that takes over the path of a kept one would make its volumes in the other's claim.
    taken = {mount_target(pool) for pool in kept.values()}
    pools = [
        _following_claims(pool, observed)
        for name, pool in (desired | kept).items()
        if name in kept or mount_target(pool) not in taken
    ]
    leaving = frozenset(pool.name for pool in pools if deleting or pool.name not in desired)
    awaited = _mountable([pool for pool in pools if pool.pvc_template and pool.name not in leaving], observed)
    config = spec.path_config
    if config and pools and pools[0].name == LEGACY_POOL and not pools[0].pvc_template:
        config = replace(config, path=pools.pop(0).path)
    else:
        config = None
    unrecorded = frozenset(pool_of(each) for each in observed.mounters if predates_record(each))
    if workload is None:  # A deletion may have collected the DaemonSet while a change to its placement waited.
        workload = only_on([node.name for node in observed.needed_nodes]) if deleting else spec.workload
    held = frozenset(
        node.name for node in observed.needed_nodes if selects(workload, node) and not selects(spec.workload, node)
    )
    spec = replace(spec, path_config=config, storage_pools=tuple(pools), workload=workload if held else spec.workload)
    return Served(spec, leaving, awaited, unrecorded, frozenset(kept), held)


def default_pool(spec: HostPathProvisionerSpec) -> str:
    """The pool in which the driver puts an inline volume that names no pool."""
    names = [pool.name for pool in pools_of(spec)]
    return LEGACY_POOL if LEGACY_POOL in names or not names else names[0]


def lost_sites(spec: HostPathProvisionerSpec, status: HostPathProvisionerStatus, observed: Observed) -> list[Site]:
    """During a deletion, the sites that may be mounted although neither a mounter nor a Job shows it.

    The status still counts the mounters that were collected while no manager ran. Which nodes those were on is not
    known, so every node with a claim of the pool counts.
    """
    counts = {each.name: each.desired_ready for each in status.storage_pool_statuses}
    shown = {site_of(each).job_name for each in observed.mounters} | {job.name for job in observed.jobs}
    lost = []
    for pool in (pool for pool in spec.storage_pools if pool.pvc_template):
        claims = observed.storage.claims
        sites = [Site(pool.name, node) for node in observed.hostnames if claim_name(pool, node) in claims]
        if sum(site.job_name in shown for site in sites) < counts.get(pool.name, 0):
            lost += [site for site in sites if site.job_name not in shown]
    return lost


def _mounters_of(pool: str, observed: Observed) -> list[Deployment]:
    return [each for each in observed.mounters if pool_of(each) == pool]


def _as_in_use(
    name: str, running: StoragePool | None, desired: StoragePool | None, observed: Observed
) -> StoragePool | None:
    """The pool as its Pods are using it. The mounters know best, since the DaemonSet may be gone or ahead of them."""
    targets = (target_of(each) for each in _mounters_of(name, observed) if site_of(each) in observed.users)
    if target := next(filter(None, targets), ""):
        running = running or StoragePool(name=name, path="")
        path = running.path if running.path and mount_target(running) == target else target.removesuffix("/csi")
        running = replace(running, path=path or "/", pvc_template=running.pvc_template or ClaimSpec())
    if not running or not running.pvc_template:
        return running
    claims = observed.storage.claims_of(name)
    copied = _template_from(claims[0].spec) if claims else running.pvc_template
    template = (desired.pvc_template if desired else None) or copied
    return replace(desired or running, path=running.path, pvc_template=template)


def _template_from(claim: ClaimSpec) -> ClaimSpec:
    return replace(claim, volume_name="", data_source=None, data_source_ref=None)


def _is_same_place(in_use: StoragePool, desired: StoragePool | None, storage: Storage) -> bool:
    if desired is None or mount_target(desired) != mount_target(in_use):
        return False
    # Upstream's DaemonSet does not show which pools have a template. Their claims do.
    backed = in_use.pvc_template is not None or bool(desired.pvc_template and storage.claims_of(in_use.name))
    return backed == (desired.pvc_template is not None)


def _following_claims(pool: StoragePool, observed: Observed) -> StoragePool:
    """The pool, with the modes of its existing claims. Sharing decides their names, so a template cannot change it."""
    if pool.pvc_template is None:
        return pool
    storage, shared_name = observed.storage, Site(pool.name, "shared").name
    names = (claim_name_of(each) for each in _mounters_of(pool.name, observed))
    claims = [storage.claims[name] for name in names if name in storage.claims] or storage.claims_of(pool.name)
    if not claims or any((each.name == shared_name and each.spec.shared) == pool.shared for each in claims):
        return pool
    live = claims[0].spec
    return replace(
        pool, pvc_template=replace(pool.pvc_template, access_modes=live.access_modes, volume_mode=live.volume_mode)
    )


def _mountable(pools: Iterable[StoragePool], observed: Observed) -> frozenset[str]:
    """The pools that get a mounter on any node, with no help from the driver.

    All Nodes count, and not just those with a driver Pod. Otherwise each rollout could change the answer, and so
    start the next rollout.
    """
    sites = [(pool, Site(pool.name, node)) for pool in pools for node in observed.hostnames or [""]]
    names, storage = Counter(site.name for _, site in sites), observed.storage
    blocked = {pool.name for pool, site in sites if names[site.name] > 1 or storage.obstacle(pool, site.node)}
    candidates = {pool.name: pool for pool, _ in sites if pool.name not in blocked}
    return frozenset(name for name, pool in candidates.items() if not storage.is_provisioned_by_driver(pool))


def workload_of(driver: DaemonSet) -> Workload:
    pod = driver.spec.template.spec
    return Workload(node_selector=pod.node_selector, affinity=pod.affinity, tolerations=pod.tolerations)


def only_on(nodes: Collection[str]) -> Workload:
    """A placement on just these nodes. A field requirement takes one value, so each node has a term of its own."""
    names = (NodeRequirement(key="metadata.name", operator="In", values=(node,)) for node in sorted(nodes))
    selector = NodeSelector(node_selector_terms=tuple(NodeSelectorTerm(match_fields=(name,)) for name in names))
    affinity = Affinity(node_affinity=NodeAffinity(required_during_scheduling_ignored_during_execution=selector))
    return Workload(affinity=affinity, tolerations=(Toleration(operator="Exists"),))


def selects(workload: Workload, node: NodeView) -> bool:
    """Whether a DaemonSet with this placement would start a Pod on the node."""
    labels, affinity = node.metadata.labels, workload.affinity.node_affinity if workload.affinity else None
    required = affinity.required_during_scheduling_ignored_during_execution if affinity else None
    taints = (
        each
        for each in node.spec.taints
        if each.effect != "PreferNoSchedule" and not each.key.startswith(_CONDITION_TAINTS)
    )
    return (
        workload.node_selector.items() <= labels.items()
        and (required is None or any(_matches(term, node) for term in required.node_selector_terms))
        and all(any(each.tolerates(taint) for each in workload.tolerations) for taint in taints)
    )


def _matches(term: NodeSelectorTerm, node: NodeView) -> bool:
    """Whether the node satisfies the term. An empty term matches no node."""
    results = [_holds(each, node.metadata.labels) for each in term.match_expressions]
    results += [_holds(each, {"metadata.name": node.name}) for each in term.match_fields]
    return bool(results) and all(results)


def _holds(requirement: NodeRequirement, values: Mapping[str, str]) -> bool:
    value, operator = values.get(requirement.key), requirement.operator
    if operator in ("In", "NotIn"):
        return (value in requirement.values) == (operator == "In")
    if operator in ("Exists", "DoesNotExist"):
        return (value is not None) == (operator == "Exists")
    try:
        (bound,) = requirement.values
        difference = int(value or "") - int(bound)
    except ValueError:
        return False
    return difference > 0 if operator == "Gt" else operator == "Lt" and difference < 0
