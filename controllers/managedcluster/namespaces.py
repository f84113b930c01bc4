"""Reads what a cluster's namespace holds, for the registration and the clean-up."""

from __future__ import annotations

from contextlib import suppress

from api import Resource, in_each_version, metadata_only
from informers import Client, NotFound, Scope


async def objects_in(client: Client, kind: type[Resource], namespace: str) -> list[Resource]:
    """The metadata of the namespace's objects, from the server. There are none if the kind is not served."""
    for view in in_each_version(metadata_only(kind)):
        with suppress(NotFound):  # The version is not served, or the kind has no namespaces.
            return [view(metadata=item.metadata) for item in (await client.list(Scope(view, namespace))).items]
    return []
