"""The names that agents, add-ons and the original hub agree on."""

from api.cluster import GROUP

NAME_LABEL = "open-cluster-management.io/cluster-name"
REGISTER_GROUP = "register.open-cluster-management.io"

AGENT_PREFIX = "system:open-cluster-management:"
"""An agent is the user `PREFIX + CLUSTER:AGENT`, in the group `PREFIX + CLUSTER`."""
ALL_AGENTS = f"{AGENT_PREFIX}managed-clusters"

RESOURCE_FINALIZER = f"{GROUP}/resource-cleanup"
ACCESS_FINALIZER = f"{GROUP}/api-resource-cleanup"
WORK_FINALIZER = f"{GROUP}/manifest-work-cleanup"

PRIORITY = "open-cluster-management.io/cleanup-priority"

TAINT_TIMES = "watchbill.io/taints-added"
"""The annotation that records the `timeAdded` which the hub gave to each of a user's taints."""
NAMESPACE_UID = "watchbill.io/namespace-uid"
"""The annotation by which a work binding that the hub made differs from its copy in a restored namespace."""

DEFAULT_SET = "default"

SHARED_ROLES = ("registration", "work")
RESERVED_NAMES = ("managed-clusters", *SHARED_ROLES)
"""A cluster of such a name would have every agent in its group, or a shared role for its own."""
