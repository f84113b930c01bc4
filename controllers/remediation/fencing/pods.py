"""What is on a node: its agent, its workloads and their volumes."""

from __future__ import annotations

from collections.abc import Collection

from api import Model, Resource, Timestamp
from api.pods import Pod, PodPlacement
from api.scheduling import Taint, Toleration
from controllers.remediation.names import AGENT_LABELS, REBOOT_CAPABLE_ANNOTATION

_MIRROR_ANNOTATION = "kubernetes.io/config.mirror"


class Running(Model):
    started_at: Timestamp | None = None


class ContainerState(Model):
    running: Running | None = None


class ContainerStatus(Model):
    ready: bool = True
    state: ContainerState = ContainerState()


class NodePodStatus(Model):
    phase: str = ""
    container_statuses: tuple[ContainerStatus, ...] = ()

    @property
    def unready(self) -> bool:
        """As the kubelet last said. The Ready condition will not do: Kubernetes clears it on every NotReady node."""
        return not all(container.ready for container in self.container_statuses)


class EnvValue(Model):
    name: str
    value: str = ""


class ContainerSpec(Model):
    args: tuple[str, ...] = ()
    env: tuple[EnvValue, ...] = ()


class NodePodSpec(PodPlacement):
    tolerations: tuple[Toleration, ...] = ()
    containers: tuple[ContainerSpec, ...] = ()


class NodePod(Pod):
    """A Pod of a node. The agents' Pods are cached, and the others are read live when a release needs them."""

    spec: NodePodSpec = NodePodSpec()
    status: NodePodStatus = NodePodStatus()

    @property
    def is_working(self) -> bool:
        """It runs, passes its readiness probe, and has not been told to stop."""
        return self.status.phase == "Running" and not self.status.unready and not self.deleting

    @property
    def variables(self) -> dict[str, str]:
        return {each.name: each.value for container in self.spec.containers for each in container.env}


class AttachmentSpec(Model):
    node_name: str = ""


class VolumeAttachment(Resource, api_version="storage.k8s.io/v1", plural="volumeattachments", namespaced=False):
    spec: AttachmentSpec = AttachmentSpec()


def is_agent(pod: Pod, namespace: str) -> bool:
    """Anyone can put the labels on a Pod, but not in the agents' namespace."""
    return pod.metadata.namespace == namespace and AGENT_LABELS.items() <= pod.metadata.labels.items()


def why_it_cannot_reboot(node: Resource, agents: Collection[NodePod]) -> str:
    """Empty if the node can."""
    if node.metadata.annotations.get(REBOOT_CAPABLE_ANNOTATION) != "true":
        return f'its annotation {REBOOT_CAPABLE_ANNOTATION} is not "true"'
    if not any(agent.status.phase == "Running" for agent in agents):
        return "no agent Pod is running on it"
    return "" if any(agent.is_working for agent in agents) else "its agent is not ready, or has been told to stop"


def awaits_eviction(pod: NodePod, taint: Taint, namespace: str) -> bool:
    """Kubernetes takes a moment to act on a new taint, so a Pod that is not terminating yet may count too."""
    if pod.deleting:
        return True
    if is_agent(pod, namespace) or _MIRROR_ANNOTATION in pod.metadata.annotations:
        return False
    finished = pod.status.phase in ("Succeeded", "Failed")
    return not finished and not any(toleration.tolerates(taint) for toleration in pod.spec.tolerations)
