"""Resource quantities such as `500m`, `2Gi` and `1e3`, as in apimachinery's `resource.Quantity`."""

from __future__ import annotations

import math
import re
from fractions import Fraction
from typing import Annotated

from api.machinery.schema import Schema

_NUMBER = r"(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))"
Quantity = Annotated[int | str, Schema(pattern=rf"^(\+|-)?{_NUMBER}(([KMGTPE]i)|[numkMGTPE]|([eE](\+|-)?{_NUMBER}))?$")]

_BINARY = ("", "Ki", "Mi", "Gi", "Ti", "Pi", "Ei")
_DECIMAL = {-9: "n", -6: "u", -3: "m", 0: "", 3: "k", 6: "M", 9: "G", 12: "T", 15: "P", 18: "E"}
_FACTORS = {suffix: Fraction(1024) ** power for power, suffix in enumerate(_BINARY)} | {
    suffix: Fraction(10) ** power for power, suffix in _DECIMAL.items()
}
# The limits on digits keep a hostile `1e999999999` from costing more than its length.
_SYNTAX = re.compile(
    r"(?P<number>[-+]?(?:[0-9]{1,100}(?:\.[0-9]{0,100})?|\.[0-9]{1,100}))"
    r"(?:[eE](?P<exponent>[-+]?[0-9]{1,2})|(?P<suffix>[KMGTPE]i|[numkMGTPE]|))"
)
_NANO = 10**9


def _match(quantity: int | str) -> re.Match[str]:
    if not (match := _SYNTAX.fullmatch(str(quantity))):
        raise ValueError(f"{quantity!r} is not a quantity, such as 500m or 2Gi")
    return match


def parse_quantity(quantity: int | str) -> Fraction:
    """The exact value, rounded away from zero to a billionth as Kubernetes does. Raises ValueError."""
    match = _match(quantity)
    factor = Fraction(10) ** int(match["exponent"]) if match["exponent"] else _FACTORS[match["suffix"]]
    value = Fraction(match["number"]) * factor
    size = Fraction(math.ceil(abs(value) * _NANO), _NANO)
    return size if value >= 0 else -size


def canonical_quantity(quantity: int | str) -> str:
    """The spelling that Kubernetes gives back: `8000m` is `8`, `1.5Gi` is `1536Mi`. Raises ValueError."""
    match, value = _match(quantity), parse_quantity(quantity)
    if not value:
        return "0"
    if (match["suffix"] or "").endswith("i") and value.denominator == 1 and abs(value) >= 1024:
        power = max(power for power in range(len(_BINARY)) if value % 1024**power == 0)
        return f"{value // 1024**power}{_BINARY[power]}"
    digits, exponent = int(value * _NANO), -9
    while digits % 1000 == 0 and (match["exponent"] or exponent < max(_DECIMAL)):
        digits, exponent = digits // 1000, exponent + 3
    return f"{digits}e{exponent}" if match["exponent"] and exponent else f"{digits}{_DECIMAL[exponent]}"


def parse_percentage(text: str) -> int:
    """Parses `50%`, or raises ValueError. A bare number is refused, since it could be a count or a fraction."""
    if (match := re.fullmatch(r"\s*([0-9]{1,3})\s*%\s*", text)) and int(match[1]) <= 100:
        return int(match[1])
    raise ValueError(f"{text[:40]!r} is not a whole percentage from 0% to 100%, such as 50%")
