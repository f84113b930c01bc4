"""Writes the driver: its DaemonSets, and the accounts, roles and monitoring objects that go with them."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

from api import Key, Resource
from api.core import ServiceAccount
from api.hostpath import HostPathProvisioner
from api.prometheus import PrometheusRule
from api.rbac import ClusterRole, ClusterRoleBinding, Role, RoleBinding, binds_another_role
from api.storage import CSIDriver
from api.workloads import DaemonSet
from controllers.hostpath.desired import driver, rbac
from controllers.hostpath.desired.install import STAND_IN, Install, new_account
from controllers.hostpath.desired.monitoring import monitoring
from controllers.hostpath.names import APP, CSI, CSI_ACCOUNT, LEGACY_ACCOUNT
from controllers.hostpath.watches import Watches
from controllers.hostpath.writes.batch import Writes
from manager import overwrite

_ROLE_KINDS = (ClusterRoleBinding, ClusterRole, RoleBinding, Role)
_REPAIRS: dict[type[Resource], dict[str, Any]] = {
    RoleBinding: {"replace_if": binds_another_role},
    ClusterRoleBinding: {"replace_if": binds_another_role},
    CSIDriver: {"update": driver.restore_csi_driver},
}


def is_from_early_release(obj: Resource, resource_name: str) -> bool:
    """Whether this is a DaemonSet or an account that early upstream releases named after the resource."""
    ours = (APP, CSI) if isinstance(obj, DaemonSet) else (LEGACY_ACCOUNT, CSI_ACCOUNT)
    return (
        obj.name not in ours
        and obj.metadata.labels.get("k8s-app") in (APP, resource_name)
        and any(
            owner.is_a(HostPathProvisioner.api) and owner.name == resource_name
            for owner in obj.metadata.owner_references
        )
    )


class DriverWriter:
    """Creates, repairs and deletes the objects that an install has one of."""

    def __init__(self, watches: Watches, namespace: str) -> None:
        self._watches, self._namespace = watches, namespace
        self._daemon_sets, self._accounts, self._kinds = watches.daemon_sets, watches.accounts, watches.by_kind
        self._swept_for: Install | None = None

    def has_stand_ins(self) -> bool:
        return any(STAND_IN in each.metadata.annotations for each in self._owned())

    async def converge(self, install: Install, writes: Writes) -> list[DaemonSet | None]:
        """Returns the DaemonSets as they now are, the CSI driver's first, with None for one whose write failed."""
        await self._remove_obsolete(install, writes)
        for desired in self._supporting(install):
            if isinstance(desired, ServiceAccount) and self._accounts.get(desired.key) is None:
                await writes.ensure(self._accounts, new_account(desired, self._daemon_sets.all()))
            else:
                await writes.ensure(self._kinds[type(desired)], desired, **_REPAIRS.get(type(desired), {}))
        tls = driver.tls_version(install.settings.tls_override, self._watches.api_servers.get(Key("", "cluster")))
        return [
            await writes.ensure(
                self._daemon_sets,
                install.accounts.stamped(each),
                update=driver.restore_but_for_port if install.release.misdeclared_port else overwrite,
                replace_if=install.accounts.must_replace,
            )
            for each in driver.daemon_sets(install, tls)
        ]

    async def keep_account(self, install: Install, writes: Writes) -> None:
        """Makes the ServiceAccount again, which a foreground deletion collects at once but clean-up Jobs need."""
        if self._accounts.get(Key(install.namespace, CSI_ACCOUNT)) is None:
            metadata = install.metadata(ServiceAccount, CSI_ACCOUNT, owned=True)
            await writes.ensure(self._accounts, ServiceAccount(metadata=metadata))

    async def remove(self, install: Install, writes: Writes) -> None:
        """Deletes every object, since those that the deletion orphaned, or that were made during it, have no owner."""
        made = (*rbac.csi_access(install), *rbac.legacy_access(install), *monitoring(install))
        doomed = [(type(each), each.key) for each in (*made, driver.csi_driver(install))]
        doomed += [(kind, install.metadata(kind, name).key) for kind in _ROLE_KINDS for name in (APP, LEGACY_ACCOUNT)]
        for kind, key in dict.fromkeys(doomed):
            await writes.purge(kind, key)
        for each in self._owned():
            await writes.delete(each)

    def _owned(self) -> list[Resource]:
        found = [self._daemon_sets.get(Key(self._namespace, name)) for name in (CSI, APP)]
        return [each for each in (*found, self._accounts.get(Key(self._namespace, CSI_ACCOUNT))) if each]

    def _supporting(self, install: Install) -> Iterator[Resource]:
        desired = (
            *rbac.csi_access(install),
            *(rbac.legacy_access(install) if install.legacy else ()),
            *(monitoring(install) if self._kinds[PrometheusRule].served else ()),
            driver.csi_driver(install),
        )
        return (each for each in desired if self._kinds[type(each)].served)

    async def _remove_obsolete(self, install: Install, writes: Writes) -> None:
        for each in (*self._daemon_sets.all(), *self._accounts.all()):
            if install.owner and is_from_early_release(each, install.owner.name):
                await writes.delete(each)
        if not install.legacy:
            await writes.delete(self._daemon_sets.get(Key(install.namespace, APP)))
            for each in rbac.legacy_access(install):
                # The API server is asked once for each spec, which also finds objects that have lost their labels.
                if install != self._swept_for or self._kinds[type(each)].get(each.key):
                    await writes.purge(type(each), each.key)
        if writes.ok:
            self._swept_for = install
