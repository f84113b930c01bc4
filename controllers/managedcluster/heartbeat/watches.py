"""What the heartbeat reads, and which changes enqueue a cluster.

An ordinary renewal enqueues nothing. It only notes the time, and the timer that is already set finds it later.
"""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import suppress

from api import Finding, Key
from api.cluster import ManagedCluster
from api.core import Lease
from controllers.managedcluster.heartbeat.decide import Silence, judge_clock, period
from controllers.managedcluster.names import LEASE
from controllers.managedcluster.settings import Settings
from controllers.managedcluster.status import has_finding, is_held, is_monitored, is_unknown
from informers import Change, Unreadable
from manager import Setup


class Watches:
    """The clusters and their Leases. Their changes also keep `silence` up to date, on a standby too."""

    def __init__(self, setup: Setup) -> None:
        self._clock = setup.clock
        self.silence = Silence(setup.settings(Settings), setup.clock, self._watched_since)
        self.unreported_clocks: dict[Key, Finding] = {}
        """The ClockSynced condition that is still to be written, for each cluster that has one."""
        self.clusters = setup.reconciles(ManagedCluster, when=_matters, writes="status:patch")
        self.clusters.on_change(self._cluster_changed)
        self.clusters.on_unreadable(lambda item, _: self.silence.put_cluster(item.key.name, None))
        # Leases are selected by name and not by label, so that one that loses its label is still judged.
        by_name = {"metadata.name": LEASE}
        self.leases = setup.owns(
            Lease, handler=self._lease_changed, fields=by_name, independent=True, writes="create patch"
        )

    def _watched_since(self) -> float | None:
        return self.leases.watched_since if self.clusters.served else None

    def _cluster_changed(self, change: Change[ManagedCluster]) -> None:
        if cluster := change.new or change.old:
            self.silence.put_cluster(cluster.name, change.new)

    def _lease_changed(self, change: Change[Lease]) -> Iterator[Key]:
        old, new = change.old, change.new
        key = Key("", (new or old or Lease()).metadata.namespace)
        if new is None:
            self.silence.forget_lease(key.name)
        elif old is None:
            self.silence.put_lease(key.name, renewed=False)
        elif old.spec.renew_time != new.spec.renew_time:
            self.silence.put_lease(key.name, renewed=True)
            yield from self._check_clock(key, new)
        if not change.is_sync and (old is None or new is None or old.metadata.labels != new.metadata.labels):
            yield key

    def _check_clock(self, key: Key, lease: Lease) -> Iterator[Key]:
        with suppress(Unreadable):
            if (cluster := self.clusters.get(key)) and is_monitored(cluster):
                clock = judge_clock(cluster, lease.spec.renew_time, self._clock.now())
                # A pending write may overwrite the cached condition, so this one is queued even if the two match.
                if clock and (key in self.unreported_clocks or not has_finding(cluster.status.conditions, clock)):
                    self.unreported_clocks[key] = clock
                    yield key


def _matters(old: ManagedCluster, new: ManagedCluster) -> bool:
    """The taint of a held cluster matters too, since the hold's time limit counts from it."""
    return _inputs(old) != _inputs(new) or (is_held(new) and old.spec.taints != new.spec.taints)


def _inputs(cluster: ManagedCluster) -> object:
    return is_monitored(cluster), is_unknown(cluster), is_held(cluster), period(cluster), cluster.deleting
