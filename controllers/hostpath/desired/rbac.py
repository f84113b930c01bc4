"""The driver's ServiceAccounts, RBAC permissions and, on OpenShift, SecurityContextConstraints."""

from __future__ import annotations

from collections.abc import Mapping

from api import Resource
from api.core import ServiceAccount
from api.openshift import SecurityContextConstraints, Strategy
from api.rbac import ClusterRole, ClusterRoleBinding, PolicyRule, Role, RoleBinding, RoleRef, Subject, allow
from api.storage import GROUP as STORAGE
from controllers.hostpath.desired.install import Install
from controllers.hostpath.names import APP, CSI, CSI_ACCOUNT, LEGACY_ACCOUNT

_SNAPSHOTS = "snapshot.storage.k8s.io"
_CLAIMS = allow("get list watch update", "", "persistentvolumeclaims")
_EVENTS = allow("list watch create patch update", "", "events")

CSI_RULES = (
    allow("get list watch create delete patch", "", "persistentvolumes"),
    _CLAIMS,
    allow("get list watch create", STORAGE, "storageclasses"),
    _EVENTS,
    allow("get list watch", STORAGE, "csinodes"),
    allow("get list watch", "", "nodes"),
    allow("get list watch patch", STORAGE, "volumeattachments"),
    allow("patch", STORAGE, "volumeattachments/status"),
)
SNAPSHOT_RULES = (
    allow("get list watch", _SNAPSHOTS, "volumesnapshotclasses"),
    allow("get", _SNAPSHOTS, "volumesnapshots"),
    allow("create get list watch update delete patch", _SNAPSHOTS, "volumesnapshotcontents"),
    allow("update patch", _SNAPSHOTS, "volumesnapshotcontents/status"),
)
CSI_LOCAL_RULES = (
    allow("get update create", "coordination.k8s.io", "leases"),
    allow("get list watch delete update create", STORAGE, "csistoragecapacities"),
    allow("get", "", "pods"),
)
LEGACY_RULES = (
    allow("get list watch create delete", "", "persistentvolumes"),
    _CLAIMS,
    allow("get list watch", STORAGE, "storageclasses"),
    _EVENTS,
    allow("get", "", "nodes"),
)


def csi_access(install: Install) -> list[Resource]:
    subject = account_subject(CSI_ACCOUNT, install.namespace)
    return [
        ServiceAccount(metadata=install.metadata(ServiceAccount, CSI_ACCOUNT, owned=True)),
        *_cluster_role(install, CSI_ACCOUNT, CSI_RULES + (SNAPSHOT_RULES if install.snapshots else ()), subject),
        *local_role(install, CSI_ACCOUNT, CSI_LOCAL_RULES, subject),
        _constraints(install, CSI, CSI_ACCOUNT, privileged=True, volumes=("*",)),
    ]


def legacy_access(install: Install) -> list[Resource]:
    return [
        ServiceAccount(metadata=install.metadata(ServiceAccount, LEGACY_ACCOUNT, owned=True)),
        *_cluster_role(install, APP, LEGACY_RULES, account_subject(LEGACY_ACCOUNT, install.namespace)),
        _constraints(install, APP, LEGACY_ACCOUNT, privileged=False, volumes=("hostPath", "secret", "projected")),
    ]


def account_subject(name: str, namespace: str) -> Subject:
    return Subject(kind="ServiceAccount", name=name, namespace=namespace)


def local_role(
    install: Install,
    name: str,
    rules: tuple[PolicyRule, ...],
    subject: Subject,
    labels: Mapping[str, str] | None = None,
) -> tuple[Role, RoleBinding]:
    metadata = install.metadata(Role, name, labels)
    binding = RoleBinding(metadata=metadata, role_ref=RoleRef(kind="Role", name=name), subjects=(subject,))
    return Role(metadata=metadata, rules=rules), binding


def _cluster_role(
    install: Install, name: str, rules: tuple[PolicyRule, ...], subject: Subject
) -> tuple[ClusterRole, ClusterRoleBinding]:
    metadata, role = install.metadata(ClusterRole, name), RoleRef(kind="ClusterRole", name=name)
    binding = ClusterRoleBinding(metadata=metadata, role_ref=role, subjects=(subject,))
    return ClusterRole(metadata=metadata, rules=rules), binding


def _constraints(
    install: Install, name: str, account: str, *, privileged: bool, volumes: tuple[str, ...]
) -> SecurityContextConstraints:
    anyone = Strategy(type="RunAsAny")
    return SecurityContextConstraints(
        metadata=install.metadata(SecurityContextConstraints, name),
        allow_privileged_container=privileged,
        allow_host_dir_volume_plugin=True,
        allow_host_ipc=False,
        allow_host_pid=False,
        allow_host_network=False,
        allow_host_ports=False,
        read_only_root_filesystem=False,
        required_drop_capabilities=("KILL", "MKNOD", "SETUID", "SETGID"),
        run_as_user=anyone,
        se_linux_context=anyone,
        fs_group=anyone,
        supplemental_groups=anyone,
        volumes=volumes,
        users=(f"system:serviceaccount:{install.namespace}:{account}",),
    )
