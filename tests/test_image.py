"""What can be known of the Dockerfile without building it. `make e2e` builds and runs it."""

import re
import subprocess
import sys
import tomllib
from importlib.metadata import files
from pathlib import Path

PROJECT = Path(__file__).parent.parent


def test_the_build_loads_the_native_code_of_every_dependency():
    """Some is imported only when it is needed, so a base without a shared library would pass unnoticed."""
    [check] = re.findall(r'"(import .*)"', (PROJECT / "Dockerfile").read_text())
    script = f"{check}; print(open('/proc/self/maps').read())"
    loaded = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True).stdout
    dependencies = tomllib.loads((PROJECT / "pyproject.toml").read_text())["project"]["dependencies"]
    native = {
        name: paths
        for name in (dependency.partition(">")[0] for dependency in dependencies)
        if (paths := [str(path) for path in files(name) if path.suffix == ".so"])
    }
    assert "grpcio" in native
    assert [name for name, paths in native.items() if not any(path in loaded for path in paths)] == []


def test_the_docs_promise_the_pythons_that_the_package_requires():
    required = tomllib.loads((PROJECT / "pyproject.toml").read_text())["project"]["requires-python"]
    oldest, too_new = re.fullmatch(r">=3\.(\d+),<3\.(\d+)", required).groups()
    for name in ("README.md", "Dockerfile", "docs/installing.md"):
        assert f"Python 3.{oldest} to 3.{int(too_new) - 1}" in (PROJECT / name).read_text(), name
