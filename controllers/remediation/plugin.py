"""The declaration of the `remediation` controller."""

from datetime import timedelta

from api.remediation import SelfNodeRemediation, SelfNodeRemediationConfig, SelfNodeRemediationTemplate
from controllers.remediation.accounts import accounts
from controllers.remediation.config import ConfigReconciler
from controllers.remediation.operations import ORIGINAL, disruptions, health
from controllers.remediation.reconciler import RemediationReconciler
from controllers.remediation.settings import RemediationSettings
from controllers.remediation.templates import TemplateReconciler
from controllers.remediation.tour import fencing
from manager import Controller, Plugin, Report

plugin = Plugin(
    controllers=[
        # Workloads are down while a remediation waits, so a failed pass is never put off for long.
        Controller("remediation", RemediationReconciler, workers=8, max_backoff=timedelta(seconds=5)),
        Controller("remediation-config", ConfigReconciler, max_backoff=timedelta(minutes=1)),
        Controller("remediation-template", TemplateReconciler, max_backoff=timedelta(minutes=1)),
    ],
    settings=RemediationSettings,
    crds=[SelfNodeRemediation, SelfNodeRemediationConfig, SelfNodeRemediationTemplate],
    accounts=accounts,
    tours=[fencing],
    reports=[Report(SelfNodeRemediation, health)],
    original=ORIGINAL,
    disruptions=disruptions,
)
