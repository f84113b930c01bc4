"""Our built-in kinds, against the models that kubernetes_asyncio generates from the Kubernetes OpenAPI document."""

import importlib
import pkgutil
import re

import msgspec
import pytest
from kubernetes_asyncio import client

import api
from api import Resource


def built_in_kinds():
    modules = (importlib.import_module(f"api.{module.name}") for module in pkgutil.iter_modules(api.__path__))
    classes = {value for module in modules for value in vars(module).values() if isinstance(value, type)}
    kinds = (kind for kind in classes if issubclass(kind, Resource) and hasattr(kind, "api"))
    return sorted((kind for kind in kinds if "." not in kind.api.group or kind.api.group.endswith(".k8s.io")), key=str)


def unknown_fields(ours, theirs, path):
    for inner in (*getattr(ours, "types", ()), *filter(None, [getattr(ours, "item_type", None)])):
        yield from unknown_fields(inner, theirs, path)
    if isinstance(ours, msgspec.inspect.StructType):
        model = getattr(client, re.search(r"\w*V1\w+", theirs)[0])
        types = {wire: model.openapi_types[name] for name, wire in model.attribute_map.items()}
        for field in ours.fields:
            if field.encode_name in types:
                yield from unknown_fields(field.type, types[field.encode_name], f"{path}.{field.encode_name}")
            else:
                yield f"{path}.{field.encode_name}"


@pytest.mark.parametrize("kind", built_in_kinds())
def test_every_field_exists_in_kubernetes(kind):
    theirs = "CoreV1Event" if kind.api.kind == "Event" else f"V1{kind.api.kind}"
    assert list(unknown_fields(msgspec.inspect.type_info(kind), theirs, kind.api.kind)) == []
