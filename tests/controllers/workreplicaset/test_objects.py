"""When a work is current, and what its agent's report means."""

import math
import re

import pytest

from controllers.workreplicaset.decide.rollout import State
from tests.controllers.workreplicaset.builders import NOW, failed, said, stamp, succeeded, template, work, work_set

APPLIED = said("Applied", True, ago=90)


def holding(**fields):
    return {"workload": {"manifests": [{"apiVersion": "v1", "kind": "Thing", "metadata": {"name": "a"}, **fields}]}}


def is_current(in_work, in_template):
    return work("a", spec=in_work).digest == work_set(spec=in_template).template


@pytest.mark.parametrize(
    ("one", "other"),
    [
        (holding(x=1), holding(x=True)),
        (holding(x=0), holding(x=False)),
        (holding(x=None), holding()),
        (holding(x=None), holding(x={})),
        (holding(x={}), holding()),
        (holding(x=""), holding()),
        (holding(x=[1, 2]), holding(x=[2, 1])),
        (holding(x=2**53), holding(x=2**53 + 1)),
        (holding(x="\u00e9"), holding(x="e\u0301")),
        (holding(status={"creationTimestamp": None}), holding(status={})),
        (template(deleteOption={"ttlSecondsAfterFinished": 0}), template(deleteOption={})),
        (template(fieldOfALaterRelease=1), template()),
    ],
)
def test_these_differ(one, other):
    assert is_current(one, one)
    assert not is_current(one, other)


@pytest.mark.parametrize(
    ("one", "other"),
    [
        (holding(x=1, y=2), holding(y=2, x=1)),
        (holding(metadata={"name": "a", "creationTimestamp": None}), holding()),
        (
            holding(spec={"template": {"metadata": {"creationTimestamp": None}}}),
            holding(spec={"template": {"metadata": {}}}),
        ),
        (holding(spec={"template": "text"}), holding(spec={"template": "text"})),
        (
            template(manifestConfigs=[{"a": {"group": "", "force": False, "rules": [], "b": None}}]),
            template(manifestConfigs=[{"a": {}}]),
        ),
        (holding() | {"manifestConfigs": []}, holding()),
    ],
)
def test_these_are_the_same(one, other):
    assert is_current(one, other)


@pytest.mark.parametrize(
    ("conditions", "state", "ago"),
    [
        ([], State.PENDING, None),
        ([said("Applied", False, ago=3), said("Progressing", False)], State.FAILED, 3),
        ([said("Applied", False, generation=0)], State.PENDING, None),
        ([said("Applied", True, generation=0), said("Progressing", False)], State.PENDING, None),
        ([APPLIED, said("Available", True)], State.PENDING, None),
        ([APPLIED, said("Progressing", False, generation=0)], State.PENDING, None),
        ([APPLIED, said("Progressing", False), said("Degraded", False, generation=0)], State.PENDING, None),
        ([APPLIED, said("Progressing", True, ago=9), said("Degraded", True, ago=5)], State.FAILED, 5),
        ([APPLIED, said("Progressing", False, ago=9), said("Degraded", True), said("Available", False)], State.DONE, 9),
        ([APPLIED, said("Progressing", True, ago=9), said("Degraded", False)], State.PROGRESSING, 9),
        ([APPLIED, said("Progressing", "Unknown", ago=9), said("Degraded", True)], State.PROGRESSING, 9),
    ],
)
def test_with_a_rule_progressing_decides(conditions, state, ago):
    progress = work("a", conditions).progress
    assert (progress.state, progress.since) == (state, NOW - ago if ago else math.inf)


@pytest.mark.parametrize(
    ("conditions", "state"),
    [
        ([], State.PENDING),
        ([said("Available", True, generation=0)], State.PENDING),
        ([said("Available", True), said("Degraded", True, generation=0)], State.PENDING),
        ([said("Available", True), said("Degraded", True)], State.FAILED),
        ([said("Available", True)], State.DONE),
        ([said("Available", False)], State.PROGRESSING),
        ([said("Available", "Unknown")], State.PROGRESSING),
        ([said("Available", True), said("Progressing", True)], State.PROGRESSING),
    ],
)
def test_without_a_rule_available_stands_in(conditions, state):
    assert work("a", [APPLIED, *conditions], spec=template(rules=False)).progress.state == state


def test_a_terminating_work_is_pending_whatever_it_reports():
    assert work("a", failed(), deletionTimestamp=stamp(NOW)).progress.state == State.PENDING


def test_a_decoded_work_keeps_neither_its_manifests_nor_the_reports_on_them():
    cached = work("a", succeeded(), spec=holding(text="x" * 100_000), on_manifest=[APPLIED] * 100)
    assert (bytes(cached.spec), cached.status.resource_status.manifests) == (b"{}", ())


def test_names_are_fixed_by_the_set_and_the_cluster():
    names = list(work_set().work_names("a"))
    assert all(re.fullmatch("app[a-z0-9]{5}", name) for name in names)
    assert names == list(work_set(generation=7).work_names("a"))
    assert not set(names) & set(work_set(uid="made again").work_names("a"))
