"""The writes of one pass. One that fails is noted and does not stop the others."""

from __future__ import annotations

from collections.abc import Awaitable, Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import NamedTuple, TypeVar

import anyio
import anyio.lowlevel

from api import Key, Resource
from api.hostpath import HostPathProvisioner
from api.machinery.model import R
from informers import ApiError, Conflict, Unreachable, Unreadable
from manager import Children, Writer, left_by, overwrite

T = TypeVar("T")
_WRITES_AT_ONCE = 8


class Failure(NamedTuple):
    verb: str
    subject: str
    error: Exception

    def __str__(self) -> str:
        return f"Cannot {self.verb} {self.subject}: {self.error}"


def _describe(obj: Resource) -> str:
    return f"{obj.api.kind} {obj.name}"


class Ledger:
    def __init__(self, client: Writer) -> None:
        self._client = client
        self.done: dict[str, list[str]] = {"created": [], "updated": []}
        self.failures: list[Failure] = []
        self.conflict: Conflict | None = None
        """A lost race. It is no failure, but what this pass saw is out of date."""

    @property
    def clean(self) -> bool:
        return not self.failures and not self.conflict

    async def ensure(
        self,
        children: Children[R],
        wanted: R,
        *,
        update: Callable[[R, R], R] = overwrite,
        replace_if: Callable[[R, R], bool] | None = None,
    ) -> R | None:
        """`Children.ensure`. None if it did not succeed."""
        subject = _describe(wanted)
        verb = "update"
        with suppress(Unreadable):  # Then it exists, and `ensure` says what is wrong with it.
            verb = "update" if children.get(wanted.key) else "create"
        with self._noting(verb, subject):
            ensured = await children.ensure(
                wanted, update=update, replace_if=replace_if, adopt_if=left_by(HostPathProvisioner)
            )
            if ensured.action:
                self.done[ensured.action].append(subject)
            return ensured.object
        return None

    async def patch(self, live: R, changed: R) -> R:
        """Returns `live` if it did not succeed."""
        if changed != live:
            with self._noting("update", _describe(live)):
                return await self._client.patch(live, changed)
        return live

    async def delete(self, live: Resource | None) -> None:
        if live and not live.deleting:
            with self._noting("delete", _describe(live)):
                await self._client.delete(live)

    async def purge(self, kind: type[Resource], key: Key) -> None:
        """Deletes the object even if it has lost the labels that its cache selects on."""
        with self._noting("delete", f"{kind.api.kind} {key.name}"):
            await self.delete(await self._client.get(kind, key))

    def note_stale(self, message: str) -> None:
        """The API server has shown that a cache lags behind, so the reconcile must run again."""
        self.conflict = Conflict(message, 409)

    def raise_errors(self) -> None:
        """Has the runtime run the pass again, with backoff, if it left anything undone."""
        if self.failures:
            raise ExceptionGroup("writes failed", [failure.error for failure in self.failures])
        if self.conflict:
            raise self.conflict

    @contextmanager
    def _noting(self, verb: str, subject: str) -> Iterator[None]:
        try:
            yield
        except Unreachable:
            raise  # Neither the other writes nor the status would get through.
        except Conflict as conflict:
            self.conflict = conflict
        except (ApiError, Unreadable) as error:
            self.failures.append(Failure(verb, subject, error))


async def for_each(items: Sequence[T], write: Callable[[T], Awaitable[object]]) -> None:
    """A few at a time, which leaves most of the client's connections to the other controllers."""
    rest = iter(items)

    async def work() -> None:
        for item in rest:
            await write(item)
            await anyio.lowlevel.checkpoint()  # One that finds nothing to write never yields by itself.

    async with anyio.create_task_group() as workers:
        for _ in items[:_WRITES_AT_ONCE]:
            workers.start_soon(work)
