"""A hub in memory, on which the three controllers' own pure decisions run. Only their reads and writes are imitated.

Each stored change to a Placement or a decision is logged. The ManifestWorkReplicaSets see the two logs through cursors
of their own, so they can read any version of the one beside any version of the other.
"""

import json
from collections import Counter
from datetime import timedelta

from api import ObjectMeta, format_time, replace, with_condition, with_metadata
from api.cluster import AVAILABLE, SET_LABEL, ManagedCluster, ManagedClusterSet, ManagedClusterStatus
from api.placement import PLACEMENT_LABEL, Placement, PlacementDecision, PlacementStatus
from api.workreplicaset import ReplicaSetStatus
from controllers.managedcluster.heartbeat.decide import Silence
from controllers.managedcluster.registration.decide import (
    desired_taints,
    enrolled,
    may_be_restored,
    recorded_times,
    with_taints,
)
from controllers.managedcluster.settings import Settings
from controllers.managedcluster.status import ACCEPTED, is_monitored, with_finding
from controllers.placement import status as placement_status
from controllers.placement.decide import memory as placement_memory
from controllers.placement.decide import scheduler
from controllers.placement.decide.candidates import candidates_of
from controllers.placement.decide.fleet import Fleet
from controllers.placement.decide.layout import lay_out, listed_in, takes_several_writes, write_order
from controllers.placement.decide.policy import Policy
from controllers.workreplicaset.decide.memory import annotations_with, status_with
from controllers.workreplicaset.decide.plan import Observed as ObservedSet
from controllers.workreplicaset.decide.plan import plan
from controllers.workreplicaset.decide.selection import Contacts, contact_after, selection_of
from controllers.workreplicaset.status import status_of
from informers import Clock
from tests.controllers.workreplicaset.builders import decode, succeeded, work, work_set
from tests.support.virtual_time import EPOCH

CLUSTERS = "abcde"
PLACEMENTS = {
    "all": {"decisionStrategy": {"groupStrategy": {"clustersPerDecisionGroup": 2}}},
    "two": {"numberOfClusters": 2},
}
"""Each has a ManifestWorkReplicaSet of the same name."""
TICK = 25
_BOUND = {"default": ManagedClusterSet(metadata=ObjectMeta(name="default"))}


class Log:
    """The versions of one kind, each by name, and how far a watch has delivered them."""

    def __init__(self, objects):
        self._versions, self._cursor, self.delayed = [objects], 0, False

    @property
    def stored(self):
        return self._versions[-1]

    @property
    def cached(self):
        return self._versions[self._cursor] if self.delayed else self.stored

    def put(self, name, obj):
        """None deletes it."""
        if self.stored.get(name) != obj:
            self._versions.append({key: each for key, each in (self.stored | {name: obj}).items() if each})

    def delay(self):
        if not self.delayed:
            self._cursor, self.delayed = len(self._versions) - 1, True

    def deliver_one(self):
        self._cursor = min(self._cursor + 1, len(self._versions) - 1)


def _of(placement, decisions):
    return [each for _, each in sorted(decisions.items()) if each.metadata.labels[PLACEMENT_LABEL] == placement]


class Hub(Clock):
    """The agents in `linked` reach the hub. `deleted` gathers the set and the cluster of each work that is deleted."""

    def __init__(self):
        self.time, self.linked, self.deleted, self.clusters = 0, set(), [], {}
        metadata = {name: {"namespace": "fleet", "name": name, "uid": name, "generation": 1} for name in PLACEMENTS}
        self.placements = Log(
            {name: decode(Placement, {"metadata": metadata[name], "spec": spec}) for name, spec in PLACEMENTS.items()}
        )
        self.decisions = Log({})
        self.sets = {name: work_set(refs=[name], name=name) for name in PLACEMENTS}
        self.works = {name: {} for name in PLACEMENTS}
        self.restart()

    def monotonic(self):
        return self.time

    def now(self):
        return EPOCH + timedelta(seconds=self.time)

    def selected(self, placement):
        return listed_in(_of(placement, self.decisions.stored))

    # What happens to the hub.

    def restart(self):
        """A new process knows only what is stored."""
        self.watched_since, self._memories, self._contacts = None, {}, {}
        self._silence, self._fleet = Silence(Settings(), self, lambda: self.watched_since), Fleet()
        self.placements.delayed = self.decisions.delayed = False
        for cluster in self.clusters.values():
            self.store(cluster)
            self._silence.put_lease(cluster.name, renewed=False)
        self.watched_since = self.time

    def replace_sets(self):
        """`kubectl replace` while the manager is down."""
        self.sets = {name: with_metadata(each, annotations={}) for name, each in self.sets.items()}
        self.restart()

    def restore(self, *, with_decisions):
        """From a backup that was taken just now, and has no status."""
        self.clusters = {name: replace(each, status=ManagedClusterStatus()) for name, each in self.clusters.items()}
        self.placements = Log(
            {name: replace(each, status=PlacementStatus()) for name, each in self.placements.stored.items()}
        )
        decisions = self.decisions.stored if with_decisions else {}
        self.decisions = Log({name: PlacementDecision(metadata=each.metadata) for name, each in decisions.items()})
        self.sets = {name: replace(each, status=ReplicaSetStatus()) for name, each in self.sets.items()}
        for name, works in self.works.items():
            for cluster, old in works.items():
                works[cluster] = self._work(name, cluster, old.metadata.labels, format_time(self.now()))
        self.restart()

    def join(self, name):
        self.linked.add(name)
        self.store(decode(ManagedCluster, {"metadata": {"name": name}, "spec": {"hubAcceptsClient": True}}))
        self._silence.put_lease(name, renewed=False)

    def set_taints(self, name, *taints):
        """A user's write, which leaves the hub's own taint alone."""
        cluster = self.clusters[name]
        hubs = (taint for taint in cluster.spec.taints if taint.is_the_hubs)
        self.store(replace(cluster, spec=replace(cluster.spec, taints=(*hubs, *taints))))

    def drop_set_label(self, name):
        cluster = self.clusters[name]
        labels = {key: value for key, value in cluster.metadata.labels.items() if key != SET_LABEL}
        self.store(with_metadata(cluster, labels=labels))

    def store(self, cluster):
        """The controllers share one cache of clusters."""
        name, self.clusters[cluster.name] = cluster.name, cluster
        self._silence.put_cluster(name, cluster)
        self._fleet.put_cluster(name, cluster)
        self._contacts[name] = contact_after(
            self._contacts.get(name), cluster, has_works=self._has_works(name), now=self.now().timestamp()
        )

    def tick(self, order=tuple(PLACEMENTS), seconds=TICK):
        """Time passes, and everyone takes a turn. The Placements are scheduled in this order."""
        self.time += seconds
        for name in sorted(self.linked):
            self.run_agent(name)
        for name in self.clusters:
            self.reconcile_cluster(name)
        for name in order:
            for _ in self.schedule(name):
                self.reconcile_set(name)
        for name in PLACEMENTS:
            self.reconcile_set(name)

    # The agents, and the controllers.

    def run_agent(self, name):
        cluster = self.clusters[name]
        if not is_monitored(cluster):
            return
        self._silence.put_lease(name, renewed=True)
        conditions = with_condition(cluster.status.conditions, AVAILABLE, True, reason="Up", message="", now=self.now())
        self._store_conditions(cluster, conditions)
        for owner, works in self.works.items():
            if (old := works.get(name)) and not old.tally.updated:
                works[name] = self._work(owner, name, old.metadata.labels, old.created, succeeded())

    def reconcile_cluster(self, name):
        cluster, now = self.clusters[name], self.now()
        if is_monitored(cluster) and (finding := self._silence.judge(cluster).available):
            cluster = self._store_conditions(cluster, with_finding(cluster.status.conditions, finding, now))
        taints = desired_taints(cluster, restored=may_be_restored(cluster) and self._has_works(name))
        cluster = with_taints(enrolled(cluster, Settings().gates, now), taints, recorded_times(cluster), now)
        self._store_conditions(cluster, with_finding(cluster.status.conditions, ACCEPTED, now))

    def schedule(self, name):
        """Yields after each write, so that a set can look in between, and the process can die there."""
        placement, now = self.placements.stored[name], self.now()
        current, policy = _of(name, self.decisions.stored), Policy(placement)
        listed = listed_in(current)
        memory = placement_memory.recall(placement, listed, self._fleet.clusters)
        candidates = candidates_of(placement, _BOUND, self._fleet, listed, has_default_set=True)
        if candidates.awaits_label:
            return
        others = (each for each in self.decisions.stored.values() if each not in current)
        observed = scheduler.Observed(
            candidates=candidates.clusters.values(),
            now=now.timestamp(),
            held=memory.held,
            awaited=memory.awaited,
            usage=Counter(cluster for each in others for cluster in each.cluster_names),
        )
        selection = scheduler.schedule(policy, observed)
        layout = lay_out(placement, policy, selection, current, now.timestamp())

        placement = with_metadata(placement, annotations=placement_memory.annotations_for(placement, memory, selection))
        if takes_several_writes(current, layout.decisions):
            placement = replace(placement, status=placement_status.unfinished(placement, now))
        yield from self._write(self.placements, name, placement)
        for version in write_order(current, layout.decisions):
            stored = self.decisions.stored.get(version.name) or PlacementDecision(metadata=version.metadata)
            for step in (stored, replace(stored, status=version.status), version):
                yield from self._write(self.decisions, version.name, step)
        for surplus in sorted({each.name for each in current} - {each.name for each in layout.decisions}):
            yield from self._write(self.decisions, surplus, None)
        status = placement_status.status_of(placement, candidates, layout, selection, now=now)
        yield from self._write(self.placements, name, replace(placement, status=status))

    def reconcile_set(self, name):
        owner, works, now = self.sets[name], self.works[name], self.now()
        selection = selection_of(self.placements.cached[name], _of(name, self.decisions.cached))
        contacts = Contacts(by_cluster=self._contacts, watched_since=EPOCH.timestamp() + self.watched_since)
        memory = self._memories.get(name)
        observed = ObservedSet(
            work_set=owner,
            selections={name: selection},
            works=list(works.values()),
            now=now.timestamp(),
            contacts=contacts,
            memory=memory,
        )
        planned = plan(observed)
        self._memories[name] = planned.memory
        owner = replace(owner, status=status_with(owner, planned.memory.record))
        owner = with_metadata(owner, annotations=annotations_with(owner, planned.memory.record))
        self.sets[name] = owner
        is_behind = self.placements.cached[name] is not self.placements.stored[name]
        if is_behind and any(write.is_inferred for write in planned.writes):
            return  # The reconciler has asked the server, and gives up with a Conflict.
        self.sets[name] = replace(owner, status=status_of(owner, planned, now))
        for write in planned.writes:
            if write.action == "delete":
                del works[write.cluster]
                self.deleted.append((name, write.cluster))
            elif write.work is None:
                works[write.cluster] = self._work(name, write.cluster, write.labels, format_time(now))
            else:
                works[write.cluster] = with_metadata(write.work, labels=write.labels)

    def _write(self, log, name, obj):
        if log.stored.get(name) != obj:
            log.put(name, obj)
            yield

    def _store_conditions(self, cluster, conditions):
        cluster = replace(cluster, status=replace(cluster.status, conditions=conditions))
        if cluster != self.clusters[cluster.name]:
            self.store(cluster)
        return cluster

    def _has_works(self, cluster):
        return any(cluster in works for works in self.works.values())

    def _work(self, owner, cluster, labels, created, conditions=()):
        spec = json.loads(bytes(self.sets[owner].spec.manifest_work_template))
        return work(cluster, conditions, spec=spec, labels=labels, creationTimestamp=created)
