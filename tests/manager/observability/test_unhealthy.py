import asyncio

from prometheus_client import Gauge

from api.core import ConfigMap
from api.machinery.model import ObjectMeta
from informers.clock import Clock
from informers.store import Store
from manager.observability.metrics import count_unhealthy
from manager.plugin.plugin import Health, Report


def store_of(numbers):
    store = Store(ConfigMap)
    for number in numbers:
        store.put(ConfigMap(metadata=ObjectMeta(name=str(number), namespace="default")))
    return store


async def counted(health, *stores, gauge=None):
    gauge = gauge or Gauge("unhealthy", "", registry=None)
    await count_unhealthy(Report(ConfigMap, health), stores, gauge, Clock())
    return gauge.collect()[0].samples[0].value


async def test_a_large_count_lets_other_work_run_and_takes_each_object_once():
    judged, judged_when_interrupted = [], []

    def health(obj, now):
        judged.append(obj)
        return Health("Any", well=int(obj.name) % 2 == 0)

    asyncio.get_running_loop().call_soon(lambda: judged_when_interrupted.append(len(judged)))
    assert await counted(health, store_of(range(3000)), store_of(range(2000, 5000))) == 2500
    assert 0 < judged_when_interrupted[0] < len(judged) == 6000


async def test_each_count_replaces_the_last():
    def health(obj, now):
        return Health("Any", well=False)

    gauge, store = Gauge("unhealthy", "", registry=None), store_of(range(2))
    assert await counted(health, store, gauge=gauge) == 2
    store.put(ConfigMap(metadata=ObjectMeta(name="new", namespace="default")))
    assert await counted(health, store, gauge=gauge) == 3


async def test_a_health_that_raises_or_returns_nothing_counts_as_unhealthy_and_fails_no_scrape():
    def health(obj, now):
        return {"0": Health("Up"), "1": None}[obj.name]

    assert await counted(health, store := store_of(range(3))) == 2
    assert Report(ConfigMap, health).assess(store.all()[2], Clock().now()).detail == "KeyError('2')"
