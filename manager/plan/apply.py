"""Applies the objects of `plan -f` to the overlay, client-side or server-side as each was applied before."""

from __future__ import annotations

import json
from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from itertools import groupby

import anyio
import msgspec

from api.machinery.conditions import abridged
from api.machinery.model import Json, Key
from informers.client.client import Client
from informers.client.errors import ApiError, Conflict
from informers.client.validation import is_built_in
from manager.plan.admission import parts_of, with_parts
from manager.plan.appliers import CLIENT_SIDE, applier_of
from manager.plan.files import Document
from manager.plan.merge import KUBECTLS_COPY, Shape, merged, rebased
from manager.plan.output import Plan
from manager.plan.overlay import Overlay
from manager.plan.ownership import ANY_KIND, without_dropped
from manager.plan.resources import Address, root_of
from manager.writes.batch import attempt_each

_QUERY = f"?fieldManager={CLIENT_SIDE}&fieldValidation=Strict"
_MOST_ANNOTATION_BYTES = 256 << 10
_SET_BY_SERVER = ("uid", "resourceVersion", "generation", "creationTimestamp", "deletionTimestamp", "managedFields")


class Applier:
    """Applies documents, and notes in `plan` what it cannot. An object that names no namespace gets `namespace`.

    `operator` is the field manager of the controllers.
    """

    def __init__(self, overlay: Overlay, client: Client, plan: Plan, *, namespace: str, operator: str) -> None:
        self._overlay, self._client, self._plan = overlay, client, plan
        self._namespace, self._operator = namespace, operator
        self._schemas: dict[str, Json] = {}
        self._asking, self._locks = anyio.Lock(), defaultdict[Address, anyio.Lock](anyio.Lock)
        self._new_kinds: set[tuple[str, str]] = set()
        self._defaulted = 0
        self._before_files: dict[Address, Json] = {}
        self._too_large: list[str] = []

    async def apply(self, documents: Sequence[Document]) -> None:
        """Applies Namespaces and CRDs first, and then the rest in order. Neighbours of one kind go at once."""
        ordered = sorted(
            documents, key=lambda each: each.object["kind"] not in ("Namespace", "CustomResourceDefinition")
        )
        for _, neighbours in groupby(ordered, lambda each: each.object["kind"]):
            failures = await attempt_each(neighbours, self._apply)
            self._plan.errors += sorted(f"{_title(document)}: {error}" for document, error in failures)
        if self._defaulted:
            self._plan.notes.append(
                f"The objects that name no namespace, {self._defaulted} in all, are taken to be in {self._namespace}."
                " --default-namespace changes that."
            )
        if self._too_large:
            self._plan.notes.append(
                "These objects are too large for a plain `kubectl apply`, which copies each into an annotation, so"
                f" apply them with --server-side: {abridged(sorted(self._too_large), 5)}."
            )

    async def _apply(self, document: Document) -> None:
        if not (address := await self._address_of(document)):
            return
        obj, author = _as_applied(document.object, address), f"file {document.source}"
        async with self._locks[address]:  # The files may have one object twice, and then the later one wins.
            if (live := await self._overlay.get(address)) is None:
                await self._overlay.create(address, merged({}, self._with_copy(address, obj), {}), author, _QUERY)
            else:
                _check_version(document.object, await self._overlay.stored(address))
                result = await self._applied(address, obj, live)
                if parts_of(result) != parts_of(live):
                    await self._overlay.update(address, lambda _: result, author, _QUERY)
        if address.plural == "customresourcedefinitions":
            self._new_kinds.add((obj["spec"]["group"], obj["spec"]["names"]["kind"]))

    async def _applied(self, address: Address, obj: Json, live: Json) -> Json:
        """What `live` becomes. Only the way in which it was applied before can tell which fields the file drops."""
        applier = applier_of(obj, await self._overlay.managed_fields(address), self._operator)
        if applier == CLIENT_SIDE:
            shape = await self._shape(address, live["kind"])
            return dict(merged(_last_applied(live), self._with_copy(address, obj), live, shape))
        # The server knows nothing of the planned writes, so only the change that it would make is taken over.
        before, after = await self._overlay.admission.apply(address, obj, applier)
        after = after or await self._applied_without_server(address, obj, before, applier)
        result = rebased(before, after, self._before_files.setdefault(address, live))
        return with_parts(live, parts_of(result))

    async def _applied_without_server(self, address: Address, obj: Json, stored: Json, applier: str) -> Json:
        """What a server-side apply would make of `stored`, apart from new defaults and the work of webhooks."""
        owned, others = dict[str, Json](), []
        for entry in await self._overlay.managed_fields(address):
            if (entry["manager"], entry["operation"], entry.get("subresource", "")) == (applier, "Apply", ""):
                owned = entry.get("fieldsV1", {})
            else:
                others.append(entry.get("fieldsV1", {}))
        kept = without_dropped(stored, obj, owned, others)
        shape = await self._shape(address, stored["kind"])
        return dict(merged({}, obj, kept, shape if shape.schema else ANY_KIND))

    def _with_copy(self, address: Address, obj: Json) -> Json:
        """The object with the copy of itself that kubectl leaves for the next client-side apply, if that fits."""
        annotations = obj["metadata"].get("annotations", {})
        copied = _with_annotations(obj, annotations)
        copy = json.dumps(copied, sort_keys=True, separators=(",", ":"), ensure_ascii=False) + "\n"
        if len(copy.encode()) > _MOST_ANNOTATION_BYTES:
            self._too_large.append(f"{obj['kind']} {address.key}")
            return copied
        return _with_annotations(obj, annotations | {KUBECTLS_COPY: copy})

    async def _address_of(self, document: Document) -> Address | None:
        api_version, kind, metadata = (document.object[name] for name in ("apiVersion", "kind", "metadata"))
        group = api_version.rpartition("/")[0]
        if not (served := await self._overlay.discovery.find(api_version, kind)):
            if (group, kind) not in self._new_kinds:
                raise ApiError(f"the server has no kind {kind} in {api_version}")
            self._plan.unseen.append(f"{_title(document)} is left out, because its CRD is not installed yet.")
            return None
        self._defaulted += served.namespaced and not metadata.get("namespace")
        namespace = (metadata.get("namespace") or self._namespace) if served.namespaced else ""
        return Address(f"{served.name}.{group}".rstrip("."), Key(namespace, metadata["name"]), api_version)

    async def _shape(self, address: Address, kind: str) -> Shape:
        """kubectl merges the lists of a built-in kind as its schema says, and replaces those of any other."""
        if not is_built_in(address.path):
            return Shape()
        async with self._asking:
            if address.api_version not in self._schemas:
                reply = await self._client.request("GET", f"/openapi/v3{root_of(address.api_version)}")
                self._schemas[address.api_version] = msgspec.json.decode(reply)["components"]["schemas"]
        schemas, (group, _, version) = self._schemas[address.api_version], address.api_version.rpartition("/")
        name = {"group": group, "version": version, "kind": kind}
        named = (each for each in schemas.values() if name in each.get("x-kubernetes-group-version-kind", ()))
        return Shape(next(named, {}), schemas)


def _title(document: Document) -> str:
    metadata = document.object["metadata"]
    return f"{document.source}: {document.object['kind']} {Key(metadata.get('namespace') or '', metadata['name'])}"


def _as_applied(obj: Json, address: Address) -> Json:
    """The object in its namespace, without what the server and kubectl had added if it was exported from a cluster."""
    left_out = (*_SET_BY_SERVER, "namespace", "annotations")
    metadata = {name: value for name, value in obj["metadata"].items() if name not in left_out}
    annotations = {
        key: text for key, text in (obj["metadata"].get("annotations") or {}).items() if key != KUBECTLS_COPY
    }
    optional = {"namespace": address.key.namespace, "annotations": annotations}
    return obj | {"metadata": metadata | {name: value for name, value in optional.items() if value}}


def _with_annotations(obj: Json, annotations: Json) -> Json:
    return obj | {"metadata": obj["metadata"] | {"annotations": annotations}}


def _last_applied(live: Json) -> object:
    with suppress(KeyError, ValueError, RecursionError):
        return msgspec.json.decode(live["metadata"]["annotations"][KUBECTLS_COPY])
    return {}


def _check_version(obj: Json, stored: Json | None) -> None:
    for name in ("uid", "resourceVersion"):
        if stored and obj["metadata"].get(name) not in (None, "", stored["metadata"][name]):
            raise Conflict(
                f"its metadata.{name} is not the cluster's, so kubectl would refuse it; leave that field out"
            )
