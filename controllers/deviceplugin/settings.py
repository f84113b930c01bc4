"""Where the DaemonSets go, and what they pull with."""

from __future__ import annotations

from typing import Annotated

from api import Model
from manager import Setting
from manager.cli.parameters import namespace, object_name


class PluginSettings(Model):
    """The `settings` of a plug-in that uses `controllers_for`, or their base."""

    namespace: Annotated[
        str,
        Setting(env="DEVICEPLUGIN_NAMESPACE", parse=namespace, help="Where the DaemonSets go.  [default: --namespace]"),
    ] = ""
    pull_secret: Annotated[
        str, Setting(env="DEVICEPLUGIN_SECRET", parse=object_name, help="A pull secret in that namespace.")
    ] = ""
