"""Creates and deletes clusters, Placements and ManifestWorkReplicaSets under ever new names, and prints the memory.

A manager that forgets what is gone reaches a plateau.
"""

from __future__ import annotations

import itertools
import time
from collections import deque

import click

from api import Json
from api.cluster import AVAILABLE
from benchmarks.hub.fleet import NAMESPACE, condition, template
from manager.sandbox import Kube, Sandbox, wait_for

# This many rollouts fill the 4,096 places for past Events, which is the last thing to grow, within ten minutes.
_CLUSTERS_IN_A_ROUND, _ROLLOUTS_IN_A_ROUND, _ROUNDS_ALIVE = 2, 10, 10


def _round(kube: Kube, name: str) -> list[Json]:
    """Rolls new ManifestWorkReplicaSets out to new clusters. Returns the objects, in the order of deletion."""

    def create(kind: str, name: str, spec: Json, **metadata: object) -> Json:
        return kube.create({"kind": kind, "metadata": {"name": name, **metadata}, "spec": spec})

    clusters = [
        create("ManagedCluster", f"{name}-{number}", {"hubAcceptsClient": True}, labels={"round": name})
        for number in range(_CLUSTERS_IN_A_ROUND)
    ]
    for cluster in clusters:
        conditions = wait_for(lambda: kube.refresh(cluster).get("status", {}).get("conditions"))  # noqa: B023 (called here)
        kube.set_status(cluster, {"conditions": [*conditions, condition(AVAILABLE, True, "Agent")]})
    predicate = {"requiredClusterSelector": {"labelSelector": {"matchLabels": {"round": name}}}}
    placements, work_sets = [], []
    for app in (f"{name}-{number}" for number in range(_ROLLOUTS_IN_A_ROUND)):
        placements.append(create("Placement", app, {"predicates": [predicate]}, namespace=NAMESPACE))
        spec = {"placementRefs": [{"name": app}], "manifestWorkTemplate": template(1)}
        work_sets.append(create("ManifestWorkReplicaSet", app, spec, namespace=NAMESPACE))
    wait_for(lambda: all(kube.refresh(each)["status"]["summary"]["total"] == len(clusters) for each in work_sets))
    namespaces = [{"kind": "Namespace", "metadata": {"name": each["metadata"]["name"]}} for each in clusters]
    return [*work_sets, *placements, *clusters, *namespaces]


@click.command(help=__doc__)
@click.option("--minutes", default=20, show_default=True)
@click.option("--seconds-per-round", default=3.0, show_default=True, help="A round has two clusters and ten rollouts.")
def main(minutes: int, seconds_per_round: float) -> None:
    with Sandbox() as sandbox:
        sandbox.install()
        sandbox.start_controller_manager()
        kube, replica = sandbox.admin, sandbox.start_manager("*", "--leader-elect")
        kube.ensure_namespace(NAMESPACE)
        binding = {"name": "default", "namespace": NAMESPACE}
        kube.create({"kind": "ManagedClusterSetBinding", "metadata": binding, "spec": {"clusterSet": "default"}})
        alive, began, minute = deque[list[Json]](), time.monotonic(), 0
        for number in itertools.count(1):
            alive.append(_round(kube, f"round-{number}"))
            for obj in alive.popleft() if len(alive) > _ROUNDS_ALIVE else ():
                kube.delete(obj)
            time.sleep(max(began + number * seconds_per_round - time.monotonic(), 0))
            if (elapsed := int(time.monotonic() - began) // 60) > minute:
                minute = elapsed
                click.echo(f"minute {minute}: {number} rounds so far, {replica.memory():.1f} MiB")
            if minute >= minutes:
                return


if __name__ == "__main__":
    main()
