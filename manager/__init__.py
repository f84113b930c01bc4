"""The runtime, which decides when work runs. It is to Watchbill what controller-runtime is to a Go operator.

`plugin` is what a controller declares, `controller` turns watch events into reconciles, `writes` is how a reconcile
changes the cluster, and `election` fences those writes. `manager.py` puts them together.

The names below are public. They are imported on first use, because the `watchbill` command lives in this
package and a node-side subcommand must not pay for an HTTP client that it never uses.
"""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from manager.certificates import KeyPair, issue_certificate
    from manager.controller.cache import Cache
    from manager.controller.compute import compute
    from manager.controller.predicates import (
        BurstDebounce,
        debounce_by_size,
        fields_changed,
        generation_changed,
        no_updates,
        only_status_changed,
    )
    from manager.controller.reconcile import Requeue, TerminalError, TryLater
    from manager.events.recorder import Recorder
    from manager.operator import Operator
    from manager.plugin.permissions import Permissions
    from manager.plugin.plugin import (
        GENERATED_CRD,
        Blocker,
        Controller,
        Health,
        Original,
        PlannedWrite,
        Plugin,
        Report,
        UpstreamSettings,
    )
    from manager.plugin.settings import Setting, boolean, comma_list, key_values, namespace_name, object_name, own_image
    from manager.plugin.setup import Setup
    from manager.writes.batch import Batch, attempt_each
    from manager.writes.children import Children, NotOurs, any_object, left_by, uncontrolled
    from manager.writes.merge import adopt, overwrite, restore, restore_workload
    from manager.writes.writer import Writer

__all__ = [
    "GENERATED_CRD",
    "Batch",
    "Blocker",
    "BurstDebounce",
    "Cache",
    "Children",
    "Controller",
    "Health",
    "KeyPair",
    "NotOurs",
    "Operator",
    "Original",
    "Permissions",
    "PlannedWrite",
    "Plugin",
    "Recorder",
    "Report",
    "Requeue",
    "Setting",
    "Setup",
    "TerminalError",
    "TryLater",
    "UpstreamSettings",
    "Writer",
    "adopt",
    "any_object",
    "attempt_each",
    "boolean",
    "comma_list",
    "compute",
    "debounce_by_size",
    "fields_changed",
    "generation_changed",
    "issue_certificate",
    "key_values",
    "left_by",
    "namespace_name",
    "no_updates",
    "object_name",
    "only_status_changed",
    "overwrite",
    "own_image",
    "restore",
    "restore_workload",
    "uncontrolled",
]

_MODULES = (
    "manager.plugin.settings",
    "manager.plugin.plugin",
    "manager.operator",
    "manager.controller.reconcile",
    "manager.controller.cache",
    "manager.writes.merge",
    "manager.writes.children",
    "manager.events.recorder",
    "manager.writes.batch",
    "manager.plugin.permissions",
    "manager.plugin.setup",
    "manager.controller.predicates",
    "manager.controller.compute",
    "manager.writes.writer",
    "manager.certificates",  # Last, so that no other name loads `cryptography`.
)

if not TYPE_CHECKING:

    def __getattr__(name):
        if name not in __all__:
            raise AttributeError(f"module 'manager' has no attribute {name!r}")
        return next(getattr(module, name) for module in map(import_module, _MODULES) if hasattr(module, name))
