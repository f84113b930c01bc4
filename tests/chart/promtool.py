"""Runs the real promtool. conda-forge's Prometheus comes without it, so it is unpacked from apt's package."""

import shutil
import subprocess
import tempfile
from pathlib import Path

import pytest

# Newer releases have it in a package of its own.
_PACKAGES = "?or(?exact-name(prometheus),?exact-name(promtool))"
# With folders of its own and without the machine's hooks, apt needs no root and changes nothing.
_APT_CONFIG = """
#clear APT::Update;
Dir::State::Lists "{folder}";
Dir::Cache "{folder}";
"""


def find_promtool(cache):
    """The one on the PATH, or else one that is unpacked into the folder `cache` on first use."""
    if found := shutil.which("promtool"):
        return Path(found)
    if not shutil.which("apt-get"):
        pytest.skip("promtool is not on the PATH, and there is no apt-get to download it with")
    if not (program := cache / "promtool").exists():
        with tempfile.TemporaryDirectory(dir=cache) as folder:
            _unpack(Path(folder)).rename(program)
    return program


def _unpack(folder):
    (config := folder / "apt.conf").write_text(_APT_CONFIG.format(folder=folder / "state"))
    (folder / "state/partial").mkdir(parents=True)
    for action in (["update"], ["download", _PACKAGES]):
        subprocess.run(["apt-get", f"--config-file={config}", *action], cwd=folder, check=True)
    for package in folder.glob("*.deb"):
        subprocess.run(["dpkg-deb", "--extract", package, folder], check=True)
    return folder / "usr/bin/promtool"
