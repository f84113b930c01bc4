"""Names and labels. They are the same as upstream's, because another name would abandon the data in a claim."""

from functools import lru_cache

APP = "hostpath-provisioner"
CSI = "hostpath-provisioner-csi"
DRIVER = "kubevirt.io.hostpath-provisioner"
CSI_ACCOUNT = "hostpath-provisioner-admin-csi"
LEGACY_ACCOUNT = "hostpath-provisioner-admin"
LEGACY_POOL = "legacy"
MONITORING_ROLE = "hostpath-provisioner-monitoring"
METRICS_SERVICE = "hpp-prometheus-metrics"
OPERATOR = "hostpath-provisioner-operator"
OPERATOR_LEASE = f"{OPERATOR}-lock"
FINALIZER = "finalizer.delete.hostpath-provisioner"
KUBELET_ROOT = "/var/lib/kubelet"

APP_LABEL = {"k8s-app": APP}
MANAGED_LABEL = {"app.kubernetes.io/managed-by": OPERATOR}
METRICS_LABEL = {"prometheus.hostpathprovisioner.kubevirt.io": "true"}
PART_OF_LABEL = "app.kubernetes.io/part-of"
VERSION_LABEL = "app.kubernetes.io/version"
POOL_LABEL = f"{DRIVER}/storagePool"
MOUNTER_LABEL = "hpp-pool"
POOL_SUFFIX = "-hpp"
"""The value of either label above is the pool's name with this suffix."""
SITE_LABEL = f"{DRIVER}/mounter"
"""This label tells the Pods of one mounter from those of the same pool on other nodes."""

_LONGEST = 63


def short(base: str, suffix: str) -> str:
    """`base-suffix`, with a hash in place of what does not fit in 63 characters."""
    whole = f"{base}-{suffix}"
    if len(whole) <= _LONGEST:
        return whole
    keep = _LONGEST - len("-01234567-") - len(suffix)
    return f"{base[:keep]}-{_fnv1a(base)}-{suffix}" if keep > 0 else f"{base}-{_fnv1a(whole)}"


@lru_cache(maxsize=1 << 15)  # Every reconcile names every mounter.
def _fnv1a(text: str) -> str:
    value = 0x811C9DC5
    for byte in text.encode():
        value = (value ^ byte) * 0x01000193 & 0xFFFFFFFF
    return f"{value:08x}"
