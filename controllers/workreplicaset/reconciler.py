"""The reconciler: read the caches, plan, write the works, and then the status."""

from __future__ import annotations

import math
from collections.abc import Iterable, Mapping
from contextlib import suppress
from datetime import timedelta
from itertools import takewhile

import anyio
import structlog

from api import Key, is_label_value, with_metadata
from api.workreplicaset import FINALIZER, FOREGROUND, ReplicaSetStatus
from controllers.workreplicaset.decide.memory import Memory, annotations_with
from controllers.workreplicaset.decide.plan import Plan, plan
from controllers.workreplicaset.decide.removal import Cause
from controllers.workreplicaset.decide.selection import Selection
from controllers.workreplicaset.metrics import Audit
from controllers.workreplicaset.objects import Work, WorkSet
from controllers.workreplicaset.settings import Settings, parse_percentage
from controllers.workreplicaset.status import name_too_long, status_of
from controllers.workreplicaset.watches import Inputs, Pass
from controllers.workreplicaset.writes import Setback, Task, Write, carry_out, setback_after
from informers import ApiError
from manager import Requeue, Setup, attempt_each

log = structlog.get_logger()

_MANY_WRITES = 100
_WRITES_AT_ONCE = 24  # Of the client's 32 connections, so that other controllers still get a turn.


class WorkSetReconciler:
    def __init__(self, setup: Setup) -> None:
        self._client, self._clock, self._inputs = setup.client, setup.clock, Inputs(setup)
        self._max_removal, self._audit = parse_percentage(setup.settings(Settings).max_removal), Audit(setup)
        self._memories: dict[Key, tuple[str, Memory]] = {}  # Each has the set's uid beside it.
        # With the set's uid and generation, since a new spec may be the cure and should be tried at once.
        self._setbacks: dict[Key, tuple[tuple[str, int], dict[Task, Setback]]] = {}

    async def reconcile(self, key: Key) -> Requeue | None:
        if (work_set := self._inputs.sets.get(key)) is None:
            self._setbacks.pop(key, None)
            self._memories.pop(key, None)
            self._audit.forget(key)
            return None
        this_pass = self._inputs.begin_pass(key)
        if work_set.deleting:
            self._audit.forget(key)
            return await self._finalize(work_set)
        if not is_label_value(work_set.owner_label):
            await self._write_status(work_set, name_too_long(work_set, self._clock.now()), this_pass)
            return None
        return await self._roll_out(await self._client.add_finalizer(work_set, FINALIZER), this_pass)

    async def _roll_out(self, work_set: WorkSet, this_pass: Pass) -> Requeue | None:
        selections, works = self._inputs.selections(work_set), self._inputs.works(work_set)
        this_pass.waits_for_decisions = any(selection.incomplete for selection in selections.values())
        revision = work_set.metadata.uid, work_set.metadata.generation
        noted_at, setbacks = self._setbacks.get(work_set.key, (revision, {}))
        setbacks = setbacks if noted_at == revision else {}

        async def make_plan() -> Plan:
            nonlocal work_set
            planned = self._plan(work_set, selections, works.values(), setbacks)
            annotations = annotations_with(work_set, planned.memory.record)
            work_set = await self._client.patch(work_set, with_metadata(work_set, annotations=annotations))
            return planned

        async def announce(status: ReplicaSetStatus) -> None:
            nonlocal work_set
            with suppress(ApiError):
                work_set = await self._write_status(work_set, status, this_pass)

        planned = await make_plan()
        if any(write.is_inferred for write in planned.writes):
            await self._inputs.confirm_selections(work_set.metadata.namespace, selections)
        if planned.writes:
            async with anyio.create_task_group() as tasks:
                if len(planned.writes) > _MANY_WRITES:  # The last rollout's Complete should not stand all that while.
                    tasks.start_soon(announce, status_of(work_set, planned, self._clock.now()))
                writes = takewhile(lambda _: not this_pass.overtaken, planned.writes)
                await self._write_works(work_set, writes, works, setbacks)
            planned = await make_plan()
        self._setbacks[work_set.key] = revision, planned.setbacks
        status = status_of(work_set, planned, self._clock.now())
        self._audit.spared(work_set, planned, status)
        await self._write_status(work_set, status, this_pass)
        wait = 0 if planned.writes and not this_pass.overtaken else planned.wake_at - self._clock.now().timestamp()
        return None if wait == math.inf else Requeue(after=timedelta(seconds=wait))

    def _plan(
        self,
        work_set: WorkSet,
        selections: Mapping[str, Selection],
        works: Iterable[Work],
        setbacks: Mapping[Task, Setback],
    ) -> Plan:
        uid, memory = self._memories.get(work_set.key, ("", None))
        planned = plan(
            work_set,
            selections,
            works,
            setbacks,
            self._clock.now().timestamp(),
            contacts=self._inputs.contacts(),
            memory=memory if uid == work_set.metadata.uid else None,
            max_removal=self._max_removal,
        )
        self._memories[work_set.key] = work_set.metadata.uid, planned.memory
        return planned

    async def _write_works(
        self, work_set: WorkSet, writes: Iterable[Write], works: dict[Key, Work], setbacks: dict[Task, Setback]
    ) -> None:
        """Brings `works` and `setbacks` up to date with what happened."""
        deleted: list[tuple[str, Cause]] = []

        async def attempt(write: Write) -> None:
            if write.is_inferred:
                await self._inputs.confirm_in_touch(write.cluster)
            if stored := await carry_out(self._client, work_set, write, self._clock.now()):
                works[stored.key] = stored
            elif write.work:
                del works[write.work.key]
                deleted.append((write.cluster, write.cause))

        try:
            failures = await attempt_each(writes, attempt, at_once=_WRITES_AT_ONCE)
        finally:
            self._audit.deleted(work_set, deleted)
        now = self._clock.now().timestamp()
        for write, error in failures:
            previous = setbacks.get(write.task)
            setbacks[write.task] = setback = setback_after(error, previous, now)
            if setback.cause and (previous is None or previous.cause != setback.cause):
                log.warning("cannot write a work", action=write.action, cluster=write.cluster, error=str(error))

    async def _write_status(self, work_set: WorkSet, status: ReplicaSetStatus, this_pass: Pass) -> WorkSet:
        if status == work_set.status:
            return work_set
        this_pass.status = status
        # Whole, since a patch of the differences would remove each count that falls to zero.
        operation = {"op": "add", "path": "/status", "value": status}
        return await self._client.patch_at_version(work_set, [operation], subresource="status")

    async def _finalize(self, work_set: WorkSet) -> Requeue | None:
        if FINALIZER not in work_set.metadata.finalizers:
            return None
        if is_label_value(work_set.owner_label):
            waits = work_set.spec.cascade_deletion_policy == FOREGROUND
            works = list(self._inputs.works(work_set).values())
            if not (waits and works):  # This may be the last look, and a work that the cache lacks would stay for ever.
                works = await self._inputs.live_works(work_set)
            due = [work for work in works if not work.deleting]
            failures = await attempt_each(due, self._client.delete)
            failed = {work.key for work, _ in failures}
            deleted = (work.metadata.namespace for work in due if work.key not in failed)
            self._audit.deleted(work_set, ((cluster, Cause.SET_DELETED) for cluster in deleted))
            if failures:
                raise ExceptionGroup("cannot delete every work", [error for _, error in failures])
            if waits and works:
                return Requeue(after=timedelta(minutes=1))  # In case the cache never hears of one of them.
        await self._client.remove_finalizer(work_set, FINALIZER)
        return None
