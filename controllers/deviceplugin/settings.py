"""The settings: the DaemonSets' namespace and pull secret, and the kinds to serve."""

from __future__ import annotations

from typing import Annotated

from api import Model
from controllers.deviceplugin.kinds import ADAPTERS
from manager import Setting, comma_list, namespace_name, object_name


class PluginSettings(Model):
    """The `settings` of a plug-in that uses `controllers_for`, or their base."""

    namespace: Annotated[
        str,
        Setting(
            env="DEVICEPLUGIN_NAMESPACE", parse=namespace_name, help="Where the DaemonSets go.  [default: --namespace]"
        ),
    ] = ""
    pull_secret: Annotated[
        str, Setting(env="DEVICEPLUGIN_SECRET", parse=object_name, help="A pull secret in that namespace.")
    ] = ""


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
    """The settings of the built-in controller, which also chooses among Intel's kinds."""

    devices: Annotated[
        tuple[str, ...],
        Setting(
            flags=("--devices",), parse=_devices, repeats=True, help=f"The kinds to serve: {_KNOWN}.  [default: all]"
        ),
    ] = ()
