"""Runs a kubeconfig's exec credential plugin."""

from __future__ import annotations

import asyncio
import os
import subprocess
from datetime import datetime

import anyio
import msgspec

from api.machinery.model import Json, Model
from informers.auth.endpoint import Endpoint, ExecPlugin
from informers.client.errors import Unauthorized

_DEADLINE_MINUTES = 15  # Someone may be logging in with a browser or a device code.


class Issued(Model):
    token: str = ""
    client_certificate_data: str = ""
    client_key_data: str = ""
    expiration_timestamp: datetime | None = None


class _ExecCredential(Model):
    status: Issued


async def run_plugin(plugin: ExecPlugin, endpoint: Endpoint) -> Issued:
    """As in kubectl, the plugin writes to our stderr, and reads our stdin if it is a terminal. Raises Unauthorized."""

    def failure(why: str) -> Unauthorized:
        return Unauthorized(f"credential plugin {plugin.command} {why}".strip())

    interactive = plugin.interactive_mode != "Never" and os.isatty(0)
    if plugin.interactive_mode == "Always" and not interactive:
        raise failure("needs a terminal (interactiveMode: Always), and standard input is not one")
    spec: Json = {"interactive": interactive}
    if plugin.provide_cluster_info:
        spec["cluster"] = _cluster_info(endpoint)
    request = {"apiVersion": plugin.api_version, "kind": "ExecCredential", "spec": spec}
    env = {
        **os.environ,
        **{variable.name: variable.value for variable in plugin.env or ()},
        "KUBERNETES_EXEC_INFO": msgspec.json.encode(request).decode(),
    }
    try:
        process = await asyncio.create_subprocess_exec(
            plugin.command,
            *(plugin.args or ()),
            stdin=None if interactive else subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            env=env,
        )
    except OSError as error:
        raise failure(f"cannot be started: {error.strerror}. {plugin.install_hint}") from None
    try:
        with anyio.fail_after(_DEADLINE_MINUTES * 60):
            output, _ = await process.communicate()
    except TimeoutError:
        raise failure(f"did not finish within {_DEADLINE_MINUTES} minutes") from None
    finally:
        if process.returncode is None:
            process.kill()
            with anyio.move_on_after(1):  # A child of the plugin may keep its output open.
                await process.wait()
    if process.returncode:
        raise failure(f"exited with {process.returncode}")
    try:
        issued = msgspec.json.decode(output, type=_ExecCredential).status
    except (msgspec.DecodeError, UnicodeDecodeError) as error:
        raise failure(f"printed no ExecCredential: {error}") from None
    if not issued.token and not (issued.client_certificate_data and issued.client_key_data):
        raise failure("gave neither a token nor a certificate with its key")
    return issued


def _cluster_info(endpoint: Endpoint) -> Json:
    cluster = {
        "server": endpoint.server,
        "tls-server-name": endpoint.tls_server_name,
        "insecure-skip-tls-verify": endpoint.insecure,
        "certificate-authority-data": endpoint.certificate_authority.read(),
        "proxy-url": endpoint.proxy,
        "config": endpoint.exec_extension,
    }
    return {key: value for key, value in cluster.items() if value}
