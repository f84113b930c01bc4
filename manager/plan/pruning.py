"""Finds the installed CRDs that have fields which ours lack. Replacing such a CRD would drop them from every object."""

from __future__ import annotations

import shlex
from collections.abc import Iterable, Iterator
from contextlib import suppress

import msgspec

from api.machinery.conditions import abridged
from api.machinery.crd import crd
from api.machinery.model import Json, Resource
from informers.client.client import Client
from informers.client.discovery import CRDS_PATH
from informers.client.errors import NotFound
from manager.plugin.plugin import Blocker

_UNPRUNED = "x-kubernetes-preserve-unknown-fields"
_NOT_THE_USERS = ("metadata", "status")  # Metadata is never pruned, and controllers write the status anew.


async def pruned_fields(client: Client, kinds: Iterable[type[Resource]]) -> list[Blocker]:
    found = []
    for kind in kinds:
        with suppress(NotFound):
            installed = msgspec.json.decode(await client.request("GET", f"{CRDS_PATH}/{kind.api.resource}"))
            if fields := fields_lost(installed, crd(kind)):
                what = (
                    f"the installed CRD {kind.api.resource} is from another version, and has fields that ours lacks:"
                    f" {abridged(fields, 10)}. Replacing it would drop them, so go on only if no object needs them"
                )
                show = ["kubectl", "get", kind.api.resource, "--all-namespaces", "--output=yaml"]
                found.append(Blocker(what, shlex.join(show)))
    return found


def fields_lost(installed: Json, replacement: Json) -> list[str]:
    """The paths of the fields that users can set under the first CRD, and that the second would prune."""
    theirs, ours, lost = _schemas(installed), _schemas(replacement), set[str]()
    for version in theirs.keys() & ours.keys():
        fields = theirs[version].get("properties", {})
        users = {"properties": {name: each for name, each in fields.items() if name not in _NOT_THE_USERS}}
        lost.update(_missing(users, ours[version], ""))
    return sorted(path.removeprefix(".") for path in lost)


def _schemas(definition: Json) -> dict[str, Json]:
    return {version["name"]: version["schema"]["openAPIV3Schema"] for version in definition["spec"]["versions"]}


def _missing(theirs: Json, ours: Json, path: str) -> Iterator[str]:
    keeps_any = ours.get(_UNPRUNED) or "additionalProperties" in ours
    if not keeps_any and (theirs.get(_UNPRUNED) or "additionalProperties" in theirs):
        yield f"{path}.*"
    for name, schema in theirs.get("properties", {}).items():
        if name in ours.get("properties", {}):
            yield from _missing(schema, ours["properties"][name], f"{path}.{name}")
        elif not keeps_any:
            yield f"{path}.{name}"
    for members in ("items", "additionalProperties"):
        if isinstance(theirs.get(members), dict) and isinstance(ours.get(members), dict):
            yield from _missing(theirs[members], ours[members], f"{path}[*]")
