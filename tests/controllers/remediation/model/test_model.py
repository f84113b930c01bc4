"""A model check of fencing: the real verdict and the real manager step, over every cut of up to seven nodes."""

import itertools

import pytest
import structlog

from controllers.remediation.agent.decide import Answer
from tests.controllers.remediation.agent.outage import Outage
from tests.controllers.remediation.model.agents import older, ours
from tests.controllers.remediation.model.partitions import STATES, clusters, project
from tests.controllers.remediation.model.stories import NEVER, STORIES, last_release, safe_time, stops_at, watchbill

EACH_STORY = pytest.mark.parametrize("story", STORIES.values(), ids=STORIES)


@pytest.fixture(autouse=True)
def no_logs():
    with structlog.testing.capture_logs():
        yield


@pytest.fixture(scope="module")
def cuts():
    return [
        (control_plane, project(cluster, "says"), project(cluster, "shows"))
        for control_plane in (False, True)
        for cluster in clusters(control_plane)
    ]


def released_while_running(manager, rules, story, cuts):
    for control_plane, heard, seen in cuts:
        released_at, requested_again_at = manager(story, rules is ours, control_plane, seen)
        if released_at < NEVER and released_at < stops_at(story, rules, control_plane, heard, requested_again_at):
            yield control_plane, heard, seen


@EACH_STORY
@pytest.mark.parametrize("rules", [ours, older], ids=["our agent", "upstream's agent"])
def test_no_node_is_released_while_it_runs(rules, story, cuts):
    assert next(released_while_running(watchbill, rules, story, cuts), None) is None


def test_the_rules_of_the_last_release_fail_wherever_the_node_outlives_its_reboot_request(cuts):
    safe = [
        name for name, story in STORIES.items() if not any(released_while_running(last_release, older, story, cuts))
    ]
    assert safe == ["it is dead", "its kubelet alone has died"]


@pytest.mark.parametrize("is_ours", [True, False], ids=["our agent", "upstream's agent"])
@pytest.mark.parametrize("control_plane", [False, True], ids=["worker", "control plane"])
def test_one_dead_node_among_live_peers_is_released_at_its_deadline(is_ours, control_plane):
    well = STATES["well"]
    for workers, kin in itertools.product(range(7), range(3)):
        if workers + kin < 7 and (workers or (control_plane and kin)):
            seen = project(([well] * workers, [well] * kin), "shows")
            assert watchbill(STORIES["it is dead"], is_ours, control_plane, seen)[0] == safe_time(seen) + 1


@pytest.mark.parametrize("control_plane", [False, True], ids=["worker", "control plane"])
def test_our_agent_stays_up_when_only_the_api_server_is_away_also_with_a_minority_of_its_peers_dead(control_plane):
    for workers, kin in itertools.product(range(7), range(3 if control_plane else 1)):
        for dead_workers, dead_kin in itertools.product(range(workers + 1), range(kin + 1)):
            if workers + kin < 7 and 2 * (dead_workers + dead_kin) < max(workers + kin, 1):
                heard = [
                    [None] * dead + [Answer.API_ERROR] * (count - dead)
                    for count, dead in ((workers, dead_workers), (kin, dead_kin))
                ]
                verdicts = Outage(heard[0], heard[1] if control_plane else None).run(200)
                assert {healthy for _, _, healthy in verdicts} == {True}, heard


@pytest.mark.parametrize(
    ("control_plane", "heard"),
    [(False, ((("nothing", False),) * 3, ())), (True, ((), ()))],
    ids=["the port is blocked", "a single node"],
)
def test_the_rules_of_the_last_release_reset_nodes_in_an_outage_that_ours_ride_out(control_plane, heard):
    assert older(control_plane, heard, 0) < ours(control_plane, heard, 0) == NEVER
