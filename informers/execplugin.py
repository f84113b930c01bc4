"""Runs a kubeconfig's exec credential plugin."""

from __future__ import annotations

import os
import subprocess
from datetime import datetime

import anyio
import msgspec

from api.model import Json, Model
from informers.endpoint import Endpoint, ExecPlugin
from informers.errors import Unauthorized

_DEADLINE = 30


class Issued(Model):
    token: str = ""
    client_certificate_data: str = ""
    client_key_data: str = ""
    expiration_timestamp: datetime | None = None


class _ExecCredential(Model):
    status: Issued


async def run_plugin(plugin: ExecPlugin, endpoint: Endpoint) -> Issued:
    """Raises Unauthorized, with the end of what the plugin wrote to stderr."""

    def failure(why: str) -> Unauthorized:
        return Unauthorized(f"credential plugin {plugin.command} {why}".strip())

    if plugin.interactive_mode == "Always":
        raise failure("needs a terminal (interactiveMode: Always)")
    request = {"apiVersion": plugin.api_version, "kind": "ExecCredential", "spec": _spec(plugin, endpoint)}
    env = {
        **os.environ,
        **{variable.name: variable.value for variable in plugin.env or ()},
        "KUBERNETES_EXEC_INFO": msgspec.json.encode(request).decode(),
    }
    try:
        with anyio.fail_after(_DEADLINE):
            command = [plugin.command, *(plugin.args or ())]
            done = await anyio.run_process(command, stdin=subprocess.DEVNULL, env=env, check=False)
    except TimeoutError:
        raise failure(f"did not finish within {_DEADLINE} s") from None
    except OSError as error:
        raise failure(f"cannot be started: {error.strerror}. {plugin.install_hint}") from None
    if done.returncode:
        raise failure(f"exited with {done.returncode}: {done.stderr[-500:].decode(errors='replace')}")
    try:
        issued = msgspec.json.decode(done.stdout, type=_ExecCredential).status
    except (msgspec.DecodeError, UnicodeDecodeError) as error:
        raise failure(f"printed no ExecCredential: {error}") from None
    if not issued.token and not (issued.client_certificate_data and issued.client_key_data):
        raise failure("gave neither a token nor a certificate with its key")
    return issued


def _spec(plugin: ExecPlugin, endpoint: Endpoint) -> Json:
    if not plugin.provide_cluster_info:
        return {"interactive": False}
    cluster = {
        "server": endpoint.server,
        "tls-server-name": endpoint.tls_server_name,
        "insecure-skip-tls-verify": endpoint.insecure,
        "certificate-authority-data": endpoint.certificate_authority.read(),
        "proxy-url": endpoint.proxy,
        "config": endpoint.exec_extension,
    }
    return {"interactive": False, "cluster": {key: value for key, value in cluster.items() if value}}
