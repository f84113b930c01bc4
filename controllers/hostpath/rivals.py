"""Finds a running original, or a driver elsewhere. A second driver would take over the sockets, with empty claims."""

from __future__ import annotations

from datetime import timedelta

from api import metadata_only
from api.core import Lease
from api.workloads import DaemonSet
from controllers.hostpath.desired.install import INSTALL, the_install
from controllers.hostpath.names import CSI, OPERATOR_LEASE
from manager import Setup

_RECHECK = timedelta(seconds=5)


def _changed_hands(old: Lease, new: Lease) -> bool:
    return old.spec.holder_identity != new.spec.holder_identity


class Rivals:
    def __init__(self, setup: Setup, namespace: str) -> None:
        self._setup, self._namespace = setup, namespace
        self._drivers = setup.watches(
            metadata_only(DaemonSet),
            the_install,
            fields={"metadata.name": CSI},
            when=lambda old, new: old.deleting != new.deleting,
        )
        self._leases = setup.watches(Lease, the_install, fields={"metadata.name": OPERATOR_LEASE}, when=_changed_hands)

    def problem(self) -> str:
        """Which namespace is in use and what to do about it, or nothing."""
        for driver in self._drivers.all():
            if (namespace := driver.metadata.namespace) != self._namespace:
                return (
                    f"The driver runs in the namespace {namespace}, so none is started in {self._namespace}:"
                    f" set HOSTPATH_NAMESPACE={namespace} to take it over, or delete its DaemonSet {CSI}"
                )
        for lease in self._leases.all():
            here = lease.metadata.namespace == self._namespace
            # A plan has no identity. It shows what happens once the operator here has stopped.
            ours = lease.spec.holder_identity == self._setup.identity or (here and not self._setup.identity)
            if not ours and lease.is_held(self._setup.clock.now()):
                self._setup.enqueue(INSTALL, after=_RECHECK)  # A Lease expires without any event.
                if here:
                    return f"KubeVirt's operator runs in the namespace {self._namespace}, and keeps the driver: stop it"
                return (
                    f"KubeVirt's operator runs in the namespace {lease.metadata.namespace}, so no driver is started in"
                    f" {self._namespace}: stop it, and set HOSTPATH_NAMESPACE={lease.metadata.namespace}"
                )
        return ""
