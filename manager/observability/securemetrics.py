"""`--metrics-secure`: TLS for the metrics, and asking the API server who may scrape them."""

from __future__ import annotations

import hashlib
import ssl
from datetime import timedelta
from pathlib import Path

import anyio
import structlog
from aiohttp import web

from api.rbac import NonResourceAttributes, SubjectAccessReview, SubjectAccessReviewSpec, TokenReview, TokenReviewSpec
from informers.auth.credentials import load_key_pair
from informers.client.client import Client
from informers.client.errors import ApiError, ConfigError
from informers.clock import Clock

log = structlog.get_logger()

_ALLOWED_SECONDS = 60
_CONCURRENT_REVIEWS = 4
_RELOAD_SECONDS = 10


class ScrapeAuthorizer:
    """Checks a scraper's token, like controller-runtime's WithAuthenticationAndAuthorization.

    It remembers only the tokens that were allowed, so that a stranger cannot fill its memory.
    """

    def __init__(self, client: Client, clock: Clock) -> None:
        self._client, self._clock = client, clock
        self._allowed_until: dict[bytes, float] = {}
        self._reviews = anyio.Semaphore(_CONCURRENT_REVIEWS)  # Strangers must not take the reconcilers' connections.

    async def __call__(self, request: web.Request) -> None:
        """Returns if the request is allowed, and otherwise raises the HTTP error to answer with."""
        scheme, _, token = request.headers.get("Authorization", "").partition(" ")
        if scheme.lower() != "bearer" or not (token := token.strip()) or not token.isascii():
            raise web.HTTPUnauthorized(headers={"WWW-Authenticate": "Bearer"})
        digest, now = hashlib.sha256(token.encode()).digest(), self._clock.monotonic()
        if now < self._allowed_until.get(digest, now):
            return
        if not self._reviews.value:
            raise web.HTTPTooManyRequests(headers={"Retry-After": "1"})
        try:
            async with self._reviews:
                await self._review(token)
        except ApiError as error:
            log.error("cannot check who is scraping the metrics", error=str(error))
            raise web.HTTPInternalServerError from None
        self._allowed_until = {known: until for known, until in self._allowed_until.items() if until > now}
        self._allowed_until[digest] = now + _ALLOWED_SECONDS

    async def _review(self, token: str) -> None:
        identity = (await self._client.create(TokenReview(spec=TokenReviewSpec(token=token)))).status
        if not identity.authenticated:
            raise web.HTTPUnauthorized(headers={"WWW-Authenticate": "Bearer"})
        question = SubjectAccessReviewSpec(
            user=identity.user.username,
            uid=identity.user.uid,
            groups=identity.user.groups,
            extra=identity.user.extra,
            non_resource_attributes=NonResourceAttributes(verb="get", path="/metrics"),
        )
        if not (await self._client.create(SubjectAccessReview(spec=question))).status.allowed:
            raise web.HTTPForbidden


class ServingCertificate:
    """The metrics' certificate: `tls.crt` and `tls.key` from a folder, reloaded on renewal, or else self-signed."""

    def __init__(self, folder: Path | None, clock: Clock) -> None:
        self._folder = folder
        self.context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        try:
            self._pem = _read(folder) if folder else _self_signed(clock)
            load_key_pair(self.context, self._pem)
        except OSError as error:
            raise ConfigError(f"the certificate for the metrics is unusable: {error}") from None

    async def follow(self) -> None:
        while self._folder:
            await anyio.sleep(_RELOAD_SECONDS)
            try:
                if (pem := _read(self._folder)) != self._pem:
                    # A failed load would leave the context with a certificate that does not match its key.
                    load_key_pair(ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER), pem)
                    load_key_pair(self.context, pem)
                    self._pem = pem
            except OSError as error:
                log.warning("cannot reload the certificate for the metrics; keeping the old one", error=str(error))


def _read(folder: Path) -> bytes:
    return (folder / "tls.crt").read_bytes() + b"\n" + (folder / "tls.key").read_bytes()


def _self_signed(clock: Clock) -> bytes:
    from manager.certificates import issue_certificate

    pair = issue_certificate(
        "watchbill", now=clock.now(), lifetime=timedelta(days=3650), hosts=("localhost", "127.0.0.1", "::1")
    )
    return pair.certificate_pem + pair.key_pem
