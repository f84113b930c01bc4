"""Each workload first builds its surroundings, which are not measured, and yields. It yields again after each step."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import NamedTuple, TypeVar

from api import Json
from api.cluster import AVAILABLE, BY_LABELS
from api.remediation import CONFIG_NAME, Phase, Strategy
from benchmarks.hub.fleet import condition, template
from controllers.deviceplugin.demo.tour import pod_of
from controllers.hostpath.demo.simulation import SimulatedNodes
from controllers.remediation.names import AGENT_LABELS, REBOOT_CAPABLE_ANNOTATION
from controllers.workreplicaset.demo.simulation import place, run_agent
from manager.sandbox import Kube, Sandbox, wait_for

T = TypeVar("T")

_HOME = Sandbox.namespace
_CLUSTERS, _REGIONS, _CHANGES = 300, 10, 10
_CLAIM = {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "100Gi"}}}


def _each(items: Iterable[T], request: Callable[[T], object]) -> None:
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(request, items))


def _until(is_done: Callable[[], object]) -> None:
    wait_for(is_done, timeout=1800, interval=1)


def _until_all(kube: Kube, kind: str, is_done: Callable[[Json], object]) -> None:
    _until(lambda: all(is_done(obj["status"]) for obj in kube.list(kind)))


def _named(kind: str, name: str, namespace: str = "", **metadata: Json) -> Json:
    return {"kind": kind, "metadata": {"name": name, "namespace": namespace, **metadata}, "spec": {}}


def _in_region(number: int) -> Json:
    return {"region": str(number % _REGIONS)}


def _cluster(number: int) -> Json:
    return _named("ManagedCluster", f"c{number:05}", labels=_in_region(number))


def _bind_new_set(kube: Kube, name: str, labels: Json) -> None:
    selector = {"selectorType": BY_LABELS, "labelSelector": {"matchLabels": labels}}
    kube.create(_named("ManagedClusterSet", name) | {"spec": {"clusterSelector": selector}})
    kube.create(_named("ManagedClusterSetBinding", name, _HOME) | {"spec": {"clusterSet": name}})


def _spread_over(*labels: str) -> Json:
    return {"spreadPolicy": {"spreadConstraints": [{"topologyKey": key, "topologyKeyType": "Label"} for key in labels]}}


def _move_clusters(kube: Kube) -> Iterator[None]:
    """One at a time, each to the next region."""
    for number in range(_CHANGES):
        kube.patch(_cluster(number), {"metadata": {"labels": _in_region(number + 1)}})
        yield


def placements(sandbox: Sandbox, size: int) -> Iterator[None]:
    """Each is for one region. Every other one takes only the best three, and has a spread policy."""
    kube = sandbox.admin
    _each(map(_cluster, range(_CLUSTERS)), kube.create)
    _bind_new_set(kube, "all", {})
    yield

    def create(number: int) -> None:
        predicate = {"requiredClusterSelector": {"labelSelector": {"matchLabels": _in_region(number // 2)}}}
        spec = {"predicates": [predicate]} | ({"numberOfClusters": 3} | _spread_over("region") if number % 2 else {})
        kube.create(_named("Placement", f"p{number}", _HOME) | {"spec": spec})

    _each(range(size), create)
    _until_all(kube, "Placement", lambda status: status["numberOfSelectedClusters"])
    yield
    yield from _move_clusters(kube)


def spread(sandbox: Sandbox, size: int) -> Iterator[None]:
    """One Placement takes nine tenths of that many clusters, over zones and clouds that cross, and racks of two."""
    kube = sandbox.admin
    labels = [{"zone": str(n % 20), "cloud": str(n // 20 % 20), "rack": str(n // 2)} for n in range(size)]
    _each(range(size), lambda number: kube.create(_named("ManagedCluster", f"c{number}", labels=labels[number])))
    _bind_new_set(kube, "all", {})
    yield
    spec = {"numberOfClusters": size * 9 // 10} | _spread_over("zone", "cloud", "rack")
    kube.create(_named("Placement", "spread", _HOME) | {"spec": spec})
    _until_all(kube, "Placement", lambda status: status["numberOfSelectedClusters"] == spec["numberOfClusters"])


def _grouped(sandbox: Sandbox, clusters: int, groups: int, strategy: Json) -> Iterator[None]:
    """A Placement cuts the clusters into groups, and a ManifestWorkReplicaSet is rolled out to the first ten."""
    kube, names = sandbox.admin, [f"c{number:05}" for number in range(clusters)]
    _each(names, kube.ensure_namespace)
    waves = ({"wave": str(number % groups)} for number in range(clusters))
    created = (_named("ManagedCluster", name, labels=wave) for name, wave in zip(names, waves, strict=True))
    _each(created, lambda each: kube.set_status(kube.create(each), {"conditions": [condition(AVAILABLE, True, "Up")]}))
    _bind_new_set(kube, "all", {})
    yield
    kube.create(_named("Placement", "all", _HOME) | {"spec": {"decisionStrategy": {"groupStrategy": strategy}}})
    _until_all(kube, "Placement", lambda status: len(status["decisionGroups"]) == groups)
    reference = {"name": "all", "rolloutStrategy": {"type": "ProgressivePerGroup"}}
    spec = {"placementRefs": [reference], "manifestWorkTemplate": template(1)}
    kube.create(_named("ManifestWorkReplicaSet", "app", _HOME) | {"spec": spec})

    def unreported() -> list[Json]:
        return [work for work in kube.list("ManifestWork") if "status" not in work]

    for _ in range(_CHANGES):
        _until(lambda: len(unreported()) == clusters // groups)
        _each(unreported(), partial(run_agent, kube))


def numbered_groups(sandbox: Sandbox, size: int) -> Iterator[None]:
    """That many clusters are a group each."""
    return _grouped(sandbox, size, size, {"clustersPerDecisionGroup": 1})


def named_groups(sandbox: Sandbox, size: int) -> Iterator[None]:
    """Each has a selector of its own, on 2,000 clusters."""
    selectors = ({"labelSelector": {"matchLabels": {"wave": str(number)}}} for number in range(size))
    groups = [{"groupName": f"g{number}", "groupClusterSelector": each} for number, each in enumerate(selectors)]
    return _grouped(sandbox, 2000, size, {"decisionGroups": groups})


def cluster_sets(sandbox: Sandbox, size: int) -> Iterator[None]:
    """Each selects one region, and has a binding."""
    kube = sandbox.admin
    _each(map(_cluster, range(_CLUSTERS)), kube.create)
    yield
    _each(range(size), lambda number: _bind_new_set(kube, f"s{number}", _in_region(number)))
    for kind in ("ManagedClusterSet", "ManagedClusterSetBinding"):
        _until_all(kube, kind, lambda status: status["conditions"])
    yield
    yield from _move_clusters(kube)


def work_sets(sandbox: Sandbox, size: int) -> Iterator[None]:
    """Each has a template of its own, and goes to the same five clusters, whose agents then report."""
    kube, clusters = sandbox.admin, [f"c{number}" for number in range(5)]
    _each(clusters, kube.ensure_namespace)
    place(kube, _HOME, "all", {"": clusters})
    yield

    def create(number: int) -> None:
        metadata, data = {"name": f"app{number}", "namespace": "default"}, {"filler": "x" * 2000}
        manifest = {"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata, "data": data}
        spec = {"placementRefs": [{"name": "all"}], "manifestWorkTemplate": {"workload": {"manifests": [manifest]}}}
        kube.create(_named("ManifestWorkReplicaSet", f"app{number}", _HOME) | {"spec": spec})

    _each(range(size), create)
    _until_all(kube, "ManifestWorkReplicaSet", lambda status: status["summary"]["total"] == len(clusters))
    # By set, so that its reports come as close together at either size.
    _each(sorted(kube.list("ManifestWork"), key=lambda work: work["metadata"]["name"]), partial(run_agent, kube))
    _until_all(kube, "ManifestWorkReplicaSet", lambda status: status["summary"]["available"] == len(clusters))


def hostpath_nodes(sandbox: Sandbox, size: int) -> Iterator[None]:
    """They join an install with one pool. Then their claims are bound, and their mounters become ready."""
    kube, nodes = sandbox.admin, SimulatedNodes(sandbox.admin, _HOME)
    pool = {"name": "fast", "path": "/mnt/fast", "pvcTemplate": _CLAIM}
    kube.create(_named("HostPathProvisioner", "storage") | {"spec": {"storagePools": [pool]}})
    driver = nodes.run_driver()
    yield
    for number in range(size):
        nodes.add(f"n{number}")
        nodes.add_driver_pod(driver, f"n{number}")
    nodes.report_driver(size)
    _until_all(kube, "HostPathProvisioner", lambda status: status["storagePoolStatuses"][0]["desiredReady"] == size)
    nodes.bind_claims()
    nodes.start_mounters()
    _until_all(kube, "HostPathProvisioner", lambda status: status["storagePoolStatuses"][0]["currentReady"] == size)


def deviceplugin_nodes(sandbox: Sandbox, size: int) -> Iterator[None]:
    """One plugin's Pod starts on each, one after another."""
    kube = sandbox.admin
    kube.create(_named("GpuDevicePlugin", "all"))
    (daemon_set,) = wait_for(lambda: kube.list("DaemonSet"))
    yield
    for number in range(size):
        kube.create(pod_of(daemon_set, f"n{number}"))
    _until_all(kube, "GpuDevicePlugin", lambda status: len(status["nodeNames"]) == size)


def _add_node_with_agent(kube: Kube, number: int) -> None:
    kube.create(_named("Node", node := f"n{number}", annotations={REBOOT_CAPABLE_ANNOTATION: "true"}))
    spec = {"nodeName": node, "containers": [{"name": "main", "image": "simulated"}]}
    kube.create(_named("Pod", node, _HOME, labels=AGENT_LABELS) | {"spec": spec, "status": {"phase": "Running"}})


def _remediate(kube: Kube, count: int) -> None:
    """From creation to recovery. The wait for the reboot is cut short."""
    kind, spec = "SelfNodeRemediation", {"remediationStrategy": Strategy.OUT_OF_SERVICE_TAINT}
    wait_for(lambda: kube.get("SelfNodeRemediationConfig", CONFIG_NAME, _HOME))
    remediations = [_named(kind, f"n{number}", _HOME) | {"spec": spec} for number in range(count)]
    _each(remediations, kube.create)
    _until_all(kube, kind, lambda status: status["phase"] == Phase.PRE_REBOOT_COMPLETED)
    _each(remediations, lambda each: kube.set_status(each, {"timeAssumedRebooted": "2020-01-01T00:00:00Z"}))
    _until_all(kube, kind, lambda status: status["phase"] == Phase.FENCING_COMPLETED)
    _each(remediations, kube.delete)
    _until(lambda: not kube.list(kind))


def remediation_nodes(sandbox: Sandbox, size: int) -> Iterator[None]:
    """They join with their agents, and ten of them are remediated."""
    yield
    _each(range(size), partial(_add_node_with_agent, sandbox.admin))
    _remediate(sandbox.admin, 10)


def remediations(sandbox: Sandbox, size: int) -> Iterator[None]:
    """All at once, on a cluster of ten times as many nodes."""
    _each(range(size * 10), partial(_add_node_with_agent, sandbox.admin))
    yield
    _remediate(sandbox.admin, size)


class Workload(NamedTuple):
    play: Callable[[Sandbox, int], Iterator[None]]
    size: int
    controller: str


WORKLOADS = {
    "placements": Workload(placements, 100, "placement"),
    "spread": Workload(spread, 500, "placement"),
    "numbered-groups": Workload(numbered_groups, 200, "placement,workreplicaset"),
    "named-groups": Workload(named_groups, 200, "placement,workreplicaset"),
    "cluster-sets": Workload(cluster_sets, 100, "managedcluster"),
    "work-sets": Workload(work_sets, 50, "workreplicaset"),
    "hostpath-nodes": Workload(hostpath_nodes, 200, "hostpath"),
    "deviceplugin-nodes": Workload(deviceplugin_nodes, 500, "deviceplugin"),
    "remediation-nodes": Workload(remediation_nodes, 300, "remediation"),
    "remediations": Workload(remediations, 30, "remediation"),
}
