"""The reconciler of SelfNodeRemediationTemplates."""

from __future__ import annotations

from contextlib import suppress

from api import Key, ObjectMeta, with_metadata
from api.remediation import RemediationBlueprint, RemediationSpec, SelfNodeRemediationTemplate, TemplateSpec
from controllers.remediation.settings import agent_namespace
from informers import AlreadyExists
from manager import Setup

_DEFAULT_NAME = "self-node-remediation-automatic-strategy-template"
_MARK = {"remediation.medik8s.io/multiple-templates-support": "true"}
"""This annotation makes NodeHealthCheck generate the remediations' names, and name the node in an annotation."""


def default_template(key: Key) -> SelfNodeRemediationTemplate:
    labels = {"remediation.medik8s.io/default-template": "true"}
    return SelfNodeRemediationTemplate(
        metadata=ObjectMeta(name=key.name, namespace=key.namespace, labels=labels, annotations=_MARK),
        spec=TemplateSpec(template=RemediationBlueprint(spec=RemediationSpec())),
    )


class TemplateReconciler:
    """Creates the default template, and marks every template as one that several remediations may be made from."""

    def __init__(self, setup: Setup) -> None:
        self._client = setup.client
        self._templates = setup.reconciles(SelfNodeRemediationTemplate, writes="patch")
        default = Key(agent_namespace(setup), _DEFAULT_NAME)
        setup.uses(SelfNodeRemediationTemplate, "create", namespace=default.namespace)
        setup.always(default)
        self._to_create = {default}

    async def reconcile(self, key: Key) -> None:
        if template := self._templates.get(key):
            marked = with_metadata(template, annotations=_MARK | template.metadata.annotations)
            await self._client.patch(template, marked)
        elif key in self._to_create:
            with suppress(AlreadyExists):
                await self._client.create(default_template(key))
        self._to_create.discard(key)  # The default is created once per start, so a user's deletion stands.
