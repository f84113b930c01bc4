"""Watchbill's start on a full hub, and then every informer listing again at once."""

from __future__ import annotations

from collections.abc import AsyncIterator, Awaitable, Callable
from functools import partial
from urllib.parse import parse_qs, urlsplit

import anyio.to_thread

from benchmarks.hub.stopwatch import Measured, Stopwatch
from benchmarks.managers import start_watchbill
from manager.sandbox import Replica, Sandbox, wait_for
from manager.sandbox.relay import Relay, Reply, Seen

_PATIENCE = 1800


async def restart_and_relist(
    sandbox: Sandbox, *, own_account: bool, missed: Callable[[], Awaitable[None]] | None = None
) -> AsyncIterator[Measured]:
    """In a new process, since only these stages are to go through a relay. No watch delivers what `missed` does."""
    with Relay(sandbox) as relay:
        managers = start_watchbill(sandbox, "*", own_account=own_account, port=relay.port)
        assert managers.replica
        with managers.replica as replica:
            stopwatch = Stopwatch(sandbox, managers)
            yield await stopwatch.measure("restart", partial(anyio.to_thread.run_sync, _catch_up, replica))
            yield await stopwatch.measure("relist", partial(anyio.to_thread.run_sync, _relist, relay, replica))
            if missed:
                relay.holding_watches = True
                await missed()
                yield await stopwatch.measure("outage", partial(anyio.to_thread.run_sync, _relist, relay, replica))


def _catch_up(replica: Replica) -> None:
    wait_for(lambda: replica.probe()[0] == 200, "every cache", timeout=_PATIENCE, interval=0.5)
    wait_for(lambda: not replica.metric("workqueue_depth"), "empty queues", timeout=_PATIENCE, interval=2)


def _relist(relay: Relay, replica: Replica) -> None:
    """Answers the next watch of each scope with 410. An informer that watches again after that has listed."""
    scopes = {_scope(seen) for seen in list(relay.requests) if seen.is_watch}
    expired, renewed = set[object](), set[object]()

    def expire_once(seen: Seen) -> Reply | None:
        if seen.is_watch and (scope := _scope(seen)) not in expired:
            expired.add(scope)
            return Reply(410)
        if seen.is_watch:
            renewed.add(scope)
        return None

    relay.intercept = expire_once
    relay.reset_watches("watch=true")
    relay.holding_watches = False
    wait_for(lambda: renewed >= scopes, "every informer to list again", timeout=_PATIENCE, interval=0.2)
    _catch_up(replica)


def _scope(watch: Seen) -> object:
    url = urlsplit(watch.path)
    query = parse_qs(url.query)
    return url.path, watch.headers["accept"], str(query.get("labelSelector")), str(query.get("fieldSelector"))
