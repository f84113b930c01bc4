"""A write as the fields that it changes."""

from __future__ import annotations

import json
from collections.abc import Iterator
from typing import Any

from api.model import Json, Model
from manager.plan.findings import PlannedWrite

HIDDEN = "(hidden)"
_ORDER = "[order]"
_BOOKKEEPING = ("name", "namespace", "uid", "resourceVersion", "generation", "creationTimestamp", "managedFields")
_SECRET_FIELDS = ("data", "stringData", "metadata.annotations")  # kubectl copies the data into an annotation.


class FieldChange(Model):
    """The values are JSON text. `old` is None for a field that is added, and `new` for one that is removed."""

    path: str
    old: str | None = None
    new: str | None = None


def changed_fields(write: PlannedWrite) -> list[FieldChange]:
    old, new = (dict(_flatten("", _content(side))) if side else {} for side in (write.before, write.after))

    def shown(path: str, value: str | None) -> str | None:
        return HIDDEN if value and write.kind == "Secret" and path.startswith(_SECRET_FIELDS) else value

    paths = (path for path in old | new if old.get(path) != new.get(path))
    changes = (FieldChange(path=path, old=shown(path, old.get(path)), new=shown(path, new.get(path))) for path in paths)
    return [change for change in changes if not change.path.endswith(_ORDER) or _is_reordering(change)]


def _content(obj: Json) -> Json:
    metadata = {name: value for name, value in obj["metadata"].items() if name not in _BOOKKEEPING}
    rest = {name: value for name, value in obj.items() if name not in ("apiVersion", "kind", "metadata")}
    return {"metadata": metadata, **rest} if metadata else rest


def _flatten(path: str, value: Any) -> Iterator[tuple[str, str]]:
    if isinstance(value, dict) and (value or not path):
        for name, member in value.items():
            step = f".{name}" if name.isidentifier() else f"[{json.dumps(name)}]"
            yield from _flatten((path + step).lstrip("."), member)
    elif isinstance(value, list) and value and all(isinstance(item, dict) for item in value):
        names = _names(value)
        yield path + _ORDER, json.dumps(names)
        for name, item in zip(names, value, strict=True):
            yield from _flatten(f"{path}[{name}]", item)
    else:
        yield path, json.dumps(value, ensure_ascii=False)


def _names(items: list[Json]) -> list[str]:
    """By name where the items have one, so that an insertion does not look like a change of all that follow."""
    for field in ("name", "type", "key", "clusterName"):
        names = [str(item.get(field, "")) for item in items]
        if all(names) and len(set(names)) == len(names):
            return names
    return [str(number) for number in range(len(items))]


def _is_reordering(change: FieldChange) -> bool:
    """Only if the items that stay change places. The others show as added or removed."""
    old, new = json.loads(change.old or "[]"), json.loads(change.new or "[]")
    staying = set(old) & set(new)
    return [name for name in old if name in staying] != [name for name in new if name in staying]
