from datetime import UTC, datetime

import pytest

from api.placement import MISCONFIGURED, SATISFIED
from controllers.placement.status import health
from manager import Health
from tests.controllers.placement.builders import placement
from tests.support.objects import condition


@pytest.mark.parametrize(
    ("conditions", "expected"),
    [
        ([], Health("Pending", "not scheduled yet", well=False)),
        ([condition(SATISFIED, True, observedGeneration=7)], Health("Pending", "not scheduled yet", well=False)),
        ([condition(SATISFIED, True)], Health("Satisfied", "2 selected")),
        ([condition(SATISFIED, False, message="2 of 3")], Health("Unsatisfied", "2 of 3", well=False)),
        (
            [condition(SATISFIED, False), condition(MISCONFIGURED, True, message="typo")],
            Health("Misconfigured", "typo", well=False),
        ),
    ],
)
def test_a_placement_that_is_not_well_says_why(conditions, expected):
    status = {"numberOfSelectedClusters": 2, "conditions": conditions}
    assert health(placement(status=status), datetime.now(UTC)) == expected
