"""The readiness probe. It tells the manager whether this agent can see a cue, and can tell a peer about one."""

from __future__ import annotations

import anyio
import structlog
from aiohttp import web

from api import metadata_only
from api.remediation import SelfNodeRemediation
from controllers.remediation.names import READINESS_PATH
from informers import ApiError, Client, ConfigError, Scope
from manager.observability.servers import serve
from manager.options import Address

log = structlog.get_logger()

_RETRY_SECONDS = 5


async def serve_readiness(client: Client, address: Address, timeout: float) -> None:
    """A port that is taken leaves the agent unready, and is no reason to let the watchdog reset the node."""

    async def answer(_: web.Request) -> web.Response:
        try:
            with anyio.fail_after(timeout):
                await client.latest_version(Scope(metadata_only(SelfNodeRemediation)))
        except (ApiError, TimeoutError) as error:
            if isinstance(error, TimeoutError):
                await client.drop_idle_connections()
            return web.Response(status=503, text=f"cannot list remediations: {str(error) or 'timed out'}")
        return web.Response(text="ok")

    while True:
        app = web.Application()
        app.router.add_get(READINESS_PATH, answer)
        try:
            async with serve(app, address, "the readiness probe"):
                await anyio.sleep_forever()
        except ConfigError as error:
            log.error("this agent stays unready", error=str(error))
            await anyio.sleep(_RETRY_SECONDS)
