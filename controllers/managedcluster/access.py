"""Giving an agent its rights, and taking them away."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from typing import Any

from api import Key, Resource, has_label, with_metadata
from api.cluster import ManagedCluster
from api.core import Namespace
from api.machinery.model import R
from api.rbac import ClusterRole, ClusterRoleBinding, RoleBinding, binds_another_role
from controllers.managedcluster.failures import Failures
from controllers.managedcluster.names import NAME_LABEL, NAMESPACE_UID, SHARED_ROLES, WORK_FINALIZER
from controllers.managedcluster.rbac import (
    GRANTED_RULES,
    Binding,
    Grant,
    binding_key,
    cluster_of,
    restore_binding,
    restore_role,
    role_key,
    shared_roles,
)
from controllers.managedcluster.settings import Settings
from informers import Forbidden
from manager import Cache, Children, Setup, any_object, overwrite

_OURS = has_label(NAME_LABEL)


def _versions(objects: Iterable[Resource | None]) -> str:
    return " ".join(obj.metadata.resource_version if obj else "missing" for obj in objects)


class Access:
    """A change to a cluster's roles or bindings enqueues it, if it `matters`. Each method tries all of its writes."""

    def __init__(self, setup: Setup, matters: Callable[[Key], bool] = lambda key: True) -> None:
        def owner(obj: Resource) -> Iterator[Key]:
            return filter(matters, (obj.key,) if isinstance(obj, Namespace) else cluster_of(obj))

        self._client, self._labels = setup.client, setup.settings(Settings).labels
        self._shared_roles = shared_roles(self._labels)
        self._namespaces = setup.owns(Namespace, owner, labels=_OURS, adopt_if=any_object, writes="create patch")
        self._roles = setup.owns(ClusterRole, owner, labels=_OURS, adopt_if=any_object)
        self._role_bindings = setup.owns(ClusterRoleBinding, owner, labels=_OURS, adopt_if=any_object)
        self._bindings = setup.owns(RoleBinding, owner, labels=_OURS, adopt_if=any_object)
        self._granted: dict[str, str] = {}
        """The versions in which each cluster's objects were last known to be right."""
        setup.needs(*GRANTED_RULES)

    async def grant(self, name: str) -> Failures:
        failures = Failures()
        if self._granted.get(name) != _versions(self._cached(name)):
            kept = await self._grant(Grant(name, self._labels), failures)
            if not failures:
                self._granted[name] = _versions(kept)
        return failures

    def forget(self, name: str) -> None:
        self._granted.pop(name, None)

    async def deny(self, name: str) -> Failures:
        grant, failures = Grant(name, self._labels), Failures()
        await self._keep_role(grant.denied_role(), grant.role_binding(), failures)
        for binding in (grant.registration_binding(), grant.work_binding()):
            with failures.noted():
                await self._delete(self._bindings, binding)
        return failures

    async def remove(self, name: str, *, keep_work_binding: bool = False) -> Failures:
        """Deletes all but the namespace."""
        failures = Failures()
        for children, wanted in self._removable(name):
            if not (keep_work_binding and wanted.key == binding_key(name, "work")):
                with failures.noted():
                    await self._delete(children, wanted)
        return failures

    def has_traces_of(self, name: str) -> bool:
        """Whether some role or binding is named and labelled as this cluster's."""
        return any(obj and obj.metadata.labels[NAME_LABEL] == name for obj in self._cached(name)[1:])

    def was_granted_here(self, name: str) -> bool:
        """Whether the hub made the cluster's work binding in this very namespace, which a restored one is not."""
        namespace, binding = self._namespaces.get(Key("", name)), self.work_binding(name)
        return bool(namespace and binding and binding.metadata.annotations.get(NAMESPACE_UID) == namespace.metadata.uid)

    def work_binding(self, name: str) -> RoleBinding | None:
        """As the cache has it."""
        return self._bindings.get(binding_key(name, "work"))

    def _cached(self, name: str) -> list[Resource | None]:
        """In the order of `_grant`."""
        return [
            self._namespaces.get(Key("", name)),
            self._roles.get(role_key(name)),
            self._role_bindings.get(role_key(name)),
            self._bindings.get(binding_key(name, "registration")),
            self.work_binding(name),
        ]

    async def _grant(self, grant: Grant, failures: Failures) -> list[Resource]:
        kept: list[Resource] = []
        with failures.noted():
            kept.append(namespace := (await self._namespaces.ensure(grant.namespace(), update=overwrite)).object)
            if namespace.deleting:
                raise Forbidden(f"the namespace {grant.name} is being deleted")
        has_namespace = not failures
        kept += await self._keep_role(grant.role(), grant.role_binding(), failures)
        if has_namespace:
            with failures.noted():
                await self._create_shared_roles()
                kept.append(await _keep_binding(self._bindings, grant.registration_binding()))
            with failures.noted():
                kept.append(await self._keep_work_binding(grant.work_binding(), namespace))
        return kept

    def _removable(self, name: str) -> list[tuple[Children[Any], Resource]]:
        grant = Grant(name, {})
        return [
            *([] if name in SHARED_ROLES else [(self._roles, grant.role())]),
            (self._role_bindings, grant.role_binding()),
            (self._bindings, grant.registration_binding()),
            (self._bindings, grant.work_binding()),
        ]

    async def _keep_role(self, role: ClusterRole, binding: ClusterRoleBinding, failures: Failures) -> list[Resource]:
        kept: list[Resource] = []
        with failures.noted():
            live = (await self._roles.ensure(role, update=restore_role)).object
            # For as long as someone's finalizer holds it, its rules are in force.
            kept.append(await self._client.patch(live, restore_role(live, role)) if live.deleting else live)
        with failures.noted():
            kept.append(await _keep_binding(self._role_bindings, binding))
        return kept

    async def _create_shared_roles(self) -> None:
        """The server refuses a binding to a role that is missing, and the first cluster can outrun SharedRoles."""
        for role in self._shared_roles:
            if self._roles.get(role.key) is None:
                await self._roles.ensure(role, update=restore_role)

    async def _keep_work_binding(self, wanted: RoleBinding, namespace: Namespace) -> RoleBinding:
        if self._bindings.get(wanted.key) is None:  # One that is taken over costs no write.
            wanted = with_metadata(wanted, annotations={NAMESPACE_UID: namespace.metadata.uid})
        live = await _keep_binding(self._bindings, wanted)
        if not live.deleting:
            return live
        live = await self._client.remove_finalizer(live, WORK_FINALIZER)
        return live if live.metadata.finalizers else await self._client.create(wanted)

    async def _delete(self, children: Children[R], wanted: R) -> None:
        """Rights must go even if their object has lost its label, so a miss in the cache is checked."""
        live = children.get(wanted.key) or await self._client.get(type(wanted), wanted.key)
        if live and not live.deleting:
            await self._client.delete(live)
        if live and WORK_FINALIZER in live.metadata.finalizers and NAME_LABEL not in live.metadata.labels:
            # Whoever is to release it must see it.
            await self._client.merge_patch(live, {"metadata": {"labels": wanted.metadata.labels}})


async def _keep_binding(children: Children[Binding], wanted: Binding) -> Binding:
    return (await children.ensure(wanted, update=restore_binding, replace_if=binds_another_role)).object


class SharedRoles:
    """Keeps the two roles that all agents are bound to, for as long as there is any cluster."""

    _KEY = Key("", "shared-roles")

    def __init__(self, setup: Setup) -> None:
        self._wanted = {role.key: role for role in shared_roles(setup.settings(Settings).labels)}
        self._clusters: Cache[ManagedCluster] = setup.watches(
            ManagedCluster, self._key_if_first_or_last, when=lambda old, new: False
        )
        self._roles = setup.owns(ClusterRole, self._key_if_shared, labels=_OURS, adopt_if=any_object)
        setup.always(self._KEY)

    def _key_if_first_or_last(self, cluster: ManagedCluster) -> Iterable[Key]:
        return (self._KEY,) if len(self._clusters) <= 1 else ()

    def _key_if_shared(self, role: ClusterRole) -> Iterable[Key]:
        return (self._KEY,) if role.key in self._wanted else ()

    async def reconcile(self, key: Key) -> None:
        for role in self._wanted.values():
            if len(self._clusters) or self._clusters.unreadable():
                await self._roles.ensure(role, update=restore_role)
            else:
                await self._roles.ensure_absent(role.key)
