"""Which Pods use a volume in which pool, and on which node."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence

from api import Key, Model, Resource
from api.pods import ClaimSource
from api.storage import CSISource, PersistentVolume
from controllers.hostpath.desired.pools import Site
from controllers.hostpath.names import DRIVER, LEGACY_POOL, MOUNTER_LABEL, POOL_SUFFIX

INLINE = Key("", "inline")
"""Stands for any CSI ephemeral volume of the driver, which has no claim."""


class _Present(Model):
    """Only that the field is there matters."""


class _Volume(Model):
    name: str = ""
    persistent_volume_claim: ClaimSource | None = None
    ephemeral: _Present | None = None
    csi: CSISource | None = None


class _Spec(Model):
    node_name: str = ""
    volumes: tuple[_Volume, ...] = ()


class _Status(Model):
    phase: str = ""


class UserPod(Resource, api_version="v1", kind="Pod", plural="pods"):
    """Any Pod of the cluster, with little more than its volumes."""

    spec: _Spec = _Spec()
    status: _Status = _Status()


Users = Mapping[Site, Sequence[UserPod]]


def _volumes(pod: UserPod) -> Iterator[Key | CSISource]:
    """A terminating Pod still counts, since its containers may be writing. One that has finished does not."""
    if pod.spec.node_name and pod.status.phase not in ("Succeeded", "Failed"):
        for volume in pod.spec.volumes:
            if volume.persistent_volume_claim:
                yield Key(pod.metadata.namespace, volume.persistent_volume_claim.claim_name)
            elif volume.ephemeral is not None:
                yield Key(pod.metadata.namespace, f"{pod.name}-{volume.name}")
            elif volume.csi and volume.csi.driver == DRIVER:
                yield volume.csi


def claims_used(pod: UserPod) -> set[Key]:
    return {each if isinstance(each, Key) else INLINE for each in _volumes(pod)}


def claims_served(volume: PersistentVolume) -> list[Key]:
    """The claim of a volume that is in one of the driver's pools."""
    claim, source = volume.spec.claim_ref, volume.spec.csi
    ours = source is not None and source.driver == DRIVER and volume.status.phase not in ("Released", "Failed")
    return [Key(claim.namespace, claim.name)] if claim and ours else []


def find_users(
    pods: Iterable[UserPod], volumes_of: Callable[[Key], Iterable[PersistentVolume]], default_pool: str
) -> Users:
    """`default_pool` is where the driver puts an inline volume that names no pool."""
    users: defaultdict[Site, dict[Key, UserPod]] = defaultdict(dict)
    for pod in pods:
        for each in _volumes(pod):
            if isinstance(each, Key):
                sources = (volume.spec.csi for volume in volumes_of(each))
                pools = [source.volume_attributes.get("storagePool", LEGACY_POOL) for source in sources if source]
            else:
                pools = [each.volume_attributes.get("storagePool", default_pool)]
            for pool in pools:
                users[Site(pool, pod.spec.node_name)][pod.key] = pod
    return {site: [found[key] for key in sorted(found)] for site, found in users.items()}


def needed_by_workloads(users: Users, namespace: str) -> set[Site]:
    """The sites whose mounter must not stop.

    A pool's claim may be a volume in another pool. Its mounter then counts as a user only while it is needed itself.
    Otherwise no drain would end, because an evicted mounter comes back at once.
    """

    def counts(pod: UserPod) -> bool:
        pool = pod.metadata.labels.get(MOUNTER_LABEL, "") if pod.metadata.namespace == namespace else ""
        return not pool or Site(pool.removesuffix(POOL_SUFFIX), pod.spec.node_name) in needed

    needed: set[Site] = set()
    while more := {site for site, pods in users.items() if site not in needed and any(map(counts, pods))}:
        needed |= more
    return needed
