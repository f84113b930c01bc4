"""The declaration of the `deviceplugin` controller."""

from __future__ import annotations

from typing import Annotated

from api import ObjectMeta, Resource
from api.rbac import Role, RoleBinding, RoleRef, Subject, allow
from controllers.deviceplugin.kinds import ADAPTERS
from controllers.deviceplugin.operations import INTEL_OPERATOR, health, withdrawn_devices
from controllers.deviceplugin.reconciler import controllers_for
from controllers.deviceplugin.settings import PluginSettings
from controllers.deviceplugin.tour import gpu_rollout
from manager import Controller, Plugin, Report, Setting, comma_list

_KNOWN = ", ".join(ADAPTERS)


def _devices(text: str) -> tuple[str, ...]:
    names = comma_list(text.lower())
    for name in names or ("",):
        if name not in ADAPTERS:
            raise ValueError(f"unknown device {name!r} (known: {_KNOWN})")
        if names.count(name) > 1:
            raise ValueError(f"the device {name} is named twice")
    return names


class Settings(PluginSettings):
    devices: Annotated[
        tuple[str, ...],
        Setting(
            flags=("--devices",), parse=_devices, repeats=True, help=f"The kinds to serve: {_KNOWN}.  [default: all]"
        ),
    ] = ()


def _controllers(settings: Settings) -> list[Controller]:
    """A kind that was asked for by name must be there. Of the default eight, a cluster may have any."""
    return controllers_for(*(ADAPTERS[name] for name in settings.devices or ADAPTERS), optional=not settings.devices)


def _openshift_grant(settings: Settings, own_namespace: str) -> list[Resource]:
    """Lets the plugins' Pods, which run as `default`, use host paths on OpenShift. Elsewhere it has no effect."""
    metadata = ObjectMeta(name="watchbill-deviceplugin-scc", namespace=settings.namespace or own_namespace)
    account = Subject(kind="ServiceAccount", name="default", namespace=metadata.namespace)
    return [
        Role(
            metadata=metadata,
            rules=(allow("use", "security.openshift.io", "securitycontextconstraints", "privileged"),),
        ),
        RoleBinding(metadata=metadata, role_ref=RoleRef(kind="Role", name=metadata.name), subjects=(account,)),
    ]


plugin = Plugin(
    controllers=_controllers,
    settings=Settings,
    crds=[adapter.kind for adapter in ADAPTERS.values()],
    accounts=_openshift_grant,
    tours=[gpu_rollout],
    reports=[Report(adapter.kind, health) for adapter in ADAPTERS.values()],
    original=INTEL_OPERATOR,
    disruptions=withdrawn_devices,
)
