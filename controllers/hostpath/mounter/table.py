"""The kernel's table of mounts, as `/proc/PID/mountinfo` gives it."""

from __future__ import annotations

import os
import re
from collections.abc import Sequence
from typing import NamedTuple

_ESCAPE = re.compile(rb"\\([0-3][0-7]{2})")


class Mount(NamedTuple):
    id: str
    parent_id: str
    device: str
    """`major:minor`."""
    root: str
    """The directory of the file system that is mounted."""
    point: str
    type: str
    source: str


def parse_mountinfo(text: bytes) -> list[Mount]:
    """In bytes, because a path may be in any encoding and only space, tab, newline and backslash are escaped."""
    mounts = []
    for line in filter(None, text.split(b"\n")):
        fields = line.split(b" ")
        after_tags = fields.index(b"-", 6) + 1
        mounts.append(Mount(*map(_unescape, fields[:5] + fields[after_tags : after_tags + 2])))
    return mounts


def _unescape(field: bytes) -> str:
    return os.fsdecode(_ESCAPE.sub(lambda match: bytes([int(match[1], 8)]), field))


def visible_at(mounts: Sequence[Mount], point: str) -> Mount | None:
    """The top of the stack at this very path. A mount that is stacked on another has that one as its parent."""
    stack = [mount for mount in mounts if mount.point == point]
    covered = {mount.parent_id for mount in stack if mount.parent_id != mount.id}
    return next((mount for mount in reversed(stack) if mount.id not in covered), None)
