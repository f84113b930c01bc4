"""Where the sandbox's programs come from: $KUBEBUILDER_ASSETS, or conda-forge by way of the user's cache."""

from __future__ import annotations

import asyncio
import fcntl
import hashlib
import os
import sys
from collections.abc import Sequence
from pathlib import Path

from informers.client.errors import ConfigError

_CONTROL_PLANE = ("kubernetes-server=1.34", "kubernetes-client=1.34", "etcd")


def control_plane(*extras: str) -> Path:
    """The folder with etcd, the Kubernetes servers and kubectl, and with the programs of any further packages."""
    given = os.environ.get("KUBEBUILDER_ASSETS")
    return Path(given).absolute() if given and not extras else from_conda_forge([*_CONTROL_PLANE, *extras])


def user_cache() -> Path:
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "watchbill")


def from_conda_forge(packages: Sequence[str]) -> Path:
    """The `bin` folder of these packages, which are installed on first use. Raises ConfigError."""
    cache = user_cache()
    prefix = cache / hashlib.sha256(" ".join(packages).encode()).hexdigest()[:12]
    if not (complete := prefix / "complete").exists():
        cache.mkdir(parents=True, exist_ok=True)
        with (cache / "lock").open("w") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            if not complete.exists():
                asyncio.run(_install(packages, prefix, cache))
                complete.touch()
    return prefix / "bin"


async def _install(packages: Sequence[str], prefix: Path, cache: Path) -> None:
    try:
        import rattler
    except ImportError:
        raise ConfigError(
            "the sandbox needs Kubernetes and etcd: install Watchbill with its extra `sandbox`, which downloads "
            "them, or set KUBEBUILDER_ASSETS to a folder that has them"
        ) from None
    print(f"Installing {', '.join(packages)} from conda-forge into {prefix}", file=sys.stderr, flush=True)
    try:
        gateway = rattler.Gateway(cache_dir=cache / "repodata", show_progress=True)
        platform = rattler.VirtualPackage.detect()
        records = await rattler.solve(["conda-forge"], packages, gateway=gateway, virtual_packages=platform)
        await rattler.install(records, prefix, cache_dir=cache / "packages", show_progress=True)
    except Exception as error:  # The library's errors have no common base.
        raise ConfigError(f"cannot install {', '.join(packages)}: {error}") from None
