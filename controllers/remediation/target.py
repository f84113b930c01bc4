"""Which node a remediation is for. Manager and agents must agree, or one node reboots and another is released."""

from __future__ import annotations

from collections.abc import Callable

from api import Key, Resource
from api.machine import Machine
from api.scheduling import Node
from controllers.remediation import names


class NoNodeRef(Exception):
    """The Machine that owns a remediation names no node yet."""


def owning_machine(remediation: Resource) -> Key | None:
    """The key of the Machine that names the node. None if there is none, or if a NodeHealthCheck is an owner too."""
    owners = remediation.metadata.owner_references
    if any(owner.kind == "NodeHealthCheck" for owner in owners):
        return None
    return next((Key(remediation.metadata.namespace, owner.name) for owner in owners if owner.kind == "Machine"), None)


def named_node(remediation: Resource) -> str:
    """The node of a remediation that has no owning Machine."""
    return remediation.metadata.annotations.get(names.NODE_NAME_ANNOTATION) or remediation.name


def boots_to_end(remediation: Resource) -> set[str]:
    """The IDs of the boots that the remediation asks the agent to end. Upstream's manager records none."""
    noted = map(remediation.metadata.annotations.get, (names.BOOT_ID_ANNOTATION, names.LATER_BOOT_ID_ANNOTATION))
    return {boot_id for boot_id in noted if boot_id}


def is_replaced(remediation: Resource, node: Resource) -> bool:
    """Whether another Node has taken the name since the reboot was requested."""
    return remediation.metadata.annotations.get(names.NODE_UID_ANNOTATION, node.metadata.uid) != node.metadata.uid


def has_restarted(remediation: Resource, node: Node) -> bool:
    """Whether the node has booted again since the reboot was requested, or has been replaced."""
    noted, boot_id = remediation.metadata.annotations.get(names.BOOT_ID_ANNOTATION), node.status.node_info.boot_id
    return is_replaced(remediation, node) or bool(noted and boot_id and noted != boot_id)


def target_node(remediation: Resource, find_machine: Callable[[Key], Machine | None]) -> str | None:
    """The node's name, or None if the owning Machine is gone. Raises NoNodeRef."""
    if (key := owning_machine(remediation)) is None:
        return named_node(remediation)
    if (machine := find_machine(key)) is None:
        return None
    if machine.status.node_ref is None or not machine.status.node_ref.name:
        raise NoNodeRef(f"Machine {key} has no status.nodeRef")
    return machine.status.node_ref.name


def holds_finalizer(remediation: Resource) -> bool:
    return names.FINALIZER in remediation.metadata.finalizers


def fenced_node(remediation: Resource) -> str | None:
    """The node that the remediation was started for, whatever it names now. Upstream's manager records none."""
    return remediation.metadata.annotations.get(names.FENCED_NODE_ANNOTATION) if holds_finalizer(remediation) else None
