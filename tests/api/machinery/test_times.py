from datetime import UTC, datetime, timedelta

import pytest

from api import format_time, parse_duration, parse_time
from api.machinery.times import format_micro_time

NOON = datetime(2030, 1, 1, 12, tzinfo=UTC)


def test_timestamps():
    assert format_micro_time(NOON) == "2030-01-01T12:00:00.000000Z"
    assert format_time(parse_time("2030-01-01t13:00:00.999999999+01:00")) == "2030-01-01T12:00:00Z"


@pytest.mark.parametrize(("text", "seconds"), [("0", 0), ("1h30m", 5400), ("1.5s", 1.5), ("-2ms", -0.002), (".5m", 30)])
def test_go_durations(text, seconds):
    assert parse_duration(text) == timedelta(seconds=seconds)


@pytest.mark.parametrize("text", ["", "5", "soon", "5mm", "1d", "1s\n", "1..2s", "9" * 400 + "h", "3000000h"])
def test_what_go_would_not_read_is_no_duration(text):
    with pytest.raises(ValueError, match=r"(?i)duration|292 years"):
        parse_duration(text)
