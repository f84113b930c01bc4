"""Builds the desired namespace, roles and bindings that let a cluster's agent in. It does no I/O."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import TypeVar

import msgspec

from api import Key, ObjectMeta, Resource, addon, certificates, cluster, has_label, rbac, replace, work
from api.core import Namespace
from api.rbac import ClusterRole, ClusterRoleBinding, PolicyRule, RoleBinding, RoleRef, Subject, allow
from controllers.managedcluster.names import AGENT_PREFIX, NAME_LABEL, REGISTER_GROUP, SHARED_ROLES, WORK_FINALIZER
from manager import adopt, overwrite

Binding = TypeVar("Binding", RoleBinding, ClusterRoleBinding)

OURS = has_label(NAME_LABEL)
_PREFIX = "open-cluster-management:managedcluster:"
_SHARED_RULES = {
    "registration": (
        allow("get list watch update", "coordination.k8s.io", "leases"),
        allow("get list watch", addon.GROUP, "managedclusteraddons"),
        allow("patch update", addon.GROUP, "managedclusteraddons/status"),
        allow("create", "events.k8s.io", "events"),
    ),
    "work": (
        PolicyRule(api_groups=("", "events.k8s.io"), resources=("events",), verbs=("create", "patch", "update")),
        allow("get list watch update patch", work.GROUP, "manifestworks"),
        allow("patch update", work.GROUP, "manifestworks/status"),
    ),
}


def _own_rules(*names: str) -> tuple[PolicyRule, ...]:
    return (
        allow("create get list watch", certificates.GROUP, "certificatesigningrequests"),
        allow("renew", REGISTER_GROUP, "managedclusters/clientcertificates"),
        allow("get list update watch", cluster.GROUP, "managedclusters", *names),
        allow("patch update", cluster.GROUP, "managedclusters/status", *names),
    )


GRANTED_RULES = (*_own_rules(), *(rule for rules in _SHARED_RULES.values() for rule in rules))
"""The manager must hold all of these, since Kubernetes lets nobody grant more than they have."""


def shared_roles(labels: Mapping[str, str]) -> list[ClusterRole]:
    return [
        ClusterRole(metadata=ObjectMeta(name=_PREFIX + name, labels={**labels, NAME_LABEL: ""}), rules=rules)
        for name, rules in _SHARED_RULES.items()
    ]


def role_key(name: str) -> Key:
    """The key of a cluster's own ClusterRole, and of the ClusterRoleBinding to it."""
    return Key("", _PREFIX + name)


def binding_key(name: str, role: str) -> Key:
    """The key of a cluster's RoleBinding to a shared role."""
    return Key(name, f"{_PREFIX}{name}:{role}")


@dataclass(frozen=True)
class Grant:
    """The desired objects of the cluster `name`. They have no owner, since the clean-up deletes them in order."""

    name: str
    labels: Mapping[str, str]

    def namespace(self) -> Namespace:
        return Namespace(metadata=self._metadata(self.name))

    def role(self) -> ClusterRole:
        return ClusterRole(metadata=self._metadata(role_key(self.name).name), rules=_own_rules(self.name))

    def denied_role(self) -> ClusterRole:
        """A role that only lets the agent see that it is denied."""
        return replace(self.role(), rules=(allow("get list watch", cluster.GROUP, "managedclusters", self.name),))

    def role_binding(self) -> ClusterRoleBinding:
        role = RoleRef(kind="ClusterRole", name=role_key(self.name).name)
        return ClusterRoleBinding(metadata=self._metadata(role.name), role_ref=role, subjects=self._subjects())

    def registration_binding(self) -> RoleBinding:
        return self._shared_binding("registration")

    def work_binding(self) -> RoleBinding:
        """A finalizer keeps this binding, so that the agent can still remove its finalizers from ManifestWorks."""
        return self._shared_binding("work", WORK_FINALIZER)

    def _shared_binding(self, role: str, *finalizers: str) -> RoleBinding:
        return RoleBinding(
            metadata=self._metadata(binding_key(self.name, role).name, self.name, finalizers),
            role_ref=RoleRef(kind="ClusterRole", name=_PREFIX + role),
            subjects=self._subjects(),
        )

    def _metadata(self, name: str, namespace: str = "", finalizers: tuple[str, ...] = ()) -> ObjectMeta:
        labels = {**self.labels, NAME_LABEL: self.name}
        return ObjectMeta(name=name, namespace=namespace, labels=labels, finalizers=finalizers)

    def _subjects(self) -> tuple[Subject, ...]:
        groups = (AGENT_PREFIX + self.name, f"open-cluster-management:{self.name}")
        return tuple(Subject(api_group=rbac.GROUP, kind="Group", name=group) for group in groups)


def cluster_of(obj: Resource) -> Iterator[Key]:
    """The cluster that a role or binding is for. It goes by the name, which unlike the label cannot be edited."""
    name, _, role = obj.name.removeprefix(_PREFIX).partition(":")
    fits = (name == obj.metadata.namespace and role in SHARED_ROLES) if obj.api.namespaced else not role
    if obj.name.startswith(_PREFIX) and name and fits:
        yield Key("", name)


def _meaning(rules: tuple[PolicyRule, ...] | None) -> set[tuple[frozenset[str], ...]]:
    return {tuple(map(frozenset, msgspec.structs.astuple(rule))) for rule in rules or ()}


def restore_role(live: ClusterRole, desired: ClusterRole) -> ClusterRole:
    """Works like `overwrite`, but the same rules in another order need no write."""
    same = live.rules == desired.rules or _meaning(live.rules) == _meaning(desired.rules)
    return adopt(live, desired) if same else overwrite(live, desired)


def restore_binding(live: Binding, desired: Binding) -> Binding:
    """Works like `overwrite`, but the same subjects in another order need no write."""
    return adopt(live, desired) if set(live.subjects) == set(desired.subjects) else overwrite(live, desired)
