"""The inputs from which the desired objects are built."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

from semver import Version

from api import ObjectMeta, OwnerReference, Resource, with_metadata
from api.core import ServiceAccount
from api.hostpath import HostPathProvisionerSpec
from api.pods import default_pull_policy
from api.workloads import DaemonSet, selects_other_pods
from controllers.hostpath.names import APP_LABEL, DRIVER, MANAGED_LABEL, PART_OF_LABEL, VERSION_LABEL
from controllers.hostpath.settings import Settings

STAND_IN = f"{DRIVER}/for-cleanup"
"""The annotation on an object that a deletion still needs. It cannot have an owner, so the controller deletes it."""
REMADE = f"{DRIVER}/remade"
_ACCOUNT_UID = f"{DRIVER}/account-uid"


class Release(NamedTuple):
    """What differs between the driver's versions, from v0.22 on."""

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
        """The features of this version. A tag that is no version, such as `latest`, counts as the newest."""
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


class _Remade(NamedTuple):
    uid: str
    created: str


@dataclass(frozen=True)
class RemadeAccounts:
    """The ServiceAccounts that we made again under running Pods, whose tokens died with the old account's UID.

    Such an account is annotated as it is created, and from then on its DaemonSets name its UID. So the cluster shows
    which are yet to be replaced, whenever the manager stops. Age alone would not do: times have whole seconds, and
    taking over an install whose account is younger than its DaemonSet must not restart the driver.
    Mounters never talk to the API server, so they are left running.
    """

    remade: dict[str, _Remade] = field(default_factory=dict)

    @classmethod
    def among(cls, accounts: Iterable[ServiceAccount]) -> RemadeAccounts:
        marked = (each.metadata for each in accounts if REMADE in each.metadata.annotations)
        return cls({each.name: _Remade(each.uid, each.creation_timestamp or "") for each in marked})

    def stamped(self, desired: DaemonSet) -> DaemonSet:
        """Adds the account's UID to the DaemonSet itself. On the Pod template it would cause a rollout."""
        if account := self.remade.get(_account_of(desired)):
            return with_metadata(desired, annotations=desired.metadata.annotations | {_ACCOUNT_UID: account.uid})
        return desired

    def must_replace(self, live: DaemonSet, desired: DaemonSet) -> bool:
        account = self.remade.get(_account_of(live))
        return selects_other_pods(live, desired) or (
            account is not None
            and _is_running(live)
            and live.metadata.annotations.get(_ACCOUNT_UID) != account.uid
            and (live.metadata.creation_timestamp or "") <= account.created
        )


@dataclass(frozen=True, kw_only=True)
class Install:
    """The driver and its pools as they should be. It holds no status, so equal installs give equal objects."""

    owner: OwnerReference | None
    """This is None during a deletion, when the garbage collector would remove whatever the resource owns."""
    spec: HostPathProvisionerSpec
    """The pools that are served, which differ from the resource's while a change to one is postponed."""
    settings: Settings
    """The settings, with the namespace and the mounter's image filled in."""
    manager_namespace: str
    accounts: RemadeAccounts = field(default_factory=RemadeAccounts)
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
        """Metadata with the common labels and `labels`. The garbage collector removes an object that is `owned`."""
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


def new_account(desired: ServiceAccount, workloads: Iterable[DaemonSet]) -> ServiceAccount:
    """The ServiceAccount to create in place of a missing one. It is annotated if running Pods used the old one."""
    in_use = any(_account_of(each) == desired.name and _is_running(each) for each in workloads)
    return with_metadata(desired, annotations=desired.metadata.annotations | {REMADE: "true"}) if in_use else desired


def _account_of(workload: DaemonSet) -> str:
    return workload.spec.template.spec.service_account_name


def _is_running(workload: DaemonSet) -> bool:
    return workload.status.number_available > 0
