"""The store: the cached objects of one informer, with their indexes."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterable, KeysView
from types import FunctionType
from typing import Generic

from api.machinery.model import Key, R, Resource
from informers.client.decoding import SetAside
from informers.client.errors import Unreadable


class Index(Generic[R]):
    """Finds decodable objects by the values that a pure function gives for each, like client-go's `cache.Index`."""

    def __init__(self, values: Callable[[R], Iterable[Hashable]]) -> None:
        self._values = values
        self._buckets: dict[Hashable, dict[Key, R]] = {}

    def get(self, value: Hashable) -> list[R]:
        """Returns the objects that have this value, sorted by key."""
        bucket = self._buckets.get(value, {})
        return [bucket[key] for key in sorted(bucket)]

    def keys(self, value: Hashable) -> KeysView[Key]:
        """Returns a live, unsorted view of their keys, which costs nothing. Do not keep it across an await."""
        return self._buckets.get(value, {}).keys()

    def values(self) -> KeysView[Hashable]:
        """A live view of the values that some object has."""
        return self._buckets.keys()

    def _add(self, key: Key, obj: R, values: Iterable[Hashable]) -> None:
        for value in values:
            self._buckets.setdefault(value, {})[key] = obj

    def _remove(self, key: Key, obj: R) -> None:
        for value in set(self._values(obj)):
            bucket = self._buckets[value]
            del bucket[key]
            if not bucket:
                del self._buckets[value]


def _same_function(one: object, other: object) -> bool:
    """Each evaluation of a `lambda` makes a new function object, so this compares the code and what it captured."""
    if isinstance(one, FunctionType) and isinstance(other, FunctionType) and one.__code__ is other.__code__:
        captured = ("__closure__", "__defaults__", "__kwdefaults__")
        return all(getattr(one, name) == getattr(other, name) for name in captured)
    return one == other


def _controller_uid(obj: Resource | SetAside) -> tuple[str, ...]:
    owner = obj.metadata.controller
    return (owner.uid,) if owner else ()


class Store(Generic[R]):
    """Objects by key, like client-go's `Indexer`. Readers share them, and must not change the dicts inside them.

    An undecodable object is kept as a `SetAside`: `get` and `owned_by` raise Unreadable for it, other lists
    leave it out, and `unreadable` names it. Check there before acting on an absence from a list.
    """

    def __init__(self, resource: type[R]) -> None:
        self.resource = resource
        self._objects: dict[Key, R] = {}
        self._undecodable: dict[Key, SetAside] = {}
        self._indexes: list[Index[R]] = []
        self._by_namespace = self.index("namespace", lambda obj: (obj.metadata.namespace,) * resource.api.namespaced)
        self._by_owner = self.index("owner", _controller_uid)

    def index(self, name: str, values: Callable[[R], Iterable[Hashable]]) -> Index[R]:
        """Declares an index, before the informer starts. Callers that pass the same function share one index."""
        for index in self._indexes:
            if _same_function(index._values, values):
                return index
        if self._objects:
            raise RuntimeError(f"the index {name!r} must be declared before the informer starts")
        self._indexes.append(index := Index(values))
        return index

    def __len__(self) -> int:
        return len(self._objects)

    def get(self, key: Key) -> R | None:
        if key in self._undecodable:
            raise Unreadable(self.resource.api, key, self._undecodable[key].error)
        return self._objects.get(key)

    def peek(self, key: Key) -> R | SetAside | None:
        """Like `get`, but returns the `SetAside` of an undecodable object instead of raising."""
        return self._objects.get(key) or self._undecodable.get(key)

    def keys(self) -> list[Key]:
        """Returns all keys, unsorted, including those of undecodable objects."""
        return [*self._objects, *self._undecodable]

    def all(self) -> list[R]:
        """Returns the decodable objects, sorted by key."""
        return [self._objects[key] for key in sorted(self._objects)]

    def in_namespace(self, namespace: str) -> list[R]:
        return self._by_namespace.get(namespace)

    def owned_by(self, owner: Resource) -> list[R]:
        """The objects whose controller is `owner`."""
        for item in self._undecodable.values():
            if owner.metadata.uid in _controller_uid(item):
                raise Unreadable(self.resource.api, item.key, item.error)
        return self._by_owner.get(owner.metadata.uid)

    def unreadable(self) -> list[SetAside]:
        return [self._undecodable[key] for key in sorted(self._undecodable)]

    def put(self, item: R | SetAside) -> R | SetAside:
        """Only the informer calls this. It returns what was stored: a `SetAside` if an index function raised."""
        key = item.key
        self.remove(key)
        if not isinstance(item, SetAside):
            try:
                entries = [(index, tuple(index._values(item))) for index in self._indexes]
            except Exception as error:
                item = SetAside(item.metadata, f"it cannot be indexed: {error!r}")
            else:
                self._objects[key] = item
                for index, values in entries:
                    index._add(key, item, values)
                return item
        self._undecodable[key] = item
        return item

    def remove(self, key: Key) -> None:
        """Only the informer calls this."""
        self._undecodable.pop(key, None)
        if (old := self._objects.pop(key, None)) is not None:
            for index in self._indexes:
                index._remove(key, old)
