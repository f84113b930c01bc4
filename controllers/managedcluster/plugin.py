"""The declaration of the `managedcluster` controller."""

from api.cluster import ManagedCluster, ManagedClusterSet, ManagedClusterSetBinding
from controllers.managedcluster.taints import TaintReconciler
from controllers.managedcluster.tour import failover
from manager import Controller, Plugin

plugin = Plugin(
    controllers=[Controller("managedcluster", TaintReconciler, workers=16)],
    crds=[ManagedCluster, ManagedClusterSet, ManagedClusterSetBinding],
    tours=[failover],
)
