"""OpenShift's Machine, as far as it names a Node."""

from __future__ import annotations

from api.core import ObjectReference
from api.machinery.model import Model, Resource


class MachineStatus(Model):
    node_ref: ObjectReference | None = None


class Machine(Resource, api_version="machine.openshift.io/v1beta1", plural="machines"):
    status: MachineStatus = MachineStatus()
