"""The admission policies for ManifestWorks, and for the template and strategies of ManifestWorkReplicaSets."""

from __future__ import annotations

from api.machinery.crd import Policy
from api.machinery.model import Resource
from api.machinery.schema import Rule
from api.work import GROUP, ManifestWork
from api.workreplicaset import PER_GROUP, PROGRESSIVE, ManifestWorkReplicaSet

_IDENTITY = (
    "m.apiVersion + ' ' + m.kind + ' ' + m.?metadata.?namespace.orValue('') + '/' + m.?metadata.?name.orValue('')"
)

_MANIFEST_RULES = (
    Rule("variables.unchanged || size(variables.manifests) > 0", "workload.manifests must hold at least one manifest"),
    Rule(
        "variables.unchanged || variables.manifests.all(m, m.?metadata.?generateName.orValue('') == '')",
        "a manifest must have metadata.name, and must not have metadata.generateName",
    ),
    Rule(
        "variables.unchanged || variables.manifests.all(m, m.?metadata.?name.orValue('') != '')",
        "a manifest must have metadata.name",
    ),
    # Comparing each pair would exceed CEL's cost limit on a long list. Building a map is linear, but it
    # fails on a repeated key in place of giving false, so short lists get a plainer message first.
    Rule(
        "variables.unchanged || size(variables.identities) > 100 || size(variables.repeated) == 0",
        "duplicate manifests",
        message_expression="'duplicate manifests: ' + variables.repeated[0]",
    ),
    Rule(
        "variables.unchanged || size(variables.identities) <= 100"
        " || size(variables.identities.transformMapEntry(i, id, {'of the duplicate manifest ' + id: i})) > 0",
        "duplicate manifests",
    ),
)


def _manifest_policy(kind: type[Resource], spec: str) -> Policy:
    manifests = f"{spec}.?workload.?manifests.orValue([])"
    variables = {
        "manifests": f"object.{manifests}",
        # Without this exemption, an object that was stored before the policy could never lose its finalizers.
        "unchanged": f"oldObject != null && variables.manifests == oldObject.{manifests}",
        "identities": f"variables.manifests.map(m, {_IDENTITY})",
        "repeated": "variables.identities.filter(id, !variables.identities.exists_one(other, other == id))",
    }
    return Policy(name=f"watchbill-{kind.api.plural}", kinds=[kind], variables=variables, rules=_MANIFEST_RULES)


_EXECUTOR_POLICY = Policy(
    name="watchbill-manifestwork-executors",
    kinds=[ManifestWork],
    variables={
        "changed": "object.?spec.?executor.hasValue()"
        " && (oldObject == null || object.?spec.?executor != oldObject.?spec.?executor)",
        "named": "object.?spec.?executor.?subject.?serviceAccount.hasValue()",
        "account": "object.spec.executor.subject.serviceAccount",
        "user": "'system:serviceaccount:' + variables.account['namespace'] + ':' + variables.account.name",
    },
    rules=(
        Rule("!variables.changed || variables.named", "executor.subject must name a serviceAccount"),
        Rule(
            f"!variables.changed || !variables.named || authorizer.group('{GROUP}').resource('manifestworks')"
            ".namespace(request.namespace).name(variables.user).check('execute-as').allowed()",
            "the writer lacks the verb execute-as for this executor",
            message_expression="request.userInfo.username + ' lacks the verb execute-as on manifestworks named '"
            " + variables.user + ', and so cannot set that executor'",
            reason="Forbidden",
        ),
    ),
)


def _fits_its_type(block: str, type: str) -> Rule:
    return Rule(
        f"variables.changed.all(s, !has(s.{block}) || s.?type.orValue('') == '{type}')",
        f"rolloutStrategy.{block} would be ignored: set rolloutStrategy.type to {type}, or remove the block",
    )


_STRATEGY_POLICY = Policy(
    name="watchbill-rollout-strategies",
    kinds=[ManifestWorkReplicaSet],
    variables={
        "strategies": "object.?spec.?placementRefs.orValue([]).map(r, has(r.rolloutStrategy), r.rolloutStrategy)",
        "stored": "oldObject == null ? []"
        " : oldObject.?spec.?placementRefs.orValue([]).map(r, has(r.rolloutStrategy), r.rolloutStrategy)",
        # A strategy that was stored before the policy must not block writes to its ManifestWorkReplicaSet.
        "changed": "variables.strategies.filter(s, !(s in variables.stored))",
    },
    rules=(_fits_its_type("progressive", PROGRESSIVE), _fits_its_type("progressivePerGroup", PER_GROUP)),
)

POLICIES = (
    _manifest_policy(ManifestWork, "?spec"),
    _manifest_policy(ManifestWorkReplicaSet, "?spec.?manifestWorkTemplate"),
    _EXECUTOR_POLICY,
    _STRATEGY_POLICY,
)
