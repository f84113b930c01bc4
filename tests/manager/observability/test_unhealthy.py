import asyncio

from prometheus_client import CollectorRegistry, Gauge

from api.core import ConfigMap
from api.machinery.model import ObjectMeta
from informers.clock import Clock
from informers.store import Store
from manager.observability.metrics import UnwellCount
from manager.plugin.reports import Health, Report


def store_of(numbers):
    store = Store(ConfigMap)
    for number in numbers:
        store.put(ConfigMap(metadata=ObjectMeta(name=str(number), namespace="default")))
    return store


async def test_a_large_count_lets_other_work_run_and_takes_each_object_once():
    judged, judged_when_interrupted = [], []

    def health(obj, now):
        judged.append(obj)
        return Health("Any", well=int(obj.name) % 2 == 0)

    registry = CollectorRegistry()
    overlapping = [store_of(range(3000)), store_of(range(2000, 5000))]
    count = UnwellCount(Report(ConfigMap, health), overlapping, Gauge("unwell", "", registry=registry), Clock())
    asyncio.get_running_loop().call_soon(lambda: judged_when_interrupted.append(len(judged)))
    async with count.taken_in_turns():
        assert 0 < judged_when_interrupted[0] < len(judged)
        assert registry.get_sample_value("unwell") == 2500
    assert len(judged) == 6000


async def test_the_registry_gives_the_current_count_before_and_after_a_scrape():
    registry, store = CollectorRegistry(), store_of(range(2))
    report = Report(ConfigMap, lambda obj, now: Health("Any", well=False))
    count = UnwellCount(report, [store], Gauge("unwell", "", registry=registry), Clock())
    assert registry.get_sample_value("unwell") == 2
    async with count.taken_in_turns():
        assert registry.get_sample_value("unwell") == 2
    store.put(ConfigMap(metadata=ObjectMeta(name="new", namespace="default")))
    assert registry.get_sample_value("unwell") == 3


async def test_a_health_that_raises_or_returns_nothing_counts_as_unwell_and_fails_no_scrape():
    def health(obj, now):
        return {"0": Health("Up"), "1": None}[obj.name]

    registry, report = CollectorRegistry(), Report(ConfigMap, health)
    count = UnwellCount(report, [store := store_of(range(3))], Gauge("unwell", "", registry=registry), Clock())
    assert registry.get_sample_value("unwell") == 2
    async with count.taken_in_turns():
        assert registry.get_sample_value("unwell") == 2
    assert report.assess(store.all()[2], Clock().now()).detail == "KeyError('2')"
