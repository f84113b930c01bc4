"""The reconciler of every kind of device plugin: resolve the images, keep one DaemonSet, report its state."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from datetime import timedelta
from functools import partial
from typing import Any, Generic

from api import Key, LabelSelector, Requirement, replace, with_metadata
from api.deviceplugin import DevicePlugin
from api.pods import Pod
from api.workloads import DaemonSet
from controllers.deviceplugin.accounts import Accounts
from controllers.deviceplugin.adapter import Adapter, P
from controllers.deviceplugin.census import Census
from controllers.deviceplugin.images import Images, replacements
from controllers.deviceplugin.overlap import Overlaps
from controllers.deviceplugin.ownership import is_matching_orphan, preferred
from controllers.deviceplugin.pruning import ConditionSupport
from controllers.deviceplugin.render import daemon_set_for
from controllers.deviceplugin.settings import PluginSettings
from controllers.deviceplugin.status import (
    IMAGE_UPGRADED,
    Readiness,
    describe,
    readiness_of,
    status_for,
    with_conditions,
)
from controllers.deviceplugin.update import updated
from informers import Conflict, Forbidden, Invalid, NotFound
from manager import Cache, Controller, NotOurs, Setup, only_status_changed

_LEAST_DELAY, _DELAY_PER_POD = timedelta(milliseconds=250), timedelta(milliseconds=0.5)


def controllers_for(*adapters: Adapter[Any], optional: bool = False) -> list[Controller]:
    """One controller for each kind, so that a missing CRD holds up no other. They share one watch of their Pods.

    The plug-in's settings must be `PluginSettings`. The manager is ready without the CRDs of `optional` kinds.
    """
    apps = [adapter.app for adapter in adapters]
    return [
        Controller(
            f"deviceplugin-{adapter.device}",
            partial(Reconciler, adapter=adapter, apps=apps, optional=optional),
        )
        for adapter in adapters
    ]


class Reconciler(Generic[P]):
    def __init__(self, setup: Setup, *, adapter: Adapter[P], apps: Sequence[str], optional: bool) -> None:
        kind, settings = adapter.kind, setup.settings(PluginSettings)
        self._adapter, self._client, self._clock, self._events = adapter, setup.client, setup.clock, setup.events
        self._namespace, self._pull_secret = settings.namespace or setup.namespace, settings.pull_secret
        self._images = Images(type(kind().spec), setup.environ)

        # Some clusters demand `finalizers:update` for an owner reference with `blockOwnerDeletion`.
        writes = "patch status:patch finalizers:update"
        self._resources = setup.reconciles(kind, optional=optional, writes=writes, delay=self._delay, can_wait=_is_echo)
        # All of them: ours may have any name, namespace and labels, and so may one that holds a name we need.
        self._daemon_sets = setup.owns(DaemonSet, self._concerned_by_daemon_set)
        self._by_uid = self._daemon_sets.index("uid", lambda each: (each.metadata.uid,))
        ours = LabelSelector(match_expressions=(Requirement(key="app", operator="In", values=tuple(apps)),))
        self._pods: Cache[Pod] = setup.watches(Pod, self._concerned_by_pod, labels=ours, when=_moved, delay=self._delay)

        self._conditions = ConditionSupport(setup, kind, self._resources)
        self._overlaps = Overlaps(setup, self._resources)
        self._accounts = adapter.account and Accounts(setup, adapter.account, self._resources, self._namespace)
        setup.once(Census).include(kind.api.kind, self._resources)

    async def reconcile(self, key: Key) -> None:
        resource = self._resources.get(key)
        if self._accounts:
            await self._accounts.provide_if_needed(resource)
        if resource and not resource.deleting:  # Otherwise the garbage collector removes the DaemonSet.
            await self._serve(resource)
        if self._accounts:
            await self._accounts.remove_if_unneeded()

    async def _serve(self, resource: P) -> None:
        images = self._images.resolve(resource.spec)
        resolved = replace(resource, spec=replace(resource.spec, **images))
        wanted = daemon_set_for(self._adapter, resolved, namespace=self._namespace, pull_secret=self._pull_secret)
        owned = self._daemon_sets.owned_by(resource)
        own = preferred(owned, wanted.key)
        try:
            kept = await self._ensure(resolved, wanted, own)
        except NotOurs as error:
            return await self._report_obstacle(resource, None, Readiness("DaemonSetConflict", str(error)))
        except (Invalid, Forbidden, NotFound) as error:
            if not isinstance(error, Conflict):
                await self._report_obstacle(resource, own, Readiness("DaemonSetRefused", str(error)))
            raise
        self._events.forget(resource.key, "DaemonSetConflict", "DaemonSetRefused")
        replaced = replacements(resource.spec, images)
        if set(replaced.values()) & (_images_of(kept) - _images_of(own)):
            self._events.normal(resource, IMAGE_UPGRADED, describe(replaced))
        for each in owned:
            if each is not own and not each.deleting:
                await self._client.delete(each)
        return await self._report(resource, kept, readiness_of(kept))

    async def _ensure(self, resource: P, wanted: DaemonSet, own: DaemonSet | None) -> DaemonSet:
        if own:
            wanted = with_metadata(wanted, name=own.name, namespace=own.metadata.namespace)
        elif self._daemon_sets.get(wanted.key) is None:
            await self._confirm_alive(resource)
        update, adopt_if = partial(updated, self._adapter, resource), partial(is_matching_orphan, wanted=wanted)
        return (await self._daemon_sets.ensure(wanted, update=update, adopt_if=adopt_if)).object

    async def _confirm_alive(self, resource: P) -> None:
        """The garbage collector's work on a DaemonSet can reach our caches before the deletion that caused it.

        Creating it again would start Pods for a resource that is gone.
        """
        live = await self._client.get(type(resource), resource.key)
        if live is None or live.deleting or live.metadata.uid != resource.metadata.uid:
            raise Conflict(f"{resource.api.kind} {resource.name} has been deleted since it was read")

    async def _report_obstacle(self, resource: P, daemon_set: DaemonSet | None, obstacle: Readiness) -> None:
        self._events.warn_once(resource, obstacle.reason, obstacle.message)
        await self._report(resource, daemon_set, obstacle)

    async def _report(self, resource: P, daemon_set: DaemonSet | None, readiness: Readiness) -> None:
        status = status_for(resource, daemon_set, self._pods.owned_by(daemon_set) if daemon_set else ())
        if await self._conditions.kept():
            replaced = replacements(resource.spec, self._images.resolve(resource.spec))
            generation = resource.metadata.generation
            status = with_conditions(status, readiness, replaced, generation=generation, now=self._clock.now())
        stored = await self._client.patch_status(resource, status)
        self._overlaps.report(stored)
        if status.conditions and not (stored.status and stored.status.conditions):
            raise Conflict("the API server has yet to take up the CRD that keeps conditions")

    def _delay(self) -> timedelta:
        """Each change to `nodeNames` writes the whole list, so the longer it is, the more Pods go in one batch."""
        return max(_LEAST_DELAY, _DELAY_PER_POD * len(self._pods))

    def _concerned_by_daemon_set(self, daemon_set: DaemonSet) -> Iterator[Key]:
        """Its controller, and the resource that wants its name."""
        if (owner := daemon_set.metadata.controller) and owner.is_a(self._adapter.kind.api):
            yield Key("", owner.name)
        prefix = f"{self._adapter.app}-"
        if daemon_set.metadata.namespace == self._namespace and daemon_set.name.startswith(prefix):
            yield Key("", daemon_set.name.removeprefix(prefix))

    def _concerned_by_pod(self, pod: Pod) -> Iterator[Key]:
        if owner := pod.metadata.controller:
            for daemon_set in self._by_uid.get(owner.uid):
                yield from self._concerned_by_daemon_set(daemon_set)


def _images_of(daemon_set: DaemonSet | None) -> set[str]:
    if daemon_set is None:
        return set()
    pod = daemon_set.spec.template.spec
    return {container.image for container in (*pod.init_containers, *pod.containers)}


def _is_echo(old: DevicePlugin, new: DevicePlugin) -> bool:
    """A status with other `nodeNames`. Unless it waits too, each write starts the next and defeats the delay."""
    if not (old.status and new.status):
        return False
    return old.status.node_names != new.status.node_names and only_status_changed(old, new)


def _moved(old: Pod, new: Pod) -> bool:
    return (old.spec.node_name, old.metadata.controller) != (new.spec.node_name, new.metadata.controller)
