"""Each cluster's Lease, and the timer that marks the cluster Unknown when its agent stops renewing it.

An ordinary renewal runs no reconcile. It only notes the time, and the timer that is already set finds it later.
"""

from __future__ import annotations

from contextlib import suppress
from datetime import timedelta

import structlog

from api import Key, ObjectMeta, format_micro_time, replace
from api.cluster import ManagedCluster
from api.core import Lease, LeaseSpec, reference_to
from controllers.managedcluster.failures import Failures
from controllers.managedcluster.heartbeat.decide import Silence
from controllers.managedcluster.metrics import export_silence
from controllers.managedcluster.names import NAME_LABEL
from controllers.managedcluster.settings import Settings
from controllers.managedcluster.status import (
    HELD,
    SILENT,
    Finding,
    is_held,
    is_monitored,
    is_unknown,
    judge_clock,
    period,
    report,
)
from informers import ApiError, Change, Unreadable
from manager import Requeue, Setup, adopt, any_object

log = structlog.get_logger()

LEASE = "managed-cluster-lease"
_CACHE_IS_BEHIND = Requeue(after=timedelta(seconds=1))
_HOLD_ENDED = {
    "StillSilent": "The agent has been silent for a further grace while others are heard, so the cluster is given up.",
    "HoldExpired": "The agent has been silent for as long as --mass-silence-hold allows, so the cluster is given up.",
}


def _inputs(cluster: ManagedCluster) -> object:
    return is_monitored(cluster), is_unknown(cluster), is_held(cluster), period(cluster), cluster.deleting


class Heartbeat:
    def __init__(self, setup: Setup) -> None:
        self._client, self._clock, self._events, self._enqueue = setup.client, setup.clock, setup.events, setup.enqueue
        self._clusters = setup.reconciles(ManagedCluster, when=self._matters, writes="status:patch")
        # By name and not by label, so that a Lease that loses its label is still judged.
        self._leases = setup.owns(Lease, lambda lease: (), fields={"metadata.name": LEASE}, writes="create patch")
        self._silence = Silence(setup.settings(Settings), setup.clock, self._watched_since)
        self._clusters.on_change(self._cluster_changed)
        self._clusters.on_unreadable(lambda item, _: self._silence.put_cluster(item.key.name, None))
        self._leases.on_change(self._lease_changed)
        self._verdicts = export_silence(setup.registry, self._silence)
        self._unreported_clocks: dict[Key, Finding] = {}

    async def reconcile(self, key: Key) -> Requeue | None:
        cluster = self._clusters.get(key)
        if cluster is None or not is_monitored(cluster):
            self._unreported_clocks.pop(key, None)
            if self._leases.get(Key(key.name, LEASE)) is None:
                self._silence.forget_lease(key.name)
            return None
        if cluster.deleting and self._leases.get(Key(key.name, LEASE)) is None:
            if not is_unknown(cluster):
                await self._report(cluster, SILENT, "Silent")
            return None
        failures = Failures()
        with failures.noted():
            await self._keep_lease(cluster)
        requeue = await self._judge(await self._report_clock(cluster))
        failures.raise_any()
        return requeue

    @staticmethod
    def _matters(old: ManagedCluster, new: ManagedCluster) -> bool:
        """The taint of a held cluster matters too, since the hold's time limit counts from it."""
        return _inputs(old) != _inputs(new) or (is_held(new) and old.spec.taints != new.spec.taints)

    def _watched_since(self) -> float | None:
        return self._leases.watched_since if self._clusters.served else None

    def _cluster_changed(self, change: Change[ManagedCluster]) -> None:
        if cluster := change.new or change.old:
            self._silence.put_cluster(cluster.name, change.new)

    def _lease_changed(self, change: Change[Lease]) -> None:
        old, new = change.old, change.new
        key = Key("", (new or old or Lease()).metadata.namespace)
        if new is None:
            self._silence.forget_lease(key.name)
        elif old is None:
            self._silence.put_lease(key.name, renewed=False)
        elif old.spec.renew_time != new.spec.renew_time:
            self._silence.put_lease(key.name, renewed=True)
            self._check_clock(key, new)
        if not change.is_sync and (old is None or new is None or old.metadata.labels != new.metadata.labels):
            self._enqueue(key)

    def _check_clock(self, key: Key, lease: Lease) -> None:
        with suppress(Unreadable):
            if (cluster := self._clusters.get(key)) and is_monitored(cluster):
                clock = judge_clock(cluster, lease.spec.renew_time, self._clock.now())
                # One that waits is superseded even by what the cache shows, since it may be being written.
                if clock and (key in self._unreported_clocks or not clock.is_in(cluster.status.conditions)):
                    self._unreported_clocks[key] = clock
                    self._enqueue(key)

    async def _keep_lease(self, cluster: ManagedCluster) -> None:
        """The agent may only get and update it."""
        lease = self._leases.get(Key(cluster.name, LEASE))
        if lease and lease.metadata.labels.get(NAME_LABEL) == cluster.name:
            return
        if not self._silence.has_seen_lease(cluster.name):
            # Should it prove impossible to make, as in a namespace that is being deleted, the grace runs from here.
            self._silence.put_lease(cluster.name, renewed=False)
        metadata = ObjectMeta(name=LEASE, namespace=cluster.name, labels={NAME_LABEL: cluster.name})
        spec = LeaseSpec(holder_identity=LEASE, renew_time=format_micro_time(self._clock.now()))
        await self._leases.ensure(Lease(metadata=metadata, spec=spec), update=adopt, adopt_if=any_object)

    async def _report_clock(self, cluster: ManagedCluster) -> ManagedCluster:
        if clock := self._unreported_clocks.get(cluster.key):
            cluster = await report(self._client, cluster, clock, self._clock.now())
            if self._unreported_clocks.get(cluster.key) is clock:
                del self._unreported_clocks[cluster.key]
        return cluster

    async def _judge(self, cluster: ManagedCluster) -> Requeue | None:
        if self._silence.judge(cluster).available and not await self._cache_is_current(cluster):
            return _CACHE_IS_BEHIND
        verdict = self._silence.judge(cluster)  # The watch may have broken while the server was asked.
        if verdict.available:
            await self._report(cluster, verdict.available, verdict.cause)
        return None if verdict.recheck_after is None else Requeue(after=timedelta(seconds=verdict.recheck_after))

    async def _cache_is_current(self, cluster: ManagedCluster) -> bool:
        """A watch that has stalled looks like agents falling silent, so the server has the last word."""
        key, asked = Key(cluster.name, LEASE), self._clock.monotonic()
        try:
            live = await self._client.get(Lease, key)
        except ApiError:
            self._silence.note_outage()
            raise
        if self._clock.monotonic() - asked > period(cluster):
            self._silence.note_outage()
        cached = self._leases.get(key)
        return (live and live.spec.renew_time) == (cached and cached.spec.renew_time)

    async def _report(self, cluster: ManagedCluster, available: Finding, cause: str) -> None:
        await report(self._client, cluster, available, self._clock.now())
        self._verdicts[cause].inc()
        outcome = "held" if available is HELD else "given up"
        log.warning(f"a silent cluster is {outcome}", cluster=cluster.name, cause=cause)
        about = replace(reference_to(cluster), namespace=cluster.name)
        if is_unknown(cluster):
            self._events.warning(about, "EvictionHoldEnded", _HOLD_ENDED[cause], action="EvictionHoldEnded")
        else:
            self._events.warning(about, "AvailableUnknown", available.message, action="AvailableUnknown")
