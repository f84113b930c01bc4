"""Which item of a changed list is which item of the stored one.

An item may have fields that its type does not model. They stay with it only if it is recognised.
"""

from __future__ import annotations

from collections import defaultdict, deque
from collections.abc import Callable, Hashable, Iterable, Sequence
from typing import Any

from api.machinery.model import Model, fields_of, origin

_KEY_FIELDS = ("name", "type", "key")


def key_of(item: Any) -> str | None:
    """The item's name, type or key, if it has one that is not empty."""
    if isinstance(item, Model):
        value = next((getattr(item, name) for name in _KEY_FIELDS if name in item.__struct_fields__), None)
    else:
        value = next((item[name] for name in _KEY_FIELDS if name in item), None) if isinstance(item, dict) else None
    return str(value) if value else None


def pair_items(old: Sequence[Any], new: Sequence[Any]) -> dict[int, int]:
    """Maps positions in `new` to positions in `old`, by the best evidence first. An item that is left out is new."""
    pairs: dict[int, int] = {}

    def pair_by(evidence: Callable[[Any], Iterable[Hashable | None]], *, if_unique: bool = False) -> None:
        if len(pairs) == min(len(old), len(new)):
            return
        taken = set(pairs.values())
        candidates: defaultdict[Hashable, deque[int]] = defaultdict(deque)
        for position, item in enumerate(old):
            for value in () if position in taken else filter(None, evidence(item)):
                candidates[value].append(position)
        for position, item in enumerate(new):
            for value in () if position in pairs else evidence(item):
                found = candidates.get(value)
                if found and found[0] not in taken and not (if_unique and len(found) > 1):
                    pairs[position] = found.popleft()
                    taken.add(pairs[position])
                    break

    pair_by(lambda item: [id(item)])
    pair_by(lambda item: [_source(item)])
    pair_by(lambda item: [repr(item)])
    pair_by(lambda item: [key_of(item)])
    pair_by(_values_without_key, if_unique=True)
    pair_by(lambda item: [isinstance(item, (tuple, list))])  # Lists in a list go by their order.
    return pairs


def _source(item: Any) -> int | None:
    """Identifies the stored model that `replace` made the item from. A nested list or map goes by its first model."""
    if isinstance(item, (dict, tuple, list)):
        return next(filter(None, map(_source, item.values() if isinstance(item, dict) else item)), None)
    return id(origin(item) or item) if isinstance(item, Model) else None


def _values_without_key(item: Any) -> list[tuple[str, str]]:
    """An item without a key is recognised by a value that no other has, such as a port's number."""
    if key_of(item) or not isinstance(item, (Model, dict)):
        return []
    if isinstance(item, dict):
        return [(name, repr(value)) for name, value in item.items()]
    values = ((field, getattr(item, field.name)) for field in fields_of(type(item)))
    return [(field.name, repr(value)) for field, value in values if value != field.default]
