"""The client: typed requests to the API server, and lists in pages. Nothing here reads a cache."""

from __future__ import annotations

import re
from collections.abc import AsyncIterator, Callable, Mapping, Sequence
from contextlib import AbstractAsyncContextManager, asynccontextmanager
from dataclasses import dataclass
from typing import Any, Generic, Literal

import aiohttp
import anyio.lowlevel
import msgspec

from api.machinery.model import Json, Key, R, Resource, manifest, to_wire
from informers.client.decoding import (
    LineSplitter,
    MetadataSharing,
    Page,
    SetAside,
    WatchEvent,
    decode_envelope,
    decode_object,
)
from informers.client.discovery import explain_404
from informers.client.errors import ApiError, Invalid, NoSuchPath, NotFound, TransportError, Unreadable, error_from
from informers.client.scope import Scope, collection_path, object_path
from informers.client.transport import JSON, Deadline, Fence, Lane, Request, Transport
from informers.client.validation import drop_field, is_built_in, undeclared_fields
from informers.clock import Clock, for_each_yielding

Propagation = Literal["Background", "Foreground", "Orphan"]

_INITIAL_EVENTS_END = "k8s.io/initial-events-end"
_AS_METADATA = JSON + ";as=PartialObjectMetadata{};g=meta.k8s.io;v=v1"
# The server parses an apply body as YAML, which refuses or changes these characters unless they are escaped.
_UNSAFE_IN_YAML = re.compile("[\x7f-\x9f\u2028\u2029\ufffe\uffff]")
MAX_PAGE_BYTES = 16 << 20
_FIRST_LIMIT, _MAX_LIMIT = 16, 500
_TARGET_BYTES = 4 << 20
_TARGET_SECONDS = 10  # The server ends any request after a minute, however slow the link is.
_SHRINK = 8


@dataclass(frozen=True, slots=True)
class Write:
    """A write that the server accepted. `object` is its reply or, for a delete, the object as we knew it."""

    object: Resource
    deleted: bool = False


@dataclass(frozen=True)
class Listing(Generic[R]):
    """The result of a list, like a `PodList`: the objects at one resourceVersion."""

    resource_version: str
    items: list[R | SetAside]

    @property
    def readable(self) -> list[R]:
        return [item for item in self.items if not isinstance(item, SetAside)]


class Client:
    """Reads and writes objects on the API server, like controller-runtime's `client.Client` without its cache.

    Every method raises ApiError, and those that return an object raise Unreadable if it cannot be decoded.
    `fence` is called just before each write is sent, and raises to stop it. `on_write` gets each that succeeded.
    """

    def __init__(
        self,
        transport: Transport,
        *,
        fence: Fence | None = None,
        on_write: Callable[[Write], None] | None = None,
        lane: Lane = "ordinary",
        timeout: float = 60,
    ) -> None:
        self._transport, self._fence, self._on_write = transport, fence, on_write
        self._lane, self._timeout = lane, timeout
        self._sharing = MetadataSharing()

    async def request(
        self, method: str, path: str, body: Any = None, *, content_type: str = JSON, accept: str = JSON
    ) -> bytes:
        """Sends any request. The body is bytes or anything that encodes as JSON. `path` must be escaped already."""
        if method in ("POST", "PUT", "PATCH"):
            path += f"{'&' if '?' in path else '?'}fieldManager={self._transport.field_manager}"
            # A Lease is sent back whole, perhaps to an older server than it came from, and that must not fail.
            if self._lane != "election" and is_built_in(path):
                path += "&fieldValidation=Strict"
        request = Request(
            method=method,
            path=path,
            body=b"" if body is None else body if isinstance(body, bytes) else msgspec.json.encode(body),
            content_type=content_type,
            accept=accept,
            lane=self._lane,
            timeout=self._timeout,
            fence=None if method == "GET" else self._fence,
        )
        return await self._send(request)

    async def authenticate(self) -> None:
        """Waits for the exec plugin now, if the next request would have to."""
        await self._transport.authenticate()

    async def get(self, resource: type[R], key: Key) -> R | None:
        """The object as it is now, or None if it or its kind does not exist."""
        try:
            return _readable(resource, await self.request("GET", object_path(resource.api, key)))
        except NotFound:
            return None

    async def list(
        self, scope: Scope[R], *, keep: Callable[[R | SetAside], R | SetAside] = lambda item: item
    ) -> Listing[R]:
        """Reads a consistent snapshot in pages. It times out only if no data arrives, and raises Gone if it expires.

        `keep` gets each item as its page arrives, and returns what the listing is to hold for it.
        """
        items: list[R | SetAside] = []
        token, size = "", PageSize(self._transport.clock)

        def add(item: msgspec.Raw) -> None:
            # Each item gets its own bytes: a field kept as Raw would otherwise hold on to the whole page.
            items.append(keep(decode_object(bytes(item), scope.resource)))

        while True:
            try:
                page = await self._page(scope, size.received, limit=size.limit, **{"continue": token})
            except TransportError:
                if size.shrink():
                    continue
                raise
            size.completed(len(page.items or ()))
            await for_each_yielding(page.items or (), add)
            if not (token := page.metadata.next_page):
                return Listing(page.metadata.resource_version, items)
            del page  # Otherwise its megabytes stay while the next one arrives, and set the peak of memory.
            await anyio.lowlevel.checkpoint()

    async def streaming_list(self, scope: Scope[R], *, keep: Callable[[R | SetAside], R | SetAside]) -> Listing[R]:
        """Like `list`, but one object at a time. It needs the verb `watch`, and not every server has it."""
        path = scope.path(
            watch="true", sendInitialEvents="true", resourceVersionMatch="NotOlderThan", allowWatchBookmarks="true"
        )
        items: dict[Key, R | SetAside] = {}
        deadline = Deadline(self._timeout)
        with deadline.scope:
            async with self._stream(scope, path, self._timeout, deadline.renew) as events:
                async for event in events:
                    data = bytes(event.object)
                    if event.type == "ERROR":
                        raise error_from(data)
                    if event.type == "BOOKMARK":
                        metadata = decode_envelope(data, Resource).metadata
                        if metadata.annotations.get(_INITIAL_EVENTS_END) == "true":
                            return Listing(metadata.resource_version, [*items.values()])
                    elif event.type == "DELETED":
                        items.pop(decode_envelope(data, Resource).key, None)
                    else:
                        item = keep(decode_object(data, scope.resource))
                        items[item.key] = item
        await self._transport.drop_idle_connections()
        raise TransportError(f"the streaming list of {scope.resource.api.resource} stopped before its end")

    async def latest_version(self, scope: Scope[R]) -> str:
        """The resourceVersion that the server's storage has reached."""
        return (await self._page(scope, lambda _: None, limit=1)).metadata.resource_version

    def watch(
        self, scope: Scope[R], after: str, seconds: int, on_data: Callable[[], None] = lambda: None
    ) -> AbstractAsyncContextManager[AsyncIterator[WatchEvent]]:
        """Streams the events after a resourceVersion, until the server ends the stream.

        The caller sets the deadline. `on_data` is called whenever bytes arrive, if only a part of an event.
        """
        path = scope.path(watch="true", resourceVersion=after, allowWatchBookmarks="true", timeoutSeconds=seconds)
        return self._stream(scope, path, seconds, on_data)

    async def drop_idle_connections(self, *, shorten_deadlines: bool = False) -> None:
        """Makes later requests use new connections. `shorten_deadlines` also ends stuck ones within a few seconds."""
        if shorten_deadlines:
            self._transport.shorten_deadlines()
        await self._transport.drop_idle_connections()

    async def create(self, obj: R) -> R:
        path = collection_path(obj.api, obj.metadata.namespace)
        return self._wrote(obj, await self.request("POST", path, _typed(obj)))

    async def merge_patch(self, obj: R, patch: Mapping[str, Any], *, subresource: str = "") -> R:
        """Sends a JSON merge patch. It replaces lists whole, so a patch of one must hold `metadata.resourceVersion`."""
        return await self._patch(obj, subresource, patch, "application/merge-patch+json")

    async def json_patch(self, obj: R, operations: Sequence[Json], *, subresource: str = "") -> R:
        return await self._patch(obj, subresource, operations, "application/json-patch+json")

    async def apply(self, obj: R, *, subresource: str = "") -> R:
        """Server-side apply, taking over every field that `obj` sets."""
        desired, path = manifest(obj), object_path(obj.api, obj.key)
        while True:
            body = _UNSAFE_IN_YAML.sub(lambda match: f"\\u{ord(match[0]):04x}", msgspec.json.encode(desired).decode())
            try:
                return await self._patch(obj, subresource, body.encode(), "application/apply-patch+yaml", "?force=true")
            except ApiError as error:
                if not (fields := undeclared_fields(str(error))):
                    raise
                if is_built_in(path) or not sum(drop_field(desired, field.split(".")) for field in fields):
                    raise Invalid(str(error), error.code) from error
                for field in fields:
                    self._transport.warnings.add(path, f'unknown field "{field}"')

    async def delete(
        self,
        obj: Resource,
        *,
        propagation: Propagation = "Background",
        grace_seconds: int | None = None,
        if_unchanged: bool = False,
    ) -> bool:
        """Deletes the object with this uid, or returns False if it is gone. A later one of its name is a Conflict.

        With `if_unchanged`, any change since `obj` was read is a Conflict too.
        """
        if not obj.metadata.uid:
            raise ValueError(f"cannot delete {obj.api.kind} {obj.key} without its uid; read it first")
        options: Json = {"preconditions": {"uid": obj.metadata.uid}, "propagationPolicy": propagation}
        if if_unchanged:
            options["preconditions"]["resourceVersion"] = obj.metadata.resource_version
        if grace_seconds is not None:
            options["gracePeriodSeconds"] = grace_seconds
        try:
            await self.request("DELETE", object_path(obj.api, obj.key), options)
            existed = True
        except NotFound:
            existed = False
        if self._on_write:
            self._on_write(Write(obj, deleted=True))
        return existed

    async def _send(self, request: Request) -> bytes:
        try:
            return await self._transport.send(request)
        except NoSuchPath as error:
            raise await explain_404(error, request.path, self._get) from None

    async def _get(self, path: str) -> bytes:
        return await self._transport.send(Request(method="GET", path=path, lane=self._lane, timeout=self._timeout))

    async def _page(self, scope: Scope[R], progress: Callable[[int], None], **parameters: str | int) -> Page:
        request = Request(
            method="GET",
            path=scope.path(**parameters),
            accept=_AS_METADATA.format("List") if scope.metadata_only else JSON,
            lane=self._lane,
            timeout=self._timeout,
            progress=progress,
        )
        return decode_envelope(await self._send(request), Page)

    @asynccontextmanager
    async def _stream(
        self, scope: Scope[R], path: str, seconds: float, on_data: Callable[[], None]
    ) -> AsyncIterator[AsyncIterator[WatchEvent]]:
        accept = _AS_METADATA.format("") if scope.metadata_only else JSON
        request = Request(method="GET", path=path, accept=accept, lane="watch", timeout=seconds)
        try:
            async with self._transport.open(request) as response:
                yield _events(response, on_data)
        except NoSuchPath as error:
            raise await explain_404(error, path, self._get) from None

    async def _patch(self, obj: R, subresource: str, body: Any, content_type: str, query: str = "") -> R:
        path = object_path(obj.api, obj.key, subresource) + query
        return self._wrote(obj, await self.request("PATCH", path, body, content_type=content_type))

    def _wrote(self, sent: R, reply: bytes) -> R:
        stored = _readable(type(sent), reply)
        self._sharing.share(stored.metadata)  # One reconcile can hold thousands of replies.
        if self._on_write and stored.metadata.resource_version:  # A review is answered, not stored.
            self._on_write(Write(stored))
        return stored


def _typed(obj: Resource) -> bytes:
    """The object's JSON with its kind in front. Fields kept as Raw pass through byte for byte."""
    return msgspec.json.encode({"apiVersion": obj.api.api_version, "kind": obj.api.kind, **to_wire(obj)})


def _readable(resource: type[R], data: bytes) -> R:
    obj = decode_object(data, resource)
    if isinstance(obj, SetAside):
        raise Unreadable(resource.api, obj.key, obj.error)
    return obj


async def _events(response: aiohttp.ClientResponse, on_data: Callable[[], None]) -> AsyncIterator[WatchEvent]:
    lines = LineSplitter()
    async for chunk in response.content.iter_any():
        on_data()
        for line in lines.feed(chunk):
            yield decode_envelope(line, WatchEvent)


class PageSize:
    """Chooses each page's `limit` from the size of the last: the API server counts objects, but memory counts bytes."""

    def __init__(self, clock: Clock) -> None:
        self._clock = clock
        self.limit = _FIRST_LIMIT
        self._bytes, self._first_byte_at = 0, 0.0

    def received(self, size: int) -> None:
        """Abandons a page that grows too large by raising TransportError, unless it has only one object."""
        if not self._bytes:
            self._first_byte_at = self._clock.monotonic()
        self._bytes += size
        if self._bytes > MAX_PAGE_BYTES and self.limit > 1:
            raise TransportError(f"a page of {self.limit} objects has over {MAX_PAGE_BYTES >> 20} MiB")

    def completed(self, objects: int) -> None:
        load = max(self._bytes / _TARGET_BYTES, (self._clock.monotonic() - self._first_byte_at) / _TARGET_SECONDS)
        if objects:
            self.limit = max(1, int(min(objects / load, _MAX_LIMIT)))
        self._bytes = 0

    def shrink(self) -> bool:
        """Lowers the limit after a page was too large or broke off. Returns False if a smaller one would not help."""
        if not self._bytes or self.limit == 1:
            return False
        self.limit, self._bytes = max(1, self.limit // _SHRINK), 0
        return True
