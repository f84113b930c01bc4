"""Stand-ins for the clusters' registration agents, for the demo and tests."""

from __future__ import annotations

from contextlib import suppress
from datetime import UTC, datetime

from api import Json, format_micro_time, format_time
from api.cluster import AVAILABLE
from controllers.managedcluster.names import LEASE
from manager.sandbox import Kube, Refused, wait_for


def renew_lease(kube: Kube, name: str) -> None:
    """Renews the cluster's Lease. Raises LookupError until the hub has made the Lease."""
    lease = {"kind": "Lease", "metadata": {"namespace": name, "name": LEASE}}
    kube.patch(lease, {"spec": {"renewTime": format_micro_time(datetime.now(UTC))}})


def report_health(kube: Kube, name: str, *, available: bool) -> Json:
    """Sets the cluster's Available condition, and keeps the hub's own conditions."""
    condition = {
        "type": AVAILABLE,
        "status": str(available),
        "reason": "ManagedClusterAvailable" if available else "ManagedClusterKubeAPIServerUnavailable",
        "message": "Reported by a simulated agent.",
        "lastTransitionTime": format_time(datetime.now(UTC)),
    }

    def written() -> Json:
        cluster = kube.get("ManagedCluster", name)
        others = [each for each in cluster.get("status", {}).get("conditions", ()) if each["type"] != AVAILABLE]
        guard = {"resourceVersion": cluster["metadata"]["resourceVersion"]}
        with suppress(Refused):
            return kube.patch(cluster, {"metadata": guard, "status": {"conditions": [*others, condition]}}, "status")
        return {}

    return wait_for(written, f"the report of {name}", interval=0)
