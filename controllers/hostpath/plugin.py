"""The declaration of the `hostpath` controller."""

from datetime import timedelta

from api.hostpath import HostPathProvisioner
from controllers.hostpath.cli import ORIGINAL, disruptions, health
from controllers.hostpath.reconciler import HostPathReconciler
from controllers.hostpath.settings import Settings
from manager import Controller, Plugin, Report

plugin = Plugin(
    controllers=[Controller("hostpath", HostPathReconciler, max_backoff=timedelta(minutes=1))],
    settings=Settings,
    crds=[HostPathProvisioner],
    tours="controllers.hostpath.demo:TOURS",
    reports=[Report(HostPathProvisioner, health)],
    original=ORIGINAL,
    disruptions=disruptions,
)
