"""The subcommands of `watchbill hostpath`. They run on every node, so they import neither `api` nor a client."""

import os
import signal
from functools import partial
from pathlib import Path

import click

from controllers.hostpath.mounter.decide import CannotMount
from controllers.hostpath.mounter.program import Mounter, wait_for_mounts
from controllers.hostpath.mounter.system import STOP_SIGNALS, Linux
from controllers.hostpath.names import KUBELET_ROOT


@click.group()
def hostpath() -> None:
    """The node-side programs of the HostPathProvisioner."""


@hostpath.command(context_settings={"show_default": True})
@click.option("--storagePoolPath", "source", default="/source", help="The volume or the device, in the container.")
@click.option("--mountPath", "target", default="", help="Where it belongs on the host.  [required]")
@click.option("--hostPath", "host", default="/", help="Where the container has the host's root.")
@click.option(
    "--kubeletRootDir",
    "kubelet_root",
    default=KUBELET_ROOT,
    envvar="KUBELET_ROOT_DIR",
    help="The kubelet's --root-dir.",
)
@click.option("--unmount", is_flag=True, help="Unmount, and exit once the path has stayed clear for 3 s.")
@click.option("--check", is_flag=True, help="Change nothing, and exit with 0 only if the pool is mounted.")
@click.option("--claim", default="", help="The claim's UID. Its first mount is refused if that would hide anything.")
@click.option("--mountedBefore", "mounted_before", is_flag=True, help="No mount of the claim counts as its first.")
@click.option("--format", "may_format", is_flag=True, help="Format a blank device with XFS, before the first mount.")
def mount(
    *,
    source: str,
    target: str,
    host: str,
    kubelet_root: str,
    unmount: bool,
    check: bool,
    claim: str,
    mounted_before: bool,
    may_format: bool,
) -> None:
    """Keep a storage pool's volume mounted on the host.

    The controller runs this in privileged Pods.
    """
    if unmount and check:
        raise click.UsageError("--unmount and --check exclude each other")
    if may_format and not claim:
        raise click.UsageError("--format needs --claim")
    if not unmount and not os.access(source, os.F_OK):
        raise click.ClickException(
            f"{source} does not exist or cannot be reached; it must be the pool's volume or device"
        )
    if not target.startswith("/"):
        raise click.UsageError("--mountPath must be an absolute path")
    # A blocked signal is handled only in the next pause, so it cannot cut a format short.
    signal.pthread_sigmask(signal.SIG_BLOCK, STOP_SIGNALS)
    mounter = Mounter(
        system=Linux(host),
        source=os.path.realpath(source),
        target=target,
        kubelet_root=kubelet_root,
        log=partial(click.echo, err=True),
        claim=claim,
        mounted_before=mounted_before,
        may_format=may_format,
    )
    try:
        if unmount:
            mounter.unmount()
        elif not check:
            mounter.keep_mounted()
        elif not mounter.mounted():
            raise CannotMount(f"the pool is not mounted at {target}")
    except (CannotMount, OSError) as error:
        raise click.ClickException(str(error)) from None


@hostpath.command()
@click.option("--mountPath", "awaited", multiple=True, help="Wait until a mounter has mounted a pool here.")
@click.option("--anyMount", "unrecorded", multiple=True, help="Wait until anything is mounted here.")
@click.option("--directory", "others", multiple=True, help="Only make this directory, as the other flags do too.")
def wait(awaited: tuple[str, ...], unrecorded: tuple[str, ...], others: tuple[str, ...]) -> None:
    """Exit once storage pools are mounted. The driver's Pods run this first."""
    signal.pthread_sigmask(signal.SIG_BLOCK, STOP_SIGNALS)
    try:
        # The driver exits if a pool's directory is missing, because it cannot make one under a read-only mount.
        for path in (*awaited, *unrecorded, *others):
            Path(path).mkdir(mode=0o750, exist_ok=True)
        wait_for_mounts(Linux("/"), awaited, unrecorded, partial(click.echo, err=True))
    except (CannotMount, OSError) as error:
        raise click.ClickException(str(error)) from None
