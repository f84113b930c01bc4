"""The metric that counts the resources of each kind."""

from __future__ import annotations

from functools import partial
from typing import Any

from prometheus_client import Gauge

from manager import Cache, Setup


class ResourceCounts:
    """The counts of all kinds, whichever plug-ins they come from. Get it with `setup.once(ResourceCounts)`."""

    def __init__(self, setup: Setup) -> None:
        self._caches: dict[str, Cache[Any]] = {}
        self._gauge = Gauge(
            "watchbill_deviceplugin_resources", "Device plugin resources.", ("kind",), registry=setup.registry
        )

    def include(self, kind: str, cache: Cache[Any]) -> None:
        self._caches[kind] = cache
        self._gauge.labels(kind).set_function(partial(self.count, kind))

    def count(self, kind: str) -> int:
        cache = self._caches.get(kind)
        return 0 if cache is None else len(cache) + len(cache.unreadable())


def resource_count(setup: Setup, kind: str) -> int:
    """How many resources of a kind, such as `"GpuDevicePlugin"`, the cache has now. 0 if the kind is not served."""
    return setup.once(ResourceCounts).count(kind)
