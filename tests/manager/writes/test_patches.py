"""`patch` against the real API server: what was changed is stored, and everything else is as it was."""

import copy
import json
from functools import partial
from typing import Annotated, Any

import anyio.from_thread
import msgspec
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from api import ConditionStatus, Json, Model, ObjectMeta, Resource, Schema, replace
from api.machinery.crd import crd
from informers import ApiError, Clock, Conflict
from manager import Writer
from tests.support.live import connected, endpoint_of, unique

GROUP = "example.test/v1"


class Blob(Resource, api_version=GROUP, plural="blobs"):
    spec: Json = {}


class Template(Model):
    metadata: ObjectMeta = ObjectMeta()


class DialSpec(Model):
    replicas: Annotated[int, Schema(default=1)] = 0
    enabled: Annotated[bool, Schema(default=True)] = False
    limit: Annotated[int, Schema(minimum=1)] = 0
    template: Template | None = None


class Dial(Resource, api_version=GROUP, plural="dials"):
    spec: DialSpec = DialSpec()


@pytest.fixture(scope="module")
def call(sandbox):
    """Calls a method of a Writer, from a test that blocks as hypothesis needs."""
    sandbox.admin.apply(crd(Blob), crd(Dial))
    with (
        anyio.from_thread.start_blocking_portal() as portal,
        portal.wrap_async_context_manager(connected(endpoint_of(sandbox))) as transport,
    ):
        writer = Writer(transport, Clock(), fence=lambda: None, on_write=lambda write: None)
        yield lambda method, *arguments, **options: portal.call(partial(getattr(writer, method), *arguments, **options))


def named(prefix):
    return ObjectMeta(name=unique(prefix), namespace="default")


def stored_spec(sandbox, obj):
    return sandbox.admin.get(obj.api.kind, obj.name, "default")["spec"]


def view(spec_type):
    """Blobs, seen through a type that models only part of them."""
    return type(Resource)(
        "Blob", (Resource,), {"__annotations__": {"spec": spec_type}}, api_version=GROUP, plural="blobs"
    )


def store(call, spec, spec_type):
    return call("get", view(spec_type), call("create", Blob(metadata=named("blob"), spec=spec)).key)


# A shape is a type and the values that it can hold: ("int",), ("list", shape), ("struct", {name: shape}) and so on.

SCALARS = {"int": (int, 0), "bool": (bool, False), "str": (str, ""), "any": (Any, None)}
KEYS = st.sampled_from(["a", "b/c", "~1", "0"])
LEAVES = st.sampled_from([0, 1, True, False, "", "x"])
ANYTHING = st.recursive(
    LEAVES,
    lambda inner: st.lists(inner | st.none(), max_size=2) | st.dictionaries(KEYS, inner | st.none(), max_size=2),
    max_leaves=3,
)
VALUES = {"int": st.integers(0, 2), "bool": st.booleans(), "str": st.sampled_from(["", "a", "b"]), "any": ANYTHING}


def shapes(depth):
    scalars = st.tuples(st.sampled_from(sorted(SCALARS)))
    if not depth:
        return scalars
    inner = structs(depth - 1) | shapes(depth - 1)
    return st.one_of(
        st.tuples(st.just("list"), structs(depth - 1)),
        st.tuples(st.sampled_from(["list", "map"]), inner),
        inner,
        scalars,
    )


def structs(depth):
    fields = st.dictionaries(st.sampled_from(["name", "host", "size", "rules"]), shapes(depth), min_size=1, max_size=3)
    return st.tuples(st.sampled_from(["struct", "optional"]), fields)


def typed(shape):
    """The type, and the default that a field of it has."""
    if shape[0] in SCALARS:
        return SCALARS[shape[0]]
    if shape[0] in ("list", "map"):
        item = typed(shape[1])[0]
        return (tuple[item, ...], ()) if shape[0] == "list" else (dict[str, item], {})
    fields = {name: typed(inner) for name, inner in shape[1].items()}
    body = {"__annotations__": {name: hint for name, (hint, _) in fields.items()}}
    model = type(Model)("Part", (Model,), body | {name: default for name, (_, default) in fields.items()})
    return (model, model()) if shape[0] == "struct" else (model | None, None)


def documents(shape):
    """What may be stored. Each struct has a field `theirs` that the type does not model."""
    if shape[0] in SCALARS:
        return VALUES[shape[0]]
    if shape[0] == "list":
        return st.lists(documents(shape[1]), max_size=4)
    if shape[0] == "map":
        return st.dictionaries(KEYS, documents(shape[1]), max_size=2)
    optional = {name: documents(inner) for name, inner in shape[1].items()}
    return st.fixed_dictionaries({"theirs": st.integers(0, 10**6)}, optional=optional)


def edit(draw, shape, value, stored):
    """Makes one random change both to a decoded value and, as an oracle, to the plain JSON behind it."""
    if shape[0] in SCALARS:
        return (new := draw(VALUES[shape[0]])), new
    if shape[0] in ("struct", "optional"):
        stored = dict(stored or {})
        for name, inner in shape[1].items():
            if value is not None and draw(st.integers(0, 3)):
                if inner[0] == "optional" and not draw(st.integers(0, 5)):
                    value, stored[name] = replace(value, **{name: None}), None
                else:
                    changed, stored[name] = edit(draw, inner, getattr(value, name), stored.get(name))
                    value = replace(value, **{name: changed})
        return value, None if value is None else stored
    keys = list(value) if shape[0] == "map" else range(len(value))
    kept = [key for key in draw(st.permutations(keys)) if draw(st.integers(0, 4))]
    # A list or map inside a list has no identity of its own, so it is moved or dropped but not edited.
    editable = shape[0] == "map" or shape[1][0] not in ("list", "map")
    members = {
        key: edit(draw, shape[1], value[key], stored[key])
        if editable and draw(st.booleans())
        else (value[key], stored[key])
        for key in kept
    }
    if shape[0] == "map":
        return {key: pair[0] for key, pair in members.items()}, {key: pair[1] for key, pair in members.items()}
    pairs = list(members.values())
    if shape[1][0] == "struct" and value and len(kept) == len(value) and draw(st.booleans()):
        pairs.insert(draw(st.integers(0, len(pairs))), (type(value[0])(), {}))
    items = tuple(pair[0] for pair in pairs)
    # To swap items that the type cannot tell apart is no change.
    return (value, stored) if repr(items) == repr(value) else (items, [pair[1] for pair in pairs])


def normal(shape, value):
    """A field at its type's default may be stored or absent."""
    if shape[0] in SCALARS:
        return value
    if shape[0] == "list":
        return [normal(shape[1], item) for item in value or ()]
    if shape[0] == "map":
        return {key: normal(shape[1], item) for key, item in (value or {}).items()}
    if value is None and shape[0] == "optional":
        return None
    value = value or {}
    return value | {
        name: normal(inner, value.get(name, SCALARS.get(inner[0], (None, None))[1])) for name, inner in shape[1].items()
    }


@settings(max_examples=100)
@given(st.data())
def test_for_any_object_partial_type_and_change_only_the_change_is_stored(sandbox, call, data):
    shape = ("struct", data.draw(structs(2))[1])
    live = store(call, data.draw(documents(shape)), typed(shape)[0])
    spec, expected = edit(data.draw, shape, live.spec, copy.deepcopy(stored_spec(sandbox, live)))
    call("patch", live, replace(live, spec=spec))
    # As text, because in Python 1 equals True.
    actual, expected = (
        json.dumps(normal(shape, each), sort_keys=True) for each in (stored_spec(sandbox, live), expected)
    )
    assert actual == expected


class Rule(Model):
    host: str = ""


class Rules(Model):
    rules: tuple[Rule, ...] = ()


@pytest.mark.parametrize("length", [2, 300, 12_000])
def test_unmodelled_fields_survive_in_a_list_of_any_length(sandbox, call, length):
    rules = [{"host": f"h{n}", "paths": [n]} for n in range(length)]
    live = store(call, {"rules": rules}, Rules)
    rebuilt = tuple(Rule(host=rule.host) for rule in live.spec.rules)
    live = call("patch", live, replace(live, spec=Rules(rules=(*rebuilt[1:], Rule(host="new")))))
    rules = [*rules[1:], {"host": "new"}]
    assert stored_spec(sandbox, live)["rules"] == rules

    renamed = tuple(replace(rule, host=rule.host.upper()) for rule in reversed(live.spec.rules))
    call("patch", live, replace(live, spec=Rules(rules=renamed)))
    assert stored_spec(sandbox, live)["rules"] == [rule | {"host": rule["host"].upper()} for rule in reversed(rules)]
    with pytest.raises(Conflict):
        call("patch", live, replace(live, spec=Rules(rules=renamed)))


def test_zero_and_false_are_stored_when_they_are_set_and_only_then(sandbox, call):
    off, defaults = {"replicas": 0, "enabled": False}, {"replicas": 1, "enabled": True}
    dial = call("create", Dial(metadata=named("dial"), spec=DialSpec(replicas=0, enabled=False, limit=0)))
    assert stored_spec(sandbox, dial) == off
    for spec, expected in [
        (DialSpec(replicas=0, enabled=False, limit=0), off),
        (msgspec.convert(off, DialSpec), off),
        (DialSpec(), defaults),
    ]:
        dial = call("patch", dial, replace(dial, spec=DialSpec(replicas=3, enabled=True, limit=5)))
        dial = call("patch", dial, replace(dial, spec=spec))
        assert stored_spec(sandbox, dial) == expected


def test_one_is_not_true(sandbox, call):
    blob = call("create", Blob(metadata=named("blob"), spec={"flag": 1, "flags": [0]}))
    call("patch", blob, replace(blob, spec={"flag": True, "flags": [False]}))
    assert json.dumps(stored_spec(sandbox, blob)) == '{"flag": true, "flags": [false]}'


def test_nested_metadata_keeps_its_labels(call):
    template = Template(metadata=ObjectMeta(name="a", labels={"app": "a"}, annotations={"note": "b"}))
    assert call("create", Dial(metadata=named("dial"), spec=DialSpec(template=template))).spec.template == template


def test_a_404_for_an_object_that_exists_is_no_lost_race(call):
    class WithStatus(Resource, api_version=GROUP, plural="blobs", kind="Blob"):
        status: ConditionStatus = ConditionStatus()

    live = call("create", WithStatus(metadata=named("blob")))
    with pytest.raises(ApiError, match="exists, but a patch of its subresource status") as raised:
        call("set_condition", live, "Ready", True, reason="Done")
    assert not isinstance(raised.value, Conflict)
    call("delete", live)
    with pytest.raises(Conflict):
        call("set_condition", live, "Ready", True, reason="Done")
