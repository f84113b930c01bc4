"""What a package declares to add controllers, and how the manager finds it."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from dataclasses import KW_ONLY, dataclass
from datetime import timedelta
from importlib.metadata import entry_points
from pkgutil import resolve_name
from typing import TYPE_CHECKING, Any, TypeVar, cast

from api.machinery.crd import Policy
from api.machinery.model import Model, Resource
from informers.client.errors import ConfigError
from manager.plugin.settings import comma_list

if TYPE_CHECKING:
    from manager.controller.reconcile import Reconciler
    from manager.plugin.reports import Original, PlannedWrite, Report
    from manager.plugin.setup import Setup
    from manager.sandbox.tour import Tour

T = TypeVar("T")
ENTRY_POINTS = "watchbill.controllers"


@dataclass(frozen=True)
class Controller:
    """One reconciler with its own work queue, like a Controller in controller-runtime.

    `name` labels its metrics, logs, Events and readiness check. `workers` is controller-runtime's
    MaxConcurrentReconciles. `build` is usually the reconciler's class. It declares through the Setup what it reads and
    writes, and does no I/O: `watchbill rbac` calls it too, with no cluster.
    """

    name: str
    build: Callable[[Setup], Reconciler]
    _: KW_ONLY
    workers: int = 1
    timeout: timedelta = timedelta(minutes=5)
    max_backoff: timedelta = timedelta(minutes=1)
    """The longest wait before a failed key is retried. No event tells us that a quota or a policy has been lifted."""


@dataclass(frozen=True, kw_only=True)
class Plugin:
    """A set of controllers with their settings, CRDs and policies: what a Go operator wires up in its `main`.

    An entry point in `watchbill.controllers` names it, and `--controllers` takes that entry point's name.
    `controllers` may be a function of the settings. `accounts` takes the settings and the manager's
    namespace, and gives further objects for `watchbill rbac`, such as the account of a node-side program.
    `reports` are its part of `watchbill status`. For `watchbill plan`, `original` describes the upstream
    operator that it replaces, and `disruptions` says which of the planned writes its users would feel.

    `tours`, `original` and `disruptions` may be given as `"module:name"`, so that `watchbill run` never imports them.
    """

    controllers: Sequence[Controller] | Callable[[Any], Sequence[Controller]]
    settings: type[Model] = Model
    crds: Sequence[type[Resource]] = ()
    policies: Sequence[Policy] = ()
    accounts: Callable[[Any, str], Sequence[Resource]] | None = None
    tours: Sequence[Tour] | str = ()
    reports: Sequence[Report[Any]] = ()
    original: Original | str | None = None
    disruptions: Callable[[Sequence[PlannedWrite]], Iterable[str]] | str | None = None

    def __post_init__(self) -> None:
        distinct_kinds(self.crds)


def resolved(value: T | str) -> T:
    """The value of a plug-in's field, imported first if the plug-in gave it by name."""
    return cast(T, resolve_name(value)) if isinstance(value, str) else value


def distinct_kinds(kinds: Iterable[type[Resource]]) -> dict[str, type[Resource]]:
    """The kinds by the name of their CRD. Raises ConfigError if two types claim one CRD."""
    found: dict[str, type[Resource]] = {}
    for kind in kinds:
        if (other := found.setdefault(kind.api.resource, kind)) is not kind:
            raise ConfigError(
                f"`crds` has two types for {kind.api.resource}: {other.__name__} ({other.api.version}) and"
                f" {kind.__name__} ({kind.api.version}). A generated CRD serves one version of one type."
            )
    return found


def installed() -> list[str]:
    return sorted(entry_points(group=ENTRY_POINTS).names)


def select(choice: str, known: Sequence[str]) -> list[str]:
    """Parses `--controllers`: names, `*` and `-NAME`. A `-NAME` wins, wherever it stands. Raises ConfigError."""
    items = comma_list(choice)
    for item in items:
        if item != "*" and item.removeprefix("-") not in known:
            raise ConfigError(f"unknown controller {item.removeprefix('-')!r} (installed: {', '.join(known)})")
    chosen = [name for name in known if ("*" in items or name in items) and f"-{name}" not in items]
    if not chosen:
        raise ConfigError(f"--controllers={choice} selects no controller; `*,-NAME` is all but one")
    return chosen


def load(choice: str) -> dict[str, Plugin]:
    """Imports the chosen plug-ins, and no others. Raises ConfigError."""
    points = entry_points(group=ENTRY_POINTS)
    plugins = {}
    for name in select(choice, installed()):
        try:
            plugins[name] = points[name].load()
        except (ImportError, AttributeError) as error:
            raise ConfigError(f"controller {name} cannot be loaded from {points[name].value}: {error}") from error
        if not isinstance(plugins[name], Plugin):
            raise ConfigError(f"controller {name}: {points[name].value} is not a manager.Plugin")
    return plugins
