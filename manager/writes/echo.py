"""Recognises the watch event that only brings back a status that this process wrote."""

from __future__ import annotations

from api.machinery.model import Key, Kind, Resource, replace


class StatusEchoes:
    """Remembers the last status that was sent for each object, but only for the kinds that some controller asks for."""

    def __init__(self) -> None:
        self._sent: dict[str, dict[Key, object]] = {}

    def track(self, kind: Kind) -> None:
        self._sent.setdefault(kind.resource, {})

    def sending(self, live: Resource, status: object) -> None:
        """Call it before the request, since the watch event can arrive before the reply."""
        if (sent := self._sent.get(live.api.resource)) is not None:
            sent[live.key] = status

    def forget(self, obj: Resource) -> None:
        self._sent[obj.api.resource].pop(obj.key, None)

    def is_echo(self, old: Resource, new: Resource) -> bool:
        """True if the update changed the status to the one that was last sent, and changed nothing else."""
        before, after = getattr(old, "status", None), getattr(new, "status", None)
        if before == after or after != self._sent[new.api.resource].get(new.key, before):
            return False
        # Without a status subresource, a status write raises the generation too, so the spec must be compared.
        generation = new.metadata.generation if new.api.status_subresource else old.metadata.generation
        metadata = replace(new.metadata, resource_version=old.metadata.resource_version, generation=generation)
        return replace(new, metadata=metadata, status=before) == old
