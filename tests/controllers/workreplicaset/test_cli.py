"""What `watchbill status` and `watchbill plan` say of sets and works."""

import re
from datetime import UTC, datetime

import pytest

from api import replace
from api.work import ManifestWork
from api.workreplicaset import OWNER_LABEL
from controllers.workreplicaset.cli import UPSTREAM, disruptions
from controllers.workreplicaset.status import health
from manager import Health, PlannedWrite
from tests.controllers.workreplicaset.builders import (
    MISSING,
    NOW,
    Outcome,
    failed,
    selects,
    stamp,
    succeeded,
    template,
    work,
    work_set,
)

TODAY = datetime.fromtimestamp(NOW, UTC)


def health_after(selection, *works, **metadata):
    return health(replace(work_set(**metadata), status=Outcome(work_set(), selection, *works).status), TODAY)


@pytest.mark.parametrize(
    ("selection", "works", "state", "words", "well"),
    [
        (selects("a"), [work("a", succeeded())], "Complete", "Every selected cluster", True),
        (selects("ab"), [work("a", succeeded()), work("b")], "Progressing", "1 of 2 clusters", True),
        (selects("a"), [work("a", failed())], "In trouble", "a (failed)", False),
        (selects(""), [], "PlacementDecisionEmpty", "No cluster", True),
        (MISSING, [], "PlacementDecisionNotFound", "No such Placement: p", False),
    ],
)
def test_a_set_shows_its_progress_and_the_reason_for_any_trouble(selection, works, state, words, well):
    shown = health_after(selection, *works)
    assert (shown.state, words in shown.detail, shown.well) == (state, True, well)
    assert shown.underway == (state == "Progressing")


def test_the_last_rollouts_success_is_not_shown_for_a_new_spec():
    assert health_after(selects("a"), work("a", succeeded()), generation=2).state == "Not seen yet"
    assert health(work_set(), TODAY) == Health("Not seen yet", well=False)


def test_a_set_that_is_being_deleted_says_for_how_long():
    assert "For 3m" in health(work_set(deletionTimestamp=stamp(NOW - 180)), TODAY).detail


def test_a_plan_names_the_clusters_whose_workload_would_change_and_passes_over_new_labels():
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


def test_another_projects_webhook_is_not_taken_for_the_originals():
    assert not re.search(UPSTREAM.webhooks, "manifestworkvalidators.admission.work.example.test")
