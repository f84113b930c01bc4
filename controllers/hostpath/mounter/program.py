"""The mounter's loops: once a second each observes the mount table, decides, and acts."""

from __future__ import annotations

import posixpath
import shlex
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass

from controllers.hostpath.mounter.decide import (
    CannotMount,
    Mount,
    bind_source,
    check_nothing_is_covered,
    is_mounted,
    needs_format,
    same_volume,
    visible_at,
)
from controllers.hostpath.mounter.system import System

_CLEAR_SECONDS = 3
_RECORD = ".mounted-claim"
"""This file beside the target names the claim that has been mounted there, even if no manager saw that happen."""
_BLKID = ("blkid", "-p", "-o", "export", "-s", "TYPE", "-s", "PTTYPE")  # It probes the device, and uses no cache.


def _record_beside(target: str) -> str:
    return posixpath.join(posixpath.dirname(target), _RECORD)


def wait_for_mounts(
    system: System, paths: Sequence[str], unrecorded: Sequence[str], log: Callable[[str], None]
) -> None:
    """Returns once this container has a mount at each path of both kinds. Raises CannotMount if it is stopped first.

    A mount at one of `paths` needs a mounter's record too, or it may be one that the mounter refuses to hide.
    """

    def is_ready(path: str) -> bool:
        return bool(visible_at(system.own_mounts(), path) and (path in unrecorded or system.read(_record_beside(path))))

    announced: list[str] = []
    while missing := [path for path in (*paths, *unrecorded) if not is_ready(path)]:
        if missing != announced:
            log(f"waiting for a pool to be mounted at {', '.join(missing)}")
        announced = missing
        if not system.pause():
            raise CannotMount(f"stopped before a pool was mounted at {missing[0]}")


@dataclass(frozen=True, kw_only=True)
class Mounter:
    """Mounts `source`, in the container, at `target`, on the host. Its methods raise CannotMount or OSError."""

    system: System
    source: str
    target: str
    kubelet_root: str
    log: Callable[[str], None]
    claim: str = ""
    """The claim's UID. Without it nothing is recorded, and no mount counts as the first."""
    mounted_before: bool = False
    """The pool was mounted here by a mounter that kept no record."""
    may_format: bool = False

    def keep_mounted(self) -> None:
        """Runs until it is stopped. It leaves the mount in place, so that replacing the Pod disturbs no volume."""
        self._mount()
        with suppress(OSError):  # A full root disk must not take down a pool that is mounted.
            self._record()
        while self.system.pause():
            self._mount()

    def mounted(self) -> bool:
        """Whether the pool is mounted at the target. It changes nothing."""
        target = self._target()
        if device := self.system.own_device(self.source):
            return self._has_device(target, device)
        volume = visible_at(self.system.own_mounts(), self.source)
        return volume is not None and self._has_volume(target, volume)

    def unmount(self) -> None:
        """Returns once the target has stayed clear for a while, because a dying mounter may mount it again."""
        if self._is_first():
            self.log(f"the pool was never mounted at {self.target}, so whatever is there stays")
            return
        clear_for = 0
        while True:
            target = self._target()
            if visible_at(self.system.mounts(), target):
                clear_for, answer = 0, self.system.run("umount", target)
                self.log(f"umount of {target} gave {answer}" if answer.status else f"unmounted {target}")
            elif clear_for == _CLEAR_SECONDS:
                return
            else:
                clear_for += 1
            if not self.system.pause():
                raise CannotMount(f"stopped before {target} was known to be unmounted")

    def _mount(self) -> None:
        target = self._target()
        if device := self.system.own_device(self.source):
            if not self._has_device(target, device):
                self._mount_device(device, target)
        elif (volume := visible_at(self.system.own_mounts(), self.source)) is None:
            self.log(f"waiting for a volume to be mounted at {self.source}")
        elif not self._has_volume(target, volume):
            on_host = bind_source(self.system.mounts(), volume, self.system.resolve(f"{self.kubelet_root}/pods"))
            self._check_target(target)
            self._attach(target, "-o", "bind", on_host)

    def _mount_device(self, device: str, target: str) -> None:
        path = f"/dev/{self.system.kernel_name(device)}"
        if self.system.device(path) != device:
            raise CannotMount(f"{path} on the host is not the device {device} that the claim gave")
        self._check_target(target)
        found = self.system.run(*_BLKID, path)
        if found.status == 0 and not found.output.replace(f"DEVNAME={path}", "").strip():
            # A blank partition still has an entry in its disk's table. Old versions of blkid lack this flag.
            found = self.system.run(*_BLKID, "--no-part-details", path)
        if needs_format(path, found):
            if not (self.may_format and self._is_first()):
                raise CannotMount(
                    f"{path} shows no file system, but its claim may have held data, so it is left alone;"
                    " repair it, or run mkfs.xfs on it yourself"
                )
            self.system.read_ends(path)  # blkid can be silent about a device that it could not read.
            self._must("mkfs.xfs", path)  # It is not forced, so it makes its own check too.
        self._attach(target, path)

    def _is_first(self) -> bool:
        """Whether this claim has never been mounted at the target."""
        return bool(self.claim) and not self.mounted_before and self.system.read(self._record_path()) != self.claim

    def _record(self) -> None:
        if self.claim and self.system.read(self._record_path()) != self.claim and self.mounted():
            self.system.write(self._record_path(), self.claim)

    def _record_path(self) -> str:
        return _record_beside(self._target())

    def _check_target(self, target: str) -> None:
        if self._is_first():
            check_nothing_is_covered(self.system.mounts(), target, self.system.entries(target))

    def _attach(self, target: str, *source: str) -> None:
        self.system.make_directory(target)
        if self._is_first():  # The record comes first, so that no crash leaves a mount without one.
            self.system.write(self._record_path(), self.claim)
        self._must("mount", *source, target)
        if not self.mounted():
            raise CannotMount(f"mount succeeded, but the host does not show the pool at {target}")

    def _has_volume(self, target: str, volume: Mount) -> bool:
        return is_mounted(self.system.mounts(), target, lambda mount: same_volume(mount, volume))

    def _has_device(self, target: str, device: str) -> bool:
        def is_ours(mount: Mount) -> bool:  # Btrfs shows a made-up number, so its source device is compared.
            return device == (self.system.device(mount.source) if mount.type == "btrfs" else mount.device)

        return is_mounted(self.system.mounts(), target, is_ours)

    def _target(self) -> str:
        if (target := self.system.resolve(self.target)) == "/":
            raise CannotMount(f"{self.target} is the host's root")
        return target

    def _must(self, *command: str) -> None:
        self.log(shlex.join(command))
        if (answer := self.system.run(*command)).status:
            raise CannotMount(f"{command[0]} gave {answer}")
