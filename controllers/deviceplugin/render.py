"""The DaemonSet of a resource, as it is created."""

from __future__ import annotations

from api import LabelSelector, child_of
from api.pods import Container, LocalReference, PodSpec, PodTemplate, TemplateMeta
from api.workloads import DaemonSet, DaemonSetSpec, RollingUpdate, UpdateStrategy
from controllers.deviceplugin.adapter import AMD64, Adapter, P, items_for

_PULL_POLICY = "IfNotPresent"


def daemon_set_for(adapter: Adapter[P], resource: P, *, namespace: str, pull_secret: str = "") -> DaemonSet:
    """The images of `resource` must be resolved already."""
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
