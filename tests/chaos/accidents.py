"""A hub on which nobody changes anything on purpose, while accidents happen to it. No work may ever be deleted.

It is played apart from the other faults, since there users remove works all the time, and agents never renew.
"""

import http.client
import random
import signal
import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager, suppress

from api.cluster import AVAILABLE, SET_LABEL
from api.placement import PLACEMENT_LABEL
from controllers.managedcluster.demo.agents import renew_lease, report_health
from controllers.managedcluster.names import NAME_LABEL
from manager.sandbox import Refused, Sandbox, wait_for
from manager.sandbox.relay import Relay
from tests.chaos import invariants
from tests.chaos.surroundings import play_work_agent
from tests.chaos.users import APPS

_CLUSTERS = tuple(f"store-{letter}" for letter in "abcdef")
_PERIOD = 1
_OUTAGE_SECONDS = 5 * _PERIOD + 2
_BACKED_UP = (
    *("ManagedCluster", "ManagedClusterSet", "ManagedClusterSetBinding", "Placement", "PlacementDecision"),
    *("ManifestWorkReplicaSet", "ManifestWork"),
)
_BACKED_UP_IF_LABELLED = ("ClusterRole", "ClusterRoleBinding", "RoleBinding", "Lease")
_KEPT_METADATA = ("name", "namespace", "labels", "annotations", "finalizers")


def _backup(kube):
    """By kind, what a backup tool keeps: no status, uid or owner reference."""
    found = {kind: kube.list(kind) for kind in _BACKED_UP}
    found |= {kind: kube.list(kind, labels=NAME_LABEL) for kind in ("Namespace", *_BACKED_UP_IF_LABELLED)}
    for objects in found.values():
        for obj in objects:
            obj.pop("status", None)
            obj["metadata"] = {field: value for field, value in obj["metadata"].items() if field in _KEPT_METADATA}
    return found


class _Hub(ExitStack):
    """A control plane, a manager behind a relay, and the agents, of which those in `connected` reach the hub."""

    def __init__(self):
        super().__init__()
        self.connected, self._stop = set(), threading.Event()

    def start(self):
        self.sandbox = self.enter_context(Sandbox())
        self.kube, self.relay = self.sandbox.admin, self.enter_context(Relay(self.sandbox))
        self.sandbox.install()
        self.kube.ensure_namespace(APPS)
        controllers = "managedcluster,placement,workreplicaset"
        self.manager = self.enter_context(self.sandbox.start_manager(controllers, port=self.relay.port))
        agents = self.enter_context(ThreadPoolExecutor(1)).submit(self._play_agents)
        self.callback(agents.result)
        self.callback(self._stop.set)

    def works(self):
        return {"{namespace}/{name}".format(**work["metadata"]) for work in self.kube.list("ManifestWork")}

    def taints(self):
        return {each["metadata"]["name"]: each["spec"].get("taints") for each in self.kube.list("ManagedCluster")}

    def chosen(self):
        decisions = self.kube.list("PlacementDecision", labels=f"{PLACEMENT_LABEL}=two")
        return {entry["clusterName"] for each in decisions for entry in each["status"]["decisions"]}

    def _play_agents(self):
        while not self._stop.wait(_PERIOD / 2):
            for name in list(self.connected):
                with suppress(Refused, OSError, http.client.HTTPException):
                    self._play_agent(name)

    def _play_agent(self, name):
        renew_lease(self.kube, name)
        conditions = self.kube.get("ManagedCluster", name).get("status", {}).get("conditions", ())
        if conditions and not any((each["type"], each["status"]) == (AVAILABLE, "True") for each in conditions):
            report_health(self.kube, name, available=True)
        for work in self.kube.list("ManifestWork", name):
            play_work_agent(self.kube, work)


class Accidents(ExitStack):
    """Each accident returns with the hub running again. `watching` is a context for each hub's sandbox."""

    def __init__(self, seed, watching):
        super().__init__()
        self._random, self._watching = random.Random(f"accidents {seed}"), watching
        self.struck = Counter()
        self.kinds = {
            "hub restored without status": self._restore,
            "every agent cut off": self._cut_off_fleet,
            "one agent cut off": self._cut_off_one,
            "API server down for longer than the grace": self._stop_server,
            "manager cut off for longer than the grace": self._cut_off_manager,
            "manager started on old Leases": self._start_on_old_leases,
            "decisions deleted": self._delete_decisions,
            "set labels dropped": self._drop_set_labels,
        }

    def play(self, count):
        """Yields the breaches. Every kind of accident happens once before any is repeated."""
        self._move_in()
        names = [list(self.kinds)[number % len(self.kinds)] for number in range(count)]
        for name in self._random.sample(names, count):
            self.kinds[name]()
            self.struck[name] += 1
            self._reconnect()
            if breaches := list(self._breaches()):
                yield from (f"{name}: {breach}" for breach in breaches)
                return

    def _new_hub(self):
        self.close()
        self._hub = hub = self.enter_context(_Hub())
        hub.start()
        self.enter_context(self._watching(hub.sandbox))
        return hub

    def _move_in(self):
        def create(kind, name, spec, namespace=APPS):
            hub.kube.create({"kind": kind, "metadata": {"name": name, "namespace": namespace}, "spec": spec})

        def join(names):
            hub.connected.update(names)
            for name in names:
                create("ManagedCluster", name, {"hubAcceptsClient": True, "leaseDurationSeconds": _PERIOD}, "")

        hub = self._new_hub()
        manifest = {"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"namespace": "default", "name": "till"}}
        template = {"workload": {"manifests": [manifest]}}
        create("ManagedClusterSetBinding", "default", {"clusterSet": "default"})
        create("Placement", "all", {"decisionStrategy": {"groupStrategy": {"clustersPerDecisionGroup": 2}}})
        create("Placement", "two", {"numberOfClusters": 2})
        for name in ("all", "two"):
            create(
                "ManifestWorkReplicaSet", name, {"placementRefs": [{"name": name}], "manifestWorkTemplate": template}
            )
        # The last two join first, so that a scheduler that forgot its choice would make another.
        join(_CLUSTERS[-2:])
        wait_for(lambda: len(hub.works()) == 4, "the first works")
        join(_CLUSTERS[:-2])
        wait_for(lambda: len(hub.works()) == len(_CLUSTERS) + 2, "the other works")
        self._works, self._chosen = hub.works(), hub.chosen()

    def _reconnect(self):
        """The agents return one by one, and all within a grace."""
        hub = self._hub
        for name in self._random.sample(_CLUSTERS, len(_CLUSTERS)):
            if name not in hub.connected:
                hub.connected.add(name)
                time.sleep(self._random.uniform(0, _PERIOD / 3))
        hub.manager.wait_until_ready()

        def whole():
            selected = [each["status"]["numberOfSelectedClusters"] for each in hub.kube.list("Placement")]
            return not any(hub.taints().values()) and selected == [len(_CLUSTERS), 2] and len(hub.chosen()) == 2

        wait_for(whole, "the fleet to be selected again", interval=0.2)
        hub.manager.wait_until_idle()

    def _breaches(self):
        hub = self._hub
        yield from invariants.no_deleted_work(hub.sandbox.writes(hub.manager))
        yield from invariants.nothing_unexpected(hub.manager.logs())
        if changed := hub.works() ^ self._works:
            yield f"these works have come or gone: {', '.join(sorted(changed))}"
        if (chosen := hub.chosen()) != self._chosen:
            yield f"the Placement of two has moved to {', '.join(sorted(chosen))}"

    def _cut_off(self, names):
        self._hub.connected -= set(names)
        wait_for(lambda: all(self._hub.taints()[name] for name in names), "the silence to be noticed", interval=0.2)
        self._hub.manager.wait_until_idle()

    def _cut_off_fleet(self):
        self._cut_off(_CLUSTERS)
        if self._random.random() < 0.5:
            self._hub.manager.restart()

    def _cut_off_one(self):
        """Not one of the two that are chosen, whose silence would call for a failover."""
        self._cut_off([self._random.choice(sorted(set(_CLUSTERS) - self._chosen))])

    @contextmanager
    def _outage(self):
        self._hub.connected.clear()
        yield
        time.sleep(_OUTAGE_SECONDS)

    def _stop_server(self):
        sandbox = self._hub.sandbox
        with self._outage():
            sandbox.apiserver.kill()
        sandbox.apiserver.start()
        sandbox.wait_until_ready()

    def _cut_off_manager(self):
        with self._outage():
            self._hub.relay.down = True
            self._hub.relay.reset_connections()
        self._hub.relay.down = False

    def _start_on_old_leases(self):
        with self._outage():
            self._hub.manager.process.signal(signal.SIGKILL)
        self._hub.manager.restart()

    def _delete_decisions(self):
        decisions = self._hub.kube.list("PlacementDecision")
        for decision in self._random.sample(decisions, self._random.randint(1, len(decisions))):
            with suppress(LookupError):
                self._hub.kube.delete(decision)

    def _drop_set_labels(self):
        for cluster in self._hub.kube.list("ManagedCluster"):
            self._hub.kube.patch(cluster, {"metadata": {"labels": {SET_LABEL: None}}})

    def _restore(self):
        """Onto a new control plane, in any order, with or without the decisions, and with or without a manager."""
        backup = _backup(self._hub.kube)
        hub = self._new_hub()
        if self._random.random() < 0.5:
            del backup["PlacementDecision"]
        kinds = ["Namespace", *self._random.sample(sorted(backup.keys() - {"Namespace"}), len(backup) - 1)]
        if stopped := self._random.random() < 0.5:
            hub.manager.process.stop()
        else:  # As docs/removals.md asks.
            kinds.sort(key=lambda kind: kind == "Placement")
        for obj in (obj for kind in kinds for obj in backup[kind]):
            try:
                hub.kube.create(obj)
            except Refused as error:
                if error.code != 409:  # The manager has made it already.
                    raise
        if stopped:
            hub.manager.restart()
