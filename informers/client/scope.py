"""Which objects a list or a watch covers, and the paths that reach them."""

from __future__ import annotations

import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Generic
from urllib.parse import quote, urlencode

import msgspec

from api.machinery.model import Key, Kind, R, Resource
from api.machinery.selectors import LabelSelector

_RESOURCE_PATH = re.compile(
    r"/(?:api|apis/(?P<group>[^/?]+))/(?P<version>[^/?]+)"
    r"(?P<namespace>/namespaces/[^/?]+(?!/(?:status|finalize)(?:\?|$)))?/(?P<plural>[^/?]+)"
)


def _segment(text: str, what: str) -> str:
    # An empty name would turn a DELETE of one object into a DELETE of them all.
    if text in ("", ".", "..") or "/" in text or "%" in text:
        raise ValueError(f"{text!r} cannot be the {what} of an object")
    return quote(text, safe=":")


def collection_path(kind: Kind, namespace: str | None) -> str:
    """The path of a kind's objects in one namespace, or in all if `namespace` is None."""
    root = f"/apis/{kind.api_version}" if kind.group else f"/api/{kind.version}"
    if kind.namespaced and namespace is not None:
        return f"{root}/namespaces/{_segment(namespace, 'namespace')}/{kind.plural}"
    return f"{root}/{kind.plural}"


def object_path(kind: Kind, key: Key, subresource: str = "") -> str:
    path = f"{collection_path(kind, key.namespace)}/{_segment(key.name, 'name')}"
    return f"{path}/{subresource}" if subresource else path


@dataclass(frozen=True)
class Target:
    """The resource that a request's path names, like apimachinery's `GroupVersionResource`."""

    group: str
    version: str
    plural: str
    in_namespace: bool

    @staticmethod
    def of(path: str) -> Target | None:
        """Parses a path. Returns None for one that names no resource, such as `/version`."""
        if not (found := _RESOURCE_PATH.match(path)):
            return None
        return Target(found["group"] or "", found["version"], found["plural"], bool(found["namespace"]))

    @property
    def root(self) -> str:
        return f"/apis/{self.group}/{self.version}" if self.group else f"/api/{self.version}"

    @property
    def resource(self) -> str:
        return f"{self.plural}.{self.group}".rstrip(".")


@dataclass(frozen=True)
class Scope(Generic[R]):
    """Which objects to list or watch, like controller-runtime's `ListOptions`. A `namespace` of None means all."""

    resource: type[R]
    namespace: str | None = None
    labels: LabelSelector = LabelSelector()  # noqa: RUF009 (frozen)
    fields: Mapping[str, str] = field(default_factory=dict)

    @property
    def metadata_only(self) -> bool:
        return self.resource.__struct_fields__ == ("metadata",)

    def path(self, **parameters: str | int) -> str:
        escaped = {name: re.sub(r"[\\,=]", r"\\\g<0>", value) for name, value in self.fields.items()}
        fields = ",".join(f"{name}={value}" for name, value in sorted(escaped.items()))
        query = {"labelSelector": self.labels.query(), "fieldSelector": fields, **parameters}
        given = urlencode({name: value for name, value in query.items() if value != ""})
        return f"{collection_path(self.resource.api, self.namespace)}?{given}"

    def covers(self, obj: Resource) -> bool:
        """Whether `obj` is certainly in scope. It is not if its type leaves out a selected field."""
        if self.resource.api.namespaced and self.namespace not in (None, obj.metadata.namespace):
            return False
        return self.labels.matches(obj.metadata.labels) and all(
            _lookup(msgspec.to_builtins(obj), name) == value for name, value in self.fields.items()
        )


def _lookup(value: Any, dotted: str) -> Any:
    for step in dotted.split("."):
        value = value.get(step) if isinstance(value, dict) else None
    return value
