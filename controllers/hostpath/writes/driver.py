"""Keeps the objects that an install has one of: the DaemonSets, and all that they need."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from datetime import timedelta
from typing import Any

from api import Key, Resource
from api.core import ServiceAccount
from api.hostpath import HostPathProvisioner
from api.openshift import APIServer, SecurityContextConstraints
from api.prometheus import PrometheusRule, ServiceMonitor
from api.rbac import ClusterRole, ClusterRoleBinding, Role, RoleBinding, binds_another_role
from api.services import Service
from api.storage import CSIDriver
from api.workloads import DaemonSet
from controllers.hostpath.desired import driver, rbac
from controllers.hostpath.desired.install import STAND_IN, DeadTokens, Install, new_account, the_install
from controllers.hostpath.desired.monitoring import MONITORING_RULES, monitoring
from controllers.hostpath.names import APP, APP_LABEL, CSI, CSI_ACCOUNT, DRIVER, LEGACY_ACCOUNT
from controllers.hostpath.writes.batch import Ledger
from manager import Children, Setup, only_status_changed, overwrite

_ROLE_KINDS = (ClusterRoleBinding, ClusterRole, RoleBinding, Role)
_CLUSTER_NAMES: dict[type[Resource], tuple[str, ...]] = {
    ClusterRole: (CSI_ACCOUNT, APP, LEGACY_ACCOUNT),
    ClusterRoleBinding: (CSI_ACCOUNT, APP, LEGACY_ACCOUNT),
    CSIDriver: (DRIVER,),
    SecurityContextConstraints: (CSI, APP),
}
_REPAIRS: dict[type[Resource], dict[str, Any]] = {
    RoleBinding: {"replace_if": binds_another_role},
    ClusterRoleBinding: {"replace_if": binds_another_role},
    CSIDriver: {"update": driver.restore_csi_driver},
}


def is_from_early_release(obj: Resource, resource_name: str) -> bool:
    """Early releases named the DaemonSet and the account after the resource."""
    ours = (APP, CSI) if isinstance(obj, DaemonSet) else (LEGACY_ACCOUNT, CSI_ACCOUNT)
    return (
        obj.name not in ours
        and obj.metadata.labels.get("k8s-app") in (APP, resource_name)
        and any(
            owner.is_a(HostPathProvisioner.api) and owner.name == resource_name
            for owner in obj.metadata.owner_references
        )
    )


class DriverKeeper:
    def __init__(self, setup: Setup, namespace: str, delay: Callable[[], timedelta]) -> None:
        self._namespace = namespace
        self._servers = setup.watches(APIServer, the_install, fields={"metadata.name": "cluster"}, optional=True)
        # Each Pod changes the status.
        self._daemon_sets = setup.owns(
            DaemonSet, the_install, namespace=namespace, delay=delay, can_wait=only_status_changed
        )
        self._accounts = setup.owns(ServiceAccount, the_install, namespace=namespace)
        self._kinds: dict[type[Resource], Children[Any]] = {ServiceAccount: self._accounts}
        for kind in (Role, RoleBinding, Service, PrometheusRule, ServiceMonitor):
            optional = kind in (PrometheusRule, ServiceMonitor)
            self._kinds[kind] = setup.owns(kind, the_install, namespace=namespace, labels=APP_LABEL, optional=optional)
        for scoped, names in _CLUSTER_NAMES.items():
            optional = scoped is SecurityContextConstraints
            self._kinds[scoped] = setup.owns(scoped, the_install, labels=APP_LABEL, optional=optional, writes="create")
            setup.uses(scoped, "patch delete", names=names)
        # Nobody may grant a right that they lack.
        setup.needs(*rbac.CSI_RULES, *rbac.SNAPSHOT_RULES, *rbac.LEGACY_RULES)
        setup.needs(*rbac.CSI_LOCAL_RULES, *MONITORING_RULES, namespace=namespace)
        self._swept_for: Install | None = None

    def live(self) -> DaemonSet | None:
        """The CSI driver's DaemonSet."""
        return self._daemon_sets.get(Key(self._namespace, CSI))

    def has_stand_ins(self) -> bool:
        return any(STAND_IN in each.metadata.annotations for each in self._owned())

    def dead_tokens(self) -> DeadTokens:
        return DeadTokens.among(self._accounts.all())

    async def converge(self, install: Install, ledger: Ledger) -> list[DaemonSet | None]:
        """Returns the DaemonSets as they now are, the CSI driver's first, and None for one that was not written."""
        await self._remove_unwanted(install, ledger)
        for wanted in self._supporting(install):
            if isinstance(wanted, ServiceAccount) and self._accounts.get(wanted.key) is None:
                await ledger.ensure(self._accounts, new_account(wanted, self._daemon_sets.all()))
            else:
                await ledger.ensure(self._kinds[type(wanted)], wanted, **_REPAIRS.get(type(wanted), {}))
        tls = driver.tls_version(install.settings.tls_override, self._servers.get(Key("", "cluster")))
        return [
            await ledger.ensure(
                self._daemon_sets,
                install.tokens.stamped(each),
                update=driver.restore_but_for_port if install.release.misdeclared_port else overwrite,
                replace_if=install.tokens.must_replace,
            )
            for each in driver.daemon_sets(install, tls)
        ]

    async def keep_account(self, install: Install, ledger: Ledger) -> None:
        """A foreground deletion collects the account at once, and no clean-up Job can start without it."""
        if self._accounts.get(Key(install.namespace, CSI_ACCOUNT)) is None:
            metadata = install.metadata(ServiceAccount, CSI_ACCOUNT, owned=True)
            await ledger.ensure(self._accounts, ServiceAccount(metadata=metadata))

    async def remove(self, install: Install, ledger: Ledger) -> None:
        """Deletes everything. What was made again during the deletion, or was orphaned by it, has no owner."""
        made = (*rbac.csi_access(install), *rbac.legacy_access(install), *monitoring(install))
        doomed = [(type(each), each.key) for each in (*made, driver.csi_driver(install))]
        doomed += [(kind, install.metadata(kind, name).key) for kind in _ROLE_KINDS for name in (APP, LEGACY_ACCOUNT)]
        for kind, key in dict.fromkeys(doomed):
            await ledger.purge(kind, key)
        for each in self._owned():
            await ledger.delete(each)

    def _owned(self) -> list[Resource]:
        found = [self._daemon_sets.get(Key(self._namespace, name)) for name in (CSI, APP)]
        return [each for each in (*found, self._accounts.get(Key(self._namespace, CSI_ACCOUNT))) if each]

    def _supporting(self, install: Install) -> Iterator[Resource]:
        wanted = (
            *rbac.csi_access(install),
            *(rbac.legacy_access(install) if install.legacy else ()),
            *(monitoring(install) if self._kinds[PrometheusRule].served else ()),
            driver.csi_driver(install),
        )
        return (each for each in wanted if self._kinds[type(each)].served)

    async def _remove_unwanted(self, install: Install, ledger: Ledger) -> None:
        for each in (*self._daemon_sets.all(), *self._accounts.all()):
            if install.owner and is_from_early_release(each, install.owner.name):
                await ledger.delete(each)
        if not install.legacy:
            await ledger.delete(self._daemon_sets.get(Key(install.namespace, APP)))
            for each in rbac.legacy_access(install):
                # Asking the server once for each spec also finds those that have lost their labels.
                if install != self._swept_for or self._kinds[type(each)].get(each.key):
                    await ledger.purge(type(each), each.key)
        if ledger.clean:
            self._swept_for = install
