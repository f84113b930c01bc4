"""Objects as users and agents write them."""

from datetime import UTC, datetime

from api import format_time
from api.cluster import AVAILABLE


def condition(type, status, reason="Reported", **fields):
    now = format_time(datetime.now(UTC))
    return {"type": type, "status": str(status), "reason": reason, "message": "", "lastTransitionTime": now, **fields}


def cluster(name, *, available=None, labels=None, **spec):
    obj = {"kind": "ManagedCluster", "metadata": {"name": name, "labels": labels or {}}, "spec": spec}
    return obj if available is None else obj | {"status": {"conditions": [condition(AVAILABLE, available)]}}


def config_map(name, namespace, *, labels=None, **data):
    metadata = {"name": name, "namespace": namespace, "labels": labels or {}}
    return {"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata, "data": data}


def taint_keys(obj):
    """Without their prefix."""
    return [taint["key"].rpartition("/")[2] for taint in obj.get("spec", {}).get("taints") or ()]
