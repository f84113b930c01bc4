"""Finds out from an object's `managedFields` who applies its file, and whether server-side."""

from __future__ import annotations

import json
from collections.abc import Sequence
from typing import Any

from api.machinery.model import Json

CLIENT_SIDE = "kubectl-client-side-apply"


def applier_of(obj: Json, managed_fields: Sequence[Json], operator: str) -> str:
    """The field manager that owns most of the fields of `obj` if it applies server-side, and otherwise CLIENT_SIDE.

    The metadata only breaks a tie, since many tools add labels. After it, an apply wins, and then the latest write.
    The `operator` does not count, since its controllers apply no user's files.
    """

    def rank(entry: Json) -> tuple[int, int, bool, str]:
        owned, applies = entry.get("fieldsV1", {}), entry["operation"] == "Apply"
        return _count_owned(content, owned), _count_owned(obj, owned), applies, entry.get("time", "")

    content = {name: value for name, value in obj.items() if name != "metadata"}
    writers = [each for each in managed_fields if not each.get("subresource") and each.get("manager") != operator]
    owner = max(writers, key=rank, default=None)
    return str(owner["manager"]) if owner and owner["operation"] == "Apply" else CLIENT_SIDE


def _count_owned(value: Any, owned: Json) -> int:
    """How many leaves of `value` are in `owned`, which names a field as `f:NAME` and a list's item as `k:KEYS`."""
    if isinstance(value, dict):
        members = ((each, owned[f"f:{name}"]) for name, each in value.items() if f"f:{name}" in owned)
        return sum(_count_owned(each, fields) if fields else 1 for each, fields in members)
    if not isinstance(value, list):
        return 0
    keyed = [(json.loads(name[2:]).items(), fields) for name, fields in owned.items() if name.startswith("k:")]
    items = (item for item in value if isinstance(item, dict))
    return sum(_count_owned(item, fields) for item in items for keys, fields in keyed if keys <= item.items())
