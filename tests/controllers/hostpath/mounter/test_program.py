"""The mounter on a pretended machine. Nothing here mounts or formats."""

import posixpath
import subprocess
import sys

import pytest
from hypothesis import given
from hypothesis import strategies as st

from controllers.hostpath.mounter.decide import CannotMount, CommandResult, parse_mountinfo, visible_at
from controllers.hostpath.mounter.program import Mounter, wait_for_mounts

TARGET = "/mnt/pool/csi"
POD = "/var/lib/kubelet/pods/1f0e/volumes/kubernetes.io~csi/pvc-1/mount"
OTHER_POD = "/var/lib/kubelet/pods/0a0a/volumes/kubernetes.io~csi/pvc-2/mount"
GLOBAL = "/var/lib/kubelet/plugins/kubernetes.io/csi/example/9c1d/globalmount"
XFS, BLANK = CommandResult(0, "DEVNAME=/dev/sdb\nTYPE=xfs\n"), CommandResult(2)

# Device, root, type and source.
EXT4_VOLUME = ("8:16", "/", "ext4", "/dev/sdb")
VOLUMES = {
    "ext4": EXT4_VOLUME,
    "xfs": ("253:3", "/", "xfs", "/dev/mapper/data-pool"),
    "nfs": ("0:61", "/", "nfs4", "127.0.0.9:/export/pvc-1"),
    "cephfs": ("0:212", "/", "ceph", "127.0.0.9:6789,127.0.0.10:6789:/volumes/csi/vol-1/7b"),
    "subdirectory": ("8:1", "/srv/local/disk 1", "ext4", "/dev/sda1"),
}


def escape(path):
    return "".join(f"\\{ord(char):03o}" if char in " \t\n\\" else char for char in path)


class Table:
    """Keeps the kernel's text, so that every test goes through the parser."""

    def __init__(self):
        self.lines, self.last_id = ["21 1 8:1 / / rw,relatime shared:1 - ext4 /dev/sda1 rw"], 21

    def parsed(self):
        return parse_mountinfo("\n".join([*self.lines, ""]).encode())

    def add(self, point, device, root, type, source):
        below = [mount.id for mount in self.parsed() if mount.point == point]
        self.last_id += 1
        self.lines.append(
            f"{self.last_id} {below[-1] if below else 21} {device} {escape(root)} {escape(point)} rw"
            f" shared:7 master:2 - {type} {escape(source)} rw"
        )

    def at(self, point):
        return [(mount.device, mount.root, mount.type, mount.source) for mount in self.parsed() if mount.point == point]


class Machine:
    def __init__(self, *, block=None, blkid=(), seconds=5):
        self.host, self.container = Table(), Table()
        self.block, self.blkid, self.seconds = block, list(blkid), seconds
        self.devices, self.links, self.failing = {"/dev/sdb": "8:16"}, {}, {}
        self.commands, self.directories, self.log = [], set(), []
        self.files = {}
        self.elapsed, self.each_second, self.readable = 0, lambda: None, True

    def mounter(self, target=TARGET, kubelet_root="/var/lib/kubelet", **past):
        past = {"claim": "c1", "may_format": True} | past
        log = self.log.append
        return Mounter(system=self, source="/source", target=target, kubelet_root=kubelet_root, log=log, **past)

    def reboot(self):
        self.host.lines = [line for line in self.host.lines if f" {TARGET} " not in line]
        self.elapsed, self.commands = 0, []

    def programs(self):
        return [command[0] for command in self.commands]

    def own_mounts(self):
        return self.container.parsed()

    def own_device(self, path):
        return self.block

    def kernel_name(self, device):
        return "sdb"

    def mounts(self):
        return self.host.parsed()

    def device(self, path):
        return self.devices.get(path)

    def resolve(self, path):
        for link, real in self.links.items():
            path = real + path.removeprefix(link) if path.startswith(link) else path
        return posixpath.normpath(path)

    def make_directory(self, path):
        self.directories.add(path)

    def entries(self, path):
        return [posixpath.basename(each) for each in self.files if posixpath.dirname(each) == path]

    def read(self, path):
        return self.files.get(path, "")

    def write(self, path, text):
        self.files[path] = text

    def read_ends(self, path):
        if not self.readable:
            raise OSError(5, "Input/output error")

    def run(self, *command):
        self.commands.append(command)
        if command[0] in self.failing:
            return self.failing[command[0]]
        match command:
            case ("blkid", *_):
                return self.blkid.pop(0)
            case ("mount", *_, target) if target not in self.directories:
                return CommandResult(32, errors="mount point does not exist")
            case ("mount", "-o", "bind", source, target):
                self.host.add(target, *self.host.at(source)[-1])
            case ("mount", source, target):
                self.host.add(target, self.devices[source], "/", "xfs", "/dev/mapper/another-name")
            case ("umount", target):
                top = visible_at(self.mounts(), target)
                self.host.lines = [line for line in self.host.lines if not line.startswith(f"{top.id} ")]
        return CommandResult(0)

    def pause(self):
        self.elapsed += 1
        self.each_second()
        return self.elapsed < self.seconds


def with_volume(volume=EXT4_VOLUME, *points):
    machine = Machine()
    machine.container.add("/source", *volume)
    for point in points or (GLOBAL, POD):
        machine.host.add(point, *volume)
    return machine


@given(st.text(st.characters(codec="utf-8", exclude_characters="\0"), max_size=30))
def test_any_path_survives_the_kernels_escapes(name):
    table = Table()
    table.add(f"/{name}", "8:16", f"/{name}", "ext4", name)
    assert table.at(f"/{name}")[-1] == ("8:16", f"/{name}", "ext4", name)


def test_a_line_may_have_no_tags_no_source_and_bytes_that_are_not_utf8():
    (mount,) = parse_mountinfo(b"30 21 0:25 / /mnt/caf\xe9\\134040 rw - tmpfs  rw\n")
    assert (mount.point, mount.type, mount.source) == ("/mnt/caf\udce9\\040", "tmpfs", "")


def test_the_top_of_a_stack_is_found_by_its_parent_and_not_by_its_place():
    mounts = parse_mountinfo(b"31 30 8:32 / /a rw - xfs /dev/sdc rw\n30 21 8:16 / /a rw - xfs /dev/sdb rw\n")
    assert visible_at(mounts, "/a").source == "/dev/sdc"


@pytest.mark.parametrize("volume", VOLUMES.values(), ids=VOLUMES)
def test_a_volume_that_shows_at_several_points_is_bound_once_and_stays_after_a_stop(volume):
    machine = with_volume(volume, GLOBAL, POD, POD.replace("1f0e", "2e2e"))
    assert not machine.mounter().mounted()
    machine.mounter().keep_mounted()
    assert machine.commands == [("mount", "-o", "bind", POD, TARGET)]
    assert machine.host.at(TARGET) == [volume]
    assert machine.mounter().mounted()


@pytest.mark.parametrize(
    ("ours", "theirs"),
    [
        (EXT4_VOLUME, ("8:16", "/pvc-of-a-consumer", "ext4", "/dev/sdb")),
        (VOLUMES["subdirectory"], ("8:1", "/", "ext4", "/dev/sda1")),
        (VOLUMES["nfs"], ("0:61", "/", "nfs4", "127.0.0.9:/export/pvc-2")),
    ],
)
def test_another_pods_volume_on_the_same_device_is_never_taken_for_ours(ours, theirs):
    machine = Machine()
    machine.container.add("/source", *ours)
    machine.host.add(OTHER_POD, *theirs)
    machine.host.add(POD, *ours)
    machine.mounter().keep_mounted()
    assert machine.host.at(TARGET) == [ours]


def test_a_target_with_spaces_behind_a_symbolic_link_is_mounted_once():
    machine = with_volume()
    machine.links["/mnt"] = "/var/mnt"
    machine.mounter("/mnt/my pool//csi/").keep_mounted()
    assert machine.commands == [("mount", "-o", "bind", POD, "/var/mnt/my pool/csi")]


def test_the_kubelets_directory_can_be_another_and_the_error_says_so():
    machine = with_volume(EXT4_VOLUME, POD.replace("/var/lib/kubelet", "/var/lib/k0s/kubelet"))
    with pytest.raises(CannotMount, match="KUBELET_ROOT_DIR"):
        machine.mounter().keep_mounted()
    machine.mounter(kubelet_root="/var/lib/k0s/kubelet").keep_mounted()
    assert machine.host.at(TARGET) == [EXT4_VOLUME]


def test_it_waits_for_its_source_and_mounts_again_if_someone_unmounts():
    machine = Machine(seconds=6)
    machine.host.add(POD, *EXT4_VOLUME)
    script = {2: lambda: machine.container.add("/source", *EXT4_VOLUME), 4: lambda: machine.run("umount", TARGET)}
    machine.each_second = lambda: script.get(machine.elapsed, list)()
    machine.mounter().keep_mounted()
    assert machine.programs() == ["mount", "umount", "mount"]


def test_it_mounts_over_a_stale_volume_but_does_not_fight_one_on_top_of_its_own():
    machine = with_volume()
    machine.host.add(TARGET, *VOLUMES["nfs"])
    machine.mounter(mounted_before=True).keep_mounted()
    assert machine.host.at(TARGET) == [VOLUMES["nfs"], EXT4_VOLUME]
    machine.host.add(TARGET, *VOLUMES["xfs"])
    with pytest.raises(CannotMount, match="on top of the pool"):
        machine.mounter().keep_mounted()
    assert machine.programs() == ["mount"]


@pytest.mark.parametrize(
    ("answer", "message"),
    [
        (CommandResult(32, errors="must be superuser"), "must be superuser"),
        (CommandResult(0), "host does not show the pool"),
    ],
)
def test_a_mount_that_fails_or_does_not_reach_the_host_is_loud(answer, message):
    machine = with_volume()
    machine.failing["mount"] = answer
    with pytest.raises(CannotMount, match=message):
        machine.mounter().keep_mounted()


def test_a_blank_device_is_formatted_unforced_and_mounted_once_under_whatever_name():
    machine = Machine(block="8:16", blkid=[BLANK])
    machine.mounter().keep_mounted()
    assert machine.commands[1:] == [("mkfs.xfs", "/dev/sdb"), ("mount", "/dev/sdb", TARGET)]
    assert machine.mounter().mounted()


@pytest.mark.parametrize("past", [{"may_format": False}, {"mounted_before": True}, {"claim": ""}], ids=str)
def test_a_device_that_may_have_been_mounted_is_never_formatted(past):
    machine = Machine(block="8:16", blkid=[BLANK])
    with pytest.raises(CannotMount, match="may have held data"):
        machine.mounter(**past).keep_mounted()
    assert machine.programs() == ["blkid"]


def test_the_host_remembers_a_mount_that_no_manager_saw():
    machine = Machine(block="8:16", blkid=[BLANK, BLANK, BLANK])
    machine.mounter().keep_mounted()
    machine.reboot()
    with pytest.raises(CannotMount, match="may have held data"):
        machine.mounter().keep_mounted()
    machine.mounter(claim="a new claim").keep_mounted()
    assert machine.programs() == ["blkid", "blkid", "mkfs.xfs", "mount"]


@pytest.mark.parametrize("block", [True, False])
def test_a_first_mount_hides_no_file_but_a_later_one_is_always_made(block):
    machine = Machine(block="8:16", blkid=[XFS, XFS]) if block else with_volume()
    machine.files[f"{TARGET}/pvc-1"] = ""
    with pytest.raises(CannotMount, match=r"would hide.*pvc-1"):
        machine.mounter().keep_mounted()
    assert machine.commands == []

    machine.mounter(mounted_before=True).keep_mounted()
    machine.reboot()
    machine.mounter().keep_mounted()
    assert machine.mounter().mounted()


def test_a_first_mount_hides_no_other_mount_and_the_job_leaves_that_one_alone():
    machine = with_volume()
    machine.host.add(TARGET, *VOLUMES["nfs"])
    with pytest.raises(CannotMount, match="would be hidden"):
        machine.mounter().keep_mounted()
    machine.mounter().unmount()
    assert (machine.commands, machine.host.at(TARGET)) == ([], [VOLUMES["nfs"]])


def test_the_job_unmounts_what_the_mounter_has_recorded():
    machine = with_volume()
    machine.mounter().keep_mounted()
    machine.seconds = 60
    machine.mounter().unmount()
    assert machine.host.at(TARGET) == []


def test_the_driver_waits_until_every_pool_is_mounted_and_says_for_which():
    machine, paths = Machine(seconds=60), {2: "/a/csi", 5: "/b/csi"}
    machine.each_second = lambda: (
        machine.elapsed in paths and machine.container.add(paths[machine.elapsed], *EXT4_VOLUME)
    )
    machine.files["/a/.mounted-claim"] = "c1"
    wait_for_mounts(machine, ["/a/csi"], ["/b/csi"], machine.log.append)
    assert (machine.elapsed, [line.partition(" at ")[2] for line in machine.log]) == (5, ["/a/csi, /b/csi", "/b/csi"])
    with pytest.raises(CannotMount, match="stopped before"):  # That mount has no record, so it is someone else's.
        wait_for_mounts(machine, ["/b/csi"], [], machine.log.append)


def test_a_device_with_a_file_system_is_only_mounted():
    machine = Machine(block="8:16", blkid=[XFS])
    machine.mounter().keep_mounted()
    assert machine.programs() == ["blkid", "mount"]


def test_a_blank_partition_is_formatted_once_blkid_finds_nothing_in_it():
    machine = Machine(block="8:16", blkid=[CommandResult(0), BLANK])
    machine.mounter().keep_mounted()
    assert machine.programs() == ["blkid", "blkid", "mkfs.xfs", "mount"]


@pytest.mark.parametrize(
    "answer",
    [
        CommandResult(2, errors="error: /dev/sdb: Permission denied"),
        CommandResult(4),
        CommandResult(8, errors="ambivalent result"),
        CommandResult(-9),
        CommandResult(0),
        CommandResult(0, "DEVNAME=/dev/sdb\nPTTYPE=gpt\n"),
    ],
    ids=str,
)
def test_a_device_that_is_not_positively_blank_is_left_alone(answer):
    machine = Machine(block="8:16", blkid=[answer, answer])
    with pytest.raises(CannotMount, match="left alone"):
        machine.mounter().keep_mounted()
    assert set(machine.programs()) == {"blkid"}


def test_a_device_that_cannot_be_read_is_not_blank():
    machine = Machine(block="8:16", blkid=[BLANK])
    machine.readable = False
    with pytest.raises(OSError, match="Input/output"):
        machine.mounter().keep_mounted()
    assert machine.programs() == ["blkid"]


def test_a_name_that_means_another_device_on_the_host_is_not_touched():
    machine = Machine(block="8:32", blkid=[BLANK])
    with pytest.raises(CannotMount, match="not the device 8:32"):
        machine.mounter().keep_mounted()
    assert machine.commands == []


def test_btrfs_is_recognised_though_it_shows_another_number():
    machine = Machine(block="8:16")
    machine.host.add(TARGET, "0:44", "/", "btrfs", "/dev/sdb")
    machine.mounter().keep_mounted()
    assert machine.commands == []


@pytest.mark.parametrize("stacked", [0, 1, 3])
def test_unmounting_peels_the_stack_and_ends_after_three_clear_seconds(stacked):
    machine = Machine(seconds=60)
    for _ in range(stacked):
        machine.host.add(TARGET, *EXT4_VOLUME)
    machine.mounter(claim="").unmount()
    assert (machine.host.at(TARGET), machine.elapsed) == ([], stacked + 3)


def test_a_dying_mounters_last_mount_is_undone_too():
    machine = Machine(seconds=60)
    machine.each_second = lambda: machine.elapsed == 3 and machine.host.add(TARGET, *EXT4_VOLUME)
    machine.mounter(claim="").unmount()
    assert (machine.host.at(TARGET), machine.elapsed) == ([], 7)


def test_a_busy_target_is_never_reported_as_unmounted():
    machine = Machine(seconds=20)
    machine.host.add(TARGET, *EXT4_VOLUME)
    machine.failing["umount"] = CommandResult(32, errors="target is busy")
    with pytest.raises(CannotMount, match="stopped before"):
        machine.mounter(claim="").unmount()
    assert "target is busy" in machine.log[-1]


@pytest.mark.parametrize("action", [Mounter.keep_mounted, Mounter.unmount])
def test_the_hosts_root_is_no_target(action):
    machine = with_volume()
    with pytest.raises(CannotMount, match="the host's root"):
        action(machine.mounter("/mnt/.."))
    assert machine.commands == []


REPORT_ON_EXIT = """
import atexit, sys
atexit.register(lambda: print(open("/proc/self/status").read().split("VmHWM:")[1].split()[0], *sys.modules))
from manager.cli import main
main()
"""


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
def test_the_command_is_small_and_names_a_source_that_is_missing(tmp_path):
    missing = str(tmp_path / "missing")
    flags = ["--storagePoolPath", missing, "--mountPath", missing, "--hostPath", missing]
    done = subprocess.run(
        [sys.executable, "-c", REPORT_ON_EXIT, "hostpath", "mount", *flags], capture_output=True, text=True
    )
    kibibytes, *modules = done.stdout.split()
    assert done.returncode == 1
    assert f"{missing} does not exist" in done.stderr
    assert not {"api", "informers", "manager.manager", "aiohttp", "kubernetes_asyncio"} & set(modules)
    assert int(kibibytes) < 40 * 1024
