"""Runs the passes: observe, decide on a step, make its writes."""

from __future__ import annotations

from collections.abc import Iterable
from functools import partial
from weakref import WeakValueDictionary

import anyio

from api import Key, replace
from api.remediation import Phase, SelfNodeRemediation
from api.scheduling import Node
from controllers.remediation.gates import next_step
from controllers.remediation.metrics import RemediationMetrics
from controllers.remediation.observer import Observer
from controllers.remediation.occupants import Occupant
from controllers.remediation.steps import Notice, Observed, Step
from informers import ApiError, Conflict, Forbidden, Invalid, Unreadable
from manager import Requeue, Setup, TerminalError, attempt_each


class RemediationReconciler:
    def __init__(self, setup: Setup) -> None:
        self._client, self._events = setup.client, setup.events
        remediations = setup.reconciles(SelfNodeRemediation)
        self._observer = Observer(setup, remediations)
        self._metrics = RemediationMetrics(setup.registry, remediations, self._observer.count_incapable_nodes)
        self._node_locks: WeakValueDictionary[str, anyio.Lock] = WeakValueDictionary()
        setup.uses(Node, "patch")
        setup.uses(Occupant, "delete")

    async def reconcile(self, key: Key) -> Requeue | None:
        # Live, because its resourceVersion cannot guard the writes to Pods and to the Node.
        if (remediation := await self._client.get(SelfNodeRemediation, key)) is None:
            self._observer.places.give_back(key)
            return None
        try:
            node = self._observer.node_name(remediation)
            # Otherwise one remediation could lift the fence just as another finds it in place.
            async with self._node_locks.setdefault(node, anyio.Lock()):
                seen = await self._observer.observe(remediation, node)
                step = next_step(seen)
                if step.takes_place:
                    self._observer.places.take(key, node)
                else:
                    self._observer.places.give_back(key)
                await self._take(step, seen)
        except Conflict:
            raise
        except (ApiError, Unreadable, ValueError) as error:
            if isinstance(error, Forbidden | Invalid):  # Nothing was written, and the refusal may last.
                self._observer.places.give_back(key)
            await self._client.patch_status(remediation, replace(remediation.status, last_error=str(error)))
            raise
        if step.terminal and step.status:
            raise TerminalError(step.status.last_error)
        return Requeue(after=step.wake) if step.wake else None

    async def _take(self, step: Step, seen: Observed) -> None:
        remediation = seen.remediation
        if step.node and seen.node:
            await self._client.patch(seen.node, step.node)
        if step.delete:
            await self._delete(step.delete, grace_seconds=None if step.gracefully else 0)
        self._record(notice for notice in step.notices if isinstance(notice.about, Node))
        if step.metadata:
            remediation = await self._client.patch(remediation, replace(remediation, metadata=step.metadata))
        if step.status:
            await self._client.patch_status(remediation, step.status)
            if remediation.status.phase != step.status.phase == Phase.FENCING_COMPLETED:
                self._metrics.released(remediation, seen.now)
        self._record(notice for notice in step.notices if not isinstance(notice.about, Node))

    async def _delete(self, pods: Iterable[Occupant], *, grace_seconds: int | None) -> None:
        """Tries them all, so that one which a webhook protects does not keep the others from moving."""
        if failures := await attempt_each(pods, partial(self._client.delete, grace_seconds=grace_seconds)):
            raise min(failures, key=lambda failure: failure[0].key)[1]  # The same each time, or `lastError` would flap.

    def _record(self, notices: Iterable[Notice]) -> None:
        for notice in notices:
            record = self._events.warning if notice.warning else self._events.normal
            record(notice.about, notice.reason, notice.message)
