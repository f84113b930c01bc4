"""Reconcile outcomes, sources and reading our own writes, with a manager inside the test's process."""

import asyncio
from datetime import timedelta
from types import SimpleNamespace

import anyio
import pytest
from structlog.testing import capture_logs

from api import Key, ObjectMeta, Resource, child_of, replace
from api.core import ConfigMap, Secret
from api.machinery.crd import crd
from informers import Conflict, Forbidden
from manager import Controller, Plugin, Requeue, TerminalError, generation_changed
from manager.election.lease import Timing
from manager.sandbox.relay import Reply
from tests.support.live import new_namespace, running, until
from tests.support.objects import config_map


class Extra(Resource, api_version="example.test/v1", plural="extras"):
    size: int = 0


@pytest.fixture
def ns(sandbox):
    return new_namespace(sandbox)


def scripted(ns, act=None, declare=None, **options):
    """A plug-in that reconciles the ConfigMaps of a namespace, and the state that it shares with the test."""
    state = SimpleNamespace(runs=[])

    def build(setup):
        state.setup, state.pages = setup, setup.reconciles(ConfigMap, namespace=ns)
        state.extra = declare(setup) if declare else None

        async def reconcile(key):
            state.runs.append(key.name)
            return await act(state, key) if act else None

        return SimpleNamespace(reconcile=reconcile)

    return Plugin(controllers=[Controller("test", build, **options)]), state


def counts(manager):
    def value(name, **labels):
        return manager.registry.get_sample_value(f"controller_runtime_{name}_total", {"controller": "test", **labels})

    results = {name: value("reconcile", result=name) for name in ("success", "requeue", "requeue_after", "error")}
    kinds = {name: value(f"reconcile_{name}") for name in ("errors", "panics", "timeouts")}
    return {name: n for name, n in (results | kinds | {"terminal": value("terminal_reconcile_errors")}).items() if n}


@pytest.mark.parametrize(
    ("outcome", "expected", "level"),
    [
        (Requeue(after=timedelta(milliseconds=10)), {"requeue_after": 1}, None),
        (Conflict("stale"), {"requeue": 1}, "debug"),
        (ExceptionGroup("writes", [Conflict("stale")]), {"requeue": 1}, "debug"),
        (Forbidden("no"), {"error": 1, "errors": 1}, "error"),
        (KeyError("bug"), {"error": 1, "errors": 1, "panics": 1}, "error"),
        (asyncio.CancelledError(), {"error": 1, "errors": 1, "panics": 1}, "error"),
        ("hang", {"error": 1, "errors": 1, "timeouts": 1}, "error"),
    ],
)
async def test_each_outcome_is_counted_and_the_key_runs_again(sandbox, ns, outcome, expected, level):
    async def act(state, key):
        if len(state.runs) > 1:
            return None
        if outcome == "hang":
            await anyio.sleep_forever()
        if isinstance(outcome, BaseException):
            raise outcome
        return outcome

    plugin, _ = scripted(ns, act, timeout=timedelta(milliseconds=50))
    sandbox.admin.create(config_map("a", ns))
    with capture_logs() as logs:
        async with running(sandbox, plugin) as manager:
            await until(lambda: counts(manager).get("success"))
    assert counts(manager) == {"success": 1, **expected}
    assert [line["log_level"] for line in logs if line["event"].startswith("reconcile")] == ([level] if level else [])


async def test_a_terminal_error_waits_for_the_next_event(sandbox, ns):
    async def act(state, key):
        raise TerminalError("hopeless")

    plugin, state = scripted(ns, act)
    page = sandbox.admin.create(config_map("a", ns))
    async with running(sandbox, plugin) as manager:
        await until(lambda: state.runs)
        sandbox.admin.patch(page, {"data": {"a": "b"}})
        await until(lambda: len(state.runs) == 2)
    assert counts(manager) == {"error": 2, "errors": 2, "terminal": 2}
    assert manager.registry.get_sample_value("workqueue_retries_total", {"name": "test", "controller": "test"}) == 0


def secret(name, ns, owner=None, **metadata):
    if owner:
        reference = {"apiVersion": "v1", "kind": "ConfigMap", "name": owner, "uid": owner, "controller": True}
        metadata["ownerReferences"] = [reference | metadata.pop("reference", {})]
    return {"kind": "Secret", "metadata": {"name": name, "namespace": ns, **metadata}}


async def test_a_child_enqueues_its_old_and_its_new_controller_and_no_other_owner(sandbox, ns):
    plugin, state = scripted(ns, declare=lambda setup: setup.owns(Secret, namespace=ns))
    async with running(sandbox, plugin):
        sandbox.admin.create(secret("a", ns, "bystander", reference={"controller": False}))
        sandbox.admin.create(secret("b", ns, "namesake", reference={"apiVersion": "other.test/v1"}))
        child = sandbox.admin.create(secret("c", ns, "old"))
        await until(lambda: state.runs)
        sandbox.admin.patch(child, {"metadata": secret("c", ns, "new")["metadata"]})
        await until(lambda: "new" in state.runs)
    assert state.runs == ["old", "old", "new"]


async def test_an_optional_kind_may_come_and_go_and_a_filter_hides_updates(sandbox, ns):
    def declare(setup):
        return setup.watches(
            Extra, lambda extra: [Key(ns, f"size-{extra.size}")], optional=True, when=generation_changed
        )

    plugin, state = scripted(ns, declare=declare)
    sandbox.admin.create(config_map("a", ns))
    async with running(sandbox, plugin):
        await until(lambda: state.runs == ["a"])
        assert (state.extra.served, state.extra.all()) == (False, [])
        sandbox.admin.apply(crd(Extra))
        await until(lambda: state.runs == ["a", "a"])
        extra = sandbox.admin.create({"kind": "Extra", "metadata": {"name": "x", "namespace": ns}, "size": 1})
        await until(lambda: "size-1" in state.runs)
        sandbox.admin.patch(extra, {"metadata": {"labels": {"hidden": "yes"}}})
        await until(lambda: state.extra.all()[0].metadata.labels)
        sandbox.admin.patch(extra, {"size": 2})
        await until(lambda: "size-2" in state.runs)
        assert state.runs[2:] == ["size-1", "size-1", "size-2"]
        sandbox.admin.delete(crd(Extra))
        await until(lambda: state.runs.count("a") == 3)
        assert not state.extra.served


async def test_a_key_waits_for_its_own_create_while_other_keys_run(sandbox, ns, relay, monkeypatch):
    monkeypatch.setattr("manager.controller.expectations.OVERDUE_SECONDS", 600)

    async def act(state, key):
        page = state.pages.get(key)
        if key.name == "parent" and not state.extra.owned_by(page):
            relay.holding_watches = True
            await state.setup.client.create(Secret(metadata=child_of(page, f"child-{len(state.runs)}")))
            state.setup.enqueue(key)
            state.setup.enqueue(Key(ns, "bystander"))

    plugin, state = scripted(ns, act, lambda setup: setup.owns(Secret, namespace=ns))
    sandbox.admin.create(config_map("parent", ns))
    async with running(sandbox, plugin, port=relay.port):
        await until(lambda: "bystander" in state.runs)
        assert state.runs == ["parent", "bystander"]
        relay.holding_watches = False
        await until(lambda: state.runs.count("parent") == 2)
    assert len(sandbox.admin.list("Secret", ns)) == 1


async def test_a_write_that_does_not_arrive_restarts_the_watch(sandbox, ns, relay, monkeypatch):
    monkeypatch.setattr("manager.controller.expectations.OVERDUE_SECONDS", 0.2)
    monkeypatch.setattr("informers.reflector._WATCH_SECONDS", (600, 600))
    seen = []

    async def act(state, key):
        seen.append((page := state.pages.get(key)).data)
        if not page.data:
            relay.silence_connections()
            await state.setup.client.drop_idle_connections()
            await state.setup.client.patch(page, replace(page, data={"a": "b"}))

    plugin, _ = scripted(ns, act)
    async with running(sandbox, plugin, port=relay.port):
        # Made after the list, it can only come by the watch. So that is open, and not just asked for, when `act` runs.
        await until(lambda: any(request.is_watch and "/configmaps?" in request.path for request in relay.requests))
        sandbox.admin.create(config_map("a", ns))
        await until(lambda: len(seen) > 1)
    assert seen[:2] == [{}, {"a": "b"}]


async def test_a_stop_lets_a_reconcile_finish_under_a_renewed_lease_and_then_cancels(sandbox, ns):
    def lease():
        return sandbox.admin.get("Lease", "lock", ns)["spec"]

    async def act(state, key):
        if key.name == "endless":
            await anyio.sleep_forever()
        await until(lambda: state.stopping)
        before = lease()["renewTime"]
        await until(lambda: lease()["renewTime"] != before)
        await state.setup.client.merge_patch(state.pages.get(key), {"data": {"finished": "yes"}})

    plugin, state = scripted(ns, act, workers=2)
    state.stopping = False
    pages = [sandbox.admin.create(config_map(name, ns)) for name in ("slow", "endless")]
    timing = Timing(retry_period=timedelta(milliseconds=100))
    async with running(
        sandbox, plugin, leases=[Key(ns, "lock")], timing=timing, graceful_shutdown=timedelta(seconds=4)
    ):
        await until(lambda: len(state.runs) == 2)
        state.stopping = True
    assert sandbox.admin.refresh(pages[0])["data"] == {"finished": "yes"}
    assert (len(state.runs), lease()["holderIdentity"]) == (2, "")


async def test_events_are_placed_named_counted_and_made_anew_when_they_have_expired(sandbox, ns, relay, monkeypatch):
    monkeypatch.setattr("manager.events.recorder._RETRY_SECONDS", 0.01)
    plugin, state = scripted(ns)
    stored = sandbox.admin.create(config_map("a" * 235 + "." + "b" * 17, ns))
    async with running(sandbox, plugin, port=relay.port):
        page = (await until(lambda: state.pages.all()))[0]
        relay.intercept = lambda request: Reply(403) if b"Refused" in request.body else None
        state.setup.events.warning(page, "Refused", "final")
        for _ in range(2):
            state.setup.events.normal(page, "Seen", "\u00e9" * 2000)
        (event,) = await until(lambda: [event for event in sandbox.admin.events(stored) if event["count"] == 2])
        assert (event["metadata"]["namespace"], event["message"]) == (ns, "\u00e9" * 512)
        assert event["source"]["component"] == event["reportingComponent"] == "test"
        assert sum(b"Refused" in request.body for request in relay.requests) == 1
        sandbox.admin.delete(event)
        relay.reset_connections()
        state.setup.events.normal(page, "Seen", "\u00e9" * 2000)
        await until(lambda: sandbox.admin.events(stored)[0]["count"] == 3)


async def test_a_runtime_task_that_dies_takes_the_manager_with_it(sandbox, ns, monkeypatch):
    monkeypatch.setattr("informers.informer.Informer.replace", lambda *_: 1 / 0)
    with pytest.raises(ExceptionGroup) as raised:
        async with running(sandbox, scripted(ns)[0]):
            await anyio.sleep_forever()
    assert raised.group_contains(ZeroDivisionError)


async def test_a_controller_whose_requests_hang_takes_no_connection_from_another(sandbox, ns, relay):
    async def flood(state, key):
        async with anyio.create_task_group() as tasks:
            for _ in range(40):
                tasks.start_soon(state.setup.client.create, Secret(metadata=ObjectMeta(name="stuck", namespace=ns)))

    async def mark(state, key):
        await state.setup.client.merge_patch(state.pages.get(key), {"data": {"seen": "yes"}})

    def stuck():
        return sum("/secrets" in request.path for request in relay.requests)

    relay.intercept = lambda request: Reply(429, b"", {"Retry-After": "50"}) if "/secrets" in request.path else None
    other_ns = new_namespace(sandbox)
    (greedy, _), (modest, _) = scripted(ns, flood), scripted(other_ns, mark)
    modest = Plugin(controllers=[Controller("modest", modest.controllers[0].build)])
    async with running(sandbox, greedy, modest, port=relay.port, graceful_shutdown=timedelta()):
        sandbox.admin.create(config_map("a", ns))
        await until(lambda: stuck() >= 32)
        page = sandbox.admin.create(config_map("b", other_ns))
        await until(lambda: sandbox.admin.refresh(page)["data"]["seen"])
        assert stuck() == 32
