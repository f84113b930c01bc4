"""Whether a kind's CRD keeps `status.conditions`. Intel's own CRDs prune them.

Finding out by trying would cost a write for each resource after every start, and would miss a change of the CRD.
"""

from __future__ import annotations

from collections.abc import Iterable

import msgspec

from api import Key, Model, Resource
from api.core import CrdRevision, CustomResourceDefinition
from controllers.deviceplugin.adapter import P
from manager import Cache, Setup


class _Node(Model):
    properties: dict[str, _Node] = {}
    open: bool = msgspec.field(default=False, name="x-kubernetes-preserve-unknown-fields")

    def keeps(self, *path: str) -> bool:
        return not path or (child.keeps(*path[1:]) if (child := self.properties.get(path[0])) else self.open)


class _Validation(Model):
    root: _Node = msgspec.field(name="openAPIV3Schema")


class _Version(Model):
    name: str
    schema: _Validation


class _DefinitionSpec(Model):
    versions: tuple[_Version, ...]


class _Definition(Resource, **vars(CustomResourceDefinition.api)):
    spec: _DefinitionSpec


class ConditionSupport:
    """Reads the CRD once for each version of it, and has every resource reconciled when there is a new one."""

    def __init__(self, setup: Setup, kind: type[P], resources: Cache[P]) -> None:
        self._client, self._version, self._key = setup.client, kind.api.version, Key("", kind.api.resource)

        def affected(definition: CrdRevision) -> Iterable[Key]:
            return [each.key for each in resources.all()] if definition.key == self._key else []

        self._definitions = setup.watches(CrdRevision, affected)  # The manager has this cache anyway.
        self._read_at: str | None = None
        self._kept = False

    async def kept(self) -> bool:
        cached = self._definitions.get(self._key)
        current = cached.metadata.resource_version if cached else ""
        if current != self._read_at:
            definition = await self._client.get(_Definition, self._key)
            versions = definition.spec.versions if definition else ()
            schemas = (each.schema.root for each in versions if each.name == self._version)
            self._kept, self._read_at = any(schema.keeps("status", "conditions") for schema in schemas), current
        return self._kept
