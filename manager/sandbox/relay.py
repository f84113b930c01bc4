"""A loopback relay in front of the sandbox's API server, for making the network fail."""

from __future__ import annotations

import asyncio
import socket
import ssl
import struct
import threading
from collections.abc import Callable
from contextlib import ExitStack, suppress
from dataclasses import dataclass, field

import anyio
from anyio.abc import TaskGroup

from manager.sandbox.plane import Sandbox


@dataclass(frozen=True)
class Seen:
    """A request that reached the relay. The names of its headers are in lower case."""

    method: str
    path: str
    headers: dict[str, str]
    body: bytes

    @property
    def is_watch(self) -> bool:
        """True for a watch, but not for a streaming list."""
        return "watch=true" in self.path and "sendInitialEvents=true" not in self.path


@dataclass(frozen=True)
class Reply:
    """An answer of the relay's own. The request goes no further."""

    status: int
    body: bytes = b""
    headers: dict[str, str] = field(default_factory=dict)

    def encode(self) -> bytes:
        headers = {"Content-Length": str(len(self.body)), **self.headers}
        lines = [f"HTTP/1.1 {self.status} Relayed", *(f"{name}: {value}" for name, value in headers.items())]
        return "\r\n".join([*lines, "", ""]).encode() + self.body


@dataclass(frozen=True)
class Cut:
    """The request is passed on, and the connection is reset after this many bytes of the answer."""

    after: int = 0


@dataclass(frozen=True)
class Drop:
    """The connection is reset, and the request goes no further."""


@dataclass(eq=False)
class _Link:
    client: asyncio.StreamWriter
    request: Seen | None = None
    succeeded: bool = False
    silent: bool = False
    budget: int | None = None

    @property
    def watched(self) -> str:
        """The path, if this is a watch."""
        return self.request.path if self.request and self.request.is_watch else ""

    def reset(self) -> None:
        self.client.transport.abort()


class Relay:
    """A proxy that injects faults, as a context manager. Point a kubeconfig at `port`. It speaks HTTP/1.1 over TLS."""

    def __init__(self, sandbox: Sandbox) -> None:
        self._sandbox = sandbox
        self._upstream_tls = ssl.create_default_context(cafile=sandbox.certificate_authority)
        self._tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        self._tls.load_cert_chain(sandbox.folder / "serving.crt", sandbox.folder / "serving.key")
        self._links: set[_Link] = set()
        self.requests: list[Seen] = []
        self.acknowledged: list[Seen] = []
        """The requests of whose success the client has surely heard, since it used their connection again."""
        self.intercept: Callable[[Seen], Reply | Cut | Drop | None] = lambda _: None
        """Called on the relay's thread for each request."""
        self.down = False
        """While set, each new connection is reset."""
        self.holding_watches = False
        """While set, what watches deliver is kept back."""
        self.holding_only = ""
        """Narrows that to the watches with this in their path."""
        self.bytes_per_second = 0
        """If set, how fast each connection delivers."""
        self.tearing = False
        """The next thing that any watch delivers is cut in the middle, and this is cleared."""

    def __enter__(self) -> Relay:
        self._listener = socket.create_server(("127.0.0.1", 0))
        self.port: int = self._listener.getsockname()[1]
        self._loop, self._stop = asyncio.new_event_loop(), asyncio.Event()
        self._thread = threading.Thread(target=self._run, daemon=True)
        self._thread.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._loop.call_soon_threadsafe(self._stop.set)
        self._thread.join()
        self._listener.close()

    def reset_connections(self) -> None:
        self._each_link(_Link.reset)

    def reset_watches(self, of: str) -> None:
        """Resets the watches that have `of` in their path."""
        self._each_link(lambda link: link.reset() if of in link.watched else None)

    def silence_connections(self) -> None:
        """Leaves the present connections open but silent for good, as when a load balancer has forgotten them."""
        self._each_link(lambda link: setattr(link, "silent", True))

    def _each_link(self, action: Callable[[_Link], None]) -> None:
        async def act() -> None:
            for link in list(self._links):
                action(link)

        asyncio.run_coroutine_threadsafe(act(), self._loop).result()

    def _run(self) -> None:
        with asyncio.Runner(loop_factory=lambda: self._loop) as runner:
            runner.run(self._serve())

    async def _serve(self) -> None:
        self._listener.setblocking(False)
        async with anyio.create_task_group() as tasks:
            tasks.start_soon(self._accept, tasks)
            await self._stop.wait()
            tasks.cancel_scope.cancel()

    async def _accept(self, tasks: TaskGroup) -> None:
        while True:
            connection, _ = await self._loop.sock_accept(self._listener)
            connection.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))  # Closing resets.
            tasks.start_soon(self._relay, connection)

    async def _relay(self, connection: socket.socket) -> None:
        """Relays a connection. The server is dialled first, so that while it is down no handshake succeeds."""
        with suppress(OSError, ExceptionGroup), ExitStack() as ending:  # One side has gone.
            ending.callback(connection.close)
            if self.down:
                return
            answers, server = await asyncio.open_connection("127.0.0.1", self._sandbox.port, ssl=self._upstream_tls)
            ending.callback(server.transport.abort)
            protocol = asyncio.StreamReaderProtocol(requests := asyncio.StreamReader())
            transport, _ = await self._loop.connect_accepted_socket(lambda: protocol, connection.dup(), ssl=self._tls)
            connection.close()
            link = _Link(asyncio.StreamWriter(transport, protocol, requests, self._loop))
            ending.callback(link.reset)
            if self.down:  # It was shaking hands while the others were reset.
                return
            self._links.add(link)
            ending.callback(self._links.discard, link)
            async with anyio.create_task_group() as tasks:
                tasks.start_soon(self._pass_requests, link, requests, server)
                tasks.start_soon(self._pass_answers, link, answers)

    async def _pass_requests(self, link: _Link, requests: asyncio.StreamReader, server: asyncio.StreamWriter) -> None:
        while True:
            head = await requests.readuntil(b"\r\n\r\n")
            start, *lines = head.decode().strip().split("\r\n")
            headers = {name.lower(): value for name, _, value in (line.partition(": ") for line in lines)}
            method, path, _ = start.split()
            seen = Seen(method, path, headers, await requests.readexactly(int(headers.get("content-length", 0))))
            if link.silent:
                continue
            self.requests.append(seen)
            if link.request and link.succeeded:
                self.acknowledged.append(link.request)
            link.request, link.succeeded, verdict = seen, False, self.intercept(seen)
            if isinstance(verdict, Drop):
                raise EOFError
            if isinstance(verdict, Reply):
                link.client.write(verdict.encode())
            else:
                link.budget = verdict.after if verdict else None
                server.write(head + seen.body)

    async def _pass_answers(self, link: _Link, answers: asyncio.StreamReader) -> None:
        while chunk := await answers.read(1 << 16):
            while self._holds(link):  # noqa: ASYNC110 (another thread sets it)
                await asyncio.sleep(0.01)
            if self.bytes_per_second:
                await asyncio.sleep(len(chunk) / self.bytes_per_second)
            if link.silent:
                continue
            if chunk.startswith(b"HTTP/1.1 2"):
                link.succeeded = True
            elif link.watched and self.tearing:
                self.tearing, link.budget = False, len(chunk) // 2
            link.client.write(chunk[: link.budget])
            await link.client.drain()
            if link.budget is not None:
                link.budget -= len(chunk)
                if link.budget <= 0:
                    raise EOFError
        if not link.silent:
            raise EOFError

    def _holds(self, link: _Link) -> bool:
        return self.holding_watches and bool(link.watched) and self.holding_only in link.watched
