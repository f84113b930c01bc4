"""A real Kubernetes control plane on loopback, for tests, demos and trying things out."""

from manager.sandbox.kube import Kube, Refused, wait_for
from manager.sandbox.plane import Sandbox
from manager.sandbox.replica import Replica
from manager.sandbox.tour import Stage, Tour

__all__ = ["Kube", "Refused", "Replica", "Sandbox", "Stage", "Tour", "wait_for"]
