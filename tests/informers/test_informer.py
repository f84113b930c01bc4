"""The informer's store and handlers, on a fake clock."""

import asyncio

import msgspec
import pytest
from hypothesis import given
from hypothesis import strategies as st

from api import Key, ObjectMeta
from api.machinery.model import OwnerReference
from informers import Forbidden, NotFound, Scope, TransportError, Unreadable
from informers.client.errors import Unreachable
from informers.informer import Informer
from manager import Cache
from tests.informers.fakeserver import Log, Thing, clock, started, story
from tests.support.virtual_time import on_virtual_time


@on_virtual_time
async def test_a_relist_delivers_what_was_missed_and_a_new_uid_is_a_delete_and_an_add():
    log = Log()
    for size, name in enumerate(("gone", "reborn", "changed", "same"), 1):
        log.put(name, size)
    informer = await started(log)
    assert all(change.is_sync for change in informer.changes)
    informer.changes.clear()
    log.interrupt(410)
    log.delete("gone"), log.delete("reborn"), log.put("reborn", 20), log.put("changed", 30)
    await asyncio.sleep(1)
    assert story(informer) == [(1, None), (2, None), (None, 20), (3, 30), (4, 4)]
    assert [change.is_sync for change in informer.changes] == [False] * 4 + [True]


@on_virtual_time
async def test_long_lists_let_other_tasks_run_but_a_relists_differences_are_stored_all_at_once():
    log, seen = Log(), set()
    for number in range(300):
        log.put(f"thing-{number}")
    informer = Informer(log, Scope(Thing), clock)
    changes = []

    def look():
        real = sum(not change.is_sync for change in changes)
        seen.add((informer.synced, real, len(changes)))

    informer.on_change(changes.append)
    informer.on_change(lambda _: asyncio.get_running_loop().call_soon(look))
    informer.task = asyncio.ensure_future(informer.run())
    await asyncio.sleep(2)
    assert {(False, 0, 100), (False, 0, 200)} <= seen
    assert all(told == 300 for synced, _, told in seen if synced)

    changes.clear(), seen.clear()
    log.interrupt(410)
    for number in range(0, 300, 2):
        log.put(f"thing-{number}", 2)
    await asyncio.sleep(1)
    assert seen == {(True, 150, 250), (True, 150, 300)}


@on_virtual_time
async def test_a_relist_stores_independent_objects_as_they_arrive_and_deletions_at_its_end():
    log = Log()
    for name in ("changed", "deleted", "same"):
        log.put(name)
    informer = await started(log)
    informer.independent, stored_while_listing, listing = True, [], log.list

    async def list_and_look(scope, keep):
        result = await listing(scope, keep)
        stored_while_listing.extend((thing.name, thing.size) for thing in informer.store.all())
        return result

    log.list = list_and_look
    informer.changes.clear()
    log.interrupt(410)
    log.put("changed", 2), log.put("new", 3), log.delete("deleted")
    await asyncio.sleep(1)
    assert stored_while_listing == [("changed", 2), ("deleted", 1), ("new", 3), ("same", 1)]
    assert [(old, new) for old, new in story(informer) if old != new] == [(1, 2), (None, 3), (1, None)]


@on_virtual_time
async def test_a_relist_holds_no_second_copy_of_what_is_unchanged():
    log = Log()
    stored = log.put("a")
    informer = await started(log)
    assert informer.prepare(msgspec.convert(stored, Thing)) is informer.store.get(Key("ns", "a"))
    assert informer.prepare(msgspec.convert(stored | {"size": 2}, Thing)).size == 2


@on_virtual_time
async def test_objects_with_equal_labels_hold_one_copy_of_them():
    log = Log()
    log.put("a", labels={"app": "x"}), log.put("b", labels={"app": "x"}), log.put("c", labels={"app": "y"})
    a, b, c = (thing.metadata.labels for thing in (await started(log)).store.all())
    assert a is b
    assert (b, c) == ({"app": "x"}, {"app": "y"})


@on_virtual_time
async def test_a_resync_comes_from_memory_about_every_ten_hours():
    log = Log()
    log.put("a")
    informer = await started(log)
    await asyncio.sleep(8.9 * 3600)
    assert len(informer.changes) == 1
    await asyncio.sleep(2.2 * 3600)
    assert (story(informer)[1:], informer.changes[1].is_sync, "list" in log.verbs()) == ([(1, 1)], True, False)


@on_virtual_time
async def test_an_undecodable_object_is_kept_apart_and_never_looks_deleted():
    log, owner = Log(), Thing(metadata=ObjectMeta(uid="owner"))
    owners = [msgspec.to_builtins(OwnerReference(api_version="v1", kind="X", name="x", uid="owner", controller=True))]
    log.put("a")
    informer = await started(log)
    log.put("a", "large", ownerReferences=owners), log.put("b", 2)
    await asyncio.sleep(1)
    assert story(informer) == [(None, 1), (None, 2)]
    with pytest.raises(Unreadable, match="size"):
        informer.store.get(Key("ns", "a"))
    with pytest.raises(Unreadable):
        informer.store.owned_by(owner)
    log.put("a", 3, ownerReferences=owners)
    await asyncio.sleep(1)
    assert [thing.size for thing in informer.store.owned_by(owner)] == [3]
    log.put("a", "large"), log.delete("a")
    await asyncio.sleep(1)
    assert story(informer)[2:] == [(1, 3), (3, None)]


@on_virtual_time
async def test_a_cache_reports_the_coming_and_going_of_an_undecodable_object():
    log, seen = Log(), []
    Cache(await started(log)).on_unreadable(lambda item, present: seen.append((item.key.name, present)))
    log.put("a", "large"), log.delete("a")
    await asyncio.sleep(1)
    assert seen == [("a", True), ("a", False)]


@on_virtual_time
async def test_a_handler_that_raises_stops_nothing_and_a_late_one_gets_every_object():
    log, late = Log(), []
    log.put("a")
    informer = await started(log)
    informer.on_change(lambda change: 1 / 0)
    informer.on_change(late.append)
    log.put("b")
    await asyncio.sleep(1)
    assert [(change.old, change.new.name) for change in late] == [(None, "a"), (None, "b")]


names = st.sampled_from("abcd")
steps = st.one_of(
    st.tuples(st.just("put"), names, st.sampled_from([1, 2, 3, "unreadable"])),
    st.tuples(st.just("delete"), names),
    st.tuples(st.just("interrupt"), st.sampled_from(["clean", 410, 500, TransportError("reset")])),
    st.tuples(st.just("fail"), st.sampled_from([None, Unreachable("x"), Forbidden("x"), NotFound("x")])),
    st.tuples(st.sampled_from(["compact", "deafen"])),
    st.tuples(st.just("wait"), st.sampled_from([0.01, 2, 40])),
)


@given(st.lists(steps, max_size=40))
@on_virtual_time
async def test_the_store_ends_equal_to_the_server_after_any_mix_of_events_gaps_and_relists(script):
    log = Log()
    informer = await started(log)
    for step, *arguments in script:
        if step == "wait":
            await asyncio.sleep(*arguments)
        elif step == "fail":
            log.fail = arguments[0]
        elif step == "compact":
            log.compacted = len(log.history)
        elif step == "deafen":
            log.deaf = True
        else:
            getattr(log, step)(*arguments)
    log.fail = None
    await asyncio.sleep(150)
    readable = [msgspec.convert(obj, Thing) for _, obj in sorted(log.objects.items()) if obj["size"] != "unreadable"]
    assert informer.store.all() == informer.store.in_namespace("ns") == readable
    assert sorted(key.name for key in informer.store.keys()) == sorted(log.objects)  # noqa: SIM118
    assert set(informer.by_size.values()) == {value for thing in readable for value in (thing.size, thing.size % 2)}
    for value in range(4):
        assert informer.by_size.get(value) == [thing for thing in readable if value in (thing.size, thing.size % 2)]
    told = {(change.new or change.old).name: change.new for change in informer.changes}
    assert all(told[thing.name] == thing for thing in readable)
