"""Whether a 404 means that a kind is not served.

The API server answers for a missing CRD with the same plain text as a proxy with no route, or as itself under a wrong
URL. So such a 404 counts only if discovery and the CRDs both confirm it.
"""

from __future__ import annotations

from collections.abc import Awaitable, Callable
from contextlib import suppress
from urllib.parse import quote

from api.machinery.model import Model
from informers.client.decoding import decode_envelope
from informers.client.errors import ApiError, Forbidden, NoSuchPath, NotFound, TransportError
from informers.client.scope import Target

Get = Callable[[str], Awaitable[bytes]]

CRDS_PATH = "/apis/apiextensions.k8s.io/v1/customresourcedefinitions"


class _Resource(Model):
    name: str
    namespaced: bool


class _ResourceList(Model):
    resources: tuple[_Resource, ...] | None


class _GroupVersion(Model):
    group_version: str


class _Group(Model):
    versions: tuple[_GroupVersion, ...] | None = None


class _GroupList(Model):
    groups: tuple[_Group, ...]


class _CrdVersion(Model):
    name: str
    served: bool


class _CrdSpec(Model):
    scope: str
    versions: tuple[_CrdVersion, ...]


class _Condition(Model):
    type: str
    status: str


class _CrdStatus(Model):
    conditions: tuple[_Condition, ...] | None = None


class _Crd(Model):
    spec: _CrdSpec
    status: _CrdStatus = _CrdStatus()

    def serves(self, target: Target) -> bool:
        return (
            _Condition(type="Established", status="True") in (self.status.conditions or ())
            and _CrdVersion(name=target.version, served=True) in self.spec.versions
            and (self.spec.scope == "Namespaced" or not target.in_namespace)
        )


class _CrdList(Model):
    items: tuple[_Crd, ...] | None


async def explain_404(error: NoSuchPath, path: str, get: Get) -> ApiError:
    """Returns NotFound if the kind at `path` is known not to be served, and otherwise a plain failure."""
    if not (target := Target.of(path)):
        return ApiError(f"{path.partition('?')[0]} answers 404 ({error}); check the server's URL and any proxy", 404)
    try:
        if not await _discovered(target, get) and not await _defined(target, get):
            return NotFound(f"{target.resource} is not served: {error}", 404)
        why = "the server says that it is served"
    except TransportError as failure:
        return failure
    except ApiError as failure:
        why = f"discovery fails too ({failure}); check the server's URL and any proxy"
    return ApiError(f"{target.resource} answers 404 ({error}), but {why}", 404)


async def _discovered(target: Target, get: Get) -> bool:
    try:
        listed = decode_envelope(await get(target.root), _ResourceList)
    except NoSuchPath:
        if not target.group:
            raise
        groups = decode_envelope(await get("/apis"), _GroupList).groups
        versions = (each for group in groups for each in group.versions or ())
        return _GroupVersion(group_version=f"{target.group}/{target.version}") in versions
    return any(
        each.name == target.plural and (each.namespaced or not target.in_namespace) for each in listed.resources or ()
    )


async def _defined(target: Target, get: Get) -> bool:
    """Whether a CRD serves the kind. Discovery lags, as on a starting server, but must do if CRDs are forbidden."""
    with suppress(Forbidden):
        reply = await get(f"{CRDS_PATH}?fieldSelector={quote(f'metadata.name={target.resource}')}")
        return any(crd.serves(target) for crd in decode_envelope(reply, _CrdList).items or ())
    return False
