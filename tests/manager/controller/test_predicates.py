"""Predicates, debouncing, handlers and the echo of our own status."""

import math
from datetime import timedelta

import anyio
import pytest

from api import Key, ObjectMeta, Resource, replace, with_metadata
from api.core import Secret
from manager import BurstDebounce, Requeue, debounce_by_size, fields_changed
from manager.writes.writer import StatusEchoes
from tests.manager.controller.test_controller import scripted
from tests.support.live import new_namespace, running, until
from tests.support.virtual_time import FakeClock, on_virtual_time


class Gate(Resource, api_version="example.test/v1", plural="gates"):
    spec: int = 0
    status: int = 0


class OldGate(Gate, api_version="example.test/v1", plural="oldgates", status_subresource=False): ...


def test_an_update_passes_only_if_the_chosen_fields_differ():
    spec_changed = fields_changed(lambda gate: gate.spec)
    assert [spec_changed(Gate(), new) for new in (Gate(spec=1), Gate(status=1))] == [True, False]


@pytest.mark.parametrize(("kind", "generation"), [(Gate, 1), (OldGate, 2)])
def test_only_the_status_that_we_sent_with_no_other_change_is_an_echo(kind, generation):
    echoes, old = StatusEchoes(), kind(metadata=ObjectMeta(name="a", resource_version="1", generation=1))
    echo = replace(with_metadata(old, resource_version="2", generation=generation), status=5)
    echoes.track(kind.api)
    assert not echoes.is_echo(old, echo)
    echoes.sending(old, 5)
    assert echoes.is_echo(old, echo)
    for other in (replace(echo, status=6), replace(echo, spec=1), with_metadata(echo, labels={"a": "b"}), old):
        assert not echoes.is_echo(old, other)
    echoes.forget(old)
    assert not echoes.is_echo(old, echo)


@on_virtual_time
async def test_debouncing_grows_with_the_size_or_the_burst_and_ends_after_it():
    sizes = iter([10, 5000])
    by_size = debounce_by_size(lambda: next(sizes), per_object=timedelta(milliseconds=1), least=timedelta(seconds=1))
    assert [by_size().total_seconds(), by_size().total_seconds()] == [1, 5]
    burst, waits = BurstDebounce(FakeClock(), allowance=5), []
    for _ in range(100):
        waits.append(burst().total_seconds())
        burst.count()
    assert (waits[:7], waits[-1]) == ([0, 0, 0, 0, 0, 0, 0.02], 1)
    await anyio.sleep(3)
    assert burst() == timedelta()


@on_virtual_time
async def test_a_timer_for_a_time_of_day_is_checked_at_least_hourly():
    now = (clock := FakeClock()).now().timestamp()
    assert [Requeue.at(now + ahead, clock).after.total_seconds() for ahead in (-5, 30, 1e30)] == [0, 30, 3600]
    assert Requeue.at(math.inf, clock) is None


async def test_a_handler_chooses_the_keys_and_their_debounce(sandbox):
    ns = new_namespace(sandbox)

    def handler(change):
        return [(Key(ns, "never"), timedelta(hours=1)), (Key(ns, "soon"), timedelta(seconds=0.05)), Key(ns, "now")]

    plugin, state = scripted(ns, declare=lambda setup: setup.watches(Secret, handler=handler, namespace=ns))
    async with running(sandbox, plugin):
        sandbox.admin.create({"kind": "Secret", "metadata": {"name": "a", "namespace": ns}})
        await until(lambda: "soon" in state.runs)
    assert state.runs == ["now", "soon"]


def test_a_debounce_by_size_has_a_limit_and_counts_the_time_since_the_last_reconcile():
    second, elapsed = timedelta(seconds=1), iter([0, 3, 60])
    debounce = debounce_by_size(
        lambda: 100, per_object=second, least=second, most=5 * second, elapsed=lambda: next(elapsed) * second
    )
    assert [debounce().total_seconds() for _ in range(3)] == [5, 2, 1]
