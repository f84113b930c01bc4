from datetime import UTC, datetime, timedelta

from api import with_condition

NOON = datetime(2030, 1, 1, 12, tzinfo=UTC)


def test_a_conditions_time_moves_only_with_its_status():
    first = with_condition(with_condition((), "A", True, reason="R", now=NOON), "B", None, reason="R", now=NOON)
    later = NOON + timedelta(hours=1)
    assert with_condition(first, "A", True, reason="R", now=later) == first
    assert with_condition(first, "A", True, reason="Other", now=later)[0].last_transition_time == "2030-01-01T12:00:00Z"
    flipped = with_condition(first, "A", False, reason="R", now=later)
    assert (flipped[0].last_transition_time, flipped[1]) == ("2030-01-01T13:00:00Z", first[1])
