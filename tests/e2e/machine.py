"""One QEMU guest, under software emulation. The host reaches it only through its serial ports."""

import base64
import io
import itertools
import json
import socket
import subprocess
import tarfile
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import NamedTuple

from manager.sandbox import wait_for

_GUEST_FILES = Path(__file__).parent / "guest"
_BOOT_SECONDS = 300
_ONE_RESET = timedelta(seconds=5)  # The firmware follows a reset with some of its own. No guest boots as fast.


class CommandFailed(AssertionError):
    """For `wait_for` this is "not yet"."""


class Reset(NamedTuple):
    at: datetime
    by_watchdog: bool
    """QEMU's own device did it, and not the guest's kernel."""


class Machine:
    """`boot` is a folder from `build`, whose disk stays as it is. `files` are added to those of `guest/`.

    `spawn` starts a process that cannot outlive us. `disks` are raw files, which the guest has as `devices`.
    """

    def __init__(self, folder, spawn, *, boot, files, disks=(), options=()):
        self.folder, self.disk = folder, folder / "disk.qcow2"
        self.devices = [f"/dev/vd{letter}" for letter, _ in zip("cdefgh", disks, strict=False)]
        self._spawn, self._boot, self._disks, self._options = spawn, boot, disks, options
        self._tags = itertools.count()
        self._process = None
        folder.mkdir()
        create = ("create", "-q", "-f", "qcow2", "-F", "qcow2", "-b", boot / "disk.qcow2", self.disk)
        subprocess.run(["qemu-img", *create], check=True)
        with tarfile.open(folder / "setup.tar", "w") as archive:
            for name, text in ({path.name: path.read_text() for path in _GUEST_FILES.iterdir()} | files).items():
                member = tarfile.TarInfo(name)
                member.size = len(text.encode())
                archive.addfile(member, io.BytesIO(text.encode()))

    def power_on(self, *options, kernel=""):
        """Returns when it takes commands. `options` are QEMU's, and `kernel` the kernel's."""
        drives = [(self.disk, "qcow2"), *((path, "raw") for path in (self.folder / "setup.tar", *self._disks))]
        argv = [
            "qemu-system-x86_64",
            *("-accel", "tcg", "-cpu", "Nehalem", "-m", "2G", "-nodefaults", "-display", "none"),
            *("-kernel", self._boot / "kernel", "-initrd", self._boot / "initrd"),
            "-append",
            f"root=/dev/vda init=/init console=ttyS0 loglevel=5 net.ifnames=0 mitigations=off {kernel}",
            *("-device", "virtio-rng-pci"),
            *("-chardev", f"file,id=console,path={self.folder / 'console'},append=on", "-serial", "chardev:console"),
            *("-serial", f"unix:{self.folder / 'shell'},server=on,wait=off"),
            *("-qmp", f"unix:{self.folder / 'monitor'},server=on,wait=off"),
            *(
                word
                for path, kind in drives
                for word in ("-drive", f"file={path},format={kind},if=virtio,cache=unsafe")
            ),
            *self._options,
            *options,
        ]
        self._process = self._spawn(self.folder.name, [str(word) for word in argv])
        self.wait_for_shell()
        self._events, self._monitor = [], self._connect("monitor", 60).makefile("rw")
        self._monitor.readline()
        self.monitor("qmp_capabilities")

    def power_off(self):
        """As by pulling the plug."""
        self._monitor.close()
        self._process.stop()

    def monitor(self, command, **arguments):
        """A command of QEMU's machine protocol."""
        print(json.dumps({"execute": command, "arguments": arguments}), file=self._monitor, flush=True)
        while "event" in (message := json.loads(self._monitor.readline())):
            self._events.append(message)
        assert "error" not in message, message

    def resets(self):
        """Since the power came on, as QEMU saw them."""
        self.monitor("query-status")
        events = [event for event in self._events if event["event"] in ("RESET", "WATCHDOG")]
        return [
            Reset(_time_of(event), by_watchdog=event["event"] == "WATCHDOG")
            for before, event in itertools.pairwise([None, *events])
            if not before or _time_of(event) - _time_of(before) > _ONE_RESET
        ]

    def console(self):
        return (self.folder / "console").read_text(errors="replace")

    def wait_for_shell(self):
        def answers():
            if not self._process.running:
                raise RuntimeError(f"QEMU has exited:\n{self._process.output()}")
            try:
                return self.run("echo up", timeout=3)
            except OSError:
                return False

        wait_for(answers, f"{self.folder.name} to boot", timeout=_BOOT_SECONDS, interval=0.5)

    def run(self, script, *, timeout=120):
        """The output of a shell script, as root. Raises CommandFailed, or TimeoutError if the guest is down."""
        tag = f"#{next(self._tags)}"
        with self._connect("shell", timeout) as line:
            # The line break ends whatever a reset has left of an earlier command.
            line.sendall(b"\n%s %s\n" % (tag.encode(), base64.b64encode(script.encode())))
            reply = next(words for text in line.makefile(errors="replace") if (words := text.split(" "))[0] == tag)
        output = base64.b64decode(reply[2]).decode(errors="replace").strip()
        if reply[1] != "0":
            raise CommandFailed(f"`{script}` ended with status {reply[1]}: {output}")
        return output

    def _connect(self, name, timeout):
        connection = socket.socket(socket.AF_UNIX)
        connection.settimeout(timeout)
        try:
            connection.connect(str(self.folder / name))
        except OSError:
            connection.close()
            raise
        return connection


def _time_of(event):
    return datetime.fromtimestamp(event["timestamp"]["seconds"] + event["timestamp"]["microseconds"] / 1e6, UTC)
