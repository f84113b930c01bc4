"""The limit on how deeply an object may be nested.

The API server stores JSON that is 10,000 levels deep. Decoders and diffs recurse, and the depth at which they fail
differs between Python versions, so the depth is measured here without recursion.
"""

from __future__ import annotations

import re

MAX_DEPTH = 200
"""A CRD inside a ManifestWork, which is about the deepest object that people write, has well under 100 levels."""

_ENVELOPE_DEPTH = 2  # In a list, an object lies within the list and its `items`.
_SQUARE = bytes.maketrans(b"{}", b"[]")
_NOT_STRUCTURE = bytes(set(range(256)) - set(b'"[]{}'))
_TOKEN = re.compile(rb'"(?:[^"\\]++|\\.)*+"?|(?P<open>[\[{])|(?P<close>[\]}])', re.DOTALL)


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
