"""A model of the API server as a versioned log, for testing informers on a fake clock."""

import asyncio
import itertools
from contextlib import asynccontextmanager

import anyio
import msgspec

from api import Resource
from informers import Invalid, Scope
from informers.client.client import Listing
from informers.client.decoding import WatchEvent, decode_object
from informers.informer import Informer
from tests.support.virtual_time import FakeClock

clock = FakeClock()


class Thing(Resource, api_version="example.test/v1", plural="things"):
    size: int = 0


class Log:
    """Stands where the client does."""

    def __init__(self):
        self.history, self.compacted, self.uids = [], 0, itertools.count()
        self.calls, self.fail, self.deaf, self.drops = [], None, False, 0
        self.interruption, self.lag, self.shortened = None, 0, False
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

    async def drop_idle_connections(self, shorten_deadlines):
        self.drops, self.deaf = self.drops + 1, False
        self.shortened |= shorten_deadlines

    @asynccontextmanager
    async def watch(self, scope, after, seconds, on_data):
        await self._call("watch", int(after), seconds)
        self.interruption = None

        async def stream():
            async for event in self._stream(int(after), clock.monotonic() + seconds):
                on_data()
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


async def started(log, scope=None):
    informer = Informer(log, scope or Scope(Thing), clock)
    informer.by_size = informer.store.index("size", lambda thing: [thing.size, thing.size % 2])
    informer.changes = []
    informer.on_change(informer.changes.append)
    informer.task = asyncio.ensure_future(informer.run())
    await asyncio.sleep(2)
    log.calls.clear()
    return informer


def story(informer):
    return [(change.old and change.old.size, change.new and change.new.size) for change in informer.changes]
