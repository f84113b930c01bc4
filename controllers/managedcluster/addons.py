"""Add-ons' health as labels on their cluster, and a lost cluster's state on its add-ons."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Mapping

from api import Key, condition_status, find_condition, is_label_key, with_metadata
from api.addon import ADD_ON_VERSIONS, LABEL_PREFIX, ManagedClusterAddOn
from api.cluster import AVAILABLE, ManagedCluster
from controllers.managedcluster.failures import Failures
from controllers.managedcluster.status import HELD, Finding, is_held, report
from manager import Setup

_HEALTH = {True: "available", False: "unhealthy", None: "unreachable"}


def _label(add_on: ManagedClusterAddOn, present: str | None) -> str:
    """Placements select on the label, so neither a restore without status nor a mass silence may change it."""
    available = find_condition(add_on.status.conditions, "Available")
    if present and (available is None or (available.status, available.message) == ("Unknown", HELD.message)):
        return present
    return _HEALTH[condition_status(add_on.status.conditions, "Available")]


def with_add_on_labels(
    labels: Mapping[str, str], add_ons: Iterable[ManagedClusterAddOn], unreadable: Collection[str] = ()
) -> dict[str, str]:
    """An add-on keeps its label if it is `unreadable` or its health is not known. Too long a name gets no label."""
    kept = {
        key: value
        for key, value in labels.items()
        if not key.startswith(LABEL_PREFIX) or key.removeprefix(LABEL_PREFIX) in unreadable
    }
    return kept | {
        key: _label(add_on, labels.get(key))
        for add_on in add_ons
        if not add_on.deleting and is_label_key(key := LABEL_PREFIX + add_on.name)
    }


def _cluster_inputs(cluster: ManagedCluster) -> object:
    return cluster.metadata.labels, find_condition(cluster.status.conditions, AVAILABLE), is_held(cluster)


def _add_on_inputs(add_on: ManagedClusterAddOn) -> object:
    return add_on.deleting, find_condition(add_on.status.conditions, "Available")


class AddOns:
    def __init__(self, setup: Setup) -> None:
        self._client, self._clock = setup.client, setup.clock
        self._clusters = setup.reconciles(ManagedCluster, when=self._matters, writes="patch")
        self._versions = [
            setup.watches(
                version,
                lambda add_on: [Key("", add_on.metadata.namespace)],
                when=lambda old, new: _add_on_inputs(old) != _add_on_inputs(new),
                optional=True,
                writes="status:patch",
            )
            for version in ADD_ON_VERSIONS
        ]

    def _matters(self, old: ManagedCluster, new: ManagedCluster) -> bool:
        """Not for a cluster with neither add-ons nor their labels."""
        return _cluster_inputs(old) != _cluster_inputs(new) and (
            any(key.startswith(LABEL_PREFIX) for key in new.metadata.labels)
            or any(version.in_namespace(new.name) for version in self._versions)
        )

    async def reconcile(self, key: Key) -> None:
        cluster = self._clusters.get(key)
        if cluster is None or (available := find_condition(cluster.status.conditions, AVAILABLE)) is None:
            return
        cache = next((version for version in self._versions if version.served), self._versions[0])
        add_ons, failures = cache.in_namespace(key.name), Failures()
        if available.status == "Unknown":
            lost = Finding("Available", None, available.reason, available.message, detailed=True)
            for index, add_on in enumerate(add_ons):
                with failures.noted():
                    add_ons[index] = await report(self._client, add_on, lost, self._clock.now())
        if not cluster.deleting and not is_held(cluster):
            unreadable = [item.key.name for item in cache.unreadable() if item.key.namespace == key.name]
            labels = with_add_on_labels(cluster.metadata.labels, add_ons, unreadable)
            await self._client.patch(cluster, with_metadata(cluster, labels=labels))
        failures.raise_any()
