"""Which fields a server-side apply removes. The plan works that out itself only when the server cannot be asked.

Ownership is written as in `managedFields`: `f:NAME` is a field, `k:KEYS` and `v:VALUE` are a list's items.
"""

from __future__ import annotations

import json
from collections.abc import Sequence
from typing import Any

from api.machinery.model import Json
from manager.plan.merge import Shape

ANY_KIND = Shape({"properties": {"metadata": {"properties": {"finalizers": {"x-kubernetes-patch-strategy": "merge"}}}}})
"""What is known without a kind's schema: each finalizer has its own owner."""

_DEFAULT_KEYS = {"protocol": "TCP"}


def fields_of(applied: Any, shape: Shape = ANY_KIND) -> Json:
    """The fields that an apply of this object comes to own. Each list but the finalizers counts as one field."""
    if isinstance(applied, dict):
        return {f"f:{name}": fields_of(value, shape.of_field(name)) for name, value in applied.items()}
    return {f"v:{json.dumps(item)}": {} for item in applied or ()} if "merge" in shape.strategies else {}


def without_dropped(live: Any, desired: Any, owned: Json, others: Sequence[Json] = ()) -> Any:
    """`live` without the fields that the applier has `owned`, that `desired` lacks, and that no `others` own too."""

    def rest(step: str, value: Any, desired_value: Any) -> list[Any]:
        """What is left of one member, as a list that is empty if the member goes."""
        if step not in owned:
            return [value]
        shared = [each[step] for each in others if step in each]
        if step.startswith("k:") and desired_value is None and not any("." in each or not each for each in shared):
            return []  # Owning a field of an item does not keep the item.
        left = without_dropped(value, desired_value, owned[step], shared)
        is_whole = not owned[step] or "." in owned[step] or not left
        return [] if desired_value is None and not shared and is_whole else [left]

    if isinstance(live, dict):
        members = desired if isinstance(desired, dict) else {}
        return {name: left for name, value in live.items() for left in rest(f"f:{name}", value, members.get(name))}
    if not isinstance(live, list):
        return live
    items, result = desired if isinstance(desired, list) else [], []
    for item in live:
        step = next((step for step in owned if _names(step, item)), "")
        result += rest(step, item, next((each for each in items if _names(step, each)), None))
    return result


def _names(step: str, item: Any) -> bool:
    """Whether the step names this item of a list. The item may leave a key to its default, as a port's protocol."""
    if step.startswith("k:") and isinstance(item, dict):
        return all((_DEFAULT_KEYS | item).get(key, value) == value for key, value in json.loads(step[2:]).items())
    return step.startswith("v:") and json.loads(step[2:]) == item
