"""Decides about the claims behind the pools: whose each is, what may be done to it, and what is recorded on it."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from functools import cached_property

from api import replace, with_metadata
from api.hostpath import SHARED_BLOCK, StoragePool
from api.storage import PersistentVolume, PersistentVolumeClaim, StorageClass
from api.workloads import Deployment
from controllers.hostpath.desired.pools import MOUNTED, History, claim_name, claim_uid_of, is_unused, predates_record
from controllers.hostpath.names import DRIVER, POOL_LABEL, POOL_SUFFIX

BACKS = f"{DRIVER}/pool-claim"
"""This annotation names the claim of a PersistentVolume that may have been mounted. It outlives claim and namespace."""

_DEFAULT_CLASS = "storageclass.kubernetes.io/is-default-class"


class Storage:
    """The claims in the driver's namespace, and the cluster's volumes and storage classes."""

    def __init__(
        self,
        claims: Iterable[PersistentVolumeClaim] = (),
        volumes: Iterable[PersistentVolume] = (),
        classes: Iterable[StorageClass] = (),
    ) -> None:
        self.claims: Mapping[str, PersistentVolumeClaim] = {claim.name: claim for claim in claims}
        self._volumes = {volume.name: volume for volume in volumes}
        self._classes = list(classes)

    @cached_property
    def claim_pools(self) -> dict[str, str]:
        """The pool of each claim that has the pool label, by the claim's name."""
        return {name: pool for name, claim in self.claims.items() if (pool := pool_of_claim(claim))}

    @cached_property
    def _pool_claims(self) -> dict[str, list[PersistentVolumeClaim]]:
        found: dict[str, list[PersistentVolumeClaim]] = {}
        for name, pool in self.claim_pools.items():
            found.setdefault(pool, []).append(self.claims[name])
        return found

    @cached_property
    def _left_behind(self) -> dict[str, PersistentVolume]:
        """The volumes that hold a pool's data but are no longer bound to its claim, by that claim's name."""
        bound = {claim.spec.volume_name for claim in self.claims.values()}
        volumes = (each for each in self._volumes.values() if each.name not in bound and not each.deleting)
        return {name: volume for volume in volumes if (name := volume.metadata.annotations.get(BACKS))}

    def claims_of(self, pool: str) -> list[PersistentVolumeClaim]:
        return self._pool_claims.get(pool, [])

    def volume_of(self, claim: PersistentVolumeClaim) -> PersistentVolume | None:
        """The claim's PersistentVolume, or None if the volume that it names belongs to another claim."""
        volume = self._volumes.get(claim.spec.volume_name)
        if volume and (bound := volume.spec.claim_ref):
            same = (bound.namespace, bound.name) == claim.key and bound.uid in ("", claim.metadata.uid)
            return volume if same else None
        return volume if claim.status.phase == "Bound" else None

    def obstacle(self, pool: StoragePool, node: str) -> str:
        """Says why the pool gets no new mounter and no new claim on this node. Empty if nothing prevents them."""
        name = claim_name(pool, node)
        claim = self.claims.get(name)
        spec = claim.spec if claim else pool.pvc_template
        if (other := self.claim_pools.get(name, pool.name)) != pool.name:
            return f"pool {pool.name} needs the claim {name}, which belongs to pool {other}: rename pool {pool.name}"
        if spec and spec.shared and spec.block:
            return f"pool {pool.name} gets no new mounter: {SHARED_BLOCK}"
        if not claim and (volume := self._left_behind.get(name)) and _is_reserved(volume):
            return (
                f"the claim {name} is gone, and its data is in the PersistentVolume {volume.name}:"
                " remove that volume's spec.claimRef.uid to bind it again, or delete the volume to start empty"
            )
        return ""

    def is_provisioned_by_driver(self, pool: StoragePool) -> bool:
        """Whether any claim of the pool is, or would be, a volume in another pool."""
        claims = self.claims_of(pool.name)
        sources = (volume.spec.csi for claim in claims if (volume := self.volume_of(claim)))
        ours = [each for each in self._classes if each.provisioner == DRIVER]
        names: set[str | None] = {each.name for each in ours}
        if any(each.metadata.annotations.get(_DEFAULT_CLASS) == "true" for each in ours):
            names.add(None)
        specs = (pool.pvc_template, *(claim.spec for claim in claims))
        return any(spec and spec.storage_class_name in names for spec in specs) or any(
            source and source.driver == DRIVER for source in sources
        )

    def history(self, claim: PersistentVolumeClaim, live: Deployment | None) -> History:
        """What to tell the claim's mounter about its past. `live` is that mounter, if it exists."""
        if live and claim_uid_of(live) in ("", claim.metadata.uid):
            before = predates_record(live)
        else:
            before = MOUNTED not in claim.metadata.annotations
        return History(mounted_before=before and not is_unused(claim), may_format=self._may_format(claim))

    def _may_format(self, claim: PersistentVolumeClaim) -> bool:
        spec = claim.spec
        if not (spec.block and is_unused(claim)) or spec.shared or spec.data_source or spec.data_source_ref:
            return False
        if volume := self._volumes.get(spec.volume_name):
            return BACKS not in volume.metadata.annotations
        # The mounter may start before we learn which volume the claim got, so none that it could get may have data.
        return all(_is_reserved(volume) for volume in self._left_behind.values())


def _is_reserved(volume: PersistentVolume) -> bool:
    """Whether the volume still names the UID of a claim, so that no other claim can bind it."""
    return volume.spec.claim_ref is not None and bool(volume.spec.claim_ref.uid)


def pool_of_claim(claim: PersistentVolumeClaim) -> str:
    return claim.metadata.labels.get(POOL_LABEL, "").removesuffix(POOL_SUFFIX)


def recorded(claim: PersistentVolumeClaim, pool: str, *, ready: bool) -> PersistentVolumeClaim:
    """The claim, marked with its pool and whether it was ever mounted. `ready` says that a mounter has mounted it."""
    annotations = claim.metadata.annotations
    if ready:
        annotations = annotations | {MOUNTED: "true"}
    elif claim.status.phase == "Pending" and not claim.spec.volume_name:
        annotations = {MOUNTED: "false"} | annotations
    return with_metadata(
        claim, labels={POOL_LABEL: pool + POOL_SUFFIX} | claim.metadata.labels, annotations=annotations
    )


def retained(volume: PersistentVolume, claim: PersistentVolumeClaim) -> PersistentVolume:
    """The volume, changed so that it outlives its claim and is never formatted under a later one."""
    volume = replace(volume, spec=replace(volume.spec, persistent_volume_reclaim_policy="Retain"))
    if is_unused(claim):
        return volume
    return with_metadata(volume, annotations=volume.metadata.annotations | {BACKS: claim.name})
