"""The reflector's states and the store, on a fake clock against a model of a versioned log.

What the real server sends in each case is covered by `test_informer_live`.
"""

import asyncio
import itertools
from contextlib import asynccontextmanager

import anyio
import msgspec
import pytest
from hypothesis import given
from hypothesis import strategies as st

from api import Key, LabelSelector, ObjectMeta, Resource, with_metadata
from api.machinery.model import OwnerReference
from informers import ApiError, Forbidden, Gone, Invalid, NotFound, Scope, TooManyRequests, TransportError, Unreadable
from informers.client.client import Listing, Write
from informers.client.decoding import WatchEvent, decode_object
from informers.client.errors import Unreachable
from informers.informer import Informer
from manager import Cache
from tests.support.virtual_time import FakeClock, on_virtual_time

clock = FakeClock()


class Thing(Resource, api_version="example.test/v1", plural="things"):
    size: int = 0


class Log:
    """Stands where the client does."""

    def __init__(self):
        self.history, self.compacted, self.uids = [], 0, itertools.count()
        self.calls, self.fail, self.deaf, self.drops = [], None, False, 0
        self.interruption, self.lag, self.hurried = None, 0, False
        self.news = asyncio.Event()

    @property
    def objects(self):
        state = {obj["metadata"]["name"]: (type, obj) for type, obj in self.history}
        return {name: obj for name, (type, obj) in state.items() if type in ("ADDED", "MODIFIED")}

    def append(self, type, obj):
        self.history.append(
            (type, obj | {"metadata": obj["metadata"] | {"resourceVersion": str(len(self.history) + 1)}})
        )
        self.news.set()
        return self.history[-1][1]

    def put(self, name, size=1, **metadata):
        old = self.objects.get(name)
        uid = old["metadata"]["uid"] if old else f"uid-{next(self.uids)}"
        metadata = {"name": name, "namespace": "ns", "uid": uid, **metadata}
        return self.append("MODIFIED" if old else "ADDED", {"metadata": metadata, "size": size})

    def delete(self, name):
        if old := self.objects.get(name):
            self.append("DELETED", old)

    def interrupt(self, how):
        """Ends the open watch: with an exception, with an ERROR event's code, or cleanly."""
        self.interruption = how
        self.news.set()

    async def _call(self, verb, *details):
        self.calls.append((verb, clock.monotonic(), *details))
        await anyio.sleep(0.001)
        if self.fail:
            raise self.fail

    def verbs(self):
        return [call[0] for call in self.calls]

    async def list(self, scope, keep):
        await self._call("list")
        items = [keep(decode_object(msgspec.json.encode(obj), Thing)) for obj in self.objects.values()]
        return Listing(str(len(self.history)), items)

    async def streaming_list(self, scope, keep):
        raise Invalid("sendInitialEvents is forbidden")

    async def latest_version(self, scope):
        await self._call("probe")
        return str(len(self.history))

    async def drop_idle_connections(self, hurry):
        self.drops, self.deaf = self.drops + 1, False
        self.hurried |= hurry

    @asynccontextmanager
    async def watch(self, scope, after, seconds, heard):
        await self._call("watch", int(after), seconds)
        self.interruption = None

        async def stream():
            async for event in self._stream(int(after), clock.monotonic() + seconds):
                heard()
                yield event

        yield stream()

    async def _stream(self, position, end):
        def event(type, obj):
            return WatchEvent(type=type, object=msgspec.Raw(msgspec.json.encode(obj)))

        if position < self.compacted:
            yield event("ERROR", {"code": 410, "reason": "Expired"})
        while clock.monotonic() < end + self.lag or self.deaf:
            if isinstance(self.interruption, Exception):
                raise self.interruption
            if isinstance(self.interruption, int):
                yield event("ERROR", {"code": self.interruption})
            if self.interruption:
                return
            while position < len(self.history) and not self.deaf:
                yield event(*self.history[position])
                position += 1
            self.news.clear()
            with anyio.move_on_after(0.5):
                await self.news.wait()


async def started(log):
    informer = Informer(log, Scope(Thing), clock)
    informer.by_size = informer.store.index("size", lambda thing: [thing.size, thing.size % 2])
    informer.changes = []
    informer.on_change(informer.changes.append)
    informer.task = asyncio.ensure_future(informer.run())
    await asyncio.sleep(2)
    log.calls.clear()
    return informer


def story(informer):
    return [(change.old and change.old.size, change.new and change.new.size) for change in informer.changes]


@on_virtual_time
async def test_watches_follow_each_other_from_the_last_position_without_a_list():
    log = Log()
    await started(log)
    log.put("a")
    log.append("BOOKMARK", {"metadata": {"name": ""}})
    await asyncio.sleep(300)
    assert set(log.verbs()) == {"watch"}
    assert {call[2] for call in log.calls} == {2}
    assert all(20 <= call[3] <= 30 for call in log.calls)


@on_virtual_time
async def test_watches_that_follow_each_other_are_no_break():
    cache = Cache(await started(Log()))
    since = cache.watched_since
    assert since is not None
    for _ in range(300):
        await asyncio.sleep(1)
        assert cache.watched_since == since


@pytest.mark.parametrize("interruption", [TransportError("reset"), 410, 500])
@on_virtual_time
async def test_the_watched_time_starts_afresh_after_a_failure(interruption):
    log = Log()
    cache = Cache(await started(log))
    log.fail = Unreachable("refused")
    log.interrupt(interruption)
    await asyncio.sleep(10)
    assert cache.watched_since is None
    log.fail, back = None, clock.monotonic()
    await asyncio.sleep(3)
    assert cache.watched_since >= back


@on_virtual_time
async def test_the_watched_time_starts_afresh_after_a_dead_connection():
    log = Log()
    cache = Cache(await started(log))
    log.deaf, cut = True, clock.monotonic()
    await asyncio.sleep(34)
    assert cache.watched_since > cut


async def keep_busy(log, seconds):
    for second in range(seconds):
        log.put("a", second)
        await asyncio.sleep(1)
        yield second


@pytest.mark.parametrize("lag", [6, 60])
@on_virtual_time
async def test_a_watch_that_delivers_late_is_kept_but_does_not_count_as_watched_until_it_catches_up(lag):
    log = Log()
    cache = Cache(await started(log))
    log.lag = lag
    async for second in keep_busy(log, 300):
        assert second < 35 or cache.watched_since is None
    assert (log.drops, log.hurried, set(log.verbs())) == (0, False, {"watch"})
    log.lag, caught_up = 0, clock.monotonic()
    async for _ in keep_busy(log, 35):
        pass
    assert cache.watched_since >= caught_up


@on_virtual_time
async def test_a_watch_that_the_server_ends_early_is_a_break():
    log = Log()
    cache = Cache(await started(log))
    log.interrupt("clean")
    ended = clock.monotonic()
    await asyncio.sleep(1)
    assert cache.watched_since >= ended


@on_virtual_time
async def test_a_watch_that_we_restart_is_a_break_but_hurries_no_request():
    log = Log()
    informer = await started(log)
    restarted = clock.monotonic()
    assert informer.reflector.restart_watch()
    await asyncio.sleep(1)
    assert (informer.reflector.watched_since >= restarted, log.drops, log.hurried) == (True, 1, False)


@on_virtual_time
async def test_a_silent_watch_is_abandoned_within_35_seconds_with_the_idle_connections():
    log = Log()
    informer = await started(log)
    log.deaf = True
    log.put("a")
    await asyncio.sleep(34)
    assert (len(informer.store), log.drops, log.hurried) == (1, 1, True)
    assert "list" not in log.verbs()


@pytest.mark.parametrize(
    ("interruption", "verbs"),
    [
        ("clean", ["watch"]),
        (TransportError("reset"), ["probe", "watch"]),
        (TooManyRequests("busy"), ["watch"]),
        (410, ["list", "watch"]),
        (Gone("expired"), ["list", "watch"]),
        (500, ["list", "watch"]),
        (ApiError("unavailable", 503), ["list", "watch"]),
    ],
)
@on_virtual_time
async def test_the_first_retry_is_immediate_and_lists_only_if_the_position_is_in_doubt(interruption, verbs):
    log = Log()
    await started(log)
    log.interrupt(interruption)
    await asyncio.sleep(0.05)
    assert log.verbs() == verbs


@on_virtual_time
async def test_a_watch_that_ends_at_once_with_no_event_is_a_failure():
    log = Log()
    await started(log)
    for _ in range(2):
        log.interrupt("clean")
        await asyncio.sleep(0.1)
    assert log.verbs() == ["watch", "list", "watch"]


@pytest.mark.parametrize(("error", "cap"), [(ApiError("broken", 500), 30), (Unreachable("refused"), 1)])
@on_virtual_time
async def test_backoff_doubles_with_jitter_to_a_cap_that_is_low_for_refused_connections(error, cap):
    log = Log()
    informer = await started(log)
    log.fail = error
    log.interrupt(error)
    await asyncio.sleep(300)
    for attempt, (before, after) in enumerate(itertools.pairwise(log.calls)):
        least = min(0.2 * 2 ** min(attempt, 20), cap)
        assert least <= after[1] - before[1] <= 2 * least + 0.01
    assert informer.reflector.failing_for == pytest.approx(300)
    log.fail = None
    await asyncio.sleep(2 * cap + 1.1)
    assert informer.reflector.failing_for == 0


@on_virtual_time
async def test_a_forbidden_informer_keeps_its_store_says_why_and_recovers():
    log = Log()
    log.put("a")
    informer = await started(log)
    log.fail = Forbidden("no")
    await asyncio.sleep(100)
    assert (len(informer.store), informer.reflector.denied) == (1, "cannot watch things.example.test: no")
    log.fail = None
    await asyncio.sleep(61)
    assert not informer.reflector.denied


@on_virtual_time
async def test_an_unserved_kind_is_emptied_and_tried_every_30_seconds_or_when_poked():
    log = Log()
    log.put("a")
    informer = await started(log)
    log.fail = NotFound("no such kind")
    log.interrupt("clean")
    await asyncio.sleep(100)
    assert (informer.reflector.absent, story(informer)) == (True, [(None, 1), (1, None)])
    assert log.verbs() == ["watch", "list", "list", "list"]
    log.fail = None
    informer.reflector.poke()
    await asyncio.sleep(0.1)
    assert (informer.reflector.absent, len(informer.store)) == (False, 1)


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
async def test_an_unreadable_object_is_set_aside_and_never_looks_deleted():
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
async def test_a_cache_reports_the_coming_and_going_of_an_unreadable_object():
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


@on_virtual_time
async def test_a_write_is_awaited_only_if_the_scope_will_see_it():
    log, arrivals = Log(), []
    informer = await started(log)
    informer.scope = Scope(Thing, "ns")
    log.deaf = True

    def awaited(obj, name, deleted=False):
        write = Write(msgspec.convert(obj, Thing), deleted)
        return informer.await_write(write, clock.monotonic(), lambda: arrivals.append(name))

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
    informer = await started(log)
    informer.scope = Scope(Thing, labels=LabelSelector(match_labels={"in": "scope"}))
    assert informer.await_write(Write(with_metadata(left, resource_version="99")), 2, lambda: arrivals.append("left"))
    assert informer.await_write(Write(undeleted, deleted=True), 2, lambda: arrivals.append("restored"))
    log.delete("a")  # An earlier write took it out of scope.
    await asyncio.sleep(1)
    assert arrivals == ["left"]
    log.interrupt(410)
    await asyncio.sleep(1)
    assert arrivals == ["left", "restored"]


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
