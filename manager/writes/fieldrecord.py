"""The record, on a child, of the fields that its controller set. It tells "no longer set" from "never set".

The record is a JSON tree in one annotation. It holds names and never values: those of fields, a map's keys, and for
a list's items their key or else their position. `managedFields` cannot serve, because it credits a writer with the
defaults that the server filled in.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from typing import Any

import msgspec

from api.machinery.diff import holds_models, key_of, same
from api.machinery.model import Field, Json, Model, R, Resource, fields_of, passed_fields, with_metadata

ANNOTATION = "watchbill.io/fields"
SHARED_MAPS = ("labels", "annotations")
"""Anyone may add to these, so they are only ever ours key by key."""

_ANY_MEMBER = "*"
_LARGEST_RECORD = 32 << 10  # The server allows an object 256 KiB of annotations in all.


def set_fields(model: Model) -> Iterator[tuple[Field, Any]]:
    """The fields that were passed to the model, or that differ from their default. None means "not set"."""
    passed = passed_fields(model)
    for field in fields_of(type(model)):
        value = getattr(model, field.name)
        if value is None or value is msgspec.UNSET:
            continue
        is_default = value is field.default if isinstance(value, Model) else same(value, field.default)
        if field.name in passed or not is_default:
            yield field, value


def item_names(items: Sequence[Any]) -> list[str]:
    """What the record calls each item of a list."""
    keys = [*map(key_of, items)]
    counts = Counter(keys)
    return [key if key and counts[key] == 1 else f"#{position}" for position, key in enumerate(keys)]


def part(record: Json, name: str) -> Json | None:
    """The record of one field, key or item. None if we did not set it."""
    found = record.get(name, record.get(_ANY_MEMBER))
    return found if isinstance(found, dict) else None


def record_on(live: Resource) -> Json:
    """Empty if the object has no record or a damaged one, so that nothing is removed on a guess."""
    with suppress(msgspec.DecodeError, RecursionError):
        return msgspec.json.decode(live.metadata.annotations.get(ANNOTATION, ""), type=Json)
    return {}


def with_record(desired: R) -> R:
    """`desired`, with the record of its own fields among its annotations."""
    metadata = desired.metadata
    annotations = {key: value for key, value in metadata.annotations.items() if key != ANNOTATION}
    shared = {"labels": metadata.labels, "annotations": annotations}
    body = [(field, value) for field, value in set_fields(desired) if field.name not in ("metadata", "status")]
    # If the record is too large, long maps and lists are recorded as a whole, and then all of them.
    for longest in (_LARGEST_RECORD, 64, 0):
        record = _of_fields(body, longest)
        record["metadata"] = {name: {key: {} for key in keys} for name, keys in shared.items() if keys}
        if len(text := msgspec.json.encode(record, order="sorted")) <= _LARGEST_RECORD:
            break
    return with_metadata(desired, annotations=annotations | {ANNOTATION: text.decode()})


def _of_fields(fields: Iterable[tuple[Field, Any]], longest: int) -> Json:
    return {
        field.wire_name: _of(value, _LARGEST_RECORD if field.name in SHARED_MAPS else longest)
        for field, value in fields
        if not field.is_empty(value)
    }


def _of(value: Any, longest: int) -> Json:
    if isinstance(value, Model):
        return _of_fields(set_fields(value), longest)
    if isinstance(value, dict):
        members = {str(key): _of(item, longest) for key, item in value.items()}
    elif isinstance(value, (tuple, list)) and any(isinstance(item, dict) or holds_models(item) for item in value):
        members = {name: _of(item, longest) for name, item in zip(item_names(value), value, strict=True)}
    else:
        return {}
    return members if len(members) <= longest else {_ANY_MEMBER: _union(members.values())}


def _union(records: Iterable[Json]) -> Json:
    parts: dict[str, list[Json]] = {}
    for record in records:
        for name, inner in record.items():
            parts.setdefault(name, []).append(inner)
    return {name: _union(inner) for name, inner in parts.items()}
