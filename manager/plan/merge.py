"""The three-way merge of `kubectl apply`, from what was last applied, what is applied now, and the live object."""

from __future__ import annotations

from collections import deque
from dataclasses import dataclass, field
from typing import Any

from api.machinery.model import Json

KUBECTLS_COPY = "kubectl.kubernetes.io/last-applied-configuration"


@dataclass(frozen=True)
class Shape:
    """The OpenAPI schema of a value in a built-in kind, which says how its lists merge. An empty one merges none."""

    schema: Json = field(default_factory=dict)
    definitions: Json = field(default_factory=dict)

    @property
    def strategies(self) -> list[str]:
        return str(self.schema.get("x-kubernetes-patch-strategy", "")).split(",")

    @property
    def merge_key(self) -> str | None:
        return self.schema.get("x-kubernetes-patch-merge-key")

    @property
    def of_items(self) -> Shape:
        inherited = {"x-kubernetes-patch-strategy": ",".join(self.strategies)}
        return Shape(self.schema.get("items", {}) | inherited, self.definitions)

    def of_field(self, name: str) -> Shape:
        reference = self.schema.get("allOf", [self.schema])[0].get("$ref", "").rpartition("/")[2]
        return Shape(self.definitions.get(reference, self.schema).get("properties", {}).get(name, {}), self.definitions)


def merged(last: Any, desired: Any, live: Any, shape: Shape = Shape()) -> Any:
    """What `live` becomes. A field goes if `desired` has null for it, or drops it from `last`. Others' fields stay.

    With no `last` and no `shape`, this applies `desired` as a JSON merge patch.
    """
    if isinstance(desired, dict):
        return _merged_map(_or_empty(last, dict), desired, _or_empty(live, dict), shape)
    if isinstance(desired, list) and "merge" in shape.strategies:
        return _merged_list(_or_empty(last, list), desired, _or_empty(live, list), shape)
    return desired


def rebased(before: Any, after: Any, live: Any) -> Any:
    """`live` with the change from `before` to `after`. A list that has changed is replaced."""
    if not all(isinstance(each, dict) for each in (before, after, live)):
        return after
    kept = {name: value for name, value in live.items() if name in after or name not in before}
    changed = (name for name in after if name not in before or before[name] != after[name])
    return kept | {name: rebased(before.get(name, {}), after[name], live.get(name)) for name in changed}


def _or_empty(value: Any, kind: type) -> Any:
    return value if isinstance(value, kind) else kind()


def _merged_map(last: Json, desired: Json, live: Json, shape: Shape) -> Json:
    result = {name: value for name, value in live.items() if name in desired or name not in last}
    for name, value in desired.items():
        if value is None:
            result.pop(name, None)
        else:
            result[name] = merged(last.get(name), value, live.get(name), shape.of_field(name))
    if "retainKeys" in shape.strategies and result != live:  # The fields exclude one another.
        return {name: value for name, value in result.items() if name in desired}
    return result


def _merged_list(last: list[Any], desired: list[Any], live: list[Any], shape: Shape) -> list[Any]:
    def by_key(items: list[Any]) -> Json:
        return {str(item.get(shape.merge_key) if isinstance(item, dict) else item): item for item in items}

    old, new, present = by_key(last), by_key(desired), by_key(live)
    if len(new) < len(desired) or len(present) < len(live):  # A port number, say, is there for TCP and for UDP.
        return live if last == desired else desired
    # The server orders the items of others by the live list, in which new items have taken the deleted ones' room.
    staying = [key for key in present if key in new or key not in old]
    order = [*staying, *(key for key in new if key not in present)][: len(present)]
    places = {key: place for place, key in enumerate(order)}
    others, result = deque(key for key in staying if key not in new), []
    for key, item in new.items():
        while others and places[others[0]] < places.get(key, -1):
            result.append(present[others.popleft()])
        result.append(merged(old.get(key), item, present.get(key), shape.of_items))
    return result + [present[key] for key in others]
