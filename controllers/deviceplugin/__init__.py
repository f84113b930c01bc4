"""Intel's device plugins: one DaemonSet for each resource.

The names below are public. With them and the bases in `api.deviceplugin`, another package can add a kind.
"""

from controllers.deviceplugin.adapter import Adapter, Init, Mount, SharedAccount, config_map, flag, host, scratch
from controllers.deviceplugin.metrics import resource_count
from controllers.deviceplugin.reconciler import controllers_for
from controllers.deviceplugin.settings import PluginSettings

__all__ = [
    "Adapter",
    "Init",
    "Mount",
    "PluginSettings",
    "SharedAccount",
    "config_map",
    "controllers_for",
    "flag",
    "host",
    "resource_count",
    "scratch",
]
