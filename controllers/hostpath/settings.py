"""The controller's settings. The variables are upstream's, so its Deployment's environment carries over."""

from __future__ import annotations

import re
from typing import Annotated

from api import Model, is_label_value
from api.hostpath import clean_path
from controllers.hostpath.names import KUBELET_ROOT
from manager import Setting, namespace_name

_SIDECARS = "registry.k8s.io/sig-storage"


def _label_value(text: str) -> str:
    if not is_label_value(text):
        raise ValueError(f"{text!r} cannot be the value of a label")
    return text


def _verbosity(text: str) -> int:
    """Reads anything but a number as 0, as upstream does, since another `--v` would restart every driver."""
    return int(text) if re.fullmatch(r"[-+]?[0-9]{1,18}", text) else 0


def _runbook_template(text: str) -> str:
    if text.count("%s") != 1:
        raise ValueError(f"{text!r} must have exactly one %s, for the alert's name")
    return text


def _directory(text: str) -> str:
    if not text.startswith("/"):
        raise ValueError(f"{text!r} is not an absolute path")
    return clean_path(text)


class Settings(Model):
    """The driver's version, namespace and images."""

    version: Annotated[str, Setting(env="HOSTPATH_VERSION", help="The driver's version.")] = "v0.25.2"
    namespace: Annotated[
        str, Setting(env="HOSTPATH_NAMESPACE", parse=namespace_name, help="The driver's, if not the manager's.")
    ] = ""
    legacy_image: Annotated[
        str, Setting(env="PROVISIONER_IMAGE", help="The legacy provisioner, if not KubeVirt's of that version.")
    ] = ""
    driver_image: Annotated[
        str, Setting(env="CSI_PROVISIONER_IMAGE", help="The driver, if not KubeVirt's of that version.")
    ] = ""
    registrar_image: Annotated[str, Setting(env="NODE_DRIVER_REG_IMAGE", help="A sidecar.")] = (
        f"{_SIDECARS}/csi-node-driver-registrar:v2.2.0"
    )
    liveness_image: Annotated[str, Setting(env="LIVENESS_PROBE_IMAGE", help="A sidecar.")] = (
        f"{_SIDECARS}/livenessprobe:v2.3.0"
    )
    provisioner_image: Annotated[str, Setting(env="CSI_SIG_STORAGE_PROVISIONER_IMAGE", help="A sidecar.")] = (
        f"{_SIDECARS}/csi-provisioner:v3.4.1"
    )
    snapshotter_image: Annotated[str, Setting(env="CSI_SNAPSHOT_IMAGE", help="A sidecar.")] = (
        f"{_SIDECARS}/csi-snapshotter:v8.2.0"
    )
    mounter_image: Annotated[str, Setting(env="OPERATOR_IMAGE", help="The mounters', if not Watchbill's own.")] = ""
    verbosity: Annotated[int, Setting(env="VERBOSITY", parse=_verbosity, help="The driver's log level.")] = 3
    part_of_label: Annotated[
        str, Setting(env="INSTALLER_PART_OF_LABEL", parse=_label_value, help="For app.kubernetes.io/part-of.")
    ] = ""
    version_label: Annotated[
        str, Setting(env="INSTALLER_VERSION_LABEL", parse=_label_value, help="For app.kubernetes.io/version.")
    ] = ""
    monitoring_namespace: Annotated[
        str, Setting(env="MONITORING_NAMESPACE", parse=namespace_name, help="Where Prometheus's account is.")
    ] = "monitoring"
    runbook_template: Annotated[
        str, Setting(env="RUNBOOK_URL_TEMPLATE", parse=_runbook_template, help="The address of an alert's runbook.")
    ] = "https://kubevirt.io/monitoring/runbooks/%s"
    tls_override: Annotated[
        str, Setting(env="TLS_MIN_VERSION_OVERRIDE", help="The lowest TLS version for the driver's metrics.")
    ] = ""
    kubelet_root: Annotated[
        str, Setting(env="KUBELET_ROOT_DIR", parse=_directory, help="The kubelet's --root-dir.")
    ] = KUBELET_ROOT
