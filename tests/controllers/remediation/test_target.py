import pytest

from api.core import ObjectReference
from api.machine import Machine, MachineStatus
from api.machinery.model import Key, ObjectMeta, OwnerReference, Resource
from controllers.remediation import names
from controllers.remediation.target import NoNodeRef, target_node


def target(*owners, annotation=None):
    machines = {
        Key("ns", "placed"): Machine(status=MachineStatus(node_ref=ObjectReference(name="of-machine"))),
        Key("ns", "new"): Machine(),
    }
    metadata = ObjectMeta(
        name="own-name",
        namespace="ns",
        annotations={names.NODE_NAME_ANNOTATION: annotation} if annotation else {},
        owner_references=tuple(OwnerReference(api_version="", kind=kind, name=name, uid="") for kind, name in owners),
    )
    return target_node(Resource(metadata=metadata), machines.get)


def test_a_health_check_outranks_a_machine_which_outranks_the_annotation_and_the_name():
    assert target(("Machine", "placed"), ("NodeHealthCheck", "x"), annotation="annotated") == "annotated"
    assert target(("Machine", "placed"), ("NodeHealthCheck", "x")) == "own-name"
    assert target(("Machine", "placed"), annotation="annotated") == "of-machine"
    assert target(("Machine", "gone"), annotation="annotated") is None
    with pytest.raises(NoNodeRef, match="ns/new"):
        target(("Machine", "new"))
