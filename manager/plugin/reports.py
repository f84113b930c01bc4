"""What a plug-in tells `watchbill status` about its resources, and `watchbill plan` about taking over."""

from __future__ import annotations

import re
import shlex
from collections.abc import Awaitable, Callable, Iterable, Sequence
from dataclasses import KW_ONLY, dataclass
from datetime import datetime
from typing import TYPE_CHECKING, Any, Generic, Literal

import msgspec

from api.machinery.model import Json, Key, R, Resource

if TYPE_CHECKING:
    from informers.client.client import Client


@dataclass(frozen=True)
class Health:
    """How one object is doing, as a row of `watchbill status`.

    `state` is a word or two, by which objects are counted. `detail` gives the reason, progress or deadline. An object
    that is not `well` (it is unhealthy), or has work `underway`, is listed by name however many others there are.
    """

    state: str
    detail: str = ""
    _: KW_ONLY
    well: bool = True
    underway: bool = False


@dataclass(frozen=True)
class Report(Generic[R]):
    """A kind that `watchbill status` shows, with a pure function from an object and the time to its health."""

    kind: type[R]
    health: Callable[[R, datetime], Health]

    def assess(self, obj: R, now: datetime) -> Health:
        """Calls `health` and never raises, since one odd object must neither hide the others nor fail a scrape."""
        try:
            health = self.health(obj, now)
        except Exception as error:
            return Health("Unreadable", str(error) if isinstance(error, ValueError) else repr(error), well=False)
        return health if isinstance(health, Health) else Health("Unreadable", f"its health is {health!r}", well=False)


@dataclass(frozen=True, kw_only=True)
class PlannedWrite:
    """A write that the server accepted as a dry run. `before` is None for a create, and `after` for a delete."""

    controller: str
    before: Json | None
    after: Json | None

    @property
    def action(self) -> Literal["create", "change", "delete"]:
        return "create" if self.before is None else "delete" if self.after is None else "change"

    @property
    def kind(self) -> str:
        return str(self._either["kind"])

    @property
    def key(self) -> Key:
        metadata = self._either["metadata"]
        return Key(metadata.get("namespace", ""), metadata["name"])

    @property
    def _either(self) -> Json:
        return self.before or self.after or {}

    def is_a(self, kind: type[Resource]) -> bool:
        return self.kind == kind.api.kind and self._either["apiVersion"].rpartition("/")[0] == kind.api.group

    def typed(self, kind: type[R]) -> tuple[R | None, R | None]:
        """Decodes `before` and `after`, for a write that `is_a` that kind."""
        before, after = (msgspec.json.encode(side) for side in (self.before, self.after))
        decoder: msgspec.json.Decoder[R | None] = msgspec.json.Decoder(kind | None)
        return decoder.decode(before), decoder.decode(after)


@dataclass(frozen=True)
class Blocker:
    """Something in the way of a take-over, and the shell command that clears it."""

    what: str
    command: str

    def with_kubectl_flags(self, flags: Sequence[str]) -> Blocker:
        kubectl = shlex.join(["kubectl", *flags])
        return Blocker(self.what, re.sub(r"(?:^|(?<=&& )|(?<=\| ))kubectl(?= )", lambda _: kubectl, self.command))


@dataclass(frozen=True, kw_only=True)
class Original:
    """The upstream operator that a plug-in replaces.

    `lease` is its Lease's name, in any namespace. `stop` is the command that stops it, in which `{namespace}`
    is where that Lease was found. `webhooks` is a regular expression that is found in the names of its
    admission webhooks. `blockers` finds whatever else stands in the way, given a client and the settings.
    """

    name: str
    lease: str
    stop: str
    webhooks: str = ""
    blockers: Callable[[Client, Any], Awaitable[Iterable[Blocker]]] | None = None
