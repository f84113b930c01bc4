"""CustomResourceDefinitions generated from the types, as by controller-gen, and ValidatingAdmissionPolicies."""

from __future__ import annotations

import inspect
import types
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from enum import Enum
from functools import reduce
from operator import or_
from typing import Annotated, Any, Literal, Union, get_args, get_origin, get_type_hints

import msgspec

from api.machinery.model import Json, Model, Resource
from api.machinery.schema import Rule, Scale, Schema
from api.machinery.times import Timestamp

_POLICY_VERSION = "admissionregistration.k8s.io/v1"
_OPEN = "x-kubernetes-preserve-unknown-fields"
_LEAVES: dict[Any, Json] = {
    str: {"type": "string"},
    int: {"type": "integer"},
    float: {"type": "number"},
    bool: {"type": "boolean"},
    bytes: {"type": "string", "format": "byte"},
    datetime: {"type": "string", "format": "date-time"},
    Timestamp: {"type": "string", "format": "date-time"},
    Any: {_OPEN: True},
    Json: {"type": "object", _OPEN: True},
    msgspec.Raw: {"type": "object", _OPEN: True},
}


def crd(resource: type[Resource]) -> Json:
    """The definition that serves `resource`. Raises TypeError if no CRD can describe it."""
    kind = resource.api
    names = {
        "kind": kind.kind,
        "listKind": f"{kind.kind}List",
        "plural": kind.plural,
        "singular": kind.kind.lower(),
        "shortNames": list(kind.short_names),
        "categories": list(kind.categories),
    }
    return {
        "apiVersion": "apiextensions.k8s.io/v1",
        "kind": "CustomResourceDefinition",
        "metadata": {"name": kind.resource},
        "spec": {
            "group": kind.group,
            "names": _without_empty(names),
            "scope": "Namespaced" if kind.namespaced else "Cluster",
            "versions": [_version(resource, name) for name in dict.fromkeys((kind.version, *kind.other_versions))],
        },
    }


def _version(resource: type[Resource], name: str) -> Json:
    kind = resource.api
    try:
        root = _constrain(schema_of(resource), Schema(rules=kind.rules))
    except RecursionError:
        raise TypeError(f"{kind.kind} has a model that contains itself, which a CRD cannot: use Json there") from None
    root["properties"] = {"apiVersion": {"type": "string"}, "kind": {"type": "string"}, **root["properties"]}
    # The server has its own schema for an object's metadata. Metadata further down is pruned to what we describe.
    root["properties"]["metadata"] = {"type": "object"}
    subresources: Json = {"status": {}} if kind.status_subresource else {}
    if kind.scale:
        subresources["scale"] = _scale(kind.kind, kind.scale, root)
    columns = [
        {"name": column.name, "type": column.type, "jsonPath": column.json_path}
        | ({"priority": 1} if column.wide else {})
        for column in kind.columns
    ]
    version = {"name": name, "served": True, "storage": name == kind.version, "schema": {"openAPIV3Schema": root}}
    return version | _without_empty({"subresources": subresources, "additionalPrinterColumns": columns})


def _scale(kind: str, scale: Scale, root: Json) -> Json:
    """The server accepts a path to a field that does not exist, and `kubectl scale` then does nothing."""
    paths: Json = {}
    for key, path, expected in (
        ("specReplicasPath", scale.spec_replicas, "integer"),
        ("statusReplicasPath", scale.status_replicas, "integer"),
        ("labelSelectorPath", scale.label_selector, "string"),
    ):
        schema = root
        for step in path.split(".")[1:]:
            schema = schema.get("properties", {}).get(step, {})
        if path and schema.get("type") != expected:
            raise TypeError(f"the scale subresource of {kind} needs a field of type {expected} at {path}")
        paths[key] = path
    return _without_empty(paths)


def _without_empty(fields: Json) -> Json:
    return {key: value for key, value in fields.items() if value}


def schema_of(hint: Any) -> Json:
    """The structural schema of a type."""
    origin, arguments = get_origin(hint), get_args(hint)
    if origin is Annotated:
        return reduce(_annotate, arguments[1:], schema_of(arguments[0]))
    if hint in _LEAVES:
        return dict(_LEAVES[hint])
    if origin in (Union, types.UnionType):
        return _union(hint)
    if origin is Literal:
        return _one_of(arguments)
    if origin in (tuple, list):
        return {"type": "array", "items": schema_of(arguments[0])}
    if origin in (dict, Mapping):
        return {"type": "object", "additionalProperties": schema_of(arguments[1])}
    if inspect.isclass(hint) and issubclass(hint, Model | Enum):
        return _object(hint) if issubclass(hint, Model) else _one_of(list(hint))
    raise _indescribable(hint)


def _annotate(schema: Json, note: object) -> Json:
    """A text is the description, and a Schema adds constraints. Any other annotation is not meant for the CRD."""
    if isinstance(note, str):
        return schema | {"description": note}
    return _constrain(schema, note) if isinstance(note, Schema) else schema


def _union(hint: Any) -> Json:
    """A structural schema has only two unions: an optional type, and an integer or a string."""
    choices = [choice for choice in get_args(hint) if choice not in (type(None), msgspec.UnsetType)]
    if len(choices) == 1:
        return schema_of(choices[0])
    if set(choices) == {int, str}:
        return {"anyOf": [{"type": "integer"}, {"type": "string"}], "x-kubernetes-int-or-string": True}
    raise _indescribable(hint)


def _indescribable(hint: Any) -> TypeError:
    advice = ": use api.Duration, which Kubernetes' tools can read" if hint is timedelta else ""
    return TypeError(f"{hint!r} cannot be described in a CRD{advice}")


def _one_of(choices: Sequence[Any]) -> Json:
    values = [msgspec.to_builtins(choice) for choice in choices if choice is not None]
    return {**schema_of(reduce(or_, map(type, values))), "enum": values}


def _object(model: type[Model]) -> Json:
    hints = get_type_hints(model, include_extras=True)
    properties: Json = {}
    required = []
    for each in msgspec.structs.fields(model):
        properties[each.encode_name] = schema = schema_of(hints[each.name])
        if each.default and isinstance(each.default, str | int | float | Enum):
            schema.setdefault("default", msgspec.to_builtins(each.default))
        notes = getattr(hints[each.name], "__metadata__", ())
        if each.required or any(isinstance(note, Schema) and note.required for note in notes):
            required.append(each.encode_name)
    summary = " ".join(inspect.cleandoc(model.__doc__ or "").partition("\n\n")[0].split())
    return _without_empty({"description": summary, "type": "object", "required": required, "properties": properties})


def _constrain(schema: Json, note: Schema) -> Json:
    rules = [*schema.get("x-kubernetes-validations", ()), *(validation(rule, "rule") for rule in note.rules)]
    constraints = {
        "default": msgspec.to_builtins(note.default),
        "nullable": note.nullable,
        "format": note.format,
        "pattern": note.pattern,
        "enum": note.enum and [*map(msgspec.to_builtins, note.enum)],
        "minimum": note.minimum,
        "maximum": note.maximum,
        "minLength": note.min_length,
        "maxLength": note.max_length,
        "minItems": note.min_items,
        "maxItems": note.max_items,
        "x-kubernetes-list-type": "map" if note.list_map_keys else note.list_type,
        "x-kubernetes-list-map-keys": note.list_map_keys and list(note.list_map_keys),
        "x-kubernetes-map-type": note.map_type,
        "x-kubernetes-embedded-resource": note.embedded_resource,
        _OPEN: note.preserve_unknown_fields,
        "x-kubernetes-validations": rules or None,
    }
    return schema | {key: value for key, value in constraints.items() if value is not None} | dict(note.extra or {})


def validation(rule: Rule, expression_key: str) -> Json:
    """A rule on the wire. CRDs call the expression `rule`, and policies call it `expression`."""
    fields = {
        expression_key: rule.expression,
        "message": rule.message,
        "messageExpression": rule.message_expression,
        "reason": rule.reason,
        "optionalOldSelf": rule.optional_old_self,
    }
    return _without_empty(fields)


@dataclass(frozen=True, kw_only=True)
class Policy:
    """A ValidatingAdmissionPolicy, for checks that need the user, the old object or the authorizer.

    It covers the main resource of its kinds, and denies a write if a rule is false or cannot be evaluated.
    `variables` are named expressions, which rules and later variables read as `variables.NAME`.
    """

    name: str
    kinds: Sequence[type[Resource]]
    rules: Sequence[Rule]
    variables: Mapping[str, str] = field(default_factory=dict)
    operations: Sequence[str] = ("CREATE", "UPDATE")

    def manifests(self) -> list[Json]:
        """The policy, and the binding that enforces it."""
        matches = [
            {
                "apiGroups": [kind.api.group],
                "apiVersions": [kind.api.version],
                "resources": [kind.api.plural],
                "operations": list(self.operations),
                "scope": "*",
            }
            for kind in self.kinds
        ]
        # The constraints are atomic, so a default that is left out would be a difference or a conflict at each apply.
        defaults: Json = {"matchPolicy": "Equivalent", "namespaceSelector": {}, "objectSelector": {}}
        policy: Json = {"failurePolicy": "Fail", "matchConstraints": {**defaults, "resourceRules": matches}}
        if self.variables:
            policy["variables"] = [{"name": name, "expression": text} for name, text in self.variables.items()]
        policy["validations"] = [validation(rule, "expression") for rule in self.rules]
        binding = {"policyName": self.name, "validationActions": ["Deny"]}
        return [
            {"apiVersion": _POLICY_VERSION, "kind": kind, "metadata": {"name": self.name}, "spec": spec}
            for kind, spec in (("ValidatingAdmissionPolicy", policy), ("ValidatingAdmissionPolicyBinding", binding))
        ]
