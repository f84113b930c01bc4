"""The declaration of the `workreplicaset` controller."""

from datetime import timedelta

from api.work import ManifestWork
from api.workpolicies import POLICIES
from api.workreplicaset import ManifestWorkReplicaSet
from controllers.workreplicaset.objects import WorkSet
from controllers.workreplicaset.reconciler import WorkSetReconciler
from controllers.workreplicaset.reports import disruptions, health
from controllers.workreplicaset.tour import canary
from manager import Controller, Original, Plugin, Report

plugin = Plugin(
    controllers=[Controller("workreplicaset", WorkSetReconciler, workers=5, max_backoff=timedelta(minutes=1))],
    crds=[ManifestWork, ManifestWorkReplicaSet],
    policies=POLICIES,
    tours=[canary],
    reports=[Report(WorkSet, health)],
    original=Original(
        name="Open Cluster Management's work controller",
        lease="work-manager-lock",
        stop="kubectl --namespace open-cluster-management scale deployment cluster-manager --replicas=0"
        " && kubectl --namespace {namespace} scale deployment cluster-manager-work-controller --replicas=0",
        webhooks=r"^manifestworkvalidators\.admission\.work\.",
    ),
    disruptions=disruptions,
)
