"""Tokens and TLS material, kept fresh while we run."""

from __future__ import annotations

import math
import ssl
from dataclasses import dataclass, field
from pathlib import Path

import anyio
import structlog

from informers.clock import Clock
from informers.endpoint import Endpoint
from informers.errors import ConfigError, Unauthorized
from informers.execplugin import Issued, run_plugin
from informers.tls import load_key_pair

log = structlog.get_logger()

_TOKEN_FILE_PERIOD = 60
_CERTIFICATE_PERIOD = 300
_FAILURE_PERIOD = 1  # Callers that queued behind a failed plugin share its error instead of each running it again.


@dataclass(frozen=True, eq=False)
class Identity:
    """What one request presents."""

    authorization: str = field(repr=False)
    tls: ssl.SSLContext


class Credentials:
    """Reads the files once on construction, and raises ConfigError if they are unusable."""

    def __init__(self, endpoint: Endpoint, clock: Clock) -> None:
        self._endpoint, self._clock = endpoint, clock
        self._lock = anyio.Lock()
        self._issued = Issued()
        self._failure: tuple[float, str] = (-math.inf, "")
        try:
            self._material = self._read_material()
            self._identity = Identity(self._read_authorization(), self._tls_context(*self._material))
        except (OSError, ValueError) as error:
            raise ConfigError(f"the credentials for {endpoint.server} are unusable: {error}") from None
        self._token_due = -math.inf if endpoint.exec else clock.monotonic() + _TOKEN_FILE_PERIOD
        self._certificates_due = clock.monotonic() + _CERTIFICATE_PERIOD

    async def current(self) -> Identity:
        """Raises Unauthorized if a plugin cannot supply the credentials."""
        if self._due():
            async with self._lock:
                if self._due():
                    await self._refresh()
        return self._identity

    def rejected(self, identity: Identity) -> None:
        """The server answered 401. Many requests may say so of one identity, and cause one refresh."""
        if identity is self._identity:
            self._token_due = self._certificates_due = -math.inf

    def _due(self) -> bool:
        return self._clock.monotonic() >= min(self._token_due, self._certificates_due)

    async def _refresh(self) -> None:
        now = self._clock.monotonic()
        if not self._endpoint.exec:
            self._token_due = now + _TOKEN_FILE_PERIOD
        elif now >= self._token_due:
            await self._run_plugin()
        self._certificates_due = now + _CERTIFICATE_PERIOD
        authorization, tls = self._identity.authorization, self._identity.tls
        try:
            authorization = self._read_authorization()
            if (material := self._read_material()) != self._material:
                tls, self._material = self._tls_context(*material), material
        except (OSError, ValueError) as error:  # Perhaps caught in the middle of a rotation.
            log.warning("cannot reload the credentials; keeping the old ones", error=str(error))
        self._identity = Identity(authorization, tls)

    async def _run_plugin(self) -> None:
        assert self._endpoint.exec
        failed_at, why = self._failure
        if self._clock.monotonic() < failed_at + _FAILURE_PERIOD:
            raise Unauthorized(why)
        try:
            self._issued = await run_plugin(self._endpoint.exec, self._endpoint)
        except Unauthorized as error:
            self._failure = (self._clock.monotonic(), str(error))
            raise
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
        # Not `create_default_context`: from Python 3.13 it refuses the CAs of many older clusters.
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
