"""Small built-in kinds, with the fields that we use."""

from __future__ import annotations

from datetime import datetime, timedelta

from msgspec.structs import force_setattr

from api.machinery.model import Model, ObjectMeta, Resource
from api.machinery.times import Timestamp, parse_time


class Namespace(Resource, api_version="v1", plural="namespaces", namespaced=False):
    pass


class ServiceAccount(Resource, api_version="v1", plural="serviceaccounts"):
    pass


class ConfigMap(Resource, api_version="v1", plural="configmaps"):
    data: dict[str, str] = {}


class Secret(Resource, api_version="v1", plural="secrets"):
    type: str = "Opaque"
    immutable: bool = False
    data: dict[str, bytes] = {}

    def __repr__(self) -> str:
        """Leaves out the data, so that no log line or traceback can show it."""
        return f"Secret({self.key})"


class ProbedCondition(Model):
    """A condition of a Job or of a PersistentVolumeClaim."""

    type: str
    status: str
    reason: str = ""
    message: str = ""
    last_probe_time: Timestamp | None = None
    last_transition_time: Timestamp | None = None


class LeaseSpec(Model):
    holder_identity: str = ""
    lease_duration_seconds: int = 0
    acquire_time: Timestamp | None = None
    renew_time: Timestamp | None = None
    lease_transitions: int = 0


class Lease(Resource, api_version="coordination.k8s.io/v1", plural="leases"):
    spec: LeaseSpec = LeaseSpec()

    def is_held(self, now: datetime) -> bool:
        """Whether the Lease is unexpired by our clock. Use it only in reports: an election must not compare clocks."""
        if not (self.spec.holder_identity and self.spec.renew_time):
            return False
        return now < parse_time(self.spec.renew_time) + timedelta(seconds=self.spec.lease_duration_seconds)


class ObjectReference(Model):
    api_version: str = ""
    kind: str = ""
    namespace: str = ""
    name: str = ""
    uid: str = ""
    resource_version: str = ""
    field_path: str = ""


def reference_to(obj: Resource) -> ObjectReference:
    return ObjectReference(
        api_version=obj.api.api_version,
        kind=obj.api.kind,
        namespace=obj.metadata.namespace,
        name=obj.name,
        uid=obj.metadata.uid,
        resource_version=obj.metadata.resource_version,
    )


class EventSource(Model):
    component: str = ""


class Event(Resource, api_version="v1", plural="events"):
    involved_object: ObjectReference
    related: ObjectReference | None = None
    type: str = ""
    reason: str = ""
    action: str = ""
    message: str = ""
    source: EventSource = EventSource()
    reporting_component: str = ""
    count: int = 0
    first_timestamp: Timestamp | None = None
    last_timestamp: Timestamp | None = None


class CustomResourceDefinition(
    Resource, api_version="apiextensions.k8s.io/v1", plural="customresourcedefinitions", namespaced=False
):
    pass


class CrdRevision(Resource, **vars(CustomResourceDefinition.api)):
    """A CRD's name and resourceVersion alone. Its annotations can hold its whole schema, after `kubectl apply`."""

    def __post_init__(self) -> None:
        whole = self.metadata
        kept = ObjectMeta(name=whole.name, uid=whole.uid, resource_version=whole.resource_version)
        force_setattr(self, "metadata", kept)
