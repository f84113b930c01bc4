"""The functions that Kubernetes and Open Cluster Management add to CEL. Whatever one raises is a CEL error."""

from __future__ import annotations

import json
import operator
from collections.abc import Callable
from datetime import datetime, timedelta
from fractions import Fraction
from itertools import islice, pairwise
from typing import Any, NoReturn

import re2  # type: ignore[import-untyped]
from cel_expr_python import cel  # type: ignore[import-untyped]
from google.protobuf.duration_pb2 import Duration
from google.protobuf.timestamp_pb2 import Timestamp
from semver import Version

from api import parse_quantity

_BOOL, _INT, _DOUBLE, _STRING = cel.Type.BOOL, cel.Type.INT, cel.Type.DOUBLE, cel.Type.STRING
_LIST, _MAP, _DYN = cel.Type.LIST, cel.Type.MAP, cel.Type.DYN
# Python functions cannot return a type of their own, so versions and quantities travel as tagged bytes.
# Each value has one spelling, which makes `==` right too.
_OPAQUE = cel.Type.BYTES
_VERSION, _QUANTITY = b"semver ", b"quantity "

_QUIET = re2.Options()
_QUIET.log_errors = False


def _semver(text: str) -> bytes:
    return _VERSION + str(Version.parse(text).replace(build=None)).encode()


def _as_version(value: bytes) -> Version:
    return Version.parse(_untag(value, _VERSION))


def _quantity(amount: Fraction) -> bytes:
    return _QUANTITY + str(amount).encode()


def _as_amount(value: bytes | int) -> Fraction:
    return Fraction(value if isinstance(value, int) else _untag(value, _QUANTITY))


def _untag(value: bytes, tag: bytes) -> str:
    if not value.startswith(tag):
        raise TypeError(f"not a {tag.decode()}")
    return value[len(tag) :].decode()


def _compare(left: bytes, right: bytes) -> int:
    if left.startswith(_VERSION):
        return _as_version(left).compare(_as_version(right))
    return _sign(_as_amount(left) - _as_amount(right))


def _sign(amount: Fraction) -> int:
    return (amount > 0) - (amount < 0)


def _as_integer(value: bytes) -> int:
    amount = _as_amount(value)
    if amount.denominator != 1 or not -(2**63) <= amount < 2**63:
        raise ValueError("not a 64-bit integer")
    return amount.numerator


def _arithmetic(apply: Callable[[Fraction, Fraction], Fraction]) -> Callable[[bytes, bytes | int], bytes]:
    return lambda left, right: _quantity(apply(_as_amount(left), _as_amount(right)))


def _accepted_by(convert: Callable[[Any], object]) -> Callable[[Any], bool]:
    def accepted(value: Any) -> bool:
        try:
            convert(value)
        except ValueError:
            return False
        return True

    return accepted


def _parse_json(text: str) -> Any:
    def refuse(constant: str) -> NoReturn:
        raise ValueError(f"{constant} is not JSON")

    return json.loads(text, parse_int=float, parse_constant=refuse)


def _find_all(text: str, pattern: str, most: int = -1) -> list[str]:
    return [match.group() for match in islice(re2.finditer(pattern, text, _QUIET), None if most < 0 else most)]


def _positions(items: list[Any], sought: Any) -> list[int]:
    """The indexes at which the value occurs, or [-1] if it does not."""

    def equal(item: Any) -> bool:  # Python takes `True` for 1, and CEL does not.
        return item == sought and isinstance(item, bool) == isinstance(sought, bool)

    return [position for position, item in enumerate(items) if equal(item)] or [-1]


def _sum(items: list[Any]) -> Any:
    return sum(items[1:], items[0]) if items and isinstance(items[0], timedelta) else sum(items)


def _reducer(reduce: Callable[[list[Any]], Any]) -> Callable[[list[Any]], Any]:
    """Wraps times in protobuf messages, the only form that the library accepts for a result of dynamic type."""

    def reduced(items: list[Any]) -> Any:
        match result := reduce(items):
            case timedelta():
                (duration := Duration()).FromTimedelta(result)
                return duration
            case datetime():
                (timestamp := Timestamp()).FromDatetime(result)
                return timestamp
        return result

    return reduced


_Overloads = list[tuple[str, list[cel.Type], cel.Type, Callable[..., Any]]]
_FUNCTIONS: _Overloads = [
    ("semver", [_STRING], _OPAQUE, _semver),
    ("isSemver", [_STRING], _BOOL, _accepted_by(_semver)),
    ("quantity", [_STRING], _OPAQUE, lambda text: _quantity(parse_quantity(text))),
    ("isQuantity", [_STRING], _BOOL, _accepted_by(parse_quantity)),
    ("sign", [_OPAQUE], _INT, lambda value: _sign(_as_amount(value))),
]
_METHODS: _Overloads = [
    ("parseJSON", [_STRING], _DYN, _parse_json),
    ("find", [_STRING, _STRING], _STRING, lambda text, pattern: "".join(_find_all(text, pattern, 1))),
    ("findAll", [_STRING, _STRING], cel.Type.List(_STRING), _find_all),
    ("findAll", [_STRING, _STRING, _INT], cel.Type.List(_STRING), _find_all),
    ("isSorted", [_LIST], _BOOL, lambda items: all(a <= b for a, b in pairwise(items))),
    ("sum", [_LIST], _DYN, _reducer(_sum)),
    ("min", [_LIST], _DYN, _reducer(min)),
    ("max", [_LIST], _DYN, _reducer(max)),
    ("indexOf", [_LIST, _DYN], _INT, lambda items, sought: _positions(items, sought)[0]),
    ("lastIndexOf", [_LIST, _DYN], _INT, lambda items, sought: _positions(items, sought)[-1]),
    ("compareTo", [_OPAQUE, _OPAQUE], _INT, _compare),
    ("isGreaterThan", [_OPAQUE, _OPAQUE], _BOOL, lambda left, right: _compare(left, right) > 0),
    ("isLessThan", [_OPAQUE, _OPAQUE], _BOOL, lambda left, right: _compare(left, right) < 0),
    ("major", [_OPAQUE], _INT, lambda value: _as_version(value).major),
    ("minor", [_OPAQUE], _INT, lambda value: _as_version(value).minor),
    ("patch", [_OPAQUE], _INT, lambda value: _as_version(value).patch),
    ("add", [_OPAQUE, _OPAQUE], _OPAQUE, _arithmetic(operator.add)),
    ("add", [_OPAQUE, _INT], _OPAQUE, _arithmetic(operator.add)),
    ("sub", [_OPAQUE, _OPAQUE], _OPAQUE, _arithmetic(operator.sub)),
    ("sub", [_OPAQUE, _INT], _OPAQUE, _arithmetic(operator.sub)),
    ("isInteger", [_OPAQUE], _BOOL, _accepted_by(_as_integer)),
    ("asInteger", [_OPAQUE], _INT, _as_integer),
    ("asApproximateFloat", [_OPAQUE], _DOUBLE, lambda value: float(_as_amount(value))),
]


def extension() -> cel.CelExtension:
    """The functions above. List this after the strings extension, or the library refuses the second `indexOf`."""
    # `scores` gets its body with each evaluation, from `scores_function`.
    overloads = {"scores": [cel.Overload("scores", _LIST, [_MAP, _STRING], is_member=True)]}
    for table in (_FUNCTIONS, _METHODS):
        for number, (name, parameters, result, body) in enumerate(table):
            overload = cel.Overload(f"{name}_{number}", result, parameters, is_member=table is _METHODS, impl=body)
            overloads.setdefault(name, []).append(overload)
    return cel.CelExtension("placement", [cel.FunctionDecl(name, each) for name, each in overloads.items()])


def scores_function(scores: dict[str, Any]) -> cel.Function:
    """Implements `managedCluster.scores(name)`, given one cluster's scores by AddOnPlacementScore name."""

    def scores_named(_: object, name: str) -> Any:
        if name not in scores:
            raise LookupError(f"the cluster has no AddOnPlacementScore named {name!r}")
        return scores[name]

    return cel.Function("scores", [_MAP, _STRING], True, scores_named, _LIST)
