"""The reconciler: observe the caches, decide on a plan, write the works, and report in the status."""

from __future__ import annotations

from contextlib import suppress
from dataclasses import dataclass
from datetime import timedelta
from itertools import takewhile

import anyio

from api import Key, is_label_value, parse_percentage, with_metadata
from api.workreplicaset import FINALIZER, FOREGROUND, KEY_ANNOTATION, ReplicaSetStatus
from controllers.workreplicaset.decide.memory import Backoffs, Memory, status_with
from controllers.workreplicaset.decide.plan import Observed, plan
from controllers.workreplicaset.decide.result import Plan
from controllers.workreplicaset.decide.selection import Selection
from controllers.workreplicaset.metrics import RemovalReporter
from controllers.workreplicaset.objects import Work, WorkSet
from controllers.workreplicaset.revisions import HistoryState, Revisions
from controllers.workreplicaset.settings import Settings
from controllers.workreplicaset.status import name_too_long, status_of
from controllers.workreplicaset.steering import annotations_after
from controllers.workreplicaset.watches import LatestReconcile, Watches
from controllers.workreplicaset.writes import WorkWriter
from informers import ApiError
from manager import Requeue, Setup, compute

_LARGE_PLAN = 4000  # With more works and clusters than this, planning would block the event loop, so a thread does it.
_MANY_WRITES = 100


@dataclass(frozen=True, kw_only=True)
class _Inputs:
    """What a reconcile reads once, for the plans before and after its writes. Writes update `works` and `backoffs`."""

    version: tuple[str, int]
    """The set's uid and generation."""
    selections: dict[str, Selection]
    works: dict[Key, Work]
    backoffs: Backoffs
    history: HistoryState


class WorkSetReconciler:
    """Gives each cluster that a ManifestWorkReplicaSet selects one ManifestWork, in the order of its rollout."""

    def __init__(self, setup: Setup) -> None:
        self._client, self._clock, self._watches = setup.client, setup.clock, Watches(setup)
        self._max_removal = parse_percentage(setup.settings(Settings).max_removal)
        self._revisions = Revisions(setup)
        self._removals = RemovalReporter(setup)
        self._writer = WorkWriter(setup, self._watches, self._removals)
        self._memories: dict[Key, tuple[str, Memory]] = {}  # Each is valid only for the uid beside it.
        # Backoffs are valid for one uid and generation, since a new spec may be the fix and should be tried at once.
        self._backoffs: dict[Key, tuple[tuple[str, int], Backoffs]] = {}

    async def reconcile(self, key: Key) -> Requeue | None:
        if (work_set := self._watches.sets.get(key)) is None:
            self._backoffs.pop(key, None)
            self._memories.pop(key, None)
            self._revisions.forget(key)
            self._removals.forget(key)
            return None
        latest = self._watches.begin_reconcile(key)
        if work_set.deleting:
            self._removals.forget(key)
            return await self._finalize(work_set)
        if not is_label_value(work_set.owner_label):
            await self._client.replace_status(work_set, name_too_long(work_set, self._clock.now()))
            return None
        return await self._roll_out(await self._client.add_finalizer(work_set, FINALIZER), latest)

    async def _roll_out(self, work_set: WorkSet, latest: LatestReconcile) -> Requeue | None:
        inputs = self._inputs_of(work_set)
        latest.waits_for_decisions = any(selection.incomplete for selection in inputs.selections.values())
        work_set, planned = await self._plan_and_record(work_set, inputs)
        await self._revisions.keep(work_set, planned, inputs.works.values())
        recorded = planned.phase
        if planned.writes:
            work_set = await self._write_works(work_set, planned, inputs, latest)
            work_set, planned = await self._plan_and_record(work_set, inputs)
        self._backoffs[work_set.key] = inputs.version, planned.backoffs
        status = self._status_of(work_set, planned, inputs)
        self._removals.kept_or_held(work_set, planned, status)
        # The status is replaced, since a patch of the differences would remove each count that falls to zero.
        await self._client.replace_status(work_set, status)
        if (planned.writes or planned.phase is not recorded) and not latest.superseded:
            return Requeue(after=timedelta())
        return Requeue.at(min(planned.wake_at, inputs.history.retry_at), self._clock)

    def _inputs_of(self, work_set: WorkSet) -> _Inputs:
        version = work_set.metadata.uid, work_set.metadata.generation
        noted_at, backoffs = self._backoffs.get(work_set.key, (version, {}))
        return _Inputs(
            version=version,
            selections=self._watches.selections(work_set),
            works=self._watches.works(work_set),
            backoffs=backoffs if noted_at == version else {},
            history=self._revisions.state_of(work_set),
        )

    async def _plan_and_record(self, work_set: WorkSet, inputs: _Inputs) -> tuple[WorkSet, Plan]:
        """Makes a plan, and stores what a restart must not lose before any of its works is written."""
        remembered_uid, memory = self._memories.get(work_set.key, ("", None))
        # The annotations that promote or abort name a revision by its keyed hash, so the key is added first.
        key = {KEY_ANNOTATION: inputs.history.key}
        keyed = with_metadata(work_set, annotations=work_set.metadata.annotations | key)
        observed = Observed(
            work_set=keyed,
            selections=inputs.selections,
            works=list(inputs.works.values()),
            now=self._clock.now().timestamp(),
            contacts=self._watches.contacts(),
            backoffs=inputs.backoffs,
            memory=memory if remembered_uid == work_set.metadata.uid else None,
            max_removal=self._max_removal,
        )
        is_large = len(inputs.works) + sum(len(each.clusters) for each in inputs.selections.values()) > _LARGE_PLAN
        planned = await compute(lambda: plan(observed), in_thread=is_large)
        self._memories[work_set.key] = work_set.metadata.uid, planned.memory
        work_set = await self._client.replace_status(work_set, status_with(work_set, planned.memory.record))
        annotations = annotations_after(keyed, planned.memory.record)
        return await self._client.patch(work_set, with_metadata(work_set, annotations=annotations)), planned

    async def _write_works(self, work_set: WorkSet, planned: Plan, inputs: _Inputs, latest: LatestReconcile) -> WorkSet:
        """Sends the plan's writes until it is superseded. Returns the set, which an early status may have changed."""
        if any(write.is_inferred for write in planned.writes):
            await self._watches.confirm_selections(work_set.metadata.namespace, inputs.selections)
        current = await self._revisions.template_to_restore(work_set, planned, inputs.works.values())
        report = None
        async with anyio.create_task_group() as tasks:
            if len(planned.writes) > _MANY_WRITES:  # The status should not say Complete during so many writes.
                report = tasks.create_task(self._report_early(work_set, self._status_of(work_set, planned, inputs)))
            writes = takewhile(lambda _: not latest.superseded, planned.writes)
            await self._writer.write_each(work_set, writes, inputs.works, inputs.backoffs, current=current)
        return report.return_value if report else work_set

    async def _report_early(self, work_set: WorkSet, status: ReplicaSetStatus) -> WorkSet:
        with suppress(ApiError):
            return await self._client.replace_status(work_set, status)
        return work_set

    def _status_of(self, work_set: WorkSet, planned: Plan, inputs: _Inputs) -> ReplicaSetStatus:
        return status_of(work_set, planned, self._clock.now(), history_problem=inputs.history.problem)

    async def _finalize(self, work_set: WorkSet) -> Requeue | None:
        if FINALIZER not in work_set.metadata.finalizers:
            return None
        if is_label_value(work_set.owner_label):
            waits = work_set.spec.cascade_deletion_policy == FOREGROUND
            works = list(self._watches.works(work_set).values())
            if not (waits and works):  # List live before the finalizer goes, or a work that is not cached would leak.
                works = await self._watches.live_works(work_set)
            await self._writer.delete_all(work_set, works)
            if waits and works:
                return Requeue(after=timedelta(minutes=1))  # The watch may never report one of the deletions.
        await self._client.remove_finalizer(work_set, FINALIZER)
        return None
