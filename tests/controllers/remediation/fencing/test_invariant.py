"""Whatever happens, in whatever order: nothing is released early, and whatever is deleted goes without a trace."""

from datetime import timedelta

from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, invariant, precondition, rule

from api.machinery.model import ObjectMeta
from api.remediation import ConfigSpec, Phase, SelfNodeRemediationConfig, Strategy
from controllers.remediation import names
from controllers.remediation.taints import OUT_OF_SERVICE
from tests.controllers.remediation.fencing.world import World, agent, annotated, capable_node, pod

# Each with its safe time on the world's node, worked out by hand.
SAFE_TIMES = {
    ConfigSpec(): 140,
    ConfigSpec(safe_time_to_assume_node_rebooted_seconds=1): 140,
    ConfigSpec(safe_time_to_assume_node_rebooted_seconds=400): 400,
    ConfigSpec(max_api_error_threshold=1, api_check_interval="1s", api_server_timeout="1s"): 82,
    ConfigSpec(api_server_timeout="40s"): 284,
}
NAMES, STRATEGIES = st.sampled_from("ab"), st.sampled_from([*Strategy, "NodeDeletion"])


class Remediations(RuleBasedStateMachine):
    """A kill is a reconcile that ends after some of its writes, and a manager that remembers nothing."""

    def __init__(self):
        super().__init__()
        self.world = World().add_peers("p", "q")
        self.surely_rebooted = {}

    @initialize(strategy=STRATEGIES, reconciles=st.integers(0, 3))
    def begin(self, strategy, reconciles):
        self.create("a", strategy)
        for _ in range(reconciles):
            self.reconcile("a")

    @rule(name=NAMES, strategy=STRATEGIES)
    def create(self, name, strategy):
        if name not in self.world.remediations:
            self.world.create(name, strategy)
            self.surely_rebooted.pop(name, None)

    @rule(name=NAMES, action=st.sampled_from([World.delete, World.delete, World.time_out]))
    def health_checker_acts(self, name, action):
        if name in self.world.remediations:
            action(self.world, name)

    @rule(spec=st.sampled_from([*SAFE_TIMES, None]), evict_early=st.sampled_from(["false", "true"]))
    def change_or_delete_the_config(self, spec, evict_early):
        metadata = ObjectMeta(annotations={names.EVICT_EARLY_ANNOTATION: evict_early})
        self.world.config = spec and SelfNodeRemediationConfig(metadata=metadata, spec=spec)

    @rule()
    def delete_or_replace_the_node(self):
        self.world.node = None if self.world.node else capable_node()

    @precondition(lambda self: self.world.node)
    @rule(excluded=st.booleans(), capable=st.sampled_from(["true", "false"]))
    def edit_the_node(self, excluded, capable):
        self.world.exclude(excluded)
        self.world.node = annotated(self.world.node, {names.REBOOT_CAPABLE_ANNOTATION: capable})

    @precondition(lambda self: self.world.node)
    @rule(boot_id=st.sampled_from(["one", "two"]))
    def kubelet_reports(self, boot_id):
        self.world.kubelet_reports(boot_id)

    @rule(pods=st.sampled_from([(agent(), pod("db")), (agent(),), (pod("db"),)]), attachments=st.integers(0, 1))
    def workloads_come_and_go(self, pods, attachments):
        self.world.pods, self.world.attachments = pods, attachments

    @rule(name=NAMES, writes=st.integers(1, 3))
    def kill_the_manager_during_a_reconcile(self, name, writes):
        self.reconcile(name, writes)
        self.world.restart_manager()

    @rule(seconds=st.sampled_from([0, 0.5, 60, 81.9, 139.9, 141, 283.9, 399.9]), reconciles=st.integers(1, 4))
    def time_goes_by(self, seconds, reconciles):
        self.world.wait(seconds)
        for name in "ab" * reconciles:
            self.reconcile(name)

    def reconcile(self, name, writes=4):
        world = self.world
        if name not in world.remediations:
            return
        step, before = world.decide(name), world.status(name)
        taints = step.node and OUT_OF_SERVICE.key not in world.taints and step.node.spec.taints
        if step.delete or any(taint.key == OUT_OF_SERVICE.key for taint in taints or ()):
            assert self.surely_rebooted[name] <= world.deadline(name) <= world.now
            assert world.config
            if "node" in world.leases and not step.gracefully:
                assert world.seconds - max(world.leases["node"], world.leader.watched_since) >= min(SAFE_TIMES.values())
            assert names.TIMED_OUT_ANNOTATION not in world.remediations[name].metadata.annotations
            assert names.EXCLUDE_LABEL not in world.node.metadata.labels
        world.take(name, step, writes)
        if name not in world.remediations:
            return
        if before.phase:
            assert world.status(name).time_assumed_rebooted == before.time_assumed_rebooted
        elif world.status(name).phase == Phase.PRE_REBOOT_COMPLETED:  # The reboot request.
            assert world.node.metadata.annotations[names.REBOOT_CAPABLE_ANNOTATION] == "true"
            assert "agent" in world.pod_names
            assert world.taints
            self.surely_rebooted[name] = world.now + timedelta(seconds=SAFE_TIMES[world.config.spec])

    @invariant()
    def someone_answers_for_every_taint(self):
        if self.world.node and self.world.taints:
            assert any(each.metadata.finalizers for each in self.world.remediations.values())

    def teardown(self):
        for name in list(self.world.remediations):
            self.world.delete(name)
        for _ in range(3):
            self.time_goes_by(500, reconciles=4)
        assert self.world.remediations == {}
        if self.world.node:
            assert self.world.node.spec == capable_node().spec


TestRemediations = Remediations.TestCase
TestRemediations.settings = settings(max_examples=250, stateful_step_count=30)
