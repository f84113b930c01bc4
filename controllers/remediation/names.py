"""The names that the manager, the agents and the health checkers share. Live clusters hold them: none may change."""

from __future__ import annotations

from enum import StrEnum

FINALIZER = "self-node-remediation.medik8s.io/snr-finalizer"

# Annotations on a remediation.
NODE_NAME_ANNOTATION = "remediation.medik8s.io/node-name"
TIMED_OUT_ANNOTATION = "remediation.medik8s.io/nhc-timed-out"
FENCED_NODE_ANNOTATION = "watchbill.io/fenced-node"
BOOT_ID_ANNOTATION = "watchbill.io/boot-id"
LATER_BOOT_ID_ANNOTATION = "watchbill.io/later-boot-id"
NODE_UID_ANNOTATION = "watchbill.io/node-uid"
WAS_LIVE_ANNOTATION = "watchbill.io/node-was-live"
NODE_IS_OFF_ANNOTATION = "watchbill.io/node-is-off"

# Labels and annotations on a Node.
EXCLUDE_LABEL = "remediation.medik8s.io/exclude-from-remediation"
WORKER_LABEL = "node-role.kubernetes.io/worker"
CONTROL_PLANE_LABELS = ("node-role.kubernetes.io/master", "node-role.kubernetes.io/control-plane")
REBOOT_CAPABLE_ANNOTATION = "is-reboot-capable.self-node-remediation.medik8s.io"
WATCHDOG_TIMEOUT_ANNOTATION = "self-node-remediation.medik8s.io/watchdog-timeout"
PEERS_ANNOTATION = "watchbill.io/peers"
MACHINE_ANNOTATION = "machine.openshift.io/machine"
WAS_CORDONED_ANNOTATION = "watchbill.io/was-cordoned"

# Annotations on the config.
EVICT_EARLY_ANNOTATION = "watchbill.io/evict-early"
TOPOLOGY_LABEL_ANNOTATION = "watchbill.io/topology-label"

DAEMONSET_NAME = "self-node-remediation-ds"
AGENT_ACCOUNT = "self-node-remediation-controller-manager"
AGENT_LABELS = {"app.kubernetes.io/name": "self-node-remediation", "app.kubernetes.io/component": "agent"}
READINESS_PATH = "/readyz"

SECRET_NAME = "self-node-remediation-certificates"
CA_PEM, CERT_PEM, KEY_PEM = "caPem", "certPem", "keyPem"
CERTIFICATE_HOST = "192.0.2.1"
"""The name that every agent's certificate has and every client checks. It is never dialled."""


class Variable(StrEnum):
    """The agent's environment. Durations are whole nanoseconds."""

    NODE_NAME = "MY_NODE_NAME"
    NAMESPACE = "DEPLOYMENT_NAMESPACE"
    WATCHDOG_PATH = "WATCHDOG_PATH"
    API_CHECK_INTERVAL = "API_CHECK_INTERVAL"
    API_SERVER_TIMEOUT = "API_SERVER_TIMEOUT"
    PEER_API_SERVER_TIMEOUT = "PEER_API_SERVER_TIMEOUT"
    PEER_DIAL_TIMEOUT = "PEER_DIAL_TIMEOUT"
    PEER_REQUEST_TIMEOUT = "PEER_REQUEST_TIMEOUT"
    PEER_UPDATE_INTERVAL = "PEER_UPDATE_INTERVAL"
    MAX_API_ERROR_THRESHOLD = "MAX_API_ERROR_THRESHOLD"
    MIN_PEERS = "MIN_PEERS_FOR_REMEDIATION"
    HOST_PORT = "HOST_PORT"
    READINESS_PORT = "READINESS_PORT"
    SOFTWARE_REBOOT = "IS_SOFTWARE_REBOOT_ENABLED"
    ENDPOINT = "END_POINT_HEALTH_CHECK_URL"
    TOPOLOGY_LABEL = "TOPOLOGY_LABEL"
