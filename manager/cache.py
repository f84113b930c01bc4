"""What a controller is given for each kind that it declares: a cache to read, and for children a way to keep them."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterable
from dataclasses import dataclass
from typing import Generic, Literal, TypeVar

from api.model import Key, R, Resource, replace, with_metadata
from api.workloads import DaemonSet, Deployment
from informers.errors import AlreadyExists, Conflict
from informers.informer import Change, Informer
from informers.store import Index
from informers.wire import SetAside
from manager.damping import WriteSlowed
from manager.writer import Writer

Workload = TypeVar("Workload", DaemonSet, Deployment)


class Cache(Generic[R]):
    """Reads from memory. A miss does not prove absence: the object may be new, or outside the declared scope.

    Lists are sorted by key. An object that does not fit its type makes `get` and `owned_by` raise
    Unreadable, and is left out of other lists: see `unreadable` before acting on an absence from one.
    """

    def __init__(self, informer: Informer[R]) -> None:
        self._informer, self._store = informer, informer.store

    def __len__(self) -> int:
        return len(self._store)

    @property
    def served(self) -> bool:
        """False while the kind's CRD is absent, and before the first list."""
        return self._informer.synced and not self._informer.reflector.absent

    @property
    def watched_since(self) -> float | None:
        """The monotonic time since which the kind has been watched without a break, or None during a break.

        An object's silence means something only from this time on. A dead connection takes up to 35 s to show as a
        break, so read the object from the server before you act on its silence.
        """
        return self._informer.reflector.watched_since

    def get(self, key: Key) -> R | None:
        return self._store.get(key)

    def all(self) -> list[R]:
        return self._store.all()

    def in_namespace(self, namespace: str) -> list[R]:
        return self._store.in_namespace(namespace)

    def owned_by(self, owner: Resource) -> list[R]:
        return self._store.owned_by(owner)

    def unreadable(self) -> list[SetAside]:
        return self._store.unreadable()

    def index(self, name: str, values: Callable[[R], Iterable[Hashable]]) -> Index[R]:
        """Call it while setting up. Controllers that declare the same scope share its indexes by name."""
        return self._store.index(name, values)

    def on_change(self, handler: Callable[[Change[R]], None]) -> None:
        """For state that must follow the cache, such as counts. It runs on standbys too, and must be quick."""
        self._informer.on_change(handler)

    def on_unreadable(self, handler: Callable[[SetAside, bool], None]) -> None:
        """What `on_change` leaves out: True for each unreadable version, and False when it is mended or deleted."""
        self._informer.on_unreadable(handler)


def adopt(live: R, wanted: R) -> R:
    """`live` with the labels, annotations and finalizers of `wanted` merged in, and with its controller."""
    have, want = live.metadata, wanted.metadata
    owners = have.owner_references
    if want.controller and want.controller not in owners:
        others = (owner for owner in owners if not owner.controller and owner.uid != want.controller.uid)
        owners = (*others, want.controller)
    return with_metadata(
        live,
        labels=have.labels | want.labels,
        annotations=have.annotations | want.annotations,
        finalizers=(*have.finalizers, *(name for name in want.finalizers if name not in have.finalizers)),
        owner_references=owners,
    )


def restore(live: R, wanted: R) -> R:
    """`adopt`, and every top-level field but the status as in `wanted`, unless it is None there.

    Fields that the type does not model are never touched. So that what the server fills in is no
    difference, a type gives such a field the server's default, or leaves it out.
    """
    names = (name for name in wanted.__struct_fields__ if name not in ("metadata", "status"))
    return replace(
        adopt(live, wanted), **{name: value for name in names if (value := getattr(wanted, name)) is not None}
    )


def restore_workload(live: Workload, wanted: Workload) -> Workload:
    """`restore`, but other people's annotations on the Pods stay, so that `kubectl rollout restart` works."""
    template = wanted.spec.template
    annotations = live.spec.template.metadata.annotations | template.metadata.annotations
    template = replace(
        template,
        metadata=replace(live.spec.template.metadata, labels=template.metadata.labels, annotations=annotations),
    )
    return restore(live, replace(wanted, spec=replace(wanted.spec, template=template)))


@dataclass(frozen=True)
class Ensured(Generic[R]):
    object: R
    action: Literal["created", "updated"] | None


class Children(Cache[R]):
    """Objects that a controller makes. Give them fixed names, so that no repeat or restart can make a second."""

    def __init__(self, informer: Informer[R], client: Writer) -> None:
        super().__init__(informer)
        self._client = client

    async def ensure(
        self,
        wanted: R,
        *,
        update: Callable[[R, R], R] = restore,
        replace_if: Callable[[R, R], bool] | None = None,
    ) -> Ensured[R]:
        """Creates the object, or repairs its drift. Writes nothing if there is none.

        `update(live, wanted)` says what an existing object should become, and may raise to leave it.
        `replace_if(live, wanted)` says that an immutable field differs, so it must be deleted and made again.
        One that is being deleted is returned as it is.
        """
        live = self.get(wanted.key)
        if live is None:
            try:
                return Ensured(await self._client.create(wanted), "created")
            except AlreadyExists as error:  # It has lost the labels that the cache selects on, or never had them.
                if (live := await self._client.get(type(wanted), wanted.key)) is None:
                    raise Conflict(str(error), error.code) from error
        if live.deleting:
            return Ensured(live, None)
        if replace_if and replace_if(live, wanted):
            try:
                return Ensured(await self._client.recreate(live, wanted), "created")
            except AlreadyExists as error:  # A finalizer holds the old one.
                raise Conflict(str(error), error.code) from error
        try:
            stored = await self._client.patch(live, update(live, wanted))
        except WriteSlowed:  # The rest of the reconcile goes on, with the child as it is.
            return Ensured(live, None)
        return Ensured(
            stored, "updated" if stored.metadata.resource_version != live.metadata.resource_version else None
        )

    async def ensure_absent(self, key: Key) -> bool:
        """Deletes the object if the cache has it and it is not on its way out already. True if this deleted it."""
        live = self.get(key)
        return live is not None and not live.deleting and await self._client.delete(live)
