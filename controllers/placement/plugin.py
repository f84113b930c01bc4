"""The declaration of the `placement` controller."""

from datetime import timedelta

from api.cluster import ManagedCluster, ManagedClusterSet, ManagedClusterSetBinding
from api.placement import AddOnPlacementScore, Placement, PlacementDecision
from controllers.placement.reconciler import PlacementReconciler
from controllers.placement.status import health
from manager import Controller, Plugin, Report

plugin = Plugin(
    # A failing pass sets no timer for its tolerations, so it must come back soon.
    controllers=[Controller("placement", PlacementReconciler, workers=16, max_backoff=timedelta(seconds=30))],
    crds=[
        Placement,
        PlacementDecision,
        AddOnPlacementScore,
        ManagedCluster,
        ManagedClusterSet,
        ManagedClusterSetBinding,
    ],
    tours="controllers.placement.demo:TOURS",
    reports=[Report(Placement, health)],
    original="controllers.placement.cli:UPSTREAM",
    disruptions="controllers.placement.cli:disruptions",
)
