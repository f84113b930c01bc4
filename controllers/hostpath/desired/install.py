"""What differs between the driver's versions, from v0.22 on."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

from semver import Version

from api import Key, ObjectMeta, OwnerReference, Resource, with_metadata
from api.core import ServiceAccount
from api.hostpath import HostPathProvisionerSpec
from api.pods import default_pull_policy
from api.workloads import DaemonSet, selects_other_pods
from controllers.hostpath.names import APP, APP_LABEL, DRIVER, MANAGED_LABEL, PART_OF_LABEL, VERSION_LABEL
from controllers.hostpath.settings import Settings


class Release(NamedTuple):
    network_label: bool = True
    """From v0.24, the legacy provisioner's Pods have a label for KubeVirt's NetworkPolicies."""
    pool_options: bool = True
    """From v0.25, the driver knows shared pools and snapshot providers."""
    metrics_tls: bool = True
    """From v0.25.1, the driver serves metrics over TLS. An older one exits on `--metrics-tls-version`."""
    misdeclared_port: bool = False
    """KubeVirt's operator v0.25.1 declares the metrics port 8080, although its driver listens on 8443."""

    @classmethod
    def of(cls, version: str) -> Release:
        """A tag that is no version, such as `latest`, counts as the newest."""
        try:
            number = Version.parse(version.removeprefix("v"), optional_minor_and_patch=True).finalize_version()
        except ValueError:
            return cls()
        return cls(
            network_label=number >= "0.24.0",
            pool_options=number >= "0.25.0",
            metrics_tls=number >= "0.25.1",
            misdeclared_port=str(number) == "0.25.1",
        )

    @property
    def metrics_port(self) -> int:
        return 8443 if self.metrics_tls else 8080


REMADE = f"{DRIVER}/remade"
_ACCOUNT_UID = f"{DRIVER}/account-uid"


def _account_of(workload: DaemonSet) -> str:
    return workload.spec.template.spec.service_account_name


def _is_running(workload: DaemonSet) -> bool:
    return workload.status.number_available > 0


def new_account(wanted: ServiceAccount, workloads: Iterable[DaemonSet]) -> ServiceAccount:
    """What to create in place of a missing one."""
    in_use = any(_account_of(each) == wanted.name and _is_running(each) for each in workloads)
    return with_metadata(wanted, annotations=wanted.metadata.annotations | {REMADE: "true"}) if in_use else wanted


class _Remade(NamedTuple):
    uid: str
    created: str


@dataclass(frozen=True)
class DeadTokens:
    remade: dict[str, _Remade] = field(default_factory=dict)

    @classmethod
    def among(cls, accounts: Iterable[ServiceAccount]) -> DeadTokens:
        marked = (each.metadata for each in accounts if REMADE in each.metadata.annotations)
        return cls({each.name: _Remade(each.uid, each.creation_timestamp or "") for each in marked})

    def stamped(self, wanted: DaemonSet) -> DaemonSet:
        """On the object and not on its template, which would roll the Pods."""
        if account := self.remade.get(_account_of(wanted)):
            return with_metadata(wanted, annotations=wanted.metadata.annotations | {_ACCOUNT_UID: account.uid})
        return wanted

    def must_replace(self, live: DaemonSet, wanted: DaemonSet) -> bool:
        account = self.remade.get(_account_of(live))
        return selects_other_pods(live, wanted) or (
            account is not None
            and _is_running(live)
            and live.metadata.annotations.get(_ACCOUNT_UID) != account.uid
            and (live.metadata.creation_timestamp or "") <= account.created
        )


INSTALL = Key("", APP)
"""The controller's only key. A cluster has one install, whichever resource is in charge of it."""

STAND_IN = f"{DRIVER}/for-cleanup"
"""Marks an object that a deletion still needs. It may have no owner, so the controller deletes it."""


def the_install(changed: Resource) -> tuple[Key]:
    return (INSTALL,)


@dataclass(frozen=True, kw_only=True)
class Install:
    """It holds no status and no resourceVersion, so two equal ones want the same objects."""

    owner: OwnerReference | None
    """None during a deletion, when the garbage collector would remove whatever the resource owns."""
    spec: HostPathProvisionerSpec
    """The pools that are served, which differ from the resource's while a change to one is postponed."""
    settings: Settings
    """With the namespace and the mounter's image filled in."""
    manager_namespace: str
    tokens: DeadTokens = field(default_factory=DeadTokens)
    leaving: frozenset[str] = frozenset()
    """The pools that stay only on the nodes where a Pod uses them."""
    awaited: frozenset[str] = frozenset()
    """The pools that must be mounted on a node before the driver starts there."""
    unrecorded: frozenset[str] = frozenset()
    """The pools that an older mounter may have mounted. Only for these does a mount count without its record."""

    @property
    def namespace(self) -> str:
        return self.settings.namespace

    @property
    def legacy(self) -> bool:
        return self.spec.path_config is not None

    @property
    def snapshots(self) -> bool:
        return "Snapshotting" in self.spec.feature_gates

    @property
    def release(self) -> Release:
        return Release.of(self.settings.version)

    def pull_policy(self, image: str) -> str:
        return self.spec.image_pull_policy or default_pull_policy(image)

    def metadata(
        self, kind: type[Resource], name: str, labels: Mapping[str, str] | None = None, *, owned: bool = False
    ) -> ObjectMeta:
        """With the common labels and these. The garbage collector removes what is `owned`."""
        installer = {PART_OF_LABEL: self.settings.part_of_label, VERSION_LABEL: self.settings.version_label}
        return ObjectMeta(
            name=name,
            namespace=self.namespace if kind.api.namespaced else "",
            labels={
                **APP_LABEL,
                **MANAGED_LABEL,
                "app.kubernetes.io/component": "storage",
                **{key: value for key, value in installer.items() if value},
                **(labels or {}),
            },
            annotations={STAND_IN: "true"} if owned and not self.owner else {},
            owner_references=(self.owner,) if owned and self.owner else (),
        )
