"""Serves the reconcilers' requests from the overlay, and tells their informers of each change."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import replace
from functools import partial
from typing import Any
from urllib.parse import parse_qsl

import msgspec

from api.machinery.diff import apply_patch
from api.machinery.model import Json, Key
from api.machinery.selectors import LabelSelector, Requirement
from informers.auth.endpoint import Endpoint
from informers.client.decoding import decode_object
from informers.client.errors import Conflict
from informers.client.transport import JSON, DryRunTransport, Request
from informers.clock import Clock
from informers.informer import Informer
from manager.controller.reconcile import current_reconcile
from manager.plan.admission import JSON_PATCH
from manager.plan.merge import merged
from manager.plan.overlay import Overlay, not_found
from manager.plan.resources import Address

_MERGE_PATCH = "application/merge-patch+json"
_STATUS_SUBRESOURCES = ("status", "approval")
_REVIEW_GROUPS = ("authentication.k8s.io", "authorization.k8s.io")  # Their objects are answered, and never stored.
_REQUIREMENT = re.compile(r"(!?)([^ ,=!]+)(?:=([^,]*)| (in|notin) \(([^)]*)\))?")
_FIELD = re.compile(r"([^,=]+)=((?:[^\\,]|\\.)*)")


class OverlayTransport(DryRunTransport):
    """The transport of a plan. To a reconcile it looks like a server that stores writes, but each is a dry run."""

    def __init__(self, endpoint: Endpoint, clock: Clock) -> None:
        super().__init__(endpoint, clock)
        self.overlay = Overlay(super().send, self._tell_informers, clock)
        self._refreshes = 0
        self.unfollowed: set[Address] = set()
        """The objects with a write whose effect is unknown, such as an eviction."""
        self._informers: defaultdict[str, list[Informer[Any]]] = defaultdict(list)

    @property
    def revision(self) -> int:
        """A number that rises whenever the plan writes an object or changes a cache."""
        return len(self.overlay.writes) + self._refreshes

    def feed(self, informers: Iterable[Informer[Any]]) -> None:
        """Takes the place of these informers' watches, which must have been stopped."""
        for informer in informers:
            self._informers[informer.scope.resource.api.resource].append(informer)

    async def send(self, request: Request) -> bytes:
        reconcile, address = current_reconcile.get(), Address.of(request.path)
        if not reconcile or not address or address.api_version.rpartition("/")[0] in _REVIEW_GROUPS:
            return await super().send(request)
        if address.subresource not in ("", *_STATUS_SUBRESOURCES):
            if request.method != "GET":
                self.unfollowed.add(address)
            return await super().send(request)
        if request.method == "GET":
            return msgspec.json.encode(await (self._get(address) if address.key.name else self._list(address, request)))
        return msgspec.json.encode(await self._write(address, request, reconcile.controller))

    async def _get(self, address: Address) -> Json:
        if (obj := await self.overlay.get(address)) is None:
            raise not_found(address)
        return obj

    async def _list(self, address: Address, request: Request) -> Json:
        """One page from the server, without the objects that the overlay knows. Those are added to the last page."""
        page: Json = msgspec.json.decode(await super().send(replace(request, accept=JSON)))
        known, items = dict(self.overlay.known(address)), []
        for item in page.get("items") or ():
            if (key := Key(item["metadata"].get("namespace", ""), item["metadata"]["name"])) not in known:
                self._tell_informers(address.at(key), item)
                items.append(item)
        if not page["metadata"].get("continue"):
            query = dict(parse_qsl(request.path.partition("?")[2]))
            selectors = _labels(query.get("labelSelector", "")), _fields(query.get("fieldSelector", ""))
            items += [obj for obj in known.values() if obj and _selects(address.key.namespace, *selectors, obj)]
        return page | {"items": items}

    async def _write(self, address: Address, request: Request, author: str) -> Json:
        body = msgspec.json.decode(request.body or b"{}")
        options = (option for option in request.path.partition("?")[2].split("&") if option.startswith("field"))
        query = "?" + "&".join(options)
        if request.method == "DELETE":
            return await self.overlay.delete(address, body, author)
        is_apply = "apply-patch" in request.content_type and not address.subresource
        if request.method == "POST" or (is_apply and await self.overlay.get(address) is None):
            return await self.overlay.create(address, body, author, query, by_apply=is_apply)
        if request.method == "PATCH" and request.content_type not in (JSON_PATCH, _MERGE_PATCH):
            return await self.overlay.merge(address, request, author, query)
        return await self.overlay.update(address, partial(_edited, request, body), author, query)

    def _tell_informers(self, address: Address, obj: Json | None) -> None:
        for informer in self._informers[address.resource]:
            scope, cached = informer.scope, informer.store.peek(address.key)
            if obj and _selects(scope.namespace if address.key.namespace else "", scope.labels, scope.fields, obj):
                if not cached or cached.metadata.resource_version != obj["metadata"]["resourceVersion"]:
                    informer.put(decode_object(msgspec.json.encode(obj), scope.resource))
                    self._refreshes += 1
            elif cached:
                informer.delete(cached)
                self._refreshes += 1


def _edited(request: Request, body: Any, current: Json) -> Json:
    """What a PUT, a merge patch or a JSON patch makes of the object."""
    if request.method == "PUT":
        return dict(body)
    if request.content_type == _MERGE_PATCH:
        return dict(merged({}, body, current))
    try:
        apply_patch(copy := msgspec.json.decode(msgspec.json.encode(current)), body)
    except (LookupError, TypeError, ValueError):
        raise Conflict("the patch does not fit the object", 409) from None
    return dict(copy)


def _selects(namespace: str | None, labels: LabelSelector, fields: Mapping[str, str], obj: Json) -> bool:
    def text_at(dotted: str) -> str:
        value: Any = obj
        for step in dotted.split("."):
            value = (value or {}).get(step)
        return value if isinstance(value, str) else "" if value is None else msgspec.json.encode(value).decode()

    return (
        (not namespace or namespace == obj["metadata"].get("namespace"))
        and labels.matches(obj["metadata"].get("labels") or {})
        and all(text_at(name) == value for name, value in fields.items())
    )


def _labels(query: str) -> LabelSelector:
    """The reverse of `LabelSelector.query`."""

    def requirement(found: re.Match[str]) -> Requirement:
        negated, key, value, operator, values = found.groups()
        if value is None and values is None:
            return Requirement(key=key, operator="DoesNotExist" if negated else "Exists")
        listed = (value,) if values is None else tuple(values.split(","))
        return Requirement(key=key, operator="NotIn" if operator == "notin" else "In", values=listed)

    return LabelSelector(match_expressions=tuple(map(requirement, _REQUIREMENT.finditer(query))))


def _fields(query: str) -> dict[str, str]:
    return {name: re.sub(r"\\(.)", r"\1", value) for name, value in _FIELD.findall(query)}
