"""The names that agents, add-ons and upstream's hub agree on."""

from api.cluster import GROUP

NAME_LABEL = "open-cluster-management.io/cluster-name"
REGISTER_GROUP = "register.open-cluster-management.io"
LEASE = "managed-cluster-lease"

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
"""The annotation that records in which namespace the hub made a work binding. A restored namespace has another uid."""

DEFAULT_SET = "default"

SHARED_ROLES = ("registration", "work")
RESERVED_NAMES = ("managed-clusters", *SHARED_ROLES)
"""A cluster of such a name would have every agent in its group, or its role would have the name of a shared role."""
