"""The declaration of the `workreplicaset` controller."""

from datetime import timedelta

from api.work import ManifestWork
from api.workpolicies import POLICIES
from api.workreplicaset import ManifestWorkReplicaSet
from controllers.workreplicaset.objects import WorkSet
from controllers.workreplicaset.operations import ORIGINAL, disruptions, health
from controllers.workreplicaset.reconciler import WorkSetReconciler
from controllers.workreplicaset.settings import Settings
from controllers.workreplicaset.tour import canary
from controllers.workreplicaset.typo_tour import typo
from manager import Controller, Plugin, Report

plugin = Plugin(
    controllers=[Controller("workreplicaset", WorkSetReconciler, workers=5, max_backoff=timedelta(minutes=1))],
    settings=Settings,
    crds=[ManifestWork, ManifestWorkReplicaSet],
    policies=POLICIES,
    tours=[canary, typo],
    reports=[Report(WorkSet, health)],
    original=ORIGINAL,
    disruptions=disruptions,
)
