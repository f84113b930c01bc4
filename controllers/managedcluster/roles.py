"""The reconciler of the two ClusterRoles that all agents are bound to."""

from __future__ import annotations

from api import Key
from api.cluster import ManagedCluster
from api.rbac import ClusterRole
from controllers.managedcluster.rbac import OURS, restore_role, shared_roles
from controllers.managedcluster.settings import Settings
from manager import Cache, Setup, any_object, no_updates

_KEY = Key("", "shared-roles")


class SharedRoles:
    """Keeps the shared roles for as long as there is any cluster, and deletes them after the last."""

    def __init__(self, setup: Setup) -> None:
        self._desired = {role.key: role for role in shared_roles(setup.settings(Settings).labels)}
        self._clusters: Cache[ManagedCluster] = setup.watches(
            ManagedCluster, lambda _: [_KEY] if len(self._clusters) <= 1 else [], when=no_updates
        )
        self._roles = setup.owns(
            ClusterRole, lambda role: [_KEY] if role.key in self._desired else [], labels=OURS, adopt_if=any_object
        )
        setup.always(_KEY)

    async def reconcile(self, key: Key) -> None:
        for role in self._desired.values():
            if len(self._clusters) or self._clusters.unreadable():
                await self._roles.ensure(role, update=restore_role)
            else:
                await self._roles.ensure_absent(role.key)
