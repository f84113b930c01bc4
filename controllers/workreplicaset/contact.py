"""What a ManagedCluster says about removing its works: whether it is in touch, and what an administrator has asked."""

from __future__ import annotations

import math
from collections.abc import Mapping

from api import Model, condition_status
from api.cluster import AVAILABLE, ManagedCluster, Taint


class Contact(Model):
    out_of_touch: bool = False
    """Available is not True, or the hub's taint is still on."""
    returned_at: float = -math.inf
    """When this process last saw a cluster that has works come back in touch."""
    deleted: bool = False
    denied: bool = False
    drains: tuple[Taint, ...] = ()
    """The users' taints that have the effect NoSelect."""


UNDECODABLE = Contact(out_of_touch=True)


class Contacts(Model):
    by_cluster: Mapping[str, Contact] = {}
    """A name with no ManagedCluster has no entry, and counts as in touch."""
    watched_since: float = -math.inf
    """Since when the ManagedClusters have been watched without a break. A return before that may have been missed."""

    def is_out_of_touch(self, cluster: str) -> bool:
        return (contact := self.by_cluster.get(cluster)) is not None and contact.out_of_touch


def contact_after(
    previous: Contact | None, cluster: ManagedCluster | None, *, has_works: bool, now: float
) -> Contact | None:
    """The contact once this version of a cluster has been observed. A `cluster` of None is its observed deletion."""
    if cluster is None:
        return Contact(deleted=True) if has_works else None
    taints = cluster.spec.taints
    out_of_touch = not condition_status(cluster.status.conditions, AVAILABLE) or any(
        taint.is_the_hubs for taint in taints
    )
    returned_at = previous.returned_at if previous else -math.inf
    if previous and previous.out_of_touch and not out_of_touch and has_works:
        returned_at = now
    return Contact(
        out_of_touch=out_of_touch,
        returned_at=returned_at,
        deleted=cluster.deleting,
        denied=not cluster.spec.hub_accepts_client,
        drains=tuple(taint for taint in taints if taint.effect == "NoSelect" and not taint.is_the_hubs),
    )
