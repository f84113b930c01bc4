"""Each cluster's Lease, and the timer that marks the cluster Unknown when its agent stops renewing it.

An ordinary renewal runs no reconcile. It only notes the time, and the timer that is already set finds it later.
"""

from __future__ import annotations

from contextlib import suppress
from datetime import timedelta

from api import Key, ObjectMeta, find_condition, replace
from api.cluster import AVAILABLE, HUB_ACCEPTED, ManagedCluster
from api.core import Lease, LeaseSpec, reference_to
from api.times import format_micro_time
from controllers.managedcluster.failures import Failures
from controllers.managedcluster.findings import Finding, report
from controllers.managedcluster.liveness import SILENT, Beat, grace, skips_clock_check
from controllers.managedcluster.names import NAME_LABEL
from informers import Change, Unreadable
from manager import Requeue, Setup, adopt

LEASE = "managed-cluster-lease"
_CACHE_IS_BEHIND = Requeue(after=timedelta(seconds=1))


def _is_monitored(cluster: ManagedCluster) -> bool:
    """Denied clusters too, or they would stay Available for ever."""
    return find_condition(cluster.status.conditions, HUB_ACCEPTED) is not None


def _is_unknown(cluster: ManagedCluster) -> bool:
    available = find_condition(cluster.status.conditions, AVAILABLE)
    return available is not None and available.status == "Unknown"


def _inputs(cluster: ManagedCluster) -> object:
    return _is_monitored(cluster), _is_unknown(cluster), grace(cluster), skips_clock_check(cluster), cluster.deleting


class Heartbeat:
    def __init__(self, setup: Setup) -> None:
        self._client, self._clock, self._events, self._enqueue = setup.client, setup.clock, setup.events, setup.enqueue
        self._clusters = setup.reconciles(
            ManagedCluster, when=lambda old, new: _inputs(old) != _inputs(new), writes="status:patch"
        )
        # By name and not by label, so that a Lease that loses its label is still judged.
        self._leases = setup.owns(Lease, lambda lease: (), fields={"metadata.name": LEASE}, writes="create patch")
        self._leases.on_change(self._lease_changed)
        self._beats: dict[Key, Beat] = {}
        self._unreported_clocks: dict[Key, Finding] = {}

    async def reconcile(self, key: Key) -> Requeue | None:
        cluster = self._clusters.get(key)
        if cluster is None or not _is_monitored(cluster):
            self._unreported_clocks.pop(key, None)
            if self._leases.get(Key(key.name, LEASE)) is None:
                self._beats.pop(key, None)
            return None
        failures = Failures()
        with failures.noted():
            await self._keep_lease(cluster)
        requeue = await self._judge(await self._report_clock(cluster))
        failures.raise_any()
        return requeue

    def _lease_changed(self, change: Change[Lease]) -> None:
        old, new = change.old, change.new
        key = Key("", (new or old or Lease()).metadata.namespace)
        if new is None:
            self._beats.pop(key, None)
        elif old is None or old.spec.renew_time != new.spec.renew_time:
            before = self._beats.get(key)
            self._beats[key] = beat = Beat.of(new.spec.renew_time, self._clock.monotonic(), self._clock.now())
            if old and before:
                self._renewed(key, before, beat)
        if not change.routine and (old is None or new is None or old.metadata.labels != new.metadata.labels):
            self._enqueue(key)

    def _renewed(self, key: Key, before: Beat, beat: Beat) -> None:
        with suppress(Unreadable):
            if (cluster := self._clusters.get(key)) and _is_monitored(cluster):
                # One that waits is superseded even by what the cache shows, since it may be being written.
                if (clock := beat.clock(cluster)) and (
                    key in self._unreported_clocks or not clock.is_in(cluster.status.conditions)
                ):
                    self._unreported_clocks[key] = clock
                if key in self._unreported_clocks or beat.expiry(cluster) < before.expiry(cluster):
                    self._enqueue(key)

    async def _keep_lease(self, cluster: ManagedCluster) -> None:
        """The agent may only get and update it."""
        if lease := self._leases.get(Key(cluster.name, LEASE)):
            if lease.metadata.labels.get(NAME_LABEL) == cluster.name:
                return
        else:
            # Should it prove impossible to make, as in a namespace that is being deleted, the grace runs from here.
            self._beats.setdefault(cluster.key, Beat(self._clock.monotonic(), 0))
            if cluster.deleting:
                self._beats[cluster.key] = Beat(self._clock.monotonic(), None)
                return
        metadata = ObjectMeta(name=LEASE, namespace=cluster.name, labels={NAME_LABEL: cluster.name})
        spec = LeaseSpec(holder_identity=LEASE, renew_time=format_micro_time(self._clock.now()))
        await self._leases.ensure(Lease(metadata=metadata, spec=spec), update=adopt)

    async def _report_clock(self, cluster: ManagedCluster) -> ManagedCluster:
        if clock := self._unreported_clocks.get(cluster.key):
            cluster = await report(self._client, cluster, clock, self._clock.now())
            if self._unreported_clocks.get(cluster.key) is clock:
                del self._unreported_clocks[cluster.key]
        return cluster

    async def _judge(self, cluster: ManagedCluster) -> Requeue | None:
        beat = self._beats.get(cluster.key)
        if beat is None or _is_unknown(cluster):
            return None  # The Lease has just gone, which runs this again; or only the agent can change the verdict.
        if (left := beat.expiry(cluster) - self._clock.monotonic()) > 0:
            return Requeue(after=timedelta(seconds=left))
        # A watch that has stalled looks like a whole fleet falling silent, so the server has the last word.
        cached = self._leases.get(key := Key(cluster.name, LEASE))
        live = await self._client.get(Lease, key)
        if (live and live.spec.renew_time) != (cached and cached.spec.renew_time):
            return _CACHE_IS_BEHIND
        await report(self._client, cluster, SILENT, self._clock.now())
        about = replace(reference_to(cluster), namespace=cluster.name)
        self._events.warning(about, "AvailableUnknown", SILENT.message, action="AvailableUnknown")
        return None
