"""A transport on which nothing can be written. Every request of `watchbill plan` passes through it."""

from __future__ import annotations

from contextlib import AbstractAsyncContextManager
from dataclasses import replace

import aiohttp
import msgspec

from informers.client.transport import Deadline, Request, Transport


class DryRunTransport(Transport):
    """The server authorizes, admits, defaults and validates each write as usual, and then stores nothing."""

    def open(  # type: ignore[override]
        self, request: Request, deadline: Deadline | None = None
    ) -> AbstractAsyncContextManager[aiohttp.ClientResponse]:
        if request.method == "GET":
            return super().open(request, deadline)
        path, body = f"{request.path}{'&' if '?' in request.path else '?'}dryRun=All", request.body
        if request.method == "DELETE" and body:  # A DELETE with a body takes its options from there alone.
            body = msgspec.json.encode(msgspec.json.decode(body) | {"dryRun": ["All"]})
        return super().open(replace(request, path=path, body=body), deadline)
