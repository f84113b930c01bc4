"""The declaration of the `managedcluster` controller.

Each part has a queue of its own, so that a fleet that joins delays no heartbeat, and a fault in a foreign kind
pauses only the parts that read it.
"""

from datetime import timedelta

from api import workpolicies
from api.cluster import ManagedCluster, ManagedClusterSet, ManagedClusterSetBinding
from api.work import ManifestWork
from controllers.managedcluster.access import SharedRoles
from controllers.managedcluster.addons import AddOns
from controllers.managedcluster.approval.reconciler import Approval
from controllers.managedcluster.cleanup.reconciler import Cleanup
from controllers.managedcluster.cli import ORIGINAL, cluster_health, disruptions, set_health
from controllers.managedcluster.contents import Watches
from controllers.managedcluster.demo.failover import failover
from controllers.managedcluster.demo.outage import outage
from controllers.managedcluster.demo.preview import preview
from controllers.managedcluster.heartbeat.reconciler import Heartbeat
from controllers.managedcluster.policies import POLICIES
from controllers.managedcluster.registration.reconciler import Registration
from controllers.managedcluster.sets import SetBindings, Sets
from controllers.managedcluster.settings import Settings
from manager import Controller, Plugin, Report

_SOON = timedelta(seconds=30)

plugin = Plugin(
    controllers=[
        Controller("managedcluster-contents", Watches.shared),  # Before the controllers that use these watches.
        Controller("managedcluster", Registration, workers=16, max_backoff=_SOON),
        Controller("managedcluster-heartbeat", Heartbeat, workers=8, max_backoff=_SOON),
        Controller("managedcluster-csr", Approval, workers=4, max_backoff=_SOON),
        Controller("managedcluster-cleanup", Cleanup, workers=8, max_backoff=timedelta(seconds=5)),
        Controller("managedcluster-addons", AddOns, workers=4, max_backoff=_SOON),
        Controller("managedcluster-roles", SharedRoles, max_backoff=_SOON),
        Controller("managedclusterset", Sets, workers=2, max_backoff=_SOON),
        Controller("managedclustersetbinding", SetBindings, workers=2, max_backoff=_SOON),
    ],
    settings=Settings,
    crds=[ManagedCluster, ManagedClusterSet, ManagedClusterSetBinding, ManifestWork],
    policies=[*POLICIES, *(policy for policy in workpolicies.POLICIES if ManifestWork in policy.kinds)],
    tours=[failover, preview, outage],
    reports=[Report(ManagedCluster, cluster_health), Report(ManagedClusterSet, set_health)],
    original=ORIGINAL,
    disruptions=disruptions,
)
