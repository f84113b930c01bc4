"""The ServiceAccount and ClusterRoleBinding that the resources of a kind share. They have no owner."""

from __future__ import annotations

from typing import Generic

from api import Key, ObjectMeta
from api.core import ServiceAccount
from api.rbac import ClusterRole, ClusterRoleBinding, RoleRef, Subject, binds_another_role
from controllers.deviceplugin.adapter import P, SharedAccount
from manager import Cache, Setup, overwrite, uncontrolled

_NO_RESOURCE = Key("", "(account)")
"""No object can have this name, so its reconcile does nothing but look after the account."""


class Accounts(Generic[P]):
    """Keeps the account and its binding for as long as some resource needs them."""

    def __init__(self, setup: Setup, shared: SharedAccount[P], resources: Cache[P], namespace: str) -> None:
        self._account = ServiceAccount(metadata=ObjectMeta(name=shared.name, namespace=namespace))
        self._binding = ClusterRoleBinding(
            metadata=ObjectMeta(name=shared.binding),
            role_ref=RoleRef(kind="ClusterRole", name=shared.cluster_role),
            subjects=(Subject(kind="ServiceAccount", name=shared.name, namespace=namespace),),
        )
        self._resources = resources
        self._by_need = resources.index("needs the account", lambda resource: (shared.needed_by(resource),))
        self._accounts = setup.owns(
            ServiceAccount,
            lambda _: (_NO_RESOURCE,),
            namespace=namespace,
            fields={"metadata.name": shared.name},
            adopt_if=uncontrolled,
        )
        self._bindings = setup.owns(
            ClusterRoleBinding,
            lambda _: (_NO_RESOURCE,),
            fields={"metadata.name": shared.binding},
            adopt_if=uncontrolled,
        )
        setup.uses(ClusterRole, "bind", names=[shared.cluster_role])

    async def provide_if_needed(self, resource: P | None) -> None:
        """Ensures both if `resource` needs them, or with None if any does. A failure thus holds up no other."""
        in_need = self._by_need.keys(True)
        if resource.key in in_need if resource else in_need:
            await self._accounts.ensure(self._account, update=overwrite)
            await self._bindings.ensure(self._binding, update=overwrite, replace_if=binds_another_role)

    async def remove_if_unneeded(self) -> None:
        if not self._by_need.keys(True) and not self._resources.unreadable():
            await self._bindings.ensure_absent(self._binding.key)
            await self._accounts.ensure_absent(self._account.key)
