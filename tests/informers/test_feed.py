"""A feed of changes, on a fake clock against a model of a versioned log."""

import asyncio

from informers import Scope, TransportError, follow_changes
from tests.informers.fakeserver import Log, Thing, clock
from tests.support.virtual_time import on_virtual_time


async def following(log):
    heard = []
    feed = follow_changes(
        log, Scope(Thing), clock, changed=lambda key: heard.append(key.name), missed=lambda: heard.append("missed")
    )
    log.task = asyncio.ensure_future(feed)
    await asyncio.sleep(2)
    return heard


@on_virtual_time
async def test_a_feed_lists_nothing_and_reports_each_change_from_its_start():
    log = Log()
    log.put("earlier")
    heard = await following(log)
    log.put("a")
    log.put("undecodable", "not a number")
    log.delete("earlier")
    await asyncio.sleep(300)
    assert heard == ["missed", "a", "undecodable", "earlier"]
    assert "list" not in log.verbs()


@on_virtual_time
async def test_a_feed_resumes_after_a_broken_connection_and_says_when_it_cannot():
    log = Log()
    heard = await following(log)
    log.interrupt(TransportError("reset"))
    log.put("a")
    await asyncio.sleep(5)
    assert heard == ["missed", "a"]
    log.interrupt(410)
    log.put("lost")
    await asyncio.sleep(5)
    assert heard == ["missed", "a", "missed"]
