"""Damping: a write that is undone again and again is slowed down and reported.

A write is a repeat if it changes nothing but fields that our last write to each had set to the same value, less than a
minute before. Someone must then have undone that write: an admission policy, or another tool. A user's edit or a busy
status gives a field a new value, so it is never a repeat.

Each repeat of a condition or a taint has a new time. So a time that goes with other changes counts as the same value,
unless our last one is still stored, as a heartbeat's is.
"""

from __future__ import annotations

import math
import re
from collections import OrderedDict
from collections.abc import Iterator, Mapping, Sequence
from datetime import datetime
from itertools import islice, zip_longest
from typing import Any, NamedTuple

import msgspec
from prometheus_client.core import GaugeMetricFamily
from prometheus_client.registry import Collector

from api.machinery.conditions import abridged
from api.machinery.model import Json, Key, Model, Resource, shared
from informers.client.errors import Conflict
from informers.clock import Clock
from manager.controller.reconcile import current_reconcile


class Change(NamedTuple):
    """The new value of one field in a write."""

    value: int
    """A hash of the new value."""
    replaced_time: int | None = None
    """For a time that goes with other changes, a hash of the value that it replaces."""


Changes = Mapping[str, Change]
"""What a write changes, by the path of each field."""

_DELAYS = (0, 0, 0, 0, 0, 1, 15, 60, 300)  # In seconds, by the number of times that the value has been written.
_STUCK_AFTER = 60.0
_FIELDS_NAMED, _MOST_SERIES = 5, 100
_SWEPT_PER_WRITE = 4  # More than a write adds, and too few to stall the event loop after a burst.
_WHOLE_OBJECT = "the whole object"
_TIME = re.compile(r"\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d")


class WriteSlowed(Conflict):
    """The write was not sent, because it keeps being undone. The key is reconciled again when it may be sent."""

    def __init__(self, kind: str, key: Key, fields: str, due: float) -> None:
        super().__init__(
            f"Writes to {kind} {key} do not stick, and are slowed down. Look for an admission policy, a webhook or"
            f" another tool that undoes: {fields}."
        )
        self.kind, self.key, self.fields, self.due = kind, key, fields, due


def changed_fields(live: Resource, changed: Resource) -> Changes:
    return _changes([*_differences("", live, changed)])


def patched_fields(operations: Sequence[Json]) -> Changes:
    return _changes([(operation["path"], None, operation.get("value")) for operation in operations])


def creation(obj: Resource) -> Changes:
    return {_WHOLE_OBJECT: Change(_hash(obj))}


def deletion() -> Changes:
    return {_WHOLE_OBJECT: Change(_hash(None))}


def _changes(differences: Sequence[tuple[str, Any, Any]]) -> Changes:
    mixed = not all(_is_time(new) for _, _, new in differences)
    return {path: Change(_hash(new), _hash(old) if mixed and _is_time(new) else None) for path, old, new in differences}


def _is_time(value: Any) -> bool:
    return isinstance(value, datetime) or (isinstance(value, str) and bool(_TIME.match(value)))


def _differences(path: str, old: Any, new: Any) -> Iterator[tuple[str, Any, Any]]:
    if old == new:
        return
    if isinstance(sample := old if new is None else new, Model):
        for name, wire_name in zip(sample.__struct_fields__, sample.__struct_encode_fields__, strict=True):
            yield from _differences(f"{path}.{wire_name}", getattr(old, name, None), getattr(new, name, None))
    elif isinstance(sample, dict) and isinstance(old, dict | None):
        for name in {**(old or {}), **(new or {})}:
            yield from _differences(f"{path}.{name}", (old or {}).get(name), (new or {}).get(name))
    elif isinstance(sample, tuple | list) and isinstance(old, tuple | list | None):
        for index, (before, after) in enumerate(zip_longest(old or (), new or ())):
            yield from _differences(f"{path}[{index}]", before, after)
    else:
        yield path.removeprefix("."), old, new


def _hash(value: Any) -> int:
    return hash(msgspec.json.encode(value))


# A burst leaves tens of thousands of these two, which the garbage collector would take long to walk.
class _Field(msgspec.Struct, gc=False):
    value: int
    writes: int
    written_at: float
    expires_at: float


class _History(msgspec.Struct, gc=False):
    uid: str
    fields: dict[str, _Field]
    slowed: tuple[str, ...] = ()
    """The metric's labels for the last write that was slowed down."""
    slowed_until: float = -math.inf


class Damper(Collector):
    """Slows down repeated writes, by remembering the last minute's writes to each object. All controllers share it."""

    def __init__(self, clock: Clock) -> None:
        self._clock = clock
        self._histories: OrderedDict[tuple[str, str, str], _History] = OrderedDict()
        """The object that was written longest ago comes first."""

    def admit(self, obj: Resource, changes: Changes) -> None:
        """Raises WriteSlowed if the write is a repeat that is not due yet."""
        now, history = self._clock.monotonic(), self._histories.get(_identity(obj))
        if history is None or (obj.metadata.uid != history.uid and _WHOLE_OBJECT not in changes):
            return
        repeated = [field for path, change in changes.items() if (field := _repeat(history, path, change, now))]
        if not repeated or len(repeated) < len(changes):
            return
        due = min(field.written_at + _DELAYS[min(field.writes, len(_DELAYS) - 1)] for field in repeated)
        if due <= now:
            return
        for field in repeated:
            field.expires_at = due + _STUCK_AFTER
        error = WriteSlowed(obj.api.kind, obj.key, abridged(changes, _FIELDS_NAMED), due)
        if reconcile := current_reconcile.get():
            reconcile.slowed.append(error)
        history.slowed = (reconcile.controller if reconcile else "", error.kind, str(error.key), error.fields)
        history.slowed_until = due + _STUCK_AFTER
        raise error

    def record(self, stored: Resource, changes: Changes) -> None:
        """Notes a write that changed the stored object."""
        now, key = self._clock.monotonic(), _identity(stored)
        self._sweep(now)
        history = self._histories.setdefault(key, _History(stored.metadata.uid, {}))
        self._histories.move_to_end(key)
        history.fields = {
            path: field
            for path, field in history.fields.items()
            # Only the count of creations or deletions outlives an object.
            if now < field.expires_at and (history.uid == stored.metadata.uid or path == _WHOLE_OBJECT)
        }
        history.uid, expires_at = stored.metadata.uid, now + _STUCK_AFTER
        for path, change in changes.items():
            earlier = _repeat(history, path, change, now)
            history.fields[shared(path)] = _Field(change.value, earlier.writes + 1 if earlier else 1, now, expires_at)

    def forget(self, obj: Resource) -> None:
        """Notes that we deleted the object ourselves, so that creating it again is no repeat."""
        self._histories.pop(_identity(obj), None)

    def collect(self) -> Iterator[GaugeMetricFamily]:
        family = GaugeMetricFamily(
            "watchbill_slowed_writes",
            "1 for each object whose writes keep being undone.",
            labels=("controller", "kind", "object", "fields"),
        )
        now = self._clock.monotonic()
        slowed = (each.slowed for each in self._histories.values() if now < each.slowed_until)
        for labels in islice(slowed, _MOST_SERIES):
            family.add_metric(labels, 1)
        yield family

    def _sweep(self, now: float) -> None:
        for key, history in [*islice(self._histories.items(), _SWEPT_PER_WRITE)]:
            if now < history.slowed_until:  # It can outlast those behind it.
                self._histories.move_to_end(key)
            elif any(now < field.expires_at for field in history.fields.values()):
                return
            else:
                del self._histories[key]


def _identity(obj: Resource) -> tuple[str, str, str]:
    return shared(obj.api.resource), obj.metadata.namespace, obj.name


def _repeat(history: _History, path: str, change: Change, now: float) -> _Field | None:
    field = history.fields.get(path)
    if field is None or now >= field.expires_at:
        return None
    return field if change.value == field.value or change.replaced_time not in (None, field.value) else None
