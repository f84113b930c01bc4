"""One node and its remediations as plain values, for running passes without a cluster."""

from datetime import UTC, datetime, timedelta

from api.core import Lease, LeaseSpec
from api.model import ObjectMeta, replace, with_metadata
from api.remediation import RemediationSpec, RemediationStatus, SelfNodeRemediation, SelfNodeRemediationConfig
from api.scheduling import Node, NodeCondition, NodeInfo, NodeStatus
from api.times import format_time, parse_time
from controllers.remediation import names
from controllers.remediation.gates import next_step
from controllers.remediation.occupants import Occupant, OccupantSpec, PodPhase
from controllers.remediation.steps import Observed

NAMESPACE = "agents"


def pod(name, namespace="default", phase="Running", tolerations=(), containers=(), **metadata):
    return Occupant(
        metadata=ObjectMeta(name=name, namespace=namespace, **metadata),
        spec=OccupantSpec(node_name="node", tolerations=tolerations, containers=containers),
        status=PodPhase(phase=phase),
    )


def agent(namespace=NAMESPACE, **fields):
    return pod("agent", namespace, labels=names.AGENT_LABELS, **fields)


def annotated(obj, annotations):
    return with_metadata(obj, annotations=obj.metadata.annotations | annotations)


def capable_node(name="node"):
    annotations = {names.REBOOT_CAPABLE_ANNOTATION: "true", names.WATCHDOG_TIMEOUT_ANNOTATION: "20"}
    return Node(metadata=ObjectMeta(name=name, annotations=annotations))


class World:
    """With the defaults, the safe time is 140 s."""

    def __init__(self):
        self.now = datetime(2030, 1, 1, 0, 0, 0, 250_000, tzinfo=UTC)
        self.config = SelfNodeRemediationConfig()
        self.node, self.target = capable_node(), "node"
        self.pods = (agent(), pod("db"))
        self.attachments, self.heartbeat, self.kubernetes = 0, None, (1, 33)
        self.remediations, self.events = {}, []

    def create(self, name="a", strategy="ResourceDeletion", finalizers=(), **status):
        self.remediations[name] = SelfNodeRemediation(
            metadata=ObjectMeta(name=name, finalizers=finalizers),
            spec=RemediationSpec(remediation_strategy=strategy),
            status=RemediationStatus(**status),
        )
        return self

    def delete(self, name="a"):
        self._store(with_metadata(self.remediations[name], deletion_timestamp=format_time(self.now)))
        return self

    def time_out(self, name="a"):
        self._store(annotated(self.remediations[name], {names.TIMED_OUT_ANNOTATION: ""}))

    def exclude(self, excluded=True):
        self.node = with_metadata(self.node, labels={names.EXCLUDE_LABEL: "true"} if excluded else {})

    def kubelet_reports(self, boot_id, ready="True"):
        conditions = (NodeCondition(type="Ready", status=ready),)
        self.node = replace(self.node, status=NodeStatus(conditions=conditions, node_info=NodeInfo(boot_id=boot_id)))
        self.heartbeat = Lease(spec=LeaseSpec(renew_time=format_time(self.now), lease_duration_seconds=40))

    def wait(self, seconds):
        self.now += timedelta(seconds=seconds)
        return self

    def in_seconds(self, seconds):
        return format_time(self.now + timedelta(seconds=seconds))

    def status(self, name="a"):
        return self.remediations[name].status

    def deadline(self, name="a"):
        return parse_time(self.status(name).time_assumed_rebooted)

    def conditions(self, name="a"):
        return {each.type: (each.status, each.reason) for each in self.status(name).conditions}

    @property
    def taints(self):
        return [taint.key for taint in self.node.spec.taints]

    @property
    def pod_names(self):
        return [each.name for each in self.pods]

    def decide(self, name="a"):
        return next_step(
            Observed(
                now=self.now,
                namespace=NAMESPACE,
                remediation=self.remediations[name],
                config=self.config,
                target=self.target,
                node=self.node,
                workers=3,
                peers=2,
                pods=self.pods,
                attachments=self.attachments,
                heartbeat=self.heartbeat,
                siblings=tuple(other for key, other in self.remediations.items() if key != name),
                kubernetes=self.kubernetes,
            )
        )

    def take(self, name, step, writes=4):
        """Makes the first `writes` of the step's four, as a manager that is killed would."""
        if step.node:
            self.node = step.node
        if writes > 1:
            self.pods = tuple(each for each in self.pods if each not in step.delete)
        if writes > 2 and step.metadata:
            self._store(replace(self.remediations[name], metadata=step.metadata))
        if writes > 3 and step.status:
            self._store(replace(self.remediations[name], status=step.status))
        self.events += [notice.reason for notice in step.notices]

    def settle(self):
        """Runs passes until they write nothing and record nothing."""
        for _ in range(20):
            before = self.node, self.pods, dict(self.remediations), len(self.events)
            for name in list(self.remediations):
                self.take(name, self.decide(name))
            if before == (self.node, self.pods, self.remediations, len(self.events)):
                return self
        raise AssertionError("the passes never come to rest")

    def _store(self, remediation):
        self.remediations[remediation.name] = remediation
        if remediation.deleting and not remediation.metadata.finalizers:
            del self.remediations[remediation.name]
