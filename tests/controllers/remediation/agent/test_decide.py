from dataclasses import replace

import pytest

from controllers.remediation.agent.decide import Answer, Evidence, Missing, Verdict, decide
from controllers.remediation.peers import Quorum

HEALTHY, UNHEALTHY, API_ERROR = Answer


def listing(workers, control_plane="", min_peers=1):
    return Quorum(boot_id="one", min_peers=min_peers, workers=(*workers,), control_plane=(*control_plane,))


def cut_off(peers):
    return dict.fromkeys(peers, API_ERROR)


WORKER = Evidence(control_plane=False, quorums=[listing("abcd")], answers={}, out_of_time=True)
CONTROL_PLANE = replace(WORKER, control_plane=True, quorums=[listing("abcd", "xy")])
ROWS = {
    0: {"reported_unhealthy": True, "answers": {"a": HEALTHY}},
    2: {"quorums": [listing("a", min_peers=2)]},
    3: {"refused": True},
    4: {"answers": {"a": UNHEALTHY, "b": HEALTHY, "c": API_ERROR}},
    5: {"answers": cut_off("abc") | {"unlisted": UNHEALTHY}, "refused": True},
    6: {"answers": cut_off("ab")},
    7: {"answers": cut_off(["a", "unlisted"])},
    8: {"answers": cut_off("x")},
}


@pytest.mark.parametrize(("row", "healthy"), {2: True, 3: True, 4: True, 5: False, 6: True, 7: False}.items())
def test_a_worker_needs_nothing_but_its_row(row, healthy):
    assert decide(replace(WORKER, **ROWS[row])) == Verdict(row, healthy)


@pytest.mark.parametrize("diagnostics", [False, True], ids=["sick", "well"])
@pytest.mark.parametrize("row", ROWS)
def test_a_control_plane_node_also_weighs_diagnostics_and_its_own_kind(row, diagnostics):
    healthy = {0: False, 2: True, 3: True, 4: True, 5: False, 6: diagnostics, 7: False, 8: True}
    assert decide(replace(CONTROL_PLANE, **ROWS[row], diagnostics_pass=diagnostics)) == Verdict(row, healthy[row])


def test_only_what_the_row_needs_is_waited_for():
    assert decide(replace(CONTROL_PLANE, **ROWS[6])) is Missing.DIAGNOSTICS
    assert decide(replace(CONTROL_PLANE, **ROWS[7], out_of_time=False)) is Missing.ANOTHER_ROUND
    assert decide(replace(CONTROL_PLANE, **ROWS[8], out_of_time=False)) == Verdict(8, healthy=True)


@pytest.mark.parametrize(("listed", "needed"), {"a": 1, "ab": 1, "abc": 2, "abcd": 2, "abcde": 3, "abcdef": 3}.items())
def test_the_node_and_those_cut_off_with_it_must_be_more_than_half(listed, needed):
    evidence = replace(WORKER, quorums=[listing(listed)])
    verdicts = [decide(replace(evidence, answers=cut_off(listed[:count]))).healthy for count in (needed - 1, needed)]
    assert verdicts == [False, True]


@pytest.mark.parametrize("other", ["", "a"])
def test_the_node_resets_if_any_list_that_the_manager_may_have_says_so(other):
    evidence = replace(WORKER, quorums=[listing(other), listing("abc")], answers=cut_off("a"))
    assert decide(evidence) == Verdict(7, healthy=False)
