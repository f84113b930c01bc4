"""CustomResourceDefinitions generated from the types, as by controller-gen, and ValidatingAdmissionPolicies."""

from __future__ import annotations

import inspect
import types
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from typing import Annotated, Any, Literal, Union, get_args, get_origin, get_type_hints

import msgspec

from api.machinery.model import Json, Model, Resource
from api.machinery.schema import Rule, Schema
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
    """The definition that serves `resource`."""
    kind = resource.api
    root = _constrain(schema_of(resource), Schema(rules=kind.rules))
    root["properties"] = {"apiVersion": {"type": "string"}, "kind": {"type": "string"}, **root["properties"]}
    # The server has its own schema for an object's metadata. Metadata further down is pruned to what we describe.
    root["properties"]["metadata"] = {"type": "object"}
    version: Json = {"name": kind.version, "served": True, "storage": True, "schema": {"openAPIV3Schema": root}}
    if kind.status_subresource:
        version["subresources"] = {"status": {}}
    if kind.columns:
        version["additionalPrinterColumns"] = [
            {"name": column.name, "type": column.type, "jsonPath": column.json_path} for column in kind.columns
        ]
    names: Json = {
        "kind": kind.kind,
        "listKind": f"{kind.kind}List",
        "plural": kind.plural,
        "singular": kind.kind.lower(),
    }
    if kind.short_names:
        names["shortNames"] = list(kind.short_names)
    return {
        "apiVersion": "apiextensions.k8s.io/v1",
        "kind": "CustomResourceDefinition",
        "metadata": {"name": kind.resource},
        "spec": {
            "group": kind.group,
            "names": names,
            "scope": "Namespaced" if kind.namespaced else "Cluster",
            "versions": [version],
        },
    }


def schema_of(hint: Any) -> Json:
    """The structural schema of a type."""
    origin, arguments = get_origin(hint), get_args(hint)
    if origin is Annotated:
        schema = schema_of(arguments[0])
        for note in arguments[1:]:
            if isinstance(note, str):
                schema["description"] = note
            elif isinstance(note, Schema):
                schema = _constrain(schema, note)
        return schema
    if hint in _LEAVES:
        return dict(_LEAVES[hint])
    if origin in (Union, types.UnionType):
        choices = [choice for choice in arguments if choice is not type(None)]
        if len(choices) == 1:
            return schema_of(choices[0])
        if set(choices) == {int, str}:
            return {"anyOf": [{"type": "integer"}, {"type": "string"}], "x-kubernetes-int-or-string": True}
    elif origin is Literal:
        return {**schema_of(type(arguments[0])), "enum": list(arguments)}
    elif origin in (tuple, list):
        return {"type": "array", "items": schema_of(arguments[0])}
    elif origin in (dict, Mapping):
        return {"type": "object", "additionalProperties": schema_of(arguments[1])}
    elif inspect.isclass(hint) and issubclass(hint, Model):
        return _object(hint)
    raise TypeError(f"{hint!r} cannot be described in a CRD")


def _object(model: type[Model]) -> Json:
    hints = get_type_hints(model, include_extras=True)
    properties: Json = {}
    required = []
    for each in msgspec.structs.fields(model):
        properties[each.encode_name] = schema = schema_of(hints[each.name])
        if each.default and isinstance(each.default, str | int | float):
            schema.setdefault("default", each.default)
        notes = getattr(hints[each.name], "__metadata__", ())
        if each.required or any(isinstance(note, Schema) and note.required for note in notes):
            required.append(each.encode_name)
    summary = " ".join(inspect.cleandoc(model.__doc__ or "").partition("\n\n")[0].split())
    described = {"description": summary, "type": "object", "required": required, "properties": properties}
    return {key: value for key, value in described.items() if value}


def _constrain(schema: Json, note: Schema) -> Json:
    rules = [*schema.get("x-kubernetes-validations", ()), *(validation(rule, "rule") for rule in note.rules)]
    constraints = {
        "default": note.default,
        "nullable": note.nullable,
        "format": note.format,
        "pattern": note.pattern,
        "enum": note.enum and list(note.enum),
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
    return {key: value for key, value in fields.items() if value}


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
            }
            for kind in self.kinds
        ]
        policy: Json = {"failurePolicy": "Fail", "matchConstraints": {"resourceRules": matches}}
        if self.variables:
            policy["variables"] = [{"name": name, "expression": text} for name, text in self.variables.items()]
        policy["validations"] = [validation(rule, "expression") for rule in self.rules]
        binding = {"policyName": self.name, "validationActions": ["Deny"]}
        return [
            {"apiVersion": _POLICY_VERSION, "kind": kind, "metadata": {"name": self.name}, "spec": spec}
            for kind, spec in (("ValidatingAdmissionPolicy", policy), ("ValidatingAdmissionPolicyBinding", binding))
        ]
