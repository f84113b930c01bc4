"""Emptying a deleted cluster's namespace, kind by kind and priority by priority."""

from __future__ import annotations

import re
from collections.abc import Sequence
from contextlib import suppress
from datetime import timedelta

from api import Key, Resource, metadata_only
from api.addon import ADD_ON_VERSIONS, ManagedClusterAddOn
from controllers.managedcluster.failures import Failures
from controllers.managedcluster.findings import Finding
from informers import NotFound, Scope
from informers.wire import SetAside
from manager import Setup

PRIORITY = "open-cluster-management.io/cleanup-priority"
_NUMBER = re.compile(r"\+?0*([0-9]{1,3})")
_NAMED = 5
_SETTLE = timedelta(milliseconds=200)  # Objects that go together cost one look, and one new count in the status.

SWEPT = Finding("Deleting", True, "NoResource", "Nothing is left to delete in the cluster's namespace.")


def priority(obj: Resource) -> int:
    """From 0 to 100, and higher goes later. Anything else counts as 0."""
    number = _NUMBER.fullmatch(obj.metadata.annotations.get(PRIORITY, ""))
    return int(number[1]) if number and int(number[1]) <= 100 else 0


def next_to_go(objects: Sequence[Resource]) -> list[Resource]:
    """Those of the lowest priority, whether or not they are on their way out already."""
    lowest = min(map(priority, objects))
    return [obj for obj in objects if priority(obj) == lowest]


def remaining(resource: str, objects: Sequence[Resource]) -> Finding:
    blocking = sorted((obj.metadata for obj in next_to_go(objects)), key=lambda obj: (not obj.finalizers, obj.name))
    names = [f"{obj.name} ({', '.join(obj.finalizers)})" if obj.finalizers else obj.name for obj in blocking[:_NAMED]]
    more = f" and {len(blocking) - _NAMED} more" if len(blocking) > _NAMED else ""
    held = sum(bool(obj.metadata.finalizers) for obj in objects)
    message = f"{resource}: {len(objects)} left, {held} with finalizers. Waiting for {', '.join(names)}{more}."
    return Finding(SWEPT.type, False, "ResourceRemaining", message, detailed=True)


def _inputs(obj: Resource) -> object:
    return obj.deleting, obj.metadata.finalizers, obj.metadata.annotations.get(PRIORITY)


class Contents:
    """The objects of one kind in the clusters' namespaces. A change enqueues the cluster."""

    def __init__(self, setup: Setup, kind: type[Resource], *, writes: str = "") -> None:
        self._client, self.resource = setup.client, kind.api.plural
        # Add-ons are cached with their status anyway, and everything else as metadata alone.
        versions: Sequence[type[Resource]] = ADD_ON_VERSIONS if kind is ManagedClusterAddOn else [metadata_only(kind)]
        self._caches = {
            metadata_only(version): setup.watches(
                version,
                lambda obj: [Key("", obj.metadata.namespace)],
                when=lambda old, new: _inputs(old) != _inputs(new),
                delay=_SETTLE,
                optional=True,
                writes=writes,
            )
            for version in versions
        }

    async def of(self, namespace: str) -> list[Resource]:
        """Nothing if the kind is not served. What follows cannot be undone, so "none" is checked with the server."""
        for view, cache in self._caches.items():
            if cache.served:
                unreadable = [item for item in cache.unreadable() if item.key.namespace == namespace]
                found: list[Resource | SetAside] = [*cache.in_namespace(namespace), *unreadable]
                if not found:
                    with suppress(NotFound):  # The CRD has just gone, or the kind has no namespaces.
                        found += (await self._client.list(Scope(view, namespace))).items
                return [view(metadata=item.metadata) for item in found]
        return []


class Sweep:
    def __init__(self, setup: Setup, kinds: Sequence[type[Resource]]) -> None:
        self._client = setup.client
        self._kinds = [Contents(setup, kind, writes="delete") for kind in kinds]

    async def advance(self, namespace: str) -> tuple[Finding | None, Failures]:
        """Deletes what is next, and says how things stand. After nothing worse than a race, it cannot say."""
        finding, failures = None, Failures()
        with failures.noted():
            finding = await self._delete_next(namespace, failures)
        if failures.cause:
            finding = Finding(SWEPT.type, False, "DeletingError", failures.cause, detailed=True)
        return finding, failures

    async def _delete_next(self, namespace: str, failures: Failures) -> Finding:
        for kind in self._kinds:
            if objects := await kind.of(namespace):
                await failures.attempt((obj for obj in next_to_go(objects) if not obj.deleting), self._client.delete)
                return remaining(kind.resource, objects)
        return SWEPT
