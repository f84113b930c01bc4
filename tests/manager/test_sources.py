"""What changes enqueue, on a fake clock."""

import asyncio
from datetime import timedelta

import pytest
from prometheus_client import CollectorRegistry

from api import Key, ObjectMeta
from api.core import ConfigMap
from informers import Scope
from informers.informer import Informer
from manager.metrics import Metrics, QueueMetrics
from manager.sources import Sources
from manager.workqueue import WorkQueue
from tests.support.virtual_time import FakeClock, on_virtual_time


@on_virtual_time
async def test_a_delay_that_is_a_function_is_asked_anew_for_each_change():
    clock, key = FakeClock(), Key("", "all")
    queue = WorkQueue(clock, QueueMetrics(Metrics(CollectorRegistry()), "test"))
    informer = Informer(None, Scope(ConfigMap), clock)
    Sources(queue).enqueue_mapped(informer, lambda _: [key], None, lambda: timedelta(seconds=len(informer.store)))
    for size in (1, 2, 3):
        began = clock.monotonic()
        informer.put(ConfigMap(metadata=ObjectMeta(name=str(size))))
        await asyncio.wait_for(queue.get(), 10)
        assert clock.monotonic() - began == pytest.approx(size, abs=0.01)
        queue.done(key)
