"""The base of every type: frozen structs, object metadata, and the facts about a kind."""

from __future__ import annotations

from collections.abc import Collection, Hashable, Mapping, Sequence
from dataclasses import dataclass
from functools import cache, lru_cache
from typing import (
    TYPE_CHECKING,
    Any,
    ClassVar,
    NamedTuple,
    Protocol,
    Self,
    TypedDict,
    TypeVar,
    Unpack,
    cast,
    dataclass_transform,
)

import msgspec

from api.machinery.schema import Column, Rule, Scale, Schema
from api.machinery.times import Timestamp

Json = dict[str, Any]


class _ModelMeta(msgspec.StructMeta):
    def __new__(mcs, name: str, bases: tuple[type, ...], body: Json, frozen: bool = True, **options: Any) -> _ModelMeta:
        # msgspec does not inherit `kw_only`, and passes no options on to `__init_subclass__`.
        # A frozen tree holds no cycle, so the garbage collector need not walk the caches.
        cls = super().__new__(
            mcs, name, bases, body, kw_only=True, frozen=frozen, omit_defaults=True, rename="camel", gc=False
        )
        if options:
            defaults: Json = {"kind": name, "status_subresource": "status" in cls.__struct_fields__}
            cast("type[Resource]", cls).api = Kind(**defaults | options)
        return cls

    if not TYPE_CHECKING:

        def __call__(cls, /, *arguments, **fields):
            # Decoding does not come through here, so it costs the caches no time.
            model = super().__call__(*arguments, **fields)
            _set_provenance(model, (tuple(fields), None))
            return model


class _Traced:
    """Remembers how code made a model, which its values cannot show: `replicas=0` equals a default of 0.

    The slot holds the names of the fields that were passed, and the decoded model that `replace` started from, if
    any. It is empty in a decoded model, and has no part in equality.
    """

    __slots__ = ("_provenance",)


_set_provenance = vars(_Traced)["_provenance"].__set__


def _provenance(model: Model) -> tuple[Collection[str], Model | None]:
    return getattr(model, "_provenance", ((), model))


@dataclass_transform(kw_only_default=True, frozen_default=True, field_specifiers=(msgspec.field,))
class Model(msgspec.Struct, _Traced, metaclass=_ModelMeta, frozen=True):
    """The base of every API type: a frozen struct, camelCase on the wire, that omits the fields which nobody set.

    Model only the fields in use: the rest are skipped while decoding. A field for which the server
    sends `null` must allow `None`. Never change the dicts inside one, since all readers share them.
    """


class Choice(Model):
    """A model whose fields exclude one another, such as the sources of a volume.

    When `ensure` changes one, it drops the fields that the caller did not set, since the server would refuse the mix.
    """


M = TypeVar("M", bound=Model)
H = TypeVar("H", bound=Hashable)


if TYPE_CHECKING:
    # No annotation can say "the fields of this model", but mypy checks them in calls of this one function.
    from dataclasses import replace as replace
else:

    def replace(model: M, /, **changes: Any) -> M:
        """A copy of `model` with some fields changed. mypy checks their names and types."""
        passed, decoded = _provenance(model)
        copy = msgspec.structs.replace(model, **changes)
        _set_provenance(copy, ({*passed, *changes}, decoded))
        return copy


def unset(model: M, /, *names: str) -> M:
    """A copy of `model` in which these fields are as if nobody had set them, so that a patch removes them."""
    passed, decoded = _provenance(model)
    defaults = {field.name: field.default for field in fields_of(type(model)) if field.name in names}
    copy = msgspec.structs.replace(model, **defaults)
    _set_provenance(copy, ({*passed}.difference(names), decoded))
    return copy


def origin(model: Model) -> Model | None:
    """The decoded model that this one is, or that `replace` made it from. None if a constructor made it."""
    return _provenance(model)[1]


def passed_fields(model: Model) -> Collection[str]:
    """The fields that were named in the model's constructor or in `replace`."""
    return _provenance(model)[0]


class Field(NamedTuple):
    """One field of a model, with the rules for writing it to JSON."""

    name: str
    wire_name: str
    default: Any
    """The default is `msgspec.NODEFAULT` if the field is required."""
    hint: Any
    omit_zero: bool
    always_written: bool
    """As in msgspec, a default that comes from a factory is written out, unless that is `list`, `dict` or `set`."""

    def is_empty(self, value: Any) -> bool:
        """Whether `value` is a default that stands for "nothing". Zero and False do so only if the schema says it."""
        if self.always_written:
            return False
        if isinstance(value, (str, bytes, tuple, list, dict)):
            return not value and isinstance(self.default, (str, bytes, tuple, list, dict)) and not self.default
        return value is self.default and (value is None or value is msgspec.UNSET or (self.omit_zero and not value))


@cache
def fields_of(model: type[Model]) -> tuple[Field, ...]:
    return tuple(
        Field(
            each.name,
            each.encode_name,
            each.default_factory() if callable(each.default_factory) else each.default,
            each.type,
            any(map(_omits_zero, getattr(each.type, "__metadata__", ()))),
            each.default_factory not in (msgspec.NODEFAULT, list, dict, set),
        )
        for each in msgspec.structs.fields(model)
    )


def _omits_zero(note: object) -> bool:
    return isinstance(note, Schema) and (note.omit_zero or (note.minimum or 0) > 0)


def to_wire(value: Any) -> Any:
    """What to encode for `value`. Unlike msgspec, it keeps a field that was set to its default, as in `replicas=0`."""
    if isinstance(value, Model):
        passed = passed_fields(value)
        return {
            field.wire_name: to_wire(item)
            for field in fields_of(type(value))
            if (
                (item := getattr(value, field.name)) is not field.default
                or field.name in passed
                or field.always_written
            )
            and not field.is_empty(item)
        }
    if isinstance(value, (tuple, list)):
        return [*map(to_wire, value)]
    if isinstance(value, dict):
        return dict(zip(value, map(to_wire, value.values()), strict=True))
    return value


def share_recent(model: Model, /, *fields: str) -> None:
    """Interns these fields, which hold strings or tuples of strings, so that equal values share one copy.

    Call it in `__post_init__`. It saves memory in a kind that is cached by the thousand, with few distinct values.
    """
    for name in fields:
        if isinstance(value := getattr(model, name), (str, tuple)):
            msgspec.structs.force_setattr(model, name, _first_seen(value))


def shared(value: H) -> H:
    """Returns an equal value that was seen recently, if there is one. Unlike `sys.intern`, it keeps none for good."""
    return cast(H, _first_seen(value))


@lru_cache(maxsize=1024)
def _first_seen(value: Hashable) -> Hashable:
    return value


class Key(NamedTuple):
    """Names an object within its kind, like `types.NamespacedName`. A cluster-scoped object's namespace is empty."""

    namespace: str
    name: str

    def __str__(self) -> str:
        return f"{self.namespace}/{self.name}" if self.namespace else self.name


@dataclass(frozen=True, kw_only=True, eq=False)
class Kind:
    """Where a kind is served, like apimachinery's `RESTMapping`, and what its CRD needs beyond the fields."""

    api_version: str
    kind: str
    plural: str
    namespaced: bool = True
    status_subresource: bool = False
    scale: Scale | None = None
    other_versions: Sequence[str] = ()
    """Further versions that are served with the same schema, such as `v1beta1`. Objects are stored as `api_version`.

    If the server does not serve `api_version`, an informer reads the first of these that it does serve.
    """
    short_names: Sequence[str] = ()
    categories: Sequence[str] = ()
    """The groups of kinds that `kubectl get` finds this one in, such as `all`."""
    columns: Sequence[Column] = ()
    rules: Sequence[Rule] = ()

    def __post_init__(self) -> None:
        for option in ("other_versions", "short_names", "categories"):
            if isinstance(value := getattr(self, option), str):
                raise TypeError(f"{self.kind}: {option} takes a sequence, such as ({value!r},)")

    @property
    def group(self) -> str:
        return self.api_version.rpartition("/")[0]

    @property
    def version(self) -> str:
        return self.api_version.rpartition("/")[2]

    @property
    def resource(self) -> str:
        """The name that kubectl and RBAC errors use, which is also the CRD's: `leases.coordination.k8s.io`."""
        return f"{self.plural}.{self.group}".rstrip(".")


class OwnerReference(Model):
    """Names an object's owner, like `metav1.OwnerReference`."""

    api_version: str
    kind: str
    name: str
    uid: str
    controller: bool = False
    block_owner_deletion: bool = False

    def is_a(self, kind: Kind) -> bool:
        """Whether the owner is of this kind, in any version."""
        return self.kind == kind.kind and self.api_version.rpartition("/")[0] == kind.group


class ObjectMeta(Model):
    """The metadata of a stored object, like `metav1.ObjectMeta`."""

    name: str = ""
    generate_name: str = ""
    namespace: str = ""
    uid: str = ""
    resource_version: str = ""
    generation: int = 0
    creation_timestamp: Timestamp | None = None
    deletion_timestamp: Timestamp | None = None
    labels: dict[str, str] = {}
    annotations: dict[str, str] = {}
    finalizers: tuple[str, ...] = ()
    owner_references: tuple[OwnerReference, ...] = ()

    @property
    def key(self) -> Key:
        return Key(self.namespace, self.name)

    @property
    def controller(self) -> OwnerReference | None:
        for owner in self.owner_references:
            if owner.controller:
                return owner
        return None


class TemplateMeta(Model):
    """The metadata in a template, which lacks the fields that only the server sets."""

    name: str = ""
    generate_name: str = ""
    namespace: str = ""
    labels: dict[str, str] = {}
    annotations: dict[str, str] = {}
    finalizers: tuple[str, ...] = ()
    owner_references: tuple[OwnerReference, ...] = ()


Status = TypeVar("Status", bound=Model)
_Given_co = TypeVar("_Given_co", covariant=True)
_Taken_contra = TypeVar("_Taken_contra", contravariant=True)


class _HasStatus(Protocol[_Given_co]):
    @property
    def status(self) -> _Given_co: ...


class TakesStatus(Protocol[_Given_co, _Taken_contra]):
    """`TakesStatus[R, S]` is a resource of type `R` whose status may be an `S`. It exists for type checkers.

    A protocol with a plain `status` field would accept any status, because they would widen `S` to `Model`.
    """

    def _itself(self) -> _Given_co: ...

    def _take_status(self, status: _Taken_contra, /) -> None: ...


class Resource(Model):
    """An object of some kind, like controller-runtime's `client.Object`. Subclasses take `Kind`'s fields as keywords:

        class Banner(Resource, api_version="example.test/v1", plural="banners"): ...

    `kind` defaults to the class's name, and `status_subresource` to whether it has a `status`.
    A class with no field but `metadata` is listed and watched as metadata alone.
    """

    api: ClassVar[Kind]
    metadata: ObjectMeta = ObjectMeta()

    def __init_subclass__(cls, **options: Any) -> None:
        """Lets type checkers accept the keywords, which the metaclass consumes."""

    @property
    def key(self) -> Key:
        return Key(self.metadata.namespace, self.metadata.name)

    @property
    def name(self) -> str:
        return self.metadata.name

    @property
    def deleting(self) -> bool:
        return self.metadata.deletion_timestamp is not None

    if TYPE_CHECKING:  # These two methods make a kind that has a status match `TakesStatus`.

        def _itself(self) -> Self: ...

        def _take_status(self: _HasStatus[_Taken_contra], status: _Taken_contra, /) -> None: ...


R = TypeVar("R", bound=Resource)


class _MetadataFields(TypedDict, total=False):
    name: str
    generate_name: str
    namespace: str
    uid: str
    resource_version: str
    generation: int
    creation_timestamp: Timestamp | None
    deletion_timestamp: Timestamp | None
    labels: dict[str, str]
    annotations: dict[str, str]
    finalizers: tuple[str, ...]
    owner_references: tuple[OwnerReference, ...]


def with_metadata(obj: R, /, **changes: Unpack[_MetadataFields]) -> R:
    """A copy of `obj` with some fields of its metadata changed."""
    return replace(obj, metadata=replace(obj.metadata, **changes))


def metadata_only(kind: type[Resource]) -> type[Resource]:
    """The same kind with nothing but its metadata, like `PartialObjectMetadata`, for a cache that needs no more."""
    return _metadata_view(kind.api)


@cache
def _metadata_view(kind: Kind) -> type[Resource]:
    view = _ModelMeta(f"{kind.kind}Metadata", (Resource,), {"__module__": __name__}, **vars(kind))
    return cast("type[Resource]", view)


@cache
def in_each_version(resource: type[R]) -> tuple[type[R], ...]:
    """`resource`, and a subclass of it for each of its `other_versions`, whose objects are written in that version."""

    def in_version(name: str) -> type[R]:
        options: Json = vars(resource.api) | {"api_version": f"{resource.api.group}/{name}", "other_versions": ()}
        return cast("type[R]", _ModelMeta(resource.__name__, (resource,), {"__module__": __name__}, **options))

    return resource, *map(in_version, resource.api.other_versions)


def owned_by(owner: Resource) -> OwnerReference:
    """The reference that makes `owner` an object's controller."""
    return OwnerReference(
        api_version=owner.api.api_version,
        kind=owner.api.kind,
        name=owner.name,
        uid=owner.metadata.uid,
        controller=True,
        block_owner_deletion=True,
    )


def child_of(
    owner: Resource, name: str, *, namespace: str | None = None, labels: Mapping[str, str] | None = None
) -> ObjectMeta:
    """Metadata for an object that `owner` controls, by default in the owner's namespace.

    Raises ValueError for another namespace than the owner's, where the garbage collector would delete the child.
    """
    if owner.metadata.namespace and namespace not in (None, owner.metadata.namespace):
        raise ValueError(f"{name} must be in the namespace of its owner, {owner.api.kind} {owner.key}")
    return ObjectMeta(
        name=name,
        namespace=owner.metadata.namespace if namespace is None else namespace,
        labels=dict(labels or {}),
        owner_references=(owned_by(owner),),
    )


def manifest(obj: Resource) -> Json:
    """`obj` as plain JSON values, with its `apiVersion` and `kind`."""
    # Encoding and decoding turns tuples into lists and parses the fields that are kept as `msgspec.Raw`.
    fields = msgspec.json.decode(msgspec.json.encode(to_wire(obj)))
    return {"apiVersion": obj.api.api_version, "kind": obj.api.kind, **fields}
