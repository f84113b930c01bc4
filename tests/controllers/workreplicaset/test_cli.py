"""What `watchbill plan` says of sets and works."""

import re

from api.work import ManifestWork
from api.workreplicaset import OWNER_LABEL
from controllers.workreplicaset.cli import UPSTREAM, disruptions
from manager import PlannedWrite
from tests.controllers.workreplicaset.builders import (
    template,
)


def test_a_plan_names_the_clusters_whose_workload_would_change_and_ignores_new_labels():
    def stored(cluster, version, **labels):
        metadata = {"namespace": cluster, "name": "a", "uid": "u", "labels": {OWNER_LABEL: "fleet.app", **labels}}
        kind = {"apiVersion": ManifestWork.api.api_version, "kind": "ManifestWork"}
        return {**kind, "metadata": metadata, "spec": template(version)}

    changes = [(None, stored("a", 1)), (stored("b", 1), stored("b", 1, x="y")), (stored("c", 1), None)]
    changes += [(stored(cluster, 1), stored(cluster, 2)) for cluster in "ed"]
    writes = [PlannedWrite(controller="workreplicaset", before=before, after=after) for before, after in changes]
    assert [line.partition("fleet/app would ")[2] for line in disruptions(writes)] == [
        "change its work on d, e.",
        "create its work on a.",
        "delete its work on c.",
    ]


def test_another_projects_webhook_is_not_taken_for_the_upstream_one():
    assert not re.search(UPSTREAM.webhooks, "manifestworkvalidators.admission.work.example.test")
