from dataclasses import replace

import pytest

from controllers.remediation.agent.verdict import Answer, Evidence, Missing, Verdict, decide

HEALTHY, UNHEALTHY, API_ERROR = Answer
WORKER = Evidence(control_plane=False, errors=3, threshold=3, min_peers=1, workers=4, witnesses=4)
CONTROL_PLANE = replace(WORKER, control_plane=True)

ROWS = {
    1: {"errors": 2, "workers": 0, "min_peers": 0},
    2: {"workers": 1, "min_peers": 2},
    3: {"workers": 0, "min_peers": 0},
    4: {"answers": (UNHEALTHY, HEALTHY, API_ERROR)},
    5: {"answers": (API_ERROR, API_ERROR, API_ERROR, UNHEALTHY)},
    6: {"answers": (API_ERROR,) * 3},
    7: {"answers": (API_ERROR,) * 2, "all_asked": True, "silence": 30.1},
    8: {"all_asked": True, "silence": 30},
}


@pytest.mark.parametrize(
    ("row", "healthy"), [(1, True), (2, True), (3, False), (4, True), (5, False), (6, True), (7, False), (8, True)]
)
def test_a_worker_needs_nothing_but_its_row(row, healthy):
    assert decide(replace(WORKER, **ROWS[row])) == Verdict(row, healthy)


@pytest.mark.parametrize("diagnostics", [False, True], ids=["sick", "well"])
@pytest.mark.parametrize("answered", [False, True], ids=["alone", "answered"])
@pytest.mark.parametrize("row", ROWS)
def test_a_control_plane_node_also_weighs_diagnostics_and_its_own_kind(row, answered, diagnostics):
    healthy = {
        1: True,
        2: diagnostics and answered,
        3: answered,
        4: True,
        5: False,
        6: diagnostics,
        7: answered,
        8: True,
    }
    evidence = replace(CONTROL_PLANE, **ROWS[row], control_plane_answered=answered, diagnostics_pass=diagnostics)
    assert decide(evidence) == Verdict(row, healthy[row])


@pytest.mark.parametrize("row", ROWS)
def test_one_unhealthy_from_a_control_plane_peer_overrides_every_row(row):
    assert decide(replace(CONTROL_PLANE, **ROWS[row], denounced=True)) == Verdict(0, healthy=False)


@pytest.mark.parametrize(
    ("row", "known", "outcome"),
    [
        (1, {}, Verdict(1, True)),
        (2, {}, Missing.DIAGNOSTICS),
        (2, {"diagnostics_pass": True}, Missing.CONTROL_PLANE_ANSWER),
        (2, {"diagnostics_pass": False}, Verdict(2, False)),
        (3, {}, Missing.CONTROL_PLANE_ANSWER),
        (4, {}, Verdict(4, True)),
        (5, {}, Verdict(5, False)),
        (6, {}, Missing.DIAGNOSTICS),
        (7, {}, Missing.CONTROL_PLANE_ANSWER),
        (8, {}, Verdict(8, True)),
    ],
)
def test_a_control_plane_node_waits_only_for_what_its_row_needs(row, known, outcome):
    assert decide(replace(CONTROL_PLANE, **ROWS[row], **known)) == outcome


@pytest.mark.parametrize("role", [WORKER, CONTROL_PLANE])
@pytest.mark.parametrize("answers", [(), (API_ERROR, API_ERROR)], ids=["none", "half"])
def test_the_round_goes_on_until_more_than_half_have_lost_the_api_server(role, answers):
    assert decide(replace(role, answers=answers, silence=99)) is Missing.NEXT_BATCH


def test_the_majority_is_of_those_whose_answer_counts():
    assert decide(replace(WORKER, workers=20, witnesses=3, answers=(API_ERROR,) * 2)) == Verdict(6, True)
