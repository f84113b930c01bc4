"""What `watchbill plan` says about Placements."""

from api import manifest
from controllers.placement.cli import disruptions
from manager import PlannedWrite
from tests.controllers.placement.builders import (
    fleet,
    groups,
    run,
)


def test_a_plan_warns_of_clusters_that_leave_and_not_of_those_that_move():
    before, after = (run(fleet(names), decisionStrategy=groups(2)).decisions for names in ("abc", "bc"))
    planned = [
        PlannedWrite(controller="placement", before=manifest(before[0]), after=manifest(after[0])),
        PlannedWrite(controller="placement", before=manifest(before[1]), after=None),
    ]
    assert list(disruptions(planned)) == ["The Placement team/web would drop a."]
