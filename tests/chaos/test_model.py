"""With no deliberate change no work is ever deleted, and with a drain or a failover the work does go."""

from itertools import islice

from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, invariant, precondition, rule

from api.cluster import Taint
from tests.chaos.model import CLUSTERS, PLACEMENTS, TICK, Hub

GRACE_TICKS = 300 // TICK
clusters, placements = st.sampled_from(CLUSTERS), st.sampled_from(list(PLACEMENTS))
orders = st.permutations(list(PLACEMENTS))
logs = st.sampled_from(["placements", "decisions"])


class Accidents(RuleBasedStateMachine):
    """The fleet is whole, or lacks one cluster that `two` has not chosen, or is cut off, or is on its way back.

    A chosen cluster that stays silent while others are heard calls for a failover, so only that rule has one.
    """

    @initialize(order=st.permutations(CLUSTERS))
    def move_in(self, order):
        self.hub, self.returning = Hub(), []
        for batch in (order[:2], order[2:]):
            for name in batch:
                self.hub.join(name)
            self.settle()
        self.hub.deleted.clear()
        self.chosen = self.hub.selected("two")

    def run(self, ticks, order=tuple(PLACEMENTS)):
        for _ in range(ticks):
            if self.returning:
                self.hub.linked.add(self.returning.pop())
            self.hub.tick(order)

    def settle(self):
        hub = self.hub
        hub.placements.delayed = hub.decisions.delayed = False
        hub.linked, self.returning = set(hub.clusters), []
        self.run(4)

    def cut_off(self):
        self.hub.linked, self.returning = set(), []

    @invariant()
    def no_work_is_deleted_and_the_choice_stands(self):
        assert self.hub.deleted == []
        assert self.hub.works["two"].keys() == self.chosen

    def teardown(self):
        if hasattr(self, "chosen"):
            self.settle()
            self.no_work_is_deleted_and_the_choice_stands()
            assert self.hub.selected("all") == self.hub.works["all"].keys() == set(CLUSTERS)

    # Accidents.

    @rule(ticks=st.sampled_from([1, 3, GRACE_TICKS + 1]), order=orders)
    def time_passes(self, ticks, order):
        self.run(ticks, order)

    @rule(seconds=st.sampled_from([20, 70, 600]), back=st.permutations(CLUSTERS), order=orders)
    def the_fleet_is_cut_off(self, seconds, back, order):
        self.run(len(self.returning))
        self.cut_off()
        for _ in range(5):
            self.hub.tick(order, seconds)
        self.returning = list(back)

    @precondition(lambda self: len(self.hub.linked) == len(CLUSTERS))
    @rule(index=st.integers(0, 2), order=orders, then_delayed=st.sets(logs))
    def one_link_is_down(self, index, order, then_delayed):
        self.hub.linked.remove(name := sorted(set(CLUSTERS) - self.chosen)[index])
        self.run(GRACE_TICKS + 1, order)
        self.returning = [name]
        for log in then_delayed:
            self.a_watch_is_delayed(log)

    @rule(seconds=st.sampled_from([10, 400, 4000]), back=st.permutations(CLUSTERS), restarts=st.booleans())
    def the_api_server_is_away(self, seconds, back, restarts):
        self.cut_off()
        self.hub.time += seconds
        self.hub.watched_since, self.returning = self.hub.time, list(back)
        if restarts:
            self.hub.restart()

    @rule(name=placements, writes=st.integers(0, 4))
    def the_manager_dies_while_it_schedules(self, name, writes):
        list(islice(self.hub.schedule(name), writes))
        self.hub.restart()

    @rule()
    def the_sets_are_replaced_while_the_manager_is_down(self):
        self.hub.replace_sets()

    @rule(with_decisions=st.booleans(), back=st.permutations(CLUSTERS))
    def the_hub_is_restored(self, with_decisions, back):
        self.cut_off()
        self.hub.restore(with_decisions=with_decisions)
        self.returning = list(back)

    @rule(name=st.sampled_from(["two-decision-1", *(f"all-decision-{number}" for number in (1, 2, 3))]))
    def a_decision_is_deleted(self, name):
        self.hub.decisions.put(name, None)

    @rule(name=clusters)
    def a_sync_drops_a_set_label(self, name):
        self.hub.drop_set_label(name)

    @rule(log=logs)
    def a_watch_is_delayed(self, log):
        getattr(self.hub, log).delay()

    @rule(log=logs)
    def a_delayed_watch_delivers_one_change(self, log):
        getattr(self.hub, log).deliver_one()
        for name in PLACEMENTS:
            self.hub.reconcile_set(name)

    @rule(name=placements)
    def the_scheduler_runs_out_of_turn(self, name):
        for _ in self.hub.schedule(name):
            self.hub.reconcile_set(name)

    @rule(name=clusters)
    def an_agent_reports_out_of_turn(self, name):
        if name in self.hub.linked:
            self.hub.run_agent(name)
        self.hub.reconcile_cluster(name)

    # Instructions, each of which is then undone.

    @rule(name=clusters)
    def a_drain_removes_the_works(self, name):
        self.settle()
        self.hub.set_taints(name, Taint(key="upkeep", effect="NoSelect"))
        self.run(1)
        self.expect_deleted({("all", name)} | ({("two", name)} if name in self.chosen else set()))
        self.hub.set_taints(name)
        self.settle()

    @rule(index=st.integers(0, 1))
    def a_lost_cluster_fails_over(self, index):
        self.settle()
        self.hub.linked.remove(name := sorted(self.chosen)[index])
        self.run(GRACE_TICKS + 1)
        self.expect_deleted({("two", name)})
        assert all(work.tally.updated for work in self.hub.works["two"].values())
        self.returning = [name]

    def expect_deleted(self, expected):
        assert set(self.hub.deleted) == expected
        self.hub.deleted.clear()
        self.chosen = self.hub.selected("two")
        assert len(self.chosen) == 2


TestAccidents = Accidents.TestCase
TestAccidents.settings = settings(max_examples=50, stateful_step_count=25)
