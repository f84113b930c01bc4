from datetime import UTC, datetime, timedelta
from fractions import Fraction

import msgspec
import pytest

from api import InvalidSelector, LabelSelector, format_time, parse_duration, parse_quantity, parse_time, with_condition
from api.machinery.quantity import canonical_quantity
from api.machinery.selectors import Requirement
from api.machinery.times import format_micro_time
from api.pods import default_pull_policy
from api.rbac import PolicyRule

NOON = datetime(2030, 1, 1, 12, tzinfo=UTC)


def test_a_conditions_time_moves_only_with_its_status():
    first = with_condition(with_condition((), "A", True, reason="R", now=NOON), "B", None, reason="R", now=NOON)
    later = NOON + timedelta(hours=1)
    assert with_condition(first, "A", True, reason="R", now=later) == first
    assert with_condition(first, "A", True, reason="Other", now=later)[0].last_transition_time == "2030-01-01T12:00:00Z"
    flipped = with_condition(first, "A", False, reason="R", now=later)
    assert (flipped[0].last_transition_time, flipped[1]) == ("2030-01-01T13:00:00Z", first[1])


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


@pytest.mark.parametrize(
    ("text", "value", "canonical"),
    [
        (8, 8, "8"),
        ("8000m", 8, "8"),
        ("1.5", Fraction(3, 2), "1500m"),
        ("1.5Gi", 3 << 29, "1536Mi"),
        ("0.5Ki", 512, "512"),
        ("1000", 1000, "1k"),
        ("12e6", 12_000_000, "12e6"),
        ("1E", 10**18, "1E"),
        ("-0.1n", Fraction(-1, 10**9), "-1n"),
        ("0Gi", 0, "0"),
    ],
)
def test_quantities(text, value, canonical):
    assert (parse_quantity(text), canonical_quantity(text)) == (value, canonical)


@pytest.mark.parametrize("text", ["", "1K", "1 Gi", "Gi", "1e999999999", "1" * 5000])
def test_what_is_no_quantity(text):
    with pytest.raises(ValueError, match="not a quantity"):
        parse_quantity(text)


def selector(key, operator, *values):
    return LabelSelector(match_expressions=(Requirement(key=key, operator=operator, values=values),))


def test_selectors_follow_the_kubernetes_rules():
    labels = {"a": "1"}
    assert LabelSelector().matches({})
    assert not LabelSelector(match_labels={"b": ""}).matches(labels)
    cases = [("a", "In", "1"), ("b", "NotIn", "1"), ("a", "Exists"), ("b", "DoesNotExist")]
    assert [selector(*case).matches(labels) for case in cases] == [True] * 4
    assert [selector(*case).matches({"b": "1"}) for case in cases] == [False] * 4
    assert [selector(*case).query() for case in cases] == ["a in (1)", "b notin (1)", "a", "!b"]


@pytest.mark.parametrize(
    "case",
    [("a", "Is", "1"), ("a", "In"), ("a", "Exists", "1"), ("a b", "Exists"), ("/a", "Exists"), ("a", "In", "1)")],
)
def test_invalid_selectors(case):
    with pytest.raises(InvalidSelector):
        selector(*case).check()


def test_the_default_pull_policy_depends_on_the_tag():
    images = ("host:5000/a", "a:latest", "a:1", "a@sha256:00")
    assert [default_pull_policy(image) for image in images] == ["Always", "Always", "IfNotPresent", "IfNotPresent"]


def test_roles_that_are_decoded_apart_hold_one_copy_of_the_same_verbs():
    one, other = (msgspec.json.decode('{"verbs": ["get", "list"]}', type=PolicyRule) for _ in range(2))
    assert one.verbs == ("get", "list")
    assert one.verbs is other.verbs
