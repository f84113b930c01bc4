"""Decoding lists and watch streams, one object at a time so that a bad one affects no other."""

from __future__ import annotations

import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache
from typing import cast

import msgspec
from msgspec.structs import force_setattr

from api.machinery.model import Key, M, Model, ObjectMeta, R, Resource
from informers.client.errors import ApiError

MAX_LINE = 64 << 20
"""etcd takes objects of 1.5 MiB by default, and JSON can make one six times longer."""
MAX_DEPTH = 200
"""A CRD inside a ManifestWork, which is about the deepest object that people write, has well under 100 levels."""

_ENVELOPE_DEPTH = 2  # In a list, an object lies within the list and its `items`.
_SQUARE = bytes.maketrans(b"{}", b"[]")
_NOT_STRUCTURE = bytes(set(range(256)) - set(b'"[]{}'))
_TOKEN = re.compile(rb'"(?:[^"\\]++|\\.)*+"?|(?P<open>[\[{])|(?P<close>[\]}])', re.DOTALL)


@dataclass(frozen=True)
class SetAside:
    """An undecodable object: its metadata, and why the rest does not fit its type. client-go would fail the list."""

    metadata: ObjectMeta
    error: str

    @property
    def key(self) -> Key:
        return self.metadata.key


class ListMeta(Model):
    resource_version: str = ""
    next_page: str = msgspec.field(default="", name="continue")


class Page(Model):
    metadata: ListMeta
    items: list[msgspec.Raw] | None = None


class WatchEvent(Model):
    type: str
    object: msgspec.Raw


_decoder = cache(msgspec.json.Decoder)


def decode_envelope(data: bytes, shape: type[M]) -> M:
    """Decodes a page, an event or metadata. A failure raises ApiError, since the reply itself is then broken."""
    try:
        try:
            return cast(M, _decoder(shape).decode(data))
        except RecursionError:
            return cast(M, _decoder(shape).decode(truncated(data)))
    except (msgspec.DecodeError, UnicodeDecodeError, RecursionError) as error:
        raise ApiError(f"the reply is not what an API server sends: {error}") from None


def decode_object(data: bytes, resource: type[R]) -> R | SetAside:
    if too_deep(data):
        return SetAside(decode_envelope(data, Resource).metadata, f"it is nested more than {MAX_DEPTH} levels deep")
    try:
        return cast(R, _decoder(resource).decode(data))
    except (msgspec.DecodeError, UnicodeDecodeError, RecursionError) as error:
        return SetAside(decode_envelope(data, Resource).metadata, str(error))


class MetadataSharing:
    """Saves memory by reusing the previous object's labels, finalizers and the like where they are equal."""

    def __init__(self) -> None:
        self._previous = ObjectMeta()

    def share(self, metadata: ObjectMeta) -> None:
        for name in ("labels", "annotations", "finalizers", "owner_references"):
            if getattr(metadata, name) == (previous := getattr(self._previous, name)):
                force_setattr(metadata, name, previous)
        self._previous = metadata


class LineSplitter:
    """Cuts a stream into lines in linear time. aiohttp's own gives up on lines that legal objects produce."""

    def __init__(self, limit: int = MAX_LINE) -> None:
        self._limit = limit
        self._partial = bytearray()

    def feed(self, chunk: bytes) -> Iterator[bytes]:
        """Yields the lines that `chunk` completes, except blank ones. Raises ApiError past the limit."""
        *lines, rest = chunk.split(b"\n")
        if lines and self._partial:
            lines[0] = bytes(self._partial) + lines[0]
            self._partial.clear()
        self._partial += rest
        yield from (line for line in lines if line and not line.isspace())
        if len(self._partial) > self._limit:
            raise ApiError(f"a watch event is longer than {self._limit >> 20} MiB")


def too_deep(data: bytes) -> bool:
    """Whether this valid JSON has more than MAX_DEPTH levels. It runs on every object, so no loop visits each byte."""
    if data.count(b"{") + data.count(b"[") <= MAX_DEPTH:
        return False
    if b"\\" in data:
        data = data.replace(b"\\\\", b"").replace(b'\\"', b"")
    structure = data.translate(_SQUARE, _NOT_STRUCTURE).replace(b'""', b"")
    brackets = b"".join(structure.split(b'"')[::2])
    for _ in range(MAX_DEPTH):
        brackets = brackets.replace(b"[]", b"")  # This removes the innermost level.
        if not brackets:
            break
    return bool(brackets)


def truncated(data: bytes) -> bytes:
    """The JSON with its deepest values replaced by null. An object in it that was `too_deep` still is."""
    cut_at = MAX_DEPTH + _ENVELOPE_DEPTH + 2
    pieces, depth, resume = [], 0, 0
    for token in _TOKEN.finditer(data):
        if token.lastgroup == "open":
            depth += 1
            if depth == cut_at:
                pieces += [data[resume : token.start()], b"null"]
                resume = len(data)
        elif token.lastgroup == "close":
            if depth == cut_at:
                resume = token.end()
            depth -= 1
    return b"".join([*pieces, data[resume:]])
