"""Keeps what the config calls for: the agents' certificates and their DaemonSet."""

from __future__ import annotations

from contextlib import suppress
from datetime import date, timedelta

from anyio import to_thread

from api import Key, ObjectMeta, Resource
from api.core import Secret
from api.remediation import CONFIG_NAME, ConfigSpec, SelfNodeRemediationConfig
from api.workloads import DaemonSet
from controllers.remediation.config.certificates import certificate_problem, new_certificates
from controllers.remediation.config.decide import agent_daemonset, is_outdated
from controllers.remediation.names import DAEMONSET_NAME, SECRET_NAME
from controllers.remediation.settings import RemediationSettings, agent_namespace
from informers import AlreadyExists
from manager import Requeue, Setup, TerminalError, left_by, overwrite, own_image


class ConfigReconciler:
    def __init__(self, setup: Setup) -> None:
        self._client, self._clock, self._events = setup.client, setup.clock, setup.events
        self._image = setup.settings(RemediationSettings).agent_image or own_image(setup.environ)
        namespace = agent_namespace(setup)
        key = Key(namespace, CONFIG_NAME)
        self._configs = setup.reconciles(
            SelfNodeRemediationConfig,
            namespace=namespace,
            fields={"metadata.name": CONFIG_NAME},
            writes="create finalizers:update",
        )
        self._secrets = setup.watches(
            Secret, lambda _: [key], namespace=namespace, fields={"metadata.name": SECRET_NAME}, writes="create"
        )
        self._daemonsets = setup.owns(
            DaemonSet,
            lambda _: [key],
            namespace=namespace,
            fields={"metadata.name": DAEMONSET_NAME},
            adopt_if=left_by(SelfNodeRemediationConfig),
        )
        setup.always(key)
        self._first_run = True
        self._inspected: tuple[str, date] | None = None

    async def reconcile(self, key: Key) -> Requeue | None:
        config = self._configs.get(key)
        if config is None and self._first_run:  # Later it stays deleted, or nobody could uninstall the agents.
            with suppress(AlreadyExists):
                metadata = ObjectMeta(name=key.name, namespace=key.namespace)
                # The original's CRD fills in the defaults only if a spec is sent.
                config = await self._client.create(SelfNodeRemediationConfig(metadata=metadata, spec=ConfigSpec()))
        self._first_run = False
        if config is None or config.deleting:
            return None  # The garbage collector removes the DaemonSet.
        secret = await self._certificates(key.namespace)
        await self._inspect(secret, config)
        try:
            wanted = agent_daemonset(config, image=self._image, certificates_uid=secret.metadata.uid)
        except ValueError as error:
            self._events.warning(config, "InvalidConfiguration", f"The agents cannot be given this config: {error}")
            raise TerminalError(str(error)) from error
        await self._daemonsets.ensure(wanted, update=overwrite, replace_if=is_outdated)
        return Requeue(after=timedelta(hours=1))

    async def _certificates(self, namespace: str) -> Secret:
        """One that exists is never changed, whatever it holds: running agents trust it."""
        key = Key(namespace, SECRET_NAME)
        if secret := self._secrets.get(key) or await self._client.get(Secret, key):
            return secret
        data = await to_thread.run_sync(new_certificates, self._clock.now())
        metadata = ObjectMeta(name=SECRET_NAME, namespace=namespace)
        return await self._client.create(Secret(metadata=metadata, immutable=True, data=data))

    async def _inspect(self, secret: Secret, config: Resource) -> None:
        """Warns once a day, since Events do not last."""
        now = self._clock.now()
        if self._inspected != (occasion := (secret.metadata.resource_version, now.date())):
            if problem := await to_thread.run_sync(certificate_problem, secret.data, now):
                reason, message = problem
                self._events.warning(config, reason, f"Secret {SECRET_NAME} {message}. Delete it to get a new one")
            self._inspected = occasion
