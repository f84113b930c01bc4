"""Where a controller declares what it reads and writes. Its informers and its RBAC both follow from that."""

from __future__ import annotations

from collections.abc import Awaitable, Callable, Iterable, Mapping
from dataclasses import dataclass, field
from datetime import timedelta
from typing import Any, Generic, TypedDict, TypeVar, Unpack, cast

from prometheus_client import CollectorRegistry

from api.machinery.model import Key, M, Model, R, Resource
from api.machinery.selectors import LabelSelector
from api.rbac import PolicyRule
from informers.client.scope import Scope
from informers.clock import Clock
from informers.informer import Informer
from informers.shared import SharedInformers
from manager.controller.cache import Cache
from manager.controller.predicates import Debounce, Predicate, Trigger
from manager.controller.sources import Handler, Sources
from manager.controller.tasks import Task
from manager.controller.workqueue import WorkQueue
from manager.events.recorder import EventSink, Recorder
from manager.observability.metrics import Metrics
from manager.plugin.permissions import Permissions
from manager.writes.children import Children
from manager.writes.writer import Writer

T = TypeVar("T")
_TRIGGER_OPTIONS = {"when", "delay", "can_wait", "ignore_echo"}


class Declaration(TypedDict, Generic[R], total=False):
    """The options of `reconciles`, `owns` and `watches`."""

    namespace: str | None
    """Watch only this namespace, and ask for RBAC permissions only there."""
    labels: Mapping[str, str] | LabelSelector
    """Watch only the objects with these labels. The children of `owns` must then have them."""
    fields: Mapping[str, str]
    """Fields that must equal a value, as in `{"metadata.name": "cluster"}`."""
    optional: bool
    """Count as synced and empty while the CRD is absent. Its coming or going enqueues every primary key."""
    independent: bool
    """No decision depends on two of these objects being equally fresh, so a relist may store them one by one.

    By default a relist's changes are stored without yielding, which blocks the event loop if there are thousands.
    """
    when: Predicate[R]
    """A predicate: an update enqueues only if this is true of the old and the new version."""
    delay: Debounce
    """Debounce: wait this long after a change, so that a burst causes one reconcile. It may be a function."""
    can_wait: Predicate[R]
    """Narrows `delay` to these updates. Any other change enqueues at once."""
    ignore_echo: bool
    """An update that only brings back the status that this process wrote enqueues nothing."""
    handler: Handler[R]
    """Turns each change into keys. It takes the place of `keys` and of the four options above."""
    writes: str
    """The verbs needed beside get, list and watch, such as `"patch delete status:patch"`."""


@dataclass(frozen=True, kw_only=True)
class Shared:
    """What all controllers of a process have in common."""

    client: Writer
    clock: Clock
    informers: SharedInformers
    events: EventSink
    metrics: Metrics
    namespace: str
    environ: Mapping[str, str]
    identity: str = ""
    operator: str = "watchbill"
    permissions: Permissions = field(default_factory=Permissions)
    built_once: dict[object, object] = field(default_factory=dict)


class Setup:
    """What a controller's `build` is given. It is controller-runtime's Builder, together with the client and recorder.

    `reconciles`, `owns` and `watches` are the Builder's For, Owns and Watches. Each returns the cache of that kind.
    """

    def __init__(
        self,
        shared: Shared,
        settings: Model,
        events: Recorder,
        queue: WorkQueue[Key],
        sources: Sources,
        tasks: list[Task],
    ) -> None:
        self.client: Writer = shared.client
        """The client for writes, and for the rare read that must bypass the cache."""
        self.clock: Clock = shared.clock
        """The source of all times and waits. A test can move it."""
        self.events: Recorder = events
        """Records Events, in the name of this controller."""
        self.registry: CollectorRegistry = shared.metrics.registry
        """The Prometheus registry for the controller's own metrics."""
        self.namespace: str = shared.namespace
        """The namespace in which the manager runs."""
        self.environ: Mapping[str, str] = shared.environ
        """The manager's environment variables."""
        self.identity: str = shared.identity
        """The `holderIdentity` of the Leases that this process holds. It is empty in `plan` and `rbac`."""
        self._shared, self._settings, self._queue, self._sources = shared, settings, queue, sources
        self._controller, self._tasks = events.component, tasks

    def settings(self, shape: type[M]) -> M:
        """The plug-in's settings, as the flags and the environment gave them."""
        if not isinstance(self._settings, shape):
            raise TypeError(f"the plug-in does not declare settings={shape.__name__}")
        return self._settings

    def once(self, build: Callable[[Setup], T]) -> T:
        """Calls `build` once for each manager, so that several controllers can share its result, such as a metric."""
        if build not in self._shared.built_once:
            self._shared.built_once[build] = build(self)
        return cast(T, self._shared.built_once[build])

    def reconciles(self, kind: type[R], **options: Unpack[Declaration[R]]) -> Cache[R]:
        """Declares the primary kind, whose changes enqueue the object's own key. It and its status may be patched."""
        if "handler" in options:
            raise TypeError(f"each change of {kind.api.kind} enqueues its own key, so it can have no `handler`")
        informer = self._declare(kind, options, "patch status:patch" if kind.api.status_subresource else "patch")
        self._sources.enqueue_own(informer, self._trigger(informer, options))
        return Cache(informer)

    def owns(
        self,
        kind: type[R],
        keys: Callable[[R], Iterable[Key]] | None = None,
        *,
        adopt_if: Callable[[R], bool] | None = None,
        **options: Unpack[Declaration[R]],
    ) -> Children[R]:
        """Declares a kind that this controller creates, patches and deletes.

        A change enqueues the object's controlling owner or, for objects without owner references, what `keys` gives.
        `adopt_if(live)` widens what counts as ours: see `Children`.
        """
        informer = self._declare(kind, options, "create patch delete")
        if not self._enqueue_as_given(informer, keys, options):
            self._sources.enqueue_owner(informer, self._trigger(informer, options))
            if owner := self._sources.primary:
                self.uses(owner, "finalizers:update")  # Some clusters demand it for `blockOwnerDeletion`.
        return Children(informer, self.client, self.events, self._sources, adopt_if, self._shared.operator)

    def watches(
        self, kind: type[R], keys: Callable[[R], Iterable[Key]] | None = None, **options: Unpack[Declaration[R]]
    ) -> Cache[R]:
        """Declares a kind that is read. A change enqueues what `keys` gives for the old and the new version."""
        if not keys and (unused := options.keys() & _TRIGGER_OPTIONS):
            raise TypeError(
                f"`{min(unused)}` has no effect on {kind.api.kind} without `keys`, since nothing is enqueued"
            )
        informer = self._declare(kind, options, "")
        self._enqueue_as_given(informer, keys, options)
        return Cache(informer)

    def uses(
        self, kind: type[Resource], verbs: str, *, namespace: str | None = None, names: Iterable[str] = ()
    ) -> None:
        """Declares RBAC permissions on a kind, for requests that go through `client` with no cache."""
        self._shared.permissions.grant_on(kind.api, verbs, namespace, tuple(names))

    def needs(self, *rules: PolicyRule, namespace: str | None = None) -> None:
        """Declares any further RBAC permissions, such as those in a role that the controller grants to others."""
        for rule in rules:
            self._shared.permissions.grant(rule, namespace)

    def always(self, key: Key) -> None:
        """Reconciles this key at the start whether or not it has an object, as for a default that must be created."""
        self._sources.always(key)

    def enqueue(self, key: Key, *, after: timedelta = timedelta()) -> None:
        """Adds a key to the work queue, from a task or a reconcile. Call it on the event loop, never from a thread."""
        self._queue.add(key, after=after.total_seconds())

    def task(self, name: str, job: Callable[[], Awaitable[object]], *, every_replica: bool = False) -> None:
        """Declares a background task: `job()` runs on the leader, once the controller's caches are filled.

        With `every_replica` it runs on standbys too, where any write fails. It is cancelled when the manager stops,
        and `plan` never runs it. If it returns, it is done. If it raises, the error is logged and counted in
        `watchbill_task_failures_total`, and the replica is unready until the job is started again, after a backoff of
        one second to one minute.
        """
        if not callable(job):
            raise TypeError(f"the task {name} takes an async function, not the result of calling one")
        if any(task.name == name for task in self._tasks):
            raise ValueError(f"two tasks of {self._controller} are named {name}")
        failures = self._shared.metrics.task_failures.labels(self._controller, name)
        self._tasks.append(Task(self._controller, name, job, every_replica, self._sources, failures, self.clock))

    def _declare(self, kind: type[R], options: Declaration[Any], writes: str) -> Informer[R]:
        if unknown := options.keys() - Declaration.__optional_keys__:
            raise TypeError(f"unknown option {min(unknown)!r}")
        if "can_wait" in options and "delay" not in options:
            raise TypeError(f"`can_wait` has no effect on {kind.api.kind} without `delay`")
        labels, fields = options.get("labels", {}), options.get("fields", {})
        selector = labels if isinstance(labels, LabelSelector) else LabelSelector(match_labels=dict(labels))
        scope = Scope(kind, options.get("namespace"), selector, fields)
        names = [fields["metadata.name"]] if "metadata.name" in fields else []
        self.uses(kind, f"get list watch {options.get('writes', writes)}", namespace=scope.namespace, names=names)
        informer = self._shared.informers.declare(scope)
        informer.independent = informer.independent is not False and options.get("independent", False)
        self._sources.add(informer, optional=options.get("optional", False))
        return informer

    def _enqueue_as_given(
        self, informer: Informer[R], keys: Callable[[R], Iterable[Key]] | None, options: Declaration[R]
    ) -> bool:
        """Sets up the enqueueing that `keys` or `handler` asks for. False if the declaration has neither."""
        if handler := options.get("handler"):
            if keys or options.keys() & _TRIGGER_OPTIONS:
                raise TypeError("`handler` decides alone what is enqueued, so it takes no `keys` and no predicate")
            self._sources.enqueue_handled(informer, handler)
        elif keys:
            self._sources.enqueue_mapped(informer, keys, self._trigger(informer, options))
        return bool(handler or keys)

    def _trigger(self, informer: Informer[R], options: Declaration[R]) -> Trigger[R]:
        echoes = self.client.echoes if options.get("ignore_echo") else None
        if echoes:
            echoes.track(informer.scope.resource.api)
            informer.on_change(lambda change: echoes.forget(change.old) if change.old and not change.new else None)
        delay, is_echo = options.get("delay", timedelta()), echoes.is_echo if echoes else None
        return Trigger(options.get("when"), delay, options.get("can_wait"), is_echo)
