"""Which writes an informer waits for, and when the wait ends."""

import asyncio

import msgspec

from api import LabelSelector, with_metadata
from informers import Scope
from informers.client.client import Write
from tests.informers.fakeserver import Log, Thing, clock, started
from tests.support.virtual_time import on_virtual_time


@on_virtual_time
async def test_a_write_is_awaited_only_if_the_scope_will_see_it():
    log, arrivals = Log(), []
    informer = await started(log, Scope(Thing, "ns"))
    log.deaf = True

    def awaited(obj, name, deleted=False):
        write = Write(msgspec.convert(obj, Thing), deleted)
        return informer.writes.expect(write, clock.monotonic(), lambda: arrivals.append(name))

    assert not awaited({"metadata": {"name": "x", "namespace": "elsewhere", "resourceVersion": "99"}}, "elsewhere")
    assert awaited(created := log.put("a"), "create")
    log.deaf = False
    await asyncio.sleep(1)
    assert not awaited(created, "changed nothing")
    assert awaited(created, "delete", deleted=True)
    log.put("a", 2)
    await asyncio.sleep(1)
    assert arrivals == ["create"]
    log.delete("a")
    await asyncio.sleep(1)
    assert arrivals == ["create", "delete"]


@on_virtual_time
async def test_a_write_that_will_never_arrive_is_not_awaited_for_ever():
    log, arrivals = Log(), []
    left, undeleted = (msgspec.convert(log.put(name), Thing) for name in "ab")
    informer = await started(log, Scope(Thing, labels=LabelSelector(match_labels={"in": "scope"})))
    assert informer.writes.expect(Write(with_metadata(left, resource_version="99")), 2, lambda: arrivals.append("left"))
    assert informer.writes.expect(Write(undeleted, deleted=True), 2, lambda: arrivals.append("restored"))
    log.delete("a")  # An earlier write took it out of scope.
    await asyncio.sleep(1)
    assert arrivals == ["left"]
    log.interrupt(410)
    await asyncio.sleep(1)
    assert arrivals == ["left", "restored"]
