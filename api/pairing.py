"""Which item of a changed list is which item of the stored one.

An item may have fields that its type does not model. They stay with it only if it is recognised.
"""

from __future__ import annotations

from collections import defaultdict, deque
from collections.abc import Callable, Hashable, Sequence
from functools import partial
from typing import Any

from api.model import Field, Model, fields_of, origin

_KEY_FIELDS = ("name", "type", "key")


def key_of(item: Any) -> str | None:
    """The item's name, type or key, if it has one that is not empty."""
    if not isinstance(item, Model):
        return None
    value = next((getattr(item, name) for name in _KEY_FIELDS if name in item.__struct_fields__), None)
    return str(value) if value else None


def pair_items(old: Sequence[Any], new: Sequence[Any]) -> dict[int, int]:
    """Maps positions in `new` to positions in `old`, by the best evidence first. An item that is left out is new."""
    pairs: dict[int, int] = {}

    def pair_by(evidence: Callable[[Any], Hashable | None], *, if_unique: bool = False) -> None:
        if len(pairs) == min(len(old), len(new)):
            return
        taken = set(pairs.values())
        candidates: defaultdict[Hashable, deque[int]] = defaultdict(deque)
        for position, item in enumerate(old):
            if position not in taken and (value := evidence(item)) is not None:
                candidates[value].append(position)
        for position, item in enumerate(new):
            found = None if position in pairs else candidates.get(evidence(item))
            if found and not (if_unique and len(found) > 1):
                pairs[position] = found.popleft()

    pair_by(id)
    pair_by(_source)
    pair_by(repr)
    pair_by(key_of)
    for model in dict.fromkeys(type(item) for item in old if isinstance(item, Model)):
        for field in fields_of(model):
            pair_by(partial(_keyless_value, model, field), if_unique=True)
    pair_by(lambda item: None if isinstance(item, Model) else "a list or map of models, which goes by its order")
    return pairs


def _source(item: Any) -> int | None:
    """Identifies the stored model that `replace` made the item from. A nested list or map goes by its first model."""
    if isinstance(item, (dict, tuple, list)):
        return next(filter(None, map(_source, item.values() if isinstance(item, dict) else item)), None)
    return id(origin(item) or item) if isinstance(item, Model) else None


def _keyless_value(model: type[Model], field: Field, item: Any) -> str | None:
    """An item without a key is recognised by a value that no other has, such as a port's number."""
    if not isinstance(item, model) or key_of(item) or (value := getattr(item, field.name)) == field.default:
        return None
    return repr(value)
