"""Credentials: tokens and TLS material from files or from an exec plugin, kept fresh while we run."""

from __future__ import annotations

import asyncio
import math
import os
import ssl
import subprocess
from dataclasses import dataclass, field
from datetime import datetime
from pathlib import Path
from tempfile import NamedTemporaryFile

import anyio
import msgspec
import structlog

from api.machinery.model import Json, Model
from informers.auth.endpoint import Endpoint, ExecPlugin
from informers.client.errors import ConfigError, Unauthorized
from informers.clock import Clock

log = structlog.get_logger()

_TOKEN_FILE_PERIOD = 60
_CERTIFICATE_PERIOD = 300
_FAILURE_PERIOD = 1  # A plugin that has failed is not run again for this long.
_DEADLINE_MINUTES = 15  # Someone may be logging in with a browser or a device code.


@dataclass(frozen=True, eq=False)
class Identity:
    """The Authorization header and the TLS context with which one request is sent."""

    authorization: str = field(repr=False)
    tls: ssl.SSLContext


class Credentials:
    """Supplies and refreshes the identity, like client-go's `transport`. Unusable files raise ConfigError at once."""

    def __init__(self, endpoint: Endpoint, clock: Clock) -> None:
        self._endpoint, self._clock = endpoint, clock
        self._plugin_run: asyncio.Task[None] | None = None
        self._issued = _ExecCredentialStatus()
        self._failure: tuple[float, str] = (-math.inf, "")
        try:
            self._material = self._read_material()
            self._identity = Identity(self._read_authorization(), self._tls_context(*self._material))
        except (OSError, ValueError) as error:
            raise ConfigError(f"the credentials for {endpoint.server} are unusable: {error}") from None
        self._token_due = -math.inf if endpoint.exec else clock.monotonic() + _TOKEN_FILE_PERIOD
        self._certificates_due = clock.monotonic() + _CERTIFICATE_PERIOD

    async def current(self) -> Identity:
        """Returns the identity to use now. Raises Unauthorized if the exec plugin cannot supply one."""
        if self.needs_plugin():
            await self._await_plugin()
        elif self._clock.monotonic() >= min(self._token_due, self._certificates_due):
            self._reload()
        return self._identity

    def needs_plugin(self) -> bool:
        """Whether `current` would now wait for the exec plugin."""
        return self._endpoint.exec is not None and self._clock.monotonic() >= self._token_due

    def rejected(self, identity: Identity) -> None:
        """Records a 401. However many requests report the same identity, it is refreshed once."""
        if identity is self._identity:
            self._token_due = self._certificates_due = -math.inf

    def _reload(self) -> None:
        now = self._clock.monotonic()
        if not self._endpoint.exec:
            self._token_due = now + _TOKEN_FILE_PERIOD
        self._certificates_due = now + _CERTIFICATE_PERIOD
        authorization, tls = self._identity.authorization, self._identity.tls
        try:
            authorization = self._read_authorization()
            if (material := self._read_material()) != self._material:
                tls, self._material = self._tls_context(*material), material
        except (OSError, ValueError) as error:  # The files may be in the middle of a rotation.
            log.warning("cannot reload the credentials; keeping the old ones", error=str(error))
        self._identity = Identity(authorization, tls)

    async def _await_plugin(self) -> None:
        """All callers share one run, in a task of its own, so that a caller that gives up does not kill the plugin."""
        if self._clock.monotonic() >= self._failure[0] + _FAILURE_PERIOD:
            if not self._plugin_run or self._plugin_run.done():
                self._plugin_run = asyncio.create_task(self._run_plugin())  # The event loop cancels it as it closes.
            await asyncio.shield(self._plugin_run)
        if why := self._failure[1]:
            raise Unauthorized(why)

    async def _run_plugin(self) -> None:
        assert self._endpoint.exec
        try:
            self._issued = await run_plugin(self._endpoint.exec, self._endpoint)
        except Unauthorized as error:
            self._failure = (self._clock.monotonic(), str(error))
            return
        self._failure = (-math.inf, "")
        self._reload()
        expiry = self._issued.expiration_timestamp
        lifetime = expiry.timestamp() - self._clock.now().timestamp() if expiry else math.inf
        self._token_due = self._clock.monotonic() + max(lifetime, _FAILURE_PERIOD)

    def _read_authorization(self) -> str:
        token = self._issued.token.strip()
        if (path := self._endpoint.token_file) and not (token := Path(path).read_text("utf-8-sig").strip()):
            raise ValueError(f"the token file {path} is empty")
        authorization = f"Bearer {token}" if token else self._endpoint.authorization
        if not all(value.isprintable() for value in (authorization, *dict(self._endpoint.impersonation).values())):
            raise ValueError("the token or an impersonated name holds a line break or a control character")
        return authorization

    def _read_material(self) -> tuple[bytes, bytes]:
        endpoint, issued = self._endpoint, self._issued
        certificate = issued.client_certificate_data.encode() or endpoint.client_certificate.read()
        key = issued.client_key_data.encode() or endpoint.client_key.read()
        return endpoint.certificate_authority.read(), certificate and certificate + b"\n" + key

    def _tls_context(self, authority: bytes, certificate_and_key: bytes) -> ssl.SSLContext:
        # From Python 3.13, `create_default_context` would refuse the CAs of many older clusters.
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
        context.verify_flags |= ssl.VERIFY_X509_PARTIAL_CHAIN  # As in Go, whatever is listed is trusted.
        if self._endpoint.insecure:
            context.check_hostname = False
            context.verify_mode = ssl.CERT_NONE
        elif authority:
            context.load_verify_locations(cadata=authority.decode("ascii", errors="ignore"))
        else:
            context.load_default_certs()
        if certificate_and_key:
            load_key_pair(context, certificate_and_key)
        return context


def load_key_pair(context: ssl.SSLContext, certificate_and_key: bytes) -> None:
    """Loads a key through a file in memory: `ssl` takes only files, and a Pod's root file system may be read-only."""
    shared_memory = Path("/dev/shm")
    with NamedTemporaryFile(dir=shared_memory if os.access(shared_memory, os.W_OK) else None) as file:
        file.write(certificate_and_key)
        file.flush()
        context.load_cert_chain(file.name, password=b"")


class _ExecCredentialStatus(Model):
    token: str = ""
    client_certificate_data: str = ""
    client_key_data: str = ""
    expiration_timestamp: datetime | None = None


class _ExecCredential(Model):
    status: _ExecCredentialStatus


async def run_plugin(plugin: ExecPlugin, endpoint: Endpoint) -> _ExecCredentialStatus:
    """Runs an exec plugin, or raises Unauthorized. As in kubectl, it gets our stderr, and our stdin if a terminal."""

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
