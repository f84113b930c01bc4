"""Generated CRDs and policies, as the real API server takes and enforces them."""

from typing import Annotated

import pytest

from api import ConditionStatus, Json, Model, Policy, Quantity, Resource, Rule, Schema
from api.machinery.crd import crd
from manager.sandbox import Refused, wait_for


class Port(Model):
    name: str
    number: Annotated[int, Schema(minimum=1)] = 80


class WidgetSpec(Model):
    size: Annotated[int | str, "A number or a percentage."] = "50%"
    memory: Quantity | None = None
    mode: Annotated[str, Schema(enum=("Fast", "Safe"))] = "Safe"
    ports: Annotated[tuple[Port, ...], Schema(list_map_keys=("name",), max_items=8)] = ()
    manifests: tuple[Annotated[Json, Schema(embedded_resource=True)], ...] = ()


_FAST_NEEDS_PORTS = Rule("self.mode != 'Fast' || has(self.ports)", "mode Fast needs ports")


class Widget(Resource, api_version="example.test/v1", plural="widgets", namespaced=False):
    spec: Annotated[WidgetSpec, Schema(rules=[_FAST_NEEDS_PORTS])]
    status: ConditionStatus = ConditionStatus()


@pytest.fixture(scope="module")
def create(sandbox):
    sandbox.admin.apply(crd(Widget))
    return lambda name="a", **spec: sandbox.admin.create(
        {"kind": "Widget", "metadata": {"name": name}, "spec": spec}, dry_run=True
    )


def test_defaults_are_filled_in_and_embedded_objects_are_kept(create):
    embedded = {"apiVersion": "v1", "kind": "Anything", "unknown": {"deep": [None, 2**62]}}
    spec = create(ports=[{"name": "web"}], manifests=[embedded], memory=5, stray=1)["spec"]
    assert spec == {
        "size": "50%",
        "mode": "Safe",
        "ports": [{"name": "web", "number": 80}],
        "manifests": [embedded],
        "memory": 5,
    }


@pytest.mark.parametrize(
    ("spec", "message"),
    [
        ({"mode": "Fast"}, "mode Fast needs ports"),
        ({"mode": "Slow"}, "Unsupported value"),
        ({"ports": [{"name": "a"}, {"name": "a"}]}, "Duplicate value"),
        ({"ports": [{"number": 1}]}, "Required value"),
        ({"memory": "much"}, "should match"),
        ({"size": True}, "integer,string"),
        ({"manifests": [{"kind": "X"}]}, "apiVersion"),
    ],
)
def test_constraints_are_enforced(create, spec, message):
    with pytest.raises(Refused, match=message):
        create(**spec)


def test_a_policy_denies_with_its_message(sandbox, create):
    rule = Rule("variables.name != 'taboo'", "that name is taboo")
    policy = Policy(name="widgets", kinds=[Widget], variables={"name": "object.metadata.name"}, rules=[rule])
    sandbox.admin.apply(*policy.manifests())
    with pytest.raises(Refused, match="that name is taboo"):
        wait_for(lambda: not create("taboo"))
    assert create("fine")
