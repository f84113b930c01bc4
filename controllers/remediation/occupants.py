"""What is on a node: its agent, its workloads and their volumes."""

from __future__ import annotations

from collections.abc import Iterable

from api.model import Model, Resource
from api.pods import EnvVar, Pod, PodPlacement
from api.scheduling import Taint, Toleration
from controllers.remediation.names import AGENT_LABELS, REBOOT_CAPABLE_ANNOTATION

_MIRROR_ANNOTATION = "kubernetes.io/config.mirror"


class PodPhase(Model):
    phase: str = ""


class PhasedPod(Pod):
    status: PodPhase = PodPhase()


class ContainerEnv(Model):
    env: tuple[EnvVar, ...] = ()


class OccupantSpec(PodPlacement):
    tolerations: tuple[Toleration, ...] = ()
    containers: tuple[ContainerEnv, ...] = ()


class Occupant(PhasedPod):
    """A Pod of a node under remediation. These are read live, and never cached."""

    spec: OccupantSpec = OccupantSpec()


class AttachmentSpec(Model):
    node_name: str = ""


class VolumeAttachment(Resource, api_version="storage.k8s.io/v1", plural="volumeattachments", namespaced=False):
    spec: AttachmentSpec = AttachmentSpec()


def is_agent(pod: Pod, namespace: str) -> bool:
    """Anyone can put the labels on a Pod, but not in the agents' namespace."""
    return pod.metadata.namespace == namespace and AGENT_LABELS.items() <= pod.metadata.labels.items()


def why_it_cannot_reboot(node: Resource, agents: Iterable[PhasedPod]) -> str:
    """Empty if the node can. Readiness does not count: the Pods of a sick node are not ready."""
    if node.metadata.annotations.get(REBOOT_CAPABLE_ANNOTATION) != "true":
        return f'its annotation {REBOOT_CAPABLE_ANNOTATION} is not "true"'
    if not any(agent.status.phase == "Running" for agent in agents):
        return "no agent Pod is running on it"
    return ""


def awaits_eviction(pod: Occupant, taint: Taint, namespace: str) -> bool:
    """Kubernetes takes a moment to act on a new taint, so a Pod that is not terminating yet may count too."""
    if pod.deleting:
        return True
    if is_agent(pod, namespace) or _MIRROR_ANNOTATION in pod.metadata.annotations:
        return False
    finished = pod.status.phase in ("Succeeded", "Failed")
    return not finished and not any(toleration.tolerates(taint) for toleration in pod.spec.tolerations)
