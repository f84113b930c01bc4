"""The JSON patch between two versions of an object.

Our types model only some fields. A patch that names just what differs leaves all the others as they
are, inside list items too, where a PUT or a merge patch would erase them.
"""

from __future__ import annotations

from collections.abc import Iterator
from difflib import SequenceMatcher
from functools import cache
from typing import Any

import msgspec

from api.model import Json, M, Model

_IDENTIFYING_FIELDS = ("name", "type", "key")
_LONGEST_ALIGNED_LIST = 256  # Aligning is quadratic at worst. A longer list whose members change is sent whole.


def json_patch(old: M, new: M) -> list[Json]:
    """The operations that turn the stored object, which decoded to `old`, into one that decodes to `new`."""
    return list(_fields("", old, new))


@cache
def _layout(model: type[Model]) -> list[tuple[str, str, Any]]:
    return [
        (field.name, field.encode_name, field.default_factory() if callable(field.default_factory) else field.default)
        for field in msgspec.structs.fields(model)
    ]


def _fields(path: str, old: Model, new: Model) -> Iterator[Json]:
    for name, wire_name, default in _layout(type(old)):
        before, after, here = getattr(old, name), getattr(new, name), f"{path}/{wire_name}"
        if before == after:
            continue
        # A struct that merely equals the default was decoded, so it is stored, perhaps with fields that we skip.
        if before is default or (before == default and not isinstance(before, Model)):
            yield {"op": "add", "path": here, "value": after}
        elif after == default and not isinstance(after, Model):
            yield {"op": "remove", "path": here}
        else:
            yield from _change(here, before, after)


def _change(path: str, old: Any, new: Any) -> Iterator[Json]:
    if old == new:
        return
    if isinstance(old, Model) and type(old) is type(new):
        yield from _fields(path, old, new)
    elif isinstance(old, dict) and isinstance(new, dict):
        yield from _entries(path, old, new)
    elif isinstance(old, tuple) and isinstance(new, tuple):
        yield from _items(path, old, new)
    else:
        yield {"op": "replace", "path": path, "value": new}


def _entries(path: str, old: Json, new: Json) -> Iterator[Json]:
    for key in old | new:
        here = f"{path}/{key.replace('~', '~0').replace('/', '~1')}"
        if key not in new:
            yield {"op": "remove", "path": here}
        elif key not in old:
            yield {"op": "add", "path": here, "value": new[key]}
        else:
            yield from _change(here, old[key], new[key])


def _identity(item: Any) -> str | None:
    return next((str(getattr(item, name)) for name in _IDENTIFYING_FIELDS if hasattr(item, name)), None)


def _items(path: str, old: tuple[Any, ...], new: tuple[Any, ...]) -> Iterator[Json]:
    before, after = [*map(_identity, old)], [*map(_identity, new)]
    if None in before or (before != after and len(before) > _LONGEST_ALIGNED_LIST):
        yield {"op": "replace", "path": path, "value": new}
        return
    same = [("equal", 0, len(old), 0, len(new))]
    blocks = same if before == after else SequenceMatcher(None, before, after, autojunk=False).get_opcodes()
    # From the front: whatever precedes a block already stands where `new` has it.
    for tag, old_start, old_end, start, end in blocks:
        if tag == "equal":
            for index in range(start, end):
                yield from _change(f"{path}/{index}", old[old_start + index - start], new[index])
        else:
            yield from ({"op": "remove", "path": f"{path}/{start}"} for _ in range(old_start, old_end))
            yield from ({"op": "add", "path": f"{path}/{index}", "value": new[index]} for index in range(start, end))
