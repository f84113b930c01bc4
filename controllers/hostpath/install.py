"""All that the wanted objects are a function of."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field

from api import Key, ObjectMeta, OwnerReference, Resource
from api.hostpath import HostPathProvisionerSpec
from api.pods import default_pull_policy
from controllers.hostpath.names import APP, APP_LABEL, DRIVER, MANAGED_LABEL, PART_OF_LABEL, VERSION_LABEL
from controllers.hostpath.release import Release
from controllers.hostpath.settings import Settings
from controllers.hostpath.tokens import DeadTokens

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
