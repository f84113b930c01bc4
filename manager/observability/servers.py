"""The HTTP endpoints: the probes, and the metrics with the TLS and authorization of `--metrics-secure`."""

from __future__ import annotations

import hashlib
import os
import ssl
from collections.abc import AsyncIterator, Awaitable, Callable, Mapping, Sequence
from contextlib import asynccontextmanager
from datetime import timedelta
from pathlib import Path

import anyio
import structlog
from aiohttp import web
from prometheus_client import CollectorRegistry
from prometheus_client.exposition import choose_encoder

from informers.auth.credentials import load_key_pair
from informers.client.client import Client
from informers.client.errors import ApiError, ConfigError
from informers.clock import Clock
from manager.options import Address

log = structlog.get_logger()

_ALLOWED_SECONDS = 60
_CONCURRENT_REVIEWS = 4
_RELOAD_SECONDS = 10

Checks = Mapping[str, Callable[[], str]]
"""Health checks by name. Each returns what is wrong, or an empty string."""


@asynccontextmanager
async def serve(
    app: web.Application, address: Address, what: str, tls: ssl.SSLContext | None = None
) -> AsyncIterator[None]:
    """Serves the app during the block. Raises ConfigError if the address cannot be bound."""
    runner = web.AppRunner(app, access_log=None, shutdown_timeout=0.1)
    await runner.setup()
    try:
        try:
            await web.TCPSite(runner, address.host or None, address.port, ssl_context=tls).start()
        except OSError as error:
            why = os.strerror(error.errno) if error.errno and error.errno > 0 else error.strerror
            raise ConfigError(f"cannot serve {what} on {address}: {why}") from None
        yield
    finally:
        with anyio.CancelScope(shield=True):
            await runner.cleanup()


def probes_app(readiness: Checks) -> web.Application:
    """Serves /healthz and /readyz. Liveness checks nothing, since any answer proves that the event loop runs."""
    app = web.Application()
    for probe, checks in (("healthz", {"ping": lambda: ""}), ("readyz", readiness)):
        for path in (f"/{probe}", f"/{probe}/", f"/{probe}/{{check}}"):
            app.router.add_get(path, _probe(probe, checks))
    return app


def _probe(probe: str, checks: Checks) -> Callable[[web.Request], Awaitable[web.Response]]:
    async def answer(request: web.Request) -> web.Response:
        chosen = request.match_info.get("check")
        if chosen and chosen not in checks:
            raise web.HTTPNotFound
        excluded = {name.strip() for names in request.query.getall("exclude", ()) for name in names.split(",")}
        problems = {name: check() for name, check in checks.items() if chosen in (None, name) and name not in excluded}
        failed = any(problems.values())
        if not failed and "verbose" not in request.query:
            return web.Response(text="ok")
        lines = [f"[-]{name} failed: {problem}" if problem else f"[+]{name} ok" for name, problem in problems.items()]
        lines.append(f"{probe} check {'failed' if failed else 'passed'}\n")
        return web.Response(text="\n".join(lines), status=500 if failed else 200)

    return answer


def metrics_app(
    registry: CollectorRegistry,
    authorize: Callable[[web.Request], Awaitable[None]] | None = None,
    before_scrape: Sequence[Callable[[], Awaitable[None]]] = (),
) -> web.Application:
    async def answer(request: web.Request) -> web.Response:
        if authorize:
            await authorize(request)
        encode, content_type = choose_encoder("text/plain")
        for refresh in before_scrape:
            await refresh()
        return web.Response(body=encode(registry), headers={"Content-Type": content_type})

    app = web.Application()
    app.router.add_get("/metrics", answer)
    return app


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
        from api import rbac  # Node-side programs import this module for `serve`, and need none of these types.

        identity = (await self._client.create(rbac.TokenReview(spec=rbac.TokenReviewSpec(token=token)))).status
        if not identity.authenticated:
            raise web.HTTPUnauthorized(headers={"WWW-Authenticate": "Bearer"})
        question = rbac.SubjectAccessReviewSpec(
            user=identity.user.username,
            uid=identity.user.uid,
            groups=identity.user.groups,
            extra=identity.user.extra,
            non_resource_attributes=rbac.NonResourceAttributes(verb="get", path="/metrics"),
        )
        if not (await self._client.create(rbac.SubjectAccessReview(spec=question))).status.allowed:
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
