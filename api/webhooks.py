"""Admission webhook configurations. Watchbill has none, but must find those of an operator that it takes over."""

from __future__ import annotations

from api.machinery.model import Model, Resource

_API_VERSION = "admissionregistration.k8s.io/v1"


class Webhook(Model):
    name: str


class ValidatingWebhookConfiguration(
    Resource, api_version=_API_VERSION, plural="validatingwebhookconfigurations", namespaced=False
):
    webhooks: tuple[Webhook, ...] = ()


class MutatingWebhookConfiguration(
    Resource, api_version=_API_VERSION, plural="mutatingwebhookconfigurations", namespaced=False
):
    webhooks: tuple[Webhook, ...] = ()
