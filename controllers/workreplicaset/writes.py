"""The writes that a set's works need, how each is sent, and what is remembered of one that failed."""

from __future__ import annotations

from datetime import datetime
from typing import Literal

from api import Json, Model, ObjectMeta, format_time, is_dns_label, metadata_only
from api.workreplicaset import STARTED_ANNOTATION
from controllers.workreplicaset.decide.removal import Cause
from controllers.workreplicaset.decide.rollout import State
from controllers.workreplicaset.objects import Work, WorkSet, owner_of
from informers import AlreadyExists, ApiError, Conflict, Forbidden, NotFound, TooManyRequests
from manager import Writer

Action = Literal["start", "relabel", "delete"]
Task = tuple[Action, str]
"""An action and its cluster."""

_FIRST_DELAY, _LONGEST_DELAY = 0.1, 60.0
_LONGEST_CAUSE = 300


class Write(Model):
    """A start creates the work if there is none, and otherwise updates it."""

    action: Action
    cluster: str
    work: Work | None = None
    labels: dict[str, str] = {}
    cause: Cause = Cause.NOT_SELECTED
    """Why a delete is due."""

    @property
    def task(self) -> Task:
        return self.action, self.cluster

    @property
    def is_inferred(self) -> bool:
        """Whether it is a delete that rests on a cluster's absence alone, so the caches must be confirmed first."""
        return self.action == "delete" and self.cause is Cause.NOT_SELECTED


async def carry_out(client: Writer, work_set: WorkSet, write: Write, now: datetime) -> Work | None:
    """The work as it is stored now, or None after a delete. Raises ApiError."""
    if write.work is None:
        stored = await _create(client, work_set, write)
    elif write.action == "delete":
        await client.delete(write.work)
        return None
    else:
        # A merge patch would lose the nulls in the manifests.
        operations: list[Json] = [{"op": "add", "path": "/metadata/labels", "value": write.labels}]
        if write.action == "start":
            operations.append({"op": "add", "path": "/spec", "value": work_set.spec.manifest_work_template})
            # Nothing else on a work says when it was updated, and progressDeadline must run without a report.
            # The time has an operation of its own, so that it hides no repeat from damping.
            if not write.work.metadata.annotations:
                operations.append({"op": "add", "path": "/metadata/annotations", "value": {}})
            path = f"/metadata/annotations/{STARTED_ANNOTATION.replace('/', '~1')}"
            operations.append({"op": "add", "path": path, "value": format_time(now)})
        stored = await client.patch_at_version(write.work, operations)
    # Without a back-off, such a work would be written again as fast as the server answers.
    if not stored.has_labels(write.labels) or (write.action == "start" and stored.digest != work_set.template):
        raise ApiError("the server stores something else than was sent, as after a mutating webhook")
    return stored


async def _create(client: Writer, work_set: WorkSet, write: Write) -> Work:
    if not is_dns_label(write.cluster):
        raise NotFound(f"{write.cluster!r} cannot be the name of a namespace", 404)
    for name in work_set.work_names(write.cluster):
        metadata = ObjectMeta(namespace=write.cluster, name=name, labels=write.labels)
        try:
            return await client.create(Work(metadata=metadata, spec=work_set.spec.manifest_work_template))
        except AlreadyExists as error:
            holder = await client.get(metadata_only(Work), metadata.key)
            if holder is None or owner_of(holder.metadata) == work_set.key:
                raise Conflict("the cache has yet to hear of this work", error.code) from error
    raise AlreadyExists("works of other owners have each name that this one could take", 409)


class Setback(Model):
    """A write failed. Until it is tried again, a cluster that was to be started is in `state`."""

    state: State
    cause: str
    """Empty for a lost race, which is not worth reporting."""
    delay: float
    retry_at: float


def setback_after(error: ApiError, previous: Setback | None, now: float) -> Setback:
    state, cause = _classify(error)
    delay = min(previous.delay * 2, _LONGEST_DELAY) if previous else _FIRST_DELAY
    return Setback(state=state, cause=cause[:_LONGEST_CAUSE], delay=delay, retry_at=now + delay)


def _classify(error: ApiError) -> tuple[State, str]:
    """A cluster is passed over only if the write has certainly not happened and is not about to."""
    if isinstance(error, Conflict):
        return State.PENDING, ""
    if isinstance(error, NotFound):
        return State.REFUSED, "its namespace does not exist"
    if isinstance(error, Forbidden) and "because it is being terminated" in str(error):
        return State.REFUSED, "its namespace is terminating"
    refused = 400 <= error.code < 500 and not isinstance(error, TooManyRequests)
    return State.REFUSED if refused else State.PENDING, str(error)
