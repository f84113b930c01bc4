"""A fleet with the default period of 60 s, second by second on a clock of its own."""

from datetime import timedelta

import pytest

from api import replace
from api.cluster import AVAILABLE, HUB_ACCEPTED
from controllers.managedcluster.heartbeat.decide import Silence
from controllers.managedcluster.registration.decide import desired_taints, with_taints
from controllers.managedcluster.settings import Settings
from controllers.managedcluster.status import with_finding
from informers import Clock
from tests.controllers.managedcluster.hub import typed
from tests.support.objects import condition
from tests.support.virtual_time import EPOCH

GRACE, HOLD = 300, 1800
UP = {"conditions": [condition(HUB_ACCEPTED, True), condition(AVAILABLE, True)]}


class Fleet(Clock):
    """The agents in `speaking` renew each minute, spread over it. A cluster is judged only when its timer is due."""

    def __init__(self, size, denied=0, **settings):
        self.time = self.skew = 0
        self.names = [f"c{number}" for number in range(size)]
        self.clusters = {
            name: typed(name, hubAcceptsClient=number >= denied, status=UP) for number, name in enumerate(self.names)
        }
        self.speaking, self.given_up, self.settings = set(self.names), {}, Settings(**settings)
        self.restart()
        self.run(60)

    def monotonic(self):
        return self.time

    def now(self):
        return EPOCH + timedelta(seconds=self.time + self.skew)

    def restart(self):
        self.watched_since, self.timers = None, {}
        self.silence = Silence(self.settings, self, lambda: self.watched_since)
        for name, cluster in self.clusters.items():
            self.store(cluster)
            self.silence.put_lease(name, renewed=False)
        self.watched_since = self.time

    def store(self, cluster):
        self.clusters[cluster.name] = cluster = with_taints(cluster, desired_taints(cluster), {}, self.now())
        self.silence.put_cluster(cluster.name, cluster)
        self.timers[cluster.name] = self.time

    def run(self, seconds):
        for _ in range(seconds):
            self.time += 1
            for number, name in enumerate(self.names):
                if name in self.speaking and self.time % 60 == number * 60 // len(self.names):
                    self.silence.put_lease(name, renewed=True)
                    if self.clusters[name].spec.taints:
                        self.store(replace(self.clusters[name], status=typed(status=UP).status))
                if self.timers.get(name, self.time + 1) <= self.time:
                    self.judge(self.clusters[name])

    def judge(self, cluster):
        verdict = self.silence.judge(cluster)
        del self.timers[cluster.name]
        if verdict.recheck_after is not None:
            self.timers[cluster.name] = self.time + verdict.recheck_after
        if verdict.available:
            conditions = with_finding(cluster.status.conditions, verdict.available, self.now())
            self.store(replace(cluster, status=replace(cluster.status, conditions=conditions)))
            if verdict.cause != "MassSilence":
                self.given_up[cluster.name] = verdict.cause

    def hush(self, count):
        self.speaking = set(self.names[count:])

    def effects(self):
        return [taint.effect for cluster in self.clusters.values() for taint in cluster.spec.taints]


def test_one_silent_cluster_is_given_up_a_grace_after_its_last_renewal_whatever_the_time_of_day_does():
    fleet = Fleet(4)
    fleet.hush(1)
    fleet.skew = 86400
    fleet.run(GRACE - 1)
    assert fleet.effects() == []
    fleet.run(1)
    assert (fleet.effects(), fleet.given_up) == (["NoSelect"], {"c0": "Silent"})


@pytest.mark.parametrize("event", ["restart", "break", "failed read"])
def test_the_grace_starts_afresh_after_any_time_in_which_the_hub_could_not_hear(event):
    fleet = Fleet(2)
    fleet.hush(2)
    fleet.run(200)
    if event == "restart":
        fleet.restart()
    elif event == "break":
        fleet.watched_since = None
        fleet.run(1000)
        fleet.watched_since = fleet.time
    else:
        fleet.silence.note_outage()
    fleet.run(GRACE - 1)
    assert fleet.effects() == []
    fleet.run(1)
    assert fleet.effects() == ["NoSelect"] * 2


@pytest.mark.parametrize(
    ("size", "silent", "options", "effect"),
    [
        (2, 2, {}, "NoSelect"),
        (3, 3, {}, "NoSelectIfNew"),
        (20, 11, {}, "NoSelect"),
        (20, 12, {}, "NoSelectIfNew"),
        (20, 12, {"mass_silence_share": 60}, "NoSelect"),
        (20, 20, {"mass_silence_share": 100}, "NoSelect"),
        (5, 5, {"denied": 3}, "NoSelect"),
    ],
)
def test_a_mass_silence_is_at_least_three_clusters_and_over_the_share_and_holds_the_first_to_expire_too(
    size, silent, options, effect
):
    fleet = Fleet(size, **options)
    fleet.hush(silent)
    fleet.run(120)
    assert fleet.silence.is_mass() == (effect == "NoSelectIfNew")
    fleet.run(GRACE - 120)
    assert fleet.effects() == [effect] * silent


def test_clusters_that_were_given_up_earlier_count_on_neither_side():
    fleet = Fleet(10)
    fleet.hush(5)
    fleet.run(GRACE)
    fleet.hush(8)
    fleet.run(GRACE)
    assert fleet.effects() == ["NoSelect"] * 5 + ["NoSelectIfNew"] * 3


def test_a_total_silence_is_held_for_any_time_and_the_stragglers_then_get_a_fresh_grace():
    fleet = Fleet(10)
    fleet.hush(10)
    fleet.run(2 * HOLD)
    fleet.restart()
    assert fleet.silence.is_mass()
    fleet.run(HOLD)
    fleet.hush(2)
    while fleet.silence.is_mass():
        fleet.run(1)
    fleet.run(GRACE - 1)
    assert fleet.effects() == ["NoSelectIfNew"] * 2
    fleet.run(1)
    assert fleet.given_up == {"c0": "StillSilent", "c1": "StillSilent"}


def test_the_first_agent_to_return_from_a_long_outage_does_not_end_the_hold():
    fleet = Fleet(10)
    fleet.hush(10)
    fleet.run(2 * HOLD)
    fleet.hush(9)
    fleet.run(HOLD)
    assert fleet.given_up == {}
    fleet.run(60)
    assert fleet.effects() == ["NoSelect"] * 9


@pytest.mark.parametrize("restarts", [False, True])
def test_a_lost_region_is_given_up_after_the_longest_hold_and_a_restart_does_not_prolong_it(restarts):
    fleet = Fleet(10)
    fleet.hush(7)
    fleet.run(GRACE + HOLD - 600)
    if restarts:
        fleet.restart()
    fleet.run(540)
    assert fleet.effects() == ["NoSelectIfNew"] * 7
    fleet.run(60)
    assert fleet.given_up == dict.fromkeys(fleet.names[:7], "HoldExpired")
