"""Finds out from an object's `managedFields` who applies its file, and whether server-side."""

from __future__ import annotations

import json
from collections.abc import Sequence
from typing import Any

from api.machinery.model import Json

CLIENT_SIDE = "kubectl-client-side-apply"


def applier_of(obj: Json, managed_fields: Sequence[Json], operator: str) -> str:
    """The field manager that has applied most of the fields of `obj`, or CLIENT_SIDE if nobody has applied it.

    The metadata only breaks a tie, since many tools add labels, and after it the latest apply does. The `operator`
    does not count, since its controllers apply no user's files.
    """

    def rank(entry: Json) -> tuple[int, int, str]:
        owned = entry.get("fieldsV1", {})
        return _count_owned(content, owned), _count_owned(obj, owned), entry.get("time", "")

    content = {name: value for name, value in obj.items() if name != "metadata"}
    applies = (each for each in managed_fields if each["operation"] == "Apply" or each.get("manager") == CLIENT_SIDE)
    candidates = [each for each in applies if not each.get("subresource") and each["manager"] != operator]
    return str(max(candidates, key=rank)["manager"]) if candidates else CLIENT_SIDE


def _count_owned(value: Any, owned: Json) -> int:
    """How many fields of `value` are in `owned`, which names a field as `f:NAME` and a list's item as `k:KEYS`."""
    if isinstance(value, dict):
        return sum(1 + _count_owned(each, owned[f"f:{name}"]) for name, each in value.items() if f"f:{name}" in owned)
    if not isinstance(value, list):
        return 0
    keyed = [(json.loads(name[2:]).items(), fields) for name, fields in owned.items() if name.startswith("k:")]
    items = (item for item in value if isinstance(item, dict))
    return sum(_count_owned(item, fields) for item in items for keys, fields in keyed if keys <= item.items())
