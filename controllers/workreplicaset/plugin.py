"""The declaration of the `workreplicaset` controller."""

from api.work import ManifestWork
from api.workpolicies import POLICIES
from api.workreplicaset import ManifestWorkReplicaSet
from controllers.workreplicaset.objects import WorkSet
from controllers.workreplicaset.reconciler import WorkSetReconciler
from controllers.workreplicaset.settings import Settings
from controllers.workreplicaset.status import health
from manager import Controller, Plugin, Report

plugin = Plugin(
    controllers=[Controller("workreplicaset", WorkSetReconciler, workers=5)],
    settings=Settings,
    crds=[ManifestWork, ManifestWorkReplicaSet],
    policies=POLICIES,
    tours="controllers.workreplicaset.demo:TOURS",
    reports=[Report(WorkSet, health)],
    original="controllers.workreplicaset.cli:UPSTREAM",
    disruptions="controllers.workreplicaset.cli:disruptions",
)
