"""The plan names the fields that replacing an installed CRD would drop."""

import json
import shlex

import pytest

from manager.plan.pruning import fields_lost
from manager.sandbox import wait_for
from tests.support.originals import create, install_original_crds

TEXT = {"type": "string"}
ANYTHING = {"x-kubernetes-preserve-unknown-fields": True}


def having(**fields):
    return {"properties": fields}


def definition(version="v1", **fields):
    return {"spec": {"versions": [{"name": version, "schema": {"openAPIV3Schema": having(**fields)}}]}}


@pytest.mark.parametrize(
    ("theirs", "ours", "lost"),
    [
        (having(a=TEXT), having(a=TEXT, b=TEXT), []),
        (having(a=TEXT, b=having(c=TEXT)), having(a=TEXT), ["spec.b"]),
        (having(a={"items": having(b=TEXT)}), having(a={"items": having()}), ["spec.a[*].b"]),
        ({"additionalProperties": having(b=TEXT)}, {"additionalProperties": having()}, ["spec[*].b"]),
        (having(a=TEXT), ANYTHING, []),
        (ANYTHING, having(a=TEXT), ["spec.*"]),
        (having(a=TEXT), {"additionalProperties": TEXT}, []),
        (having(a=having(b=TEXT)), ANYTHING | having(a=having()), ["spec.a.b"]),
    ],
)
def test_a_field_is_lost_if_our_schema_would_prune_it(theirs, ours, lost):
    assert fields_lost(definition(spec=theirs), definition(spec=ours)) == lost


def test_the_status_and_a_version_that_we_do_not_serve_are_not_compared():
    assert fields_lost(definition(status=having(a=TEXT)), definition(status=having())) == []
    assert fields_lost(definition("v1alpha1", spec=TEXT), definition()) == []


def test_a_newer_crd_is_a_blocker_until_it_is_replaced_and_the_field_is_then_gone(sandbox):
    kube, everything = sandbox.admin, "deviceplugin,hostpath,managedcluster,placement,remediation,workreplicaset"

    def blockers(controllers):
        made = json.loads(sandbox.watchbill("plan", "-o", "json", f"--controllers={controllers}").stdout)
        assert made["unchecked"] == []
        return [each for each in made["blockers"] if "fields that ours lacks" in each["what"]]

    assert blockers("placement") == []
    install_original_crds(sandbox, *everything.split(","))
    assert blockers(everything) == []

    installed = kube.get("CustomResourceDefinition", "placements.cluster.open-cluster-management.io")
    path = "/spec/versions/0/schema/openAPIV3Schema/properties/spec/properties/region"
    kube.patch(installed, [{"op": "add", "path": path, "value": TEXT}])
    placement = create(kube, "Placement", "shop", "p", spec={})
    wait_for(lambda: kube.patch(placement, {"spec": {"region": "north"}})["spec"].get("region"))
    [blocker] = blockers("placement")
    assert "placements.cluster.open-cluster-management.io" in blocker["what"]
    assert "lacks: spec.region." in blocker["what"]
    assert "region: north" in sandbox.kubectl(*shlex.split(blocker["command"].removeprefix("kubectl ")))

    sandbox.install("placement")
    assert blockers("placement") == []
    wait_for(lambda: "region" not in kube.refresh(placement)["spec"])
