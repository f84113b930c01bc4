"""What runs on a node: its agent, its workloads and their volumes. The types hold only the fields that are read."""

from __future__ import annotations

from collections.abc import Collection

from api import Model, Resource, Timestamp
from api.pods import Pod, PodPlacement
from api.scheduling import Taint, Toleration
from controllers.remediation.names import AGENT_LABELS, REBOOT_CAPABLE_ANNOTATION

_MIRROR_ANNOTATION = "kubernetes.io/config.mirror"


class Running(Model):
    """The state of a container that is running."""

    started_at: Timestamp | None = None


class ContainerState(Model):
    """A container's state, of which only `running` matters here."""

    running: Running | None = None


class ContainerStatus(Model):
    """What the kubelet last reported of a container."""

    ready: bool = True
    state: ContainerState = ContainerState()


class NodePodStatus(Model):
    """A Pod's phase and its containers' statuses."""

    phase: str = ""
    container_statuses: tuple[ContainerStatus, ...] = ()

    @property
    def unready(self) -> bool:
        """By the kubelet's last report. The Ready condition will not do: Kubernetes clears it on a NotReady node."""
        return not all(container.ready for container in self.container_statuses)


class EnvValue(Model):
    """An environment variable with a literal value."""

    name: str
    value: str = ""


class ContainerSpec(Model):
    """What a container was started with, which tells an agent's version and settings."""

    args: tuple[str, ...] = ()
    env: tuple[EnvValue, ...] = ()


class NodePodSpec(PodPlacement):
    """A Pod's node, tolerations and containers."""

    tolerations: tuple[Toleration, ...] = ()
    containers: tuple[ContainerSpec, ...] = ()


class NodePod(Pod):
    """A Pod on a node. The agents' Pods are cached, and the others are read live when a release needs them."""

    spec: NodePodSpec = NodePodSpec()
    status: NodePodStatus = NodePodStatus()

    @property
    def is_working(self) -> bool:
        """Whether the Pod is running, passes its readiness probe, and is not being deleted."""
        return self.status.phase == "Running" and not self.status.unready and not self.deleting

    @property
    def variables(self) -> dict[str, str]:
        return {each.name: each.value for container in self.spec.containers for each in container.env}


class AttachmentSpec(Model):
    """The node that a volume is attached to."""

    node_name: str = ""


class VolumeAttachment(Resource, api_version="storage.k8s.io/v1", plural="volumeattachments", namespaced=False):
    """A volume that is attached to a node. A release by taint waits until the node has none."""

    spec: AttachmentSpec = AttachmentSpec()


def is_agent(pod: Pod, namespace: str) -> bool:
    """The namespace is checked because anyone can put the agents' labels on a Pod elsewhere."""
    return pod.metadata.namespace == namespace and AGENT_LABELS.items() <= pod.metadata.labels.items()


def why_it_cannot_reboot(node: Resource, agents: Collection[NodePod]) -> str:
    """Why the node cannot reboot itself, or "" if it can."""
    if node.metadata.annotations.get(REBOOT_CAPABLE_ANNOTATION) != "true":
        return f'its annotation {REBOOT_CAPABLE_ANNOTATION} is not "true"'
    if not any(agent.status.phase == "Running" for agent in agents):
        return "no agent Pod is running on it"
    return "" if any(agent.is_working for agent in agents) else "its agent is not ready, or has been told to stop"


def awaits_eviction(pod: NodePod, taint: Taint, namespace: str) -> bool:
    """Whether the Pod has yet to leave. It need not be terminating yet, since a new taint takes a moment to act."""
    if pod.deleting:
        return True
    if is_agent(pod, namespace) or _MIRROR_ANNOTATION in pod.metadata.annotations:
        return False
    finished = pod.status.phase in ("Succeeded", "Failed")
    return not finished and not any(toleration.tolerates(taint) for toleration in pod.spec.tolerations)
