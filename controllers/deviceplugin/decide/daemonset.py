"""The DaemonSet of a resource: how it is created, which existing one is its own, and what that one should become."""

from __future__ import annotations

from collections.abc import Callable, Collection, Sequence
from functools import partial
from typing import TypeVar

from api import Key, LabelSelector, child_of, replace
from api.pods import Container, EnvVar, LocalReference, PodSpec, PodTemplate, TemplateMeta, Volume, VolumeMount
from api.workloads import DaemonSet, DaemonSetSpec, RollingUpdate, UpdateStrategy, selects_other_pods
from controllers.deviceplugin.adapter import AMD64, Adapter, P, items_for
from manager import adopt

_PULL_POLICY = "IfNotPresent"


def daemon_set_for(adapter: Adapter[P], resource: P, *, namespace: str, pull_secret: str = "") -> DaemonSet:
    """The DaemonSet as it is created. The images of `resource` must be resolved already."""
    labels = {"app": adapter.app}  # A further label or annotation would roll the Pods of an adopted DaemonSet.
    return DaemonSet(
        metadata=child_of(resource, f"{adapter.app}-{resource.name}", namespace=namespace, labels=labels),
        spec=DaemonSetSpec(
            selector=LabelSelector(match_labels=labels),
            template=PodTemplate(metadata=TemplateMeta(labels=labels), spec=_pod(adapter, resource, pull_secret)),
            update_strategy=UpdateStrategy(rolling_update=RollingUpdate(max_unavailable=1, max_surge=0)),
        ),
    )


def _pod(adapter: Adapter[P], resource: P, pull_secret: str) -> PodSpec:
    spec, mounts = resource.spec, items_for(adapter.mounts, resource)
    plugin = Container(
        name=adapter.app,
        image=spec.image,
        image_pull_policy=_PULL_POLICY,
        args=("-v", str(spec.log_level), *items_for(adapter.args, resource)),
        env=items_for(adapter.env, resource),
        resources=adapter.resources,
        volume_mounts=tuple(mount.in_container for mount in mounts),
        security_context=adapter.security,
        termination_message_path=adapter.termination_message_path,
    )
    inits = []
    if (init := adapter.init) and (init_image := getattr(spec, "init_image", "")):
        init_mounts = items_for(init.mounts, resource)
        mounts += init_mounts
        inits.append(
            Container(
                name=init.name,
                image=init_image,
                image_pull_policy=_PULL_POLICY,
                env=items_for(init.env, resource),
                volume_mounts=tuple(mount.in_container for mount in init_mounts),
                security_context=init.security,
            )
        )
    account = adapter.account.name if adapter.account and adapter.account.needed_by(resource) else ""
    return PodSpec(
        containers=(plugin,),
        init_containers=tuple(inits),
        volumes=tuple({mount.volume.name: mount.volume for mount in mounts}.values()),
        service_account_name=account,
        service_account=account,
        automount_service_account_token=adapter.automount_token,
        image_pull_secrets=(LocalReference(name=pull_secret),) if pull_secret else (),
        node_selector={**(spec.node_selector or AMD64), **adapter.forced_selector},
        tolerations=spec.tolerations,
    )


Named = TypeVar("Named", bound=Container | EnvVar | LocalReference | Volume | VolumeMount)


def updated(adapter: Adapter[P], resource: P, live: DaemonSet, desired: DaemonSet) -> DaemonSet:
    """What an existing DaemonSet should become. Fields that are not named here are left to those who edit them.

    A correct DaemonSet is returned unchanged, in whatever order it has its items, so that no Pod restarts for nothing.
    """
    pod = _updated_pod(adapter, resource, live.spec.template.spec, desired.spec.template.spec)
    return replace(adopt(live, desired), spec=replace(live.spec, template=replace(live.spec.template, spec=pod)))


def _updated_pod(adapter: Adapter[P], resource: P, live: PodSpec, desired: PodSpec) -> PodSpec:
    init, container = adapter.init, partial(_container, ours=adapter.occasional)
    containers = _by_name(live.containers, desired.containers, merge=container)
    inits = _by_name(live.init_containers, desired.init_containers, [init.name] if init else [], container)

    volumes = {*adapter.occasional, *(mount.volume.name for mount in items_for(init.mounts if init else (), resource))}
    # The server would refuse to drop a volume that someone else's container has come to use.
    volumes -= {mount.name for each in (*containers, *inits) for mount in each.volume_mounts}

    has_our_account = adapter.account is not None and live.service_account_name == adapter.account.name
    account = desired if desired.service_account_name or has_our_account else live
    token = live if desired.automount_service_account_token is None else desired
    return replace(
        live,
        containers=containers,
        init_containers=inits,
        volumes=_by_name(live.volumes, desired.volumes, volumes),
        service_account_name=account.service_account_name,
        service_account=account.service_account,
        automount_service_account_token=token.automount_service_account_token,
        image_pull_secrets=_by_name(live.image_pull_secrets, desired.image_pull_secrets),
        node_selector=desired.node_selector,
        tolerations=desired.tolerations,
    )


def _container(live: Container, desired: Container, *, ours: Collection[str]) -> Container:
    # A path can have only one mount, so a mount of the same path under another name is removed.
    names = {mount.mount_path: mount.name for mount in desired.volume_mounts}
    mounts = tuple(mount for mount in live.volume_mounts if names.get(mount.mount_path, mount.name) == mount.name)
    return replace(
        live,
        image=desired.image,
        args=desired.args,
        env=_by_name(live.env, desired.env, ours),
        volume_mounts=_by_name(mounts, desired.volume_mounts, ours),
        security_context=desired.security_context,
    )


def _by_name(
    live: tuple[Named, ...],
    desired: tuple[Named, ...],
    ours: Collection[str] = (),
    merge: Callable[[Named, Named], Named] = lambda _, desired: desired,
) -> tuple[Named, ...]:
    """Corrects items in place and appends the missing ones. Drops repeats, and undesired items named in `ours`."""
    missing = {item.name: item for item in desired}
    managed = {*missing, *ours}
    kept = []
    for item in live:
        if item.name in missing:
            kept.append(merge(item, missing.pop(item.name)))
        elif item.name not in managed:
            kept.append(item)
    return (*kept, *missing.values())


def preferred(owned: Sequence[DaemonSet], regular: Key) -> DaemonSet | None:
    """The DaemonSet to keep: the one with the regular name, or else the oldest. One that is terminating comes last."""

    def rank(each: DaemonSet) -> tuple[bool, bool, str, Key]:
        return each.deleting, each.key != regular, each.metadata.creation_timestamp or "", each.key

    return min(owned, key=rank, default=None)


def is_matching_orphan(live: DaemonSet, *, desired: DaemonSet) -> bool:
    """Whether `live` may be adopted: it has no controller, and selects the same Pods."""
    return live.metadata.controller is None and not selects_other_pods(live, desired)
