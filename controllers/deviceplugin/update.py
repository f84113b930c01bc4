"""What an existing DaemonSet should become. Whatever is not named here is left to those who edit it."""

from __future__ import annotations

from collections.abc import Callable, Collection
from functools import partial
from typing import TypeVar

from api import replace
from api.pods import Container, EnvVar, LocalReference, PodSpec, Volume, VolumeMount
from api.workloads import DaemonSet
from controllers.deviceplugin.adapter import Adapter, P, items_for
from manager import adopt

Named = TypeVar("Named", bound=Container | EnvVar | LocalReference | Volume | VolumeMount)


def updated(adapter: Adapter[P], resource: P, live: DaemonSet, wanted: DaemonSet) -> DaemonSet:
    """Equal to `live` if that is correct, in whatever order it has its items, so that no Pod is rolled for nothing."""
    pod = _pod(adapter, resource, live.spec.template.spec, wanted.spec.template.spec)
    return replace(adopt(live, wanted), spec=replace(live.spec, template=replace(live.spec.template, spec=pod)))


def _pod(adapter: Adapter[P], resource: P, live: PodSpec, wanted: PodSpec) -> PodSpec:
    init, container = adapter.init, partial(_container, ours=adapter.occasional)
    containers = _by_name(live.containers, wanted.containers, merge=container)
    inits = _by_name(live.init_containers, wanted.init_containers, [init.name] if init else [], container)

    volumes = {*adapter.occasional, *(mount.volume.name for mount in items_for(init.mounts if init else (), resource))}
    # The server would refuse to drop a volume that someone else's container has come to use.
    volumes -= {mount.name for each in (*containers, *inits) for mount in each.volume_mounts}

    has_our_account = adapter.account is not None and live.service_account_name == adapter.account.name
    account = wanted if wanted.service_account_name or has_our_account else live
    token = live if wanted.automount_service_account_token is None else wanted
    return replace(
        live,
        containers=containers,
        init_containers=inits,
        volumes=_by_name(live.volumes, wanted.volumes, volumes),
        service_account_name=account.service_account_name,
        service_account=account.service_account,
        automount_service_account_token=token.automount_service_account_token,
        image_pull_secrets=_by_name(live.image_pull_secrets, wanted.image_pull_secrets),
        node_selector=wanted.node_selector,
        tolerations=wanted.tolerations,
    )


def _container(live: Container, wanted: Container, *, ours: Collection[str]) -> Container:
    # A path takes one mount. So one that has ours under another name, as an older release may have it, gives way.
    names = {mount.mount_path: mount.name for mount in wanted.volume_mounts}
    mounts = tuple(mount for mount in live.volume_mounts if names.get(mount.mount_path, mount.name) == mount.name)
    return replace(
        live,
        image=wanted.image,
        args=wanted.args,
        env=_by_name(live.env, wanted.env, ours),
        volume_mounts=_by_name(mounts, wanted.volume_mounts, ours),
        security_context=wanted.security_context,
    )


def _by_name(
    live: tuple[Named, ...],
    wanted: tuple[Named, ...],
    ours: Collection[str] = (),
    merge: Callable[[Named, Named], Named] = lambda _, wanted: wanted,
) -> tuple[Named, ...]:
    """Corrects items where they stand and appends the missing. Drops repeats, and those of `ours` that are unwanted."""
    missing = {item.name: item for item in wanted}
    managed = {*missing, *ours}
    kept = []
    for item in live:
        if item.name in missing:
            kept.append(merge(item, missing.pop(item.name)))
        elif item.name not in managed:
            kept.append(item)
    return (*kept, *missing.values())
