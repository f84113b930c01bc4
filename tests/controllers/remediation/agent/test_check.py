"""The check's cycle, on virtual time."""

import math
from datetime import timedelta

import anyio
import pytest
from hypothesis import given
from hypothesis import strategies as st

from api.model import ObjectMeta, Resource
from api.remediation import ConfigSpec
from api.times import format_duration
from controllers.remediation.agent.check import ApiCheck, in_batches
from controllers.remediation.agent.peers import Peer, Peers, Place, peers_of
from controllers.remediation.agent.settings import AgentSettings
from controllers.remediation.agent.verdict import Answer
from controllers.remediation.names import CONTROL_PLANE_LABELS, WATCHDOG_TIMEOUT_ANNOTATION
from controllers.remediation.rounds import DIAGNOSTICS_SECONDS, batches
from controllers.remediation.safetime import minimum_seconds
from tests.support.virtual_time import FakeClock, on_virtual_time

HEALTHY, UNHEALTHY, API_ERROR = Answer


class World:
    """The API server's checks time out unless `api_up`, and so does each question that has no answer."""

    def __init__(self, workers=(), control_plane=None, **settings):
        self.settings, self.clock = AgentSettings(**settings), FakeClock()
        self.answers = {f"w{number}": answer for number, answer in enumerate(workers)}
        self.answers |= {f"c{number}": answer for number, answer in enumerate(control_plane or ())}
        self.known = Peers(
            workers=tuple(Peer(name) for name in self.answers if name[0] == "w"),
            control_plane=tuple(Peer(name) for name in self.answers if name[0] == "c"),
        )
        self.is_control_plane = lambda: control_plane is not None
        self.api_up, self.well = lambda: False, True
        self.delay, self.diagnosing, self.cut_at = 0, 0, math.inf
        self.asked, self.verdicts = [], []

    def peers(self):
        return self.known

    async def api_failure(self):
        if self.api_up():
            return ""
        await anyio.sleep(self.settings.api_server_timeout.total_seconds())
        return "no reply"

    async def ask(self, address):
        self.asked.append((self.clock.monotonic(), address))
        answer = self.answers[address] if self.clock.monotonic() + self.delay < self.cut_at else None
        patience = (self.settings.peer_dial_timeout + self.settings.answer_timeout).total_seconds()
        await anyio.sleep(self.delay if answer else patience)
        return answer

    async def diagnostics_pass(self):
        await anyio.sleep(self.diagnosing)
        return self.well

    def conclude(self, verdict):
        self.verdicts.append((self.clock.monotonic(), verdict.row, verdict.healthy))

    @on_virtual_time
    async def run(self, seconds):
        with anyio.move_on_after(seconds):
            await ApiCheck(self, self.settings, self.clock).run()
        return self.verdicts


def test_an_isolated_worker_gives_up_after_the_threshold_and_one_round():
    world = World([None] * 4)
    assert world.run(70) == [(5, 1, True), (25, 1, True), (69, 7, False)]
    assert world.asked == [(45, "w0"), (45, "w1"), (45, "w2"), (57, "w3")]


def test_a_good_check_resets_the_count():
    world = World([None])
    world.api_up = iter([False, False, True, False, False, True]).__next__
    assert [row for _, row, _ in world.run(100)] == [1, 1, 1, 1]


def test_a_healthy_answer_resets_the_count_and_ends_the_round():
    world = World([HEALTHY] * 9)
    assert [row for _, row, _ in world.run(110)] == [1, 1, 4, 1, 1, 4]
    assert {name for _, name in world.asked} == {"w0", "w1", "w2"}


def test_a_batch_is_awaited_whole():
    assert World([UNHEALTHY, None], max_api_errors=1).run(18) == [(17, 5, False)]


def test_api_errors_add_up_over_batches():
    world = World([API_ERROR] * 9, max_api_errors=1)
    assert world.run(6) == [(5, 6, True)]
    assert len(world.asked) == 6


def test_silence_counts_from_the_start_and_then_from_the_last_answer():
    assert World([None], max_api_errors=1).run(50) == [(17, 8, True), (49, 7, False)]
    world = World([API_ERROR, None, None], max_api_errors=1)
    world.cut_at = 100
    assert world.run(114) == [(17, 8, True), (49, 8, True), (81, 8, True), (113, 7, False)]


def test_a_lone_worker_rides_out_an_outage_unless_the_minimum_is_zero():
    assert World(max_api_errors=1).run(6) == [(5, 2, True)]
    assert World(max_api_errors=1, min_peers=0).run(6) == [(5, 3, False)]


def test_silent_control_plane_peers_never_lengthen_a_cycle():
    as_worker = World([None] * 4).run(70)
    assert World([None] * 4, control_plane=[None, None]).run(70) == as_worker


def test_an_answer_from_before_a_long_round_does_not_vouch_for_a_control_plane_node():
    world = World([None] * 30, control_plane=[API_ERROR], max_api_errors=1)
    world.cut_at = 6
    assert world.run(126) == [(125, 7, False)]


def test_a_control_plane_peer_is_heeded_under_the_threshold_as_soon_as_it_answers():
    world = World([HEALTHY], control_plane=[None, UNHEALTHY])
    world.delay = 2
    assert world.run(20) == [(5, 1, True), (7, 0, False)]


@pytest.mark.parametrize(
    ("well", "peer", "outcome"),
    [(1, API_ERROR, (5, 2, True)), (1, None, (17, 2, False)), (0, API_ERROR, (5, 2, False))],
)
def test_a_control_plane_node_without_workers_needs_diagnostics_and_a_peer(well, peer, outcome):
    world = World(control_plane=[peer, None], max_api_errors=1)
    world.well = bool(well)
    assert world.run(18) == [outcome]


def racks(near, far, *, label):
    """Ours is rack `a`. The peers in it have lost the API server."""
    world = World([API_ERROR] * near + far)
    places = {name: Place(True, False, "a" if number < near else "b") for number, name in enumerate(world.answers)}
    world.known = peers_of("w", "a" if label else None, places, {name: name for name in places})
    return world.run(300)[-1][1:]


def test_a_rack_that_is_cut_off_together_fences_itself_only_with_a_topology_label():
    assert racks(5, [None] * 2, label=False) == (6, True)
    assert racks(5, [None] * 2, label=True) == (7, False)


@pytest.mark.parametrize("far", [0, 1, 9])
def test_with_a_topology_label_an_outage_still_reboots_nobody(far):
    assert racks(5, [API_ERROR] * far, label=True) == (6, True)


def test_a_round_asks_everyone_once_and_fits_the_time_allowed_for_any_larger_cluster():
    allowed = math.inf
    for size in reversed(range(500)):
        allowed = min(allowed, len(batches(size)))
        parts = in_batches(range(size))
        assert [peer for part in parts for peer in part] == list(range(size))
        assert len(parts) <= allowed


def seconds_allowed(world):
    """Until the agent must trigger, by the manager's reckoning for a node with a watchdog of 1 s."""
    names = ("api_check_interval", "api_server_timeout", "peer_dial_timeout", "peer_request_timeout")
    durations = {name: format_duration(getattr(world.settings, name)) for name in names}
    config = ConfigSpec(max_api_error_threshold=world.settings.max_api_errors, **durations)
    labels = dict.fromkeys(CONTROL_PLANE_LABELS, "") if world.is_control_plane() else {}
    node = Resource(metadata=ObjectMeta(labels=labels, annotations={WATCHDOG_TIMEOUT_ANNOTATION: "1"}))
    peers = len(world.known.workers)
    return minimum_seconds(config, node, [], workers=peers + (not labels), peers=peers) - 1


@pytest.mark.parametrize(
    ("workers", "control_plane", "to_spare"), [([HEALTHY, None], None, 5), ([API_ERROR, API_ERROR, None], [None], 0)]
)
def test_the_manager_allows_for_a_slow_batch_that_was_answered_just_before_the_cut(workers, control_plane, to_spare):
    world = World(workers, control_plane, max_api_errors=1, peer_request_timeout=timedelta(seconds=55))
    world.cut_at, world.diagnosing = 5.001, DIAGNOSTICS_SECONDS
    triggered = next(at for at, _, healthy in world.run(1000) if not healthy)
    assert 5 + seconds_allowed(world) - triggered == to_spare


@given(
    threshold=st.integers(1, 4),
    seconds=st.tuples(st.integers(1, 30), st.integers(1, 40), st.integers(1, 40), st.integers(1, 90)),
    before=st.lists(st.sampled_from([HEALTHY, API_ERROR, None]), max_size=45),
    control_plane=st.sampled_from([None, [], [API_ERROR, None]]),
    api_lost=st.integers(0, 200),
    peers_lost=st.integers(0, 200),
)
def test_a_node_that_is_cut_off_triggers_within_what_the_manager_allows(
    threshold, seconds, before, control_plane, api_lost, peers_lost
):
    names = ("api_check_interval", "api_server_timeout", "peer_dial_timeout", "peer_request_timeout")
    durations = {name: timedelta(seconds=value) for name, value in zip(names, seconds, strict=True)}
    world = World(before, control_plane, max_api_errors=threshold, min_peers=0, **durations)
    world.api_up, world.cut_at = lambda: world.clock.monotonic() < api_lost, api_lost + peers_lost
    world.diagnosing = DIAGNOSTICS_SECONDS
    assert not all(healthy for _, _, healthy in world.run(world.cut_at + seconds_allowed(world) + 0.001))
