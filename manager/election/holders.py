"""Tells a Lease that an upstream operator holds from one that our own leader holds to keep that operator out."""

from __future__ import annotations

from datetime import datetime

from api.core import Lease
from api.machinery.model import Json, Model, ObjectMeta


class _ManagedFields(Model):
    manager: str = ""
    fields_v1: Json = {}


class _Meta(ObjectMeta):
    managed_fields: tuple[_ManagedFields, ...] = ()


class AttributedLease(Lease, **vars(Lease.api)):
    """A Lease with the API server's record of which program wrote each field. The holders' names all look alike."""

    metadata: _Meta = _Meta()

    def is_held_by_other_than(self, operator: str, now: datetime) -> bool:
        """Whether the Lease is held, and its holder was not written under the field manager `operator`."""
        ours = (each.fields_v1 for each in self.metadata.managed_fields if each.manager == operator)
        return self.is_held(now) and not any("f:holderIdentity" in fields.get("f:spec", {}) for fields in ours)
