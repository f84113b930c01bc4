"""Emptying a deleted cluster's namespace, kind by kind and priority by priority."""

from __future__ import annotations

import re
from collections.abc import Sequence

import structlog
from prometheus_client import CollectorRegistry, Counter

from api import Resource
from api.work import ManifestWork
from controllers.managedcluster.contents import Contents
from controllers.managedcluster.failures import Failures
from controllers.managedcluster.names import PRIORITY
from controllers.managedcluster.status import Finding
from manager import Writer

log = structlog.get_logger()

_NUMBER = re.compile(r"\+?0*([0-9]{1,3})")
_NAMED = 5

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


class Sweep:
    def __init__(self, client: Writer, kinds: Sequence[Contents], registry: CollectorRegistry) -> None:
        self._client, self._kinds = client, kinds
        self._swept = Counter(
            "watchbill_swept_works", "ManifestWorks that were deleted in a cluster's clean-up.", registry=registry
        )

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
                await failures.attempt((obj for obj in next_to_go(objects) if not obj.deleting), self._delete)
                return remaining(kind.resource, objects)
        return SWEPT

    async def _delete(self, obj: Resource) -> None:
        if await self._client.delete(obj) and obj.api.resource == ManifestWork.api.resource:
            log.info("work deleted", cluster=obj.metadata.namespace, work=obj.name, cause="ClusterDeleted")
            self._swept.inc()
