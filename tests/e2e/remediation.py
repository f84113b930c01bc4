"""The agents and the remediations of a cluster, as its administrator and its health checker see them."""

import json
from datetime import UTC, datetime
from functools import partial

from api.remediation import CONFIG_NAME
from controllers.remediation.names import (
    EXCLUDE_LABEL,
    PEERS_ANNOTATION,
    REBOOT_CAPABLE_ANNOTATION,
    TIMED_OUT_ANNOTATION,
    WATCHDOG_TIMEOUT_ANNOTATION,
)
from tests.e2e.cluster import eventually, is_ready

AGENTS = "app.kubernetes.io/name=self-node-remediation"


def now():
    return datetime.now(UTC)


def deadline_of(remediation):
    return datetime.fromisoformat(remediation["status"]["timeAssumedRebooted"])


def ground_of(remediation):
    return next(each["reason"] for each in remediation["status"]["conditions"] if each["type"] == "ReleaseAllowed")


class Remediations:
    def __init__(self, cluster):
        self._cluster, self._admin = cluster, cluster.admin

    def daemon_set(self):
        return self._admin.get("DaemonSet", "self-node-remediation-ds", self._cluster.namespace)

    def config(self):
        return self._admin.get("SelfNodeRemediationConfig", CONFIG_NAME, self._cluster.namespace)

    def set_safe_time(self, seconds):
        self._admin.patch(self.config(), {"spec": {"safeTimeToAssumeNodeRebootedSeconds": seconds}})

    def configure(self, **spec):
        """Changes what the agents are started with. Returns their Pods once all have been replaced."""
        config = eventually(self.config, "the config")
        before = eventually(self.daemon_set, "the DaemonSet")["metadata"]["generation"]
        self._admin.patch(config, {"spec": spec})
        eventually(lambda: self.daemon_set()["metadata"]["generation"] > before, "the DaemonSet to change")
        return [self.agent(node) for node in self._cluster.nodes.values()]

    def agent(self, node):
        """Its Pod, once that is up to date and has begun to answer peers in this boot."""

        def answering():
            ready = [pod for pod in self._cluster.pods(AGENTS, node) if is_ready(pod)]
            pod = ready[0]
            generation = self.daemon_set()["metadata"]["annotations"]["deprecated.daemonset.template.generation"]
            assert pod["metadata"]["labels"]["pod-template-generation"] == generation
            booted = datetime.fromtimestamp(int(node.run("awk '/^btime/ {print $2}' /proc/stat")), UTC)
            return (
                any(datetime.fromisoformat(line["ts"]) > booted for line in said(node, pod, "answering peers")) and pod
            )

        return eventually(answering, f"the agent of {node.name}", interval=3)

    def exclude(self, node, excluded):
        self._admin.patch(node.node(), {"metadata": {"labels": {EXCLUDE_LABEL: "true" if excluded else None}}})

    def expect_promise(self, node, *, capable, timeout):
        def promised():
            annotations = node.node()["metadata"]["annotations"]
            found = annotations[REBOOT_CAPABLE_ANNOTATION], annotations[WATCHDOG_TIMEOUT_ANNOTATION]
            assert found == (str(capable).lower(), str(timeout))
            return True

        eventually(promised, f"the annotations of {node.name}", timeout=60)

    def expect_peers(self):
        """Waits until each agent has listed the other, since only a listed peer's silence resets a node."""

        def listed(node, boot_id):
            published = json.loads(node.node()["metadata"]["annotations"][PEERS_ANNOTATION])
            others = [name for name in self._cluster.nodes if name != node.name]
            assert (published["bootID"], published["workers"]) == (boot_id, others)
            return True

        for node in self._cluster.nodes.values():
            self.agent(node)
            eventually(partial(listed, node, node.boot_id()), f"{node.name} to list its peer")

    def create(self, node):
        return self._admin.create(
            {"kind": "SelfNodeRemediation", "metadata": {"name": node.name, "namespace": "default"}}
        )

    def reach(self, remediation, phase):
        def there():
            found = self._admin.refresh(remediation)
            assert found["status"]["phase"] == phase, found["status"]
            return found

        return eventually(there, f"the phase {phase}")

    def delete(self, remediation):
        self._admin.delete(remediation)
        name = remediation["metadata"]["name"]
        eventually(lambda: not self._admin.find("SelfNodeRemediation", name, "default"), "the remediation to go")

    def give_up(self, remediation):
        """As a health checker does. It spares a test the wait for the deadline."""
        self._admin.patch(remediation, {"metadata": {"annotations": {TIMED_OUT_ANNOTATION: now().isoformat()}}})
        self.delete(remediation)


def said(node, pod, message):
    return [json.loads(line) for line in node.logs(pod, f'"msg":"{message}"')]
