"""Runs commands as an administrator would paste them."""

import os
import subprocess
import sys
from pathlib import Path


class Shell:
    """bash in `folder`, which is also its home. It finds `watchbill`, kubectl and `programs`, and only the sandbox."""

    def __init__(self, sandbox, folder, *programs):
        path = (Path(sys.executable).parent, sandbox.programs, *programs, os.defpath)
        self._folder = folder
        self._env = {"HOME": folder, "KUBECONFIG": sandbox.kubeconfig(), "PATH": ":".join(map(str, path))}

    def run(self, script, exits=0):
        """Stops at the first command that fails. Returns what was printed."""
        argv = ["bash", "-euo", "pipefail", "-c", script]
        done = subprocess.run(
            argv, cwd=self._folder, env=self._env, stdin=subprocess.DEVNULL, capture_output=True, text=True
        )
        assert done.returncode == exits, f"{script}\n{done.stdout}{done.stderr}"
        return done.stdout
