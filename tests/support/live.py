"""Runs parts of the runtime inside the test's process, against the sandbox."""

import itertools
from contextlib import asynccontextmanager
from datetime import timedelta

import anyio

from informers import Clock
from informers.auth.endpoint import Endpoint, Pem
from informers.client.transport import Transport
from manager.manager import Manager
from manager.options import Options

_numbers = itertools.count(1)


def unique(prefix):
    return f"{prefix}-{next(_numbers)}"


def new_namespace(sandbox, prefix="test"):
    sandbox.admin.ensure_namespace(name := unique(prefix))
    return name


def endpoint_of(sandbox, port=None, **fields):
    fields.setdefault("authorization", f"Bearer {sandbox.token}")
    authority = Pem(path=str(sandbox.certificate_authority))
    return Endpoint(server=f"https://127.0.0.1:{port or sandbox.port}", certificate_authority=authority, **fields)


@asynccontextmanager
async def connected(endpoint, clock=None, registry=None):
    transport = Transport(endpoint, clock or Clock(), registry)
    try:
        yield transport
    finally:
        await transport.drop_idle_connections()


@asynccontextmanager
async def in_background(*jobs):
    async with anyio.create_task_group() as tasks:
        for job in jobs:
            tasks.start_soon(job)
        yield tasks
        tasks.cancel_scope.cancel()


@asynccontextmanager
async def running(sandbox, *plugins, port=None, clock=None, **options):
    """A manager with the administrator's rights, which stops cleanly at the end."""
    options, clock = Options(**{"namespace": sandbox.namespace, **options}), clock or Clock()
    manager = Manager(dict(enumerate(plugins)), Transport(endpoint_of(sandbox, port), clock), options, clock)
    stop = anyio.Event()
    async with anyio.create_task_group() as tasks:
        tasks.start_soon(manager.run, stop)
        yield manager
        stop.set()


async def until(condition, timeout=60):
    """`wait_for`, for tests that must let the event loop run."""
    with anyio.fail_after(timeout):
        while True:
            try:
                if result := condition():
                    return result
            except LookupError:
                pass
            await anyio.sleep(0.01)


class ShiftedClock(Clock):
    """The machine's clock, plus what a test has skipped."""

    skipped = 0.0

    def monotonic(self):
        return super().monotonic() + self.skipped

    def now(self):
        return super().now() + timedelta(seconds=self.skipped)
