"""A feed of changes, for a kind that has too many objects to cache and is needed only now and then."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

from api.machinery.model import Key, Resource
from informers.client.client import Client, Listing
from informers.client.decoding import SetAside
from informers.client.scope import Scope
from informers.clock import Clock
from informers.reflector import Reflector


async def follow_changes(
    client: Client, scope: Scope[Resource], clock: Clock, *, changed: Callable[[Key], None], missed: Callable[[], None]
) -> None:
    """Watches a scope until it is cancelled, and neither lists nor caches it. Neither callback may raise.

    `changed` gets the key of each object that is created, updated or deleted. `missed` is called when the watch begins,
    and whenever it cannot resume, since changes before that are not reported. Read the objects again then.
    """
    await _FromNow(client, scope, _Callbacks(changed, missed), clock).run()


class _FromNow(Reflector[Resource]):
    """A reflector that asks only for the present resourceVersion, where another would list."""

    async def _snapshot(self) -> Listing[Resource]:
        return Listing(await self._client.latest_version(self._scope), [])


@dataclass(frozen=True)
class _Callbacks:
    """A `Sink` that keeps nothing."""

    changed: Callable[[Key], None]
    missed: Callable[[], None]

    def prepare(self, item: Resource | SetAside) -> Resource | SetAside:
        return item

    async def replace(self, items: list[Resource | SetAside]) -> None:
        self.missed()

    def put(self, item: Resource | SetAside) -> None:
        self.changed(item.key)

    delete = put

    def progressed(self) -> None:
        pass
