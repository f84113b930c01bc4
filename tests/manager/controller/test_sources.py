"""What changes enqueue, on a fake clock."""

import asyncio
from datetime import timedelta

import pytest
from prometheus_client import CollectorRegistry

from api import Key, ObjectMeta
from api.core import ConfigMap, Secret
from informers import Scope
from informers.informer import Change, Informer
from manager.controller.predicates import Trigger, only_status_changed
from manager.controller.sources import Sources
from manager.controller.workqueue import WorkQueue
from manager.observability.metrics import Metrics, QueueMetrics
from tests.support.virtual_time import FakeClock, on_virtual_time


@on_virtual_time
async def test_a_delay_that_is_a_function_is_asked_anew_for_each_change():
    clock, key = FakeClock(), Key("", "all")
    queue = WorkQueue(clock, QueueMetrics(Metrics(CollectorRegistry()), "test"), max_backoff=60)
    informer = Informer(None, Scope(ConfigMap), clock)
    trigger = Trigger(delay=lambda: timedelta(seconds=len(informer.store)))
    Sources(queue).enqueue_mapped(informer, lambda _: [key], trigger)
    for size in (1, 2, 3):
        began = clock.monotonic()
        informer.put(ConfigMap(metadata=ObjectMeta(name=str(size))))
        await asyncio.wait_for(queue.get(), 10)
        assert clock.monotonic() - began == pytest.approx(size, abs=0.01)
        queue.done(key)


def version(number, **metadata):
    return ConfigMap(metadata=ObjectMeta(name="a", resource_version=str(number), **metadata))


@pytest.mark.parametrize(
    ("change", "seconds"),
    [
        (Change(version(1), version(2)), 3),
        (Change(version(1), version(2, generation=2)), 0),
        (Change(version(1), version(2, labels={"a": "b"})), 0),
        (Change(version(1), version(2, annotations={"a": "b"})), None),
        (Change(None, version(1)), 0),
        (Change(version(1), None), 0),
    ],
)
def test_only_an_update_that_can_wait_is_delayed(change, seconds):
    trigger = Trigger(lambda _, new: not new.metadata.annotations, timedelta(seconds=3), only_status_changed)
    assert trigger.delay_for(change) == seconds


@on_virtual_time
async def test_the_workers_wait_for_every_kind_and_pause_while_one_is_refused():
    clock = FakeClock()
    sources = Sources(WorkQueue(clock, QueueMetrics(Metrics(CollectorRegistry()), "test"), max_backoff=60))
    required, optional = (Informer(None, Scope(kind), clock) for kind in (ConfigMap, Secret))
    sources.add(required, optional=False)
    sources.add(optional, optional=True)
    await required.replace([])
    assert (sources.usable, sources.problem()) == (False, "secrets is not listed yet")
    await optional.replace([])
    assert (sources.usable, sources.problem()) == (True, "")
    optional.reflector.denied = "refused"
    optional.progressed()
    assert (sources.usable, sources.problem()) == (False, "refused")
