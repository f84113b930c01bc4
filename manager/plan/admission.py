"""Asks the API server what it would store, by dry runs, even for an object that builds on earlier planned writes."""

from __future__ import annotations

from collections.abc import Awaitable, Callable
from contextlib import suppress
from typing import Any, cast
from urllib.parse import urlencode

import msgspec

from api.machinery.model import Json, Key
from informers.client.errors import AlreadyExists, ApiError, NotFound
from informers.client.transport import JSON, Request
from manager.observability.secrets import without_secrets
from manager.plan.resources import Address, Discovery

JSON_PATCH = "application/json-patch+json"
_APPLY_PATCH = "application/apply-patch+yaml"
_WRITABLE_METADATA = ("labels", "annotations", "finalizers", "ownerReferences")
_STAND_IN_NAMESPACE = "default"

Parts = dict[str, Any]
"""The fields that a write can set, by JSON pointer: the top-level ones, and some of the metadata."""


def parts_of(obj: Json) -> Parts:
    parts = {f"/metadata/{name}": value for name in _WRITABLE_METADATA if (value := obj["metadata"].get(name))}
    rest = (name for name in obj if name not in ("apiVersion", "kind", "metadata"))
    return parts | {"/" + name.replace("~", "~0").replace("/", "~1"): obj[name] for name in rest}


def with_parts(obj: Json, parts: Parts) -> Json:
    """An object with the identity of `obj`, and with these parts in place of all its own."""
    metadata = {name: value for name, value in obj["metadata"].items() if name not in _WRITABLE_METADATA}
    result = {"apiVersion": obj["apiVersion"], "kind": obj["kind"], "metadata": metadata}
    for pointer, value in parts.items():
        parent, _, name = pointer.rpartition("/")
        (metadata if parent else result)[name.replace("~1", "/").replace("~0", "~")] = value
    return result


class Admission:
    """Has the server authorize, admit, default and validate writes. `send` must make a dry run of each.

    The server knows nothing of what the plan has done so far. `is_planned(text)` tells whether a refusal only says
    that an object is missing which the plan has created.
    """

    def __init__(
        self, send: Callable[[Request], Awaitable[bytes]], discovery: Discovery, is_planned: Callable[[str], bool]
    ) -> None:
        self._send, self._discovery, self._is_planned = send, discovery, is_planned
        self.unchecked: dict[Address, str] = {}
        """The objects that the server could not judge, each with its answer."""

    async def create(self, address: Address, obj: Json, query: str, *, name_is_free: bool) -> Json:
        """Returns the object as it would be created. `name_is_free` overrules a server that has one of this name."""
        try:
            return await self._ask("POST", address.at(Key(address.key.namespace, "")).path + query, obj, obj)
        except AlreadyExists:  # The server checks this last, so it has accepted the content.
            if not name_is_free:
                raise
        except ApiError as error:
            if not self._is_planned(str(error)):
                raise
            if isinstance(error, NotFound) and str(error).startswith("namespaces "):
                stand_in = address.at(Key(_STAND_IN_NAMESPACE, address.key.name))
                reply = await self.create(stand_in, _in_namespace(obj, _STAND_IN_NAMESPACE), query, name_is_free=True)
                if stand_in in self.unchecked:
                    self.unchecked[address] = self.unchecked.pop(stand_in)
                return _in_namespace(reply, address.key.namespace)
            self.unchecked[address] = str(error)
        has_status = await self._discovery.has_status_subresource(address)
        return {name: value for name, value in obj.items() if name != "status" or not has_status}

    async def update(self, address: Address, stored: Json | None, current: Json, desired: Json, query: str) -> Json:
        """Returns what `current` would become. `stored` is the server's version, or None if the plan created it."""
        has_status = await self._discovery.has_status_subresource(address)
        if address.subresource and not has_status:
            raise NotFound(f"{address.resource} has no subresource {address.subresource}", 404)

        def written(parts: Parts) -> Parts:
            is_status = bool(address.subresource)
            return {key: value for key, value in parts.items() if not has_status or (key == "/status") == is_status}

        parts = written(parts_of(desired))
        if stored:
            parts = written(await self._patch(address, stored, written(parts_of(stored)), parts, query))
        elif not address.subresource:  # A create ignores the status, so nothing can check that of a new object.
            unstored = with_parts(current, parts)
            del unstored["metadata"]["resourceVersion"]
            parts = written(parts_of(await self.create(address, unstored, query, name_is_free=True)))
        before = parts_of(current)
        return with_parts(current, {key: before[key] for key in before.keys() - written(before).keys()} | parts)

    async def merged_by_server(self, request: Request, stored: Json) -> Parts:
        """The parts that a server-side apply or a strategic merge patch names, as it would leave them in `stored`."""
        body = {"metadata": {}} | msgspec.json.decode(request.body)
        body["metadata"].pop("resourceVersion", None)
        reply = await self._ask("PATCH", request.path, body, [stored, body], request.content_type)
        return {path: value for path, value in parts_of(reply).items() if path in parts_of(body)}

    async def apply(self, address: Address, obj: Json, field_manager: str) -> tuple[Json, Json | None]:
        """The server's object before and after a server-side apply that overrules conflicts, as GitOps tools do.

        The second is None if the server refuses only because it lacks an object that the plan has created.
        """
        before = msgspec.json.decode(await self._send(Request(method="GET", path=address.path)))
        query = urlencode({"fieldManager": field_manager, "fieldValidation": "Strict", "force": "true"})
        try:
            return before, await self._ask("PATCH", f"{address.path}?{query}", obj, [before, obj], _APPLY_PATCH)
        except ApiError as error:
            if not self._is_planned(str(error)):
                raise
            self.unchecked[address] = str(error)
            return before, None

    async def delete(self, address: Address, stored: Json, options: Json) -> None:
        options = options | {"preconditions": {"uid": stored["metadata"]["uid"]}}
        with suppress(NotFound):
            await self._ask("DELETE", address.path, options, stored)

    async def _patch(self, address: Address, stored: Json, old: Parts, new: Parts, query: str) -> Parts:
        """Sends all that the plan has changed so far, as one patch of the stored object."""
        operations = [{"op": "remove", "path": path} for path in old.keys() - new.keys()]
        operations += [{"op": "add", "path": path, "value": new[path]} for path in new if old.get(path) != new[path]]
        about = with_parts(stored, new)
        try:
            reply = await self._ask("PATCH", address.path + query, operations, [stored, about], JSON_PATCH)
        except ApiError as error:
            if not self._is_planned(str(error)):
                raise
            self.unchecked[address] = str(error)
            return new
        answered = parts_of(reply)
        if reply["metadata"]["resourceVersion"] == stored["metadata"]["resourceVersion"]:
            return answered
        # Someone has written the object meanwhile, and their change is no part of the plan.
        sent = {operation["path"] for operation in operations}
        return new | {path: value for path, value in answered.items() if path in sent}

    async def _ask(self, method: str, path: str, body: Any, about: Any, content_type: str = JSON) -> Json:
        request = Request(method=method, path=path, body=msgspec.json.encode(body), content_type=content_type)
        try:
            return cast(Json, msgspec.json.decode(await self._send(request)))
        except ApiError as error:
            raise type(error)(without_secrets(str(error), about), error.code) from None


def _in_namespace(obj: Json, namespace: str) -> Json:
    return obj | {"metadata": obj["metadata"] | {"namespace": namespace}}
