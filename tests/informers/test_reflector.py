"""The reflector's states, on a fake clock against a model of a versioned log.

What the real server sends in each case is covered by `test_informer_live`.
"""

import asyncio
import itertools

import pytest

from informers import ApiError, Forbidden, Gone, NotFound, TooManyRequests, TransportError
from informers.client.errors import Unreachable
from manager import Cache
from tests.informers.fakeserver import Log, clock, started, story
from tests.support.virtual_time import on_virtual_time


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
    assert (log.drops, log.shortened, set(log.verbs())) == (0, False, {"watch"})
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
async def test_a_watch_that_we_restart_is_a_break_but_shortens_no_deadline():
    log = Log()
    informer = await started(log)
    restarted = clock.monotonic()
    assert informer.reflector.restart_watch()
    await asyncio.sleep(1)
    assert (informer.reflector.watched_since >= restarted, log.drops, log.shortened) == (True, 1, False)


@on_virtual_time
async def test_a_silent_watch_is_abandoned_within_35_seconds_with_the_idle_connections():
    log = Log()
    informer = await started(log)
    log.deaf = True
    log.put("a")
    await asyncio.sleep(34)
    assert (len(informer.store), log.drops, log.shortened) == (1, 1, True)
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
async def test_an_unserved_kind_is_emptied_and_tried_every_30_seconds_or_when_its_crd_changes():
    log = Log()
    log.put("a")
    informer = await started(log)
    log.fail = NotFound("no such kind")
    log.interrupt("clean")
    await asyncio.sleep(100)
    assert (informer.reflector.absent, story(informer)) == (True, [(None, 1), (1, None)])
    assert log.verbs() == ["watch", "list", "list", "list"]
    log.fail = None
    informer.reflector.crd_changed()
    await asyncio.sleep(0.1)
    assert (informer.reflector.absent, len(informer.store)) == (False, 1)
