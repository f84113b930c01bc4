"""Decides what to do next, from the kernel's mount table and blkid's output. Nothing here touches the system."""

from __future__ import annotations

import os
import re
from collections.abc import Callable, Sequence
from typing import NamedTuple

_NOTHING_FOUND = 2
_ESCAPE = re.compile(r"\\([01][0-7]{2})")


class Mount(NamedTuple):
    """One line of `/proc/PID/mountinfo`."""

    id: str
    parent_id: str
    device: str
    """The device number, as `major:minor`."""
    root: str
    """The directory of the file system that is mounted."""
    point: str
    type: str
    source: str


class CannotMount(Exception):
    """Going on would be unsafe, or a command has failed. The message is for the Pod's log."""


class CommandResult(NamedTuple):
    """The exit status and the output of a command."""

    status: int
    output: str = ""
    errors: str = ""

    def __str__(self) -> str:
        return f"exit status {self.status}: {self.errors.strip() or self.output.strip() or 'no output'}"


def same_volume(one: Mount, other: Mount) -> bool:
    """Compares by number, since a device has several names. NFS gives all of a server's volumes one number and root."""
    by_number = (one.device, one.root) == (other.device, other.root)
    return by_number and (not one.type.startswith("nfs") or one.source == other.source)


def is_mounted(mounts: Sequence[Mount], target: str, is_ours: Callable[[Mount], bool]) -> bool:
    """Whether our mount is the top one. Raises CannotMount if it is hidden, as mounting again could go on for ever."""
    top = visible_at(mounts, target)
    if top is None:
        return False
    if not is_ours(top) and any(mount.point == target and is_ours(mount) for mount in mounts):
        raise CannotMount(f"{top.source} is mounted on top of the pool at {target}")
    return is_ours(top)


def check_nothing_is_covered(mounts: Sequence[Mount], target: str, entries: Sequence[str]) -> None:
    """Raises CannotMount if a mount at `target`, which holds `entries`, would hide something."""
    if other := visible_at(mounts, target):
        raise CannotMount(f"{other.source} is mounted at {target} and would be hidden; unmount it, or use another path")
    if entries:
        raise CannotMount(
            f"{target} holds files that the pool would hide ({len(entries)}, such as {min(entries)!r});"
            " move them away, or use another path"
        )


def bind_source(mounts: Sequence[Mount], volume: Mount, pods_directory: str) -> str:
    """Where on the host the kubelet has mounted `volume` for a Pod. Mounts of directories within it do not count."""
    for mount in mounts:
        in_a_pod = mount.point.startswith(f"{pods_directory}/")
        if in_a_pod and same_volume(mount, volume) and visible_at(mounts, mount.point) == mount:
            return mount.point
    raise CannotMount(
        f"the host has no mount of {volume.source} ({volume.device}, root {volume.root}) under {pods_directory};"
        " if the kubelet keeps its Pods elsewhere, set KUBELET_ROOT_DIR"
    )


def needs_format(device: str, blkid: CommandResult) -> bool:
    """True only if blkid found nothing, and False if it found a file system. Otherwise raises CannotMount."""
    # blkid exits with the same status when it cannot open the device, so any output counts against formatting.
    if blkid == CommandResult(_NOTHING_FOUND):
        return True
    if blkid.status != 0:
        raise CannotMount(f"cannot tell what is on {device}, so it is left alone; blkid gave {blkid}")
    if not any(line.startswith("TYPE=") for line in blkid.output.splitlines()):
        raise CannotMount(f"{device} has no file system but is not blank, so it is left alone; blkid gave {blkid}")
    return False


def parse_mountinfo(data: bytes) -> list[Mount]:
    """Parses the mount table. A path may be in any encoding, and may hold white space that the kernel does not escape.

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
    """The topmost mount at exactly this path. A mount that is stacked on another has that one as its parent."""
    stack = [mount for mount in mounts if mount.point == point]
    covered = {mount.parent_id for mount in stack if mount.parent_id != mount.id}
    return next((mount for mount in reversed(stack) if mount.id not in covered), None)
