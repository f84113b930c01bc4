import pytest

from api import InvalidSelector, LabelSelector
from api.machinery.selectors import Requirement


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
