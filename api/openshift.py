"""OpenShift's kinds, with the fields that we use. Other clusters do not serve them."""

from __future__ import annotations

import msgspec

from api.machinery.model import Model, Resource

REQUIRED_SCC = "openshift.io/required-scc"
"""The annotation by which a Pod names the constraints that it must be admitted under."""


class Strategy(Model):
    type: str = ""


class SecurityContextConstraints(
    Resource, api_version="security.openshift.io/v1", plural="securitycontextconstraints", namespaced=False
):
    """The schema requires the booleans, so their default is None and False is written out."""

    allow_privileged_container: bool | None = None
    allow_host_dir_volume_plugin: bool | None = None
    allow_host_ipc: bool | None = msgspec.field(default=None, name="allowHostIPC")
    allow_host_pid: bool | None = msgspec.field(default=None, name="allowHostPID")
    allow_host_network: bool | None = None
    allow_host_ports: bool | None = None
    read_only_root_filesystem: bool | None = None
    required_drop_capabilities: tuple[str, ...] | None = None
    run_as_user: Strategy | None = None
    se_linux_context: Strategy | None = None
    fs_group: Strategy | None = None
    supplemental_groups: Strategy | None = None
    volumes: tuple[str, ...] | None = None
    users: tuple[str, ...] | None = None


class CustomTlsProfile(Model):
    min_tls_version: str = msgspec.field(default="", name="minTLSVersion")


class TlsProfile(Model):
    type: str = ""
    custom: CustomTlsProfile | None = None


class APIServerSpec(Model):
    tls_security_profile: TlsProfile | None = None


class APIServer(Resource, api_version="config.openshift.io/v1", plural="apiservers", namespaced=False):
    """The one named `cluster` holds the TLS profile that everything in the cluster should follow."""

    spec: APIServerSpec = APIServerSpec()
