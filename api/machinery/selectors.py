"""Label selectors, as in `metav1.LabelSelector`: validating them, matching them, and writing them for a query."""

from __future__ import annotations

import re
from collections.abc import Mapping
from typing import Annotated

from api.machinery.model import Model
from api.machinery.schema import Schema

_NAME = re.compile(r"[A-Za-z0-9](?:[-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?")
_DOMAIN_PART = re.compile(r"[a-z0-9](?:[-a-z0-9]*[a-z0-9])?")


class InvalidSelector(ValueError):
    """A selector that Kubernetes would refuse. The message names the part at fault."""


def is_dns_label(text: str) -> bool:
    """Whether this is an RFC 1123 label, as the name of a namespace must be."""
    return len(text) <= 63 and _DOMAIN_PART.fullmatch(text) is not None


def is_dns_subdomain(text: str) -> bool:
    """Whether this is an RFC 1123 subdomain, as the names of most objects must be."""
    return len(text) <= 253 and all(map(_DOMAIN_PART.fullmatch, text.split(".")))


def is_label_value(text: str) -> bool:
    return not text or _NAME.fullmatch(text) is not None


def is_label_key(text: str) -> bool:
    prefix, slash, name = text.rpartition("/")
    return (not slash or is_dns_subdomain(prefix)) and _NAME.fullmatch(name) is not None


class Requirement(Model):
    """One test of one key."""

    key: str
    operator: Annotated[str, "In, NotIn, Exists or DoesNotExist."]
    values: Annotated[tuple[str, ...], Schema(list_type="atomic")] = ()

    def check(self) -> None:
        if not is_label_key(self.key):
            raise InvalidSelector(f"{self.key!r} is not a valid label key")
        if self.operator not in ("In", "NotIn", "Exists", "DoesNotExist"):
            raise InvalidSelector(f"{self.key}: unknown operator {self.operator!r}")
        if bool(self.values) != (self.operator in ("In", "NotIn")):
            problem = "takes no values" if self.values else "needs values"
            raise InvalidSelector(f"{self.key}: operator {self.operator} {problem}")
        for value in self.values:
            if not is_label_value(value):
                raise InvalidSelector(f"{self.key}: {value!r} is not a valid label value")

    def matches(self, labels: Mapping[str, str]) -> bool:
        match self.operator:
            case "In":
                return labels.get(self.key) in self.values
            case "NotIn":
                return labels.get(self.key) not in self.values
            case "Exists":
                return self.key in labels
            case "DoesNotExist":
                return self.key not in labels
        return False

    def _query(self) -> str:
        if self.values:
            return f"{self.key} {self.operator.lower()} ({','.join(sorted(self.values))})"
        return self.key if self.operator == "Exists" else f"!{self.key}"


class LabelSelector(Model):
    """Selects objects whose labels pass every test. With no test, it selects everything."""

    match_labels: dict[str, str] = {}
    match_expressions: Annotated[tuple[Requirement, ...], Schema(list_type="atomic")] = ()

    def check(self) -> None:
        """Validates the selector, or raises InvalidSelector. Call it on a user's selector, since `matches` does not."""
        for key, value in self.match_labels.items():
            Requirement(key=key, operator="In", values=(value,)).check()
        for requirement in self.match_expressions:
            requirement.check()

    def matches(self, labels: Mapping[str, str]) -> bool:
        return self.match_labels.items() <= labels.items() and all(
            requirement.matches(labels) for requirement in self.match_expressions
        )

    def query(self) -> str:
        """The `labelSelector` parameter. It is validated first, so that no value can inject a requirement."""
        self.check()
        equal = [f"{key}={value}" for key, value in self.match_labels.items()]
        return ",".join(sorted([*equal, *(requirement._query() for requirement in self.match_expressions)]))


def has_label(key: str) -> LabelSelector:
    """Selects the objects that have this label, with any value."""
    return LabelSelector(match_expressions=(Requirement(key=key, operator="Exists"),))
