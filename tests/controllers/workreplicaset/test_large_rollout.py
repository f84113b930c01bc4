"""A rollout to so many clusters that it is planned in a thread."""

from controllers.workreplicaset.demo.simulation import place, run_agent, works_of
from controllers.workreplicaset.reconciler import _LARGE_PLAN
from manager.sandbox import wait_for
from tests.controllers.workreplicaset.builders import progressive, template
from tests.support.live import new_namespace

SELECTED = [f"large-{number:05}" for number in range(_LARGE_PLAN + 1)]
CLUSTERS = SELECTED[:4]  # The rollout gets no further, so the others need no namespace.


def test_a_rollout_that_is_planned_in_a_thread_starts_its_clusters_in_order(sandbox, manager):
    kube, namespace = sandbox.admin, new_namespace(sandbox)
    place(kube, namespace, "p", {"": SELECTED})
    refs = [{"name": "p", "rolloutStrategy": progressive(maxConcurrency=2)}]
    spec = {"placementRefs": refs, "manifestWorkTemplate": template()}
    app = kube.create(
        {"kind": "ManifestWorkReplicaSet", "metadata": {"namespace": namespace, "name": "a"}, "spec": spec}
    )

    def settled_works(count):
        wait_for(lambda: len(works_of(kube, app)) >= count, f"{count} works")
        manager.wait_until_idle()
        return works_of(kube, app)

    first = settled_works(2)
    assert sorted(first) == CLUSTERS[:2]
    run_agent(kube, first[CLUSTERS[0]])
    works = settled_works(3)
    assert sorted(works) == CLUSTERS[:3]
    assert [work["spec"]["workload"] for work in works.values()] == [template()["workload"]] * 3
    kube.delete(app)
    wait_for(lambda: not kube.list("ManifestWorkReplicaSet", namespace), "the deletion")
