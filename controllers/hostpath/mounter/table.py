"""The kernel's table of mounts, as `/proc/PID/mountinfo` gives it."""

from __future__ import annotations

import os
import re
from collections.abc import Sequence
from typing import NamedTuple

_ESCAPE = re.compile(r"\\([01][0-7]{2})")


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


def parse_mountinfo(data: bytes) -> list[Mount]:
    """A path may be in any encoding, and may hold any white space but the three kinds that the kernel escapes.

    Raises OSError for a line that is not a mount. Skipping it could hide the one that matters.
    """
    mounts = []
    for line in filter(None, os.fsdecode(data).split("\n")):
        fields = line.split(" ")
        if "-" not in fields[6:-2]:
            raise OSError(f"the mount table has a line that cannot be read: {line!r}")
        after_tags = fields.index("-", 6) + 1
        used = fields[:5] + fields[after_tags : after_tags + 2]
        mounts.append(Mount(*(map(_unescape, used) if "\\" in line else used)))
    return mounts


def _unescape(field: str) -> str:
    return _ESCAPE.sub(lambda match: chr(int(match[1], 8)), field)


def visible_at(mounts: Sequence[Mount], point: str) -> Mount | None:
    """The top of the stack at this very path. A mount that is stacked on another has that one as its parent."""
    stack = [mount for mount in mounts if mount.point == point]
    covered = {mount.parent_id for mount in stack if mount.parent_id != mount.id}
    return next((mount for mount in reversed(stack) if mount.id not in covered), None)
