"""Approves agents' certificate requests. One that fails a check is left pending, for a person to judge."""

from __future__ import annotations

import structlog
from prometheus_client import Counter

from api import Key, LabelSelector, Requirement, condition_status, format_time, replace
from api.certificates import CLIENT_SIGNER, GROUP, CertificateSigningRequest, SigningCondition
from api.cluster import HUB_ACCEPTED, ManagedCluster
from api.rbac import ResourceAttributes, SubjectAccessReview, SubjectAccessReviewSpec, allow
from controllers.managedcluster.approval.decide import ADD_ON_LABEL, Verdict, judge
from controllers.managedcluster.names import AGENT_PREFIX, NAME_LABEL, REGISTER_GROUP
from controllers.managedcluster.settings import Settings
from informers import ApiError
from manager import Setup

log = structlog.get_logger()

_OF_AGENTS = LabelSelector(
    match_expressions=(
        Requirement(key=NAME_LABEL, operator="Exists"),
        Requirement(key=ADD_ON_LABEL, operator="DoesNotExist"),
    )
)
_RENEW = ResourceAttributes(
    verb="renew", group=REGISTER_GROUP, resource="managedclusters", subresource="clientcertificates"
)


def _acceptance(cluster: ManagedCluster) -> object:
    """The condition follows the agent's rights, so its turning True is when a review can succeed."""
    return cluster.spec.hub_accepts_client, condition_status(cluster.status.conditions, HUB_ACCEPTED)


class Approval:
    def __init__(self, setup: Setup) -> None:
        self._client, self._clock, self._events = setup.client, setup.clock, setup.events
        settings = setup.settings(Settings)
        self._bootstrap_users = settings.bootstrap_users if settings.gates.auto_approval else ()
        self._requests = setup.reconciles(CertificateSigningRequest, labels=_OF_AGENTS, writes="approval:patch")
        pending = self._requests.index("pending", lambda csr: [] if csr.decided else [csr.metadata.labels[NAME_LABEL]])
        self._clusters = setup.watches(
            ManagedCluster,
            lambda cluster: pending.keys(cluster.name),
            when=lambda old, new: _acceptance(old) != _acceptance(new),
        )
        setup.uses(SubjectAccessReview, "create")
        setup.needs(allow("approve", GROUP, "signers", CLIENT_SIGNER))
        decisions = Counter(
            "watchbill_csr_decisions", "Certificate requests by result.", ("result",), registry=setup.registry
        )
        self._decisions = {result: decisions.labels(result) for result in ("approved", "malformed", "unauthorized")}
        self._left_pending: dict[Key, str] = {}
        """The uid of each request that has been counted and explained."""

    async def reconcile(self, key: Key) -> None:
        csr = self._requests.get(key)
        if csr is None or csr.decided or csr.deleting:
            self._left_pending.pop(key, None)
            return
        verdict = self._judge(csr)
        if verdict.result == "review":
            verdict = self._judge(csr, await self._may_renew(csr))
        if verdict.result == "approved":
            await self._approve(csr, verdict)
        elif self._left_pending.get(key) != csr.metadata.uid:
            self._left_pending[key] = csr.metadata.uid
            self._explain(csr, verdict)

    def _judge(self, csr: CertificateSigningRequest, may_renew: bool | None = None) -> Verdict:
        cluster = self._clusters.get(Key("", csr.metadata.labels[NAME_LABEL]))
        return judge(csr, cluster, self._bootstrap_users, may_renew=may_renew)

    async def _may_renew(self, csr: CertificateSigningRequest) -> bool:
        who = csr.spec
        question = SubjectAccessReviewSpec(
            user=who.username, uid=who.uid, groups=who.groups, extra=who.extra, resource_attributes=_RENEW
        )
        answer = (await self._client.create(SubjectAccessReview(spec=question))).status
        if answer.evaluation_error:
            raise ApiError(f"the requester's rights could not be reviewed: {answer.evaluation_error}")
        return answer.allowed

    async def _approve(self, csr: CertificateSigningRequest, verdict: Verdict) -> None:
        approved = SigningCondition(
            type="Approved",
            status="True",
            reason="AutoApprovedByHubCSRApprovingController",
            message=f"Approved as {verdict.why}.",
            last_update_time=format_time(self._clock.now()),
        )
        status = replace(csr.status, conditions=(*csr.status.conditions, approved))
        await self._client.patch(csr, replace(csr, status=status), subresource="approval")
        self._decisions["approved"].inc()
        log.info("approved a certificate request", requester=csr.spec.username, why=verdict.why)

    def _explain(self, csr: CertificateSigningRequest, verdict: Verdict) -> None:
        self._decisions[verdict.result].inc()
        log.info("left a certificate request pending", requester=csr.spec.username, why=verdict.why)
        if csr.spec.username.startswith(AGENT_PREFIX):  # A first join that waits for an administrator is normal.
            self._events.warning(csr, "RenewalNotApproved", f"This request is left pending: {verdict.why}.")
