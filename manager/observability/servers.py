"""The HTTP endpoints: probes and metrics."""

from __future__ import annotations

import os
import ssl
from collections.abc import AsyncIterator, Awaitable, Callable, Mapping, Sequence
from contextlib import asynccontextmanager

import anyio
from aiohttp import web
from prometheus_client import CollectorRegistry
from prometheus_client.exposition import choose_encoder

from informers.client.errors import ConfigError
from manager.options import Address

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
