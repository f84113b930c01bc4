"""Writes that are undone or refused: the rule on a fake clock, and its effect against a real server."""

import anyio
import pytest

from api import ConditionStatus, ObjectMeta, Policy, Resource, Rule, child_of, replace, with_condition, with_metadata
from api.core import Secret
from api.machinery.times import format_time
from manager.sandbox import Refused, wait_for
from manager.writes.damping import Damper, WriteSlowed, changed_fields, creation, patched_fields
from tests.manager.controller.test_controller import scripted
from tests.support.live import new_namespace, running, until
from tests.support.objects import config_map
from tests.support.virtual_time import FakeClock, on_virtual_time


class Gate(Resource, api_version="example.test/v1", plural="gates"):
    spec: dict[str, str] = {}
    names: tuple[str, ...] = ()
    status: ConditionStatus = ConditionStatus()


GATE = Gate(metadata=ObjectMeta(namespace="ns", name="a", uid="1"), spec={"image": "theirs"})
OURS = replace(GATE, spec={"image": "ours"})


def wait_before(damper, live, changed):
    """How long the write is held back. If not at all, it is recorded as sent."""
    changes = changed_fields(live, changed) if live else creation(changed)
    try:
        damper.admit(live or changed, changes)
    except WriteSlowed as error:
        return round(error.due - FakeClock().monotonic())
    damper.record(changed, changes)
    return 0


async def fight(damper, writes, live=GATE, changed=lambda: OURS):
    """The wait before each of a number of writes that are undone at once."""
    waits = []
    for _ in range(writes):
        waits.append(wait := wait_before(damper, live, changed()))
        if wait:
            await anyio.sleep(wait + 0.001)
            assert wait_before(damper, live, changed()) == 0
    return waits


def series(damper):
    return [sample.labels for family in damper.collect() for sample in family.samples]


@on_virtual_time
async def test_a_write_that_is_always_undone_waits_longer_each_time_and_is_reported_until_it_sticks():
    damper = Damper(FakeClock())
    assert await fight(damper, 10) == [0, 0, 0, 0, 0, 1, 15, 60, 300, 300]
    assert series(damper) == [{"controller": "", "kind": "Gate", "object": "ns/a", "fields": "spec.image"}]
    await anyio.sleep(61)
    assert series(damper) == []
    assert await fight(damper, 6) == [0, 0, 0, 0, 0, 1]


@on_virtual_time
async def test_a_new_time_in_each_write_does_not_hide_the_repeat():
    def with_ready():
        conditions = with_condition((), "Ready", True, reason="R", now=clock.now())
        return replace(GATE, status=ConditionStatus(conditions=conditions))

    damper = Damper(clock := FakeClock())
    assert (await fight(damper, 8, changed=with_ready))[-3:] == [1, 15, 60]


@on_virtual_time
async def test_a_time_that_is_always_undone_is_slowed_like_any_value():
    ours = replace(GATE, spec=GATE.spec | {"expires": "2030-01-01T00:00:00Z"})
    assert (await fight(Damper(FakeClock()), 8, changed=lambda: ours))[-3:] == [1, 15, 60]


@on_virtual_time
async def test_an_edited_time_and_a_heartbeat_are_written_at_once_in_the_midst_of_a_fight():
    await fight(damper := Damper(clock := FakeClock()), 8)
    live = GATE
    for _ in range(10):
        await anyio.sleep(2)
        time = {"at": format_time(clock.now())}
        assert wait_before(damper, live, replace(OURS, spec=OURS.spec | time)) == 0
        live = replace(GATE, spec=GATE.spec | time)
    assert wait_before(damper, live, replace(OURS, spec=OURS.spec | time)) == 300


@on_virtual_time
async def test_a_new_time_in_a_json_patch_does_not_hide_the_repeat():
    def changes():
        return patched_fields([{"path": "/spec", "value": {}}, {"path": "/at", "value": format_time(clock.now())}])

    damper = Damper(clock := FakeClock())
    for _ in range(6):
        damper.record(GATE, changes())
        await anyio.sleep(2)
    with pytest.raises(WriteSlowed):
        damper.admit(GATE, changes())


@on_virtual_time
async def test_an_edit_other_drift_and_a_new_object_are_written_at_once_in_the_midst_of_a_fight():
    await fight(damper := Damper(FakeClock()), 8)
    for value in "abab":
        assert wait_before(damper, GATE, replace(GATE, spec={"image": "ours", "size": value})) == 0
    assert wait_before(damper, GATE, with_metadata(GATE, labels={"app": "a"})) == 0
    assert wait_before(damper, GATE, OURS) == 300
    assert wait_before(damper, with_metadata(GATE, uid="2"), with_metadata(OURS, uid="2")) == 0


@on_virtual_time
async def test_a_busy_status_is_never_slowed():
    damper, names = Damper(FakeClock()), tuple("abcdefghijklmnop")
    shrinking = [names[start:] for start in range(len(names))]
    live = GATE
    for step in [*shrinking, *[("x",), ()] * 10, *[("x",), ("y",)] * 10]:
        assert wait_before(damper, live, live := replace(live, names=step)) == 0


@on_virtual_time
async def test_drift_that_comes_seldom_is_always_repaired_at_once_and_then_forgotten():
    damper = Damper(FakeClock())
    for number in range(20):
        assert wait_before(damper, GATE, OURS) == 0
        assert wait_before(damper, None, with_metadata(GATE, name=str(number))) == 0
        await anyio.sleep(61)
    assert len(damper._histories) == 2


@on_virtual_time
async def test_a_burst_is_forgotten_over_the_next_writes_while_a_slowed_write_stays_slowed():
    await fight(damper := Damper(FakeClock()), 8)
    assert wait_before(damper, GATE, OURS) == 300
    for number in range(100):
        assert wait_before(damper, None, with_metadata(GATE, name=str(number))) == 0
    await anyio.sleep(61)
    busy, sizes = with_metadata(GATE, name="busy"), []
    for number in range(30):
        assert wait_before(damper, busy, replace(busy, spec={"image": str(number)})) == 0
        sizes.append(len(damper._histories))
    assert (sizes[0] > 90, sizes[-1]) == (True, 2)
    assert wait_before(damper, GATE, OURS) == 239


@on_virtual_time
async def test_an_object_that_is_written_for_ever_keeps_only_the_last_minutes_fields():
    damper = Damper(FakeClock())
    for number in range(100):
        assert wait_before(damper, GATE, replace(GATE, spec=GATE.spec | {f"key-{number}": "x"})) == 0
        await anyio.sleep(25)
    assert [len(history.fields) for history in damper._histories.values()] == [3]


@on_virtual_time
async def test_creating_is_slowed_when_others_delete_the_object_and_not_when_we_do():
    damper = Damper(FakeClock())
    for _ in range(10):
        assert wait_before(damper, None, GATE) == 0
        damper.forget(GATE)
    assert (await fight(damper, 7, live=None))[-2:] == [1, 15]


def with_child(ns, **options):
    """A controller that keeps a Secret for each ConfigMap, labelled with the ConfigMap's text."""

    async def act(state, key):
        if page := state.pages.get(key):
            await state.extra.ensure(Secret(metadata=child_of(page, key.name, labels=page.data)), **options)

    return scripted(ns, act, lambda setup: setup.owns(Secret, namespace=ns))


def warnings(sandbox, about, reason):
    return [(each["type"], each["message"]) for each in sandbox.admin.events(about) if each["reason"] == reason]


async def test_a_tool_that_undoes_a_child_is_named_on_the_owner_and_an_edit_still_arrives(sandbox):
    kube, ns = sandbox.admin, new_namespace(sandbox)
    page = kube.create(config_map("a", ns, text="ours"))

    def undo_and_look():
        if (child := kube.get("Secret", "a", ns))["metadata"]["labels"]["text"] == "ours":
            kube.patch(child, {"metadata": {"labels": {"text": "theirs"}}})
        return warnings(sandbox, page, "WriteDoesNotStick")

    async with running(sandbox, with_child(ns)[0]) as manager:
        [(type, message)] = await until(undo_and_look)
        assert type == "Warning"
        assert f"Secret {ns}/a" in message
        assert "metadata.labels.text" in message
        labels = {"controller": "test", "kind": "Secret", "object": f"{ns}/a", "fields": "metadata.labels.text"}
        assert manager.registry.get_sample_value("watchbill_slowed_writes", labels) == 1
        # No event follows, so only the timer can bring the held write.
        await until(lambda: kube.get("Secret", "a", ns)["metadata"]["labels"]["text"] == "ours")
        kube.patch(page, {"data": {"text": "edited"}})
        await until(lambda: kube.get("Secret", "a", ns)["metadata"]["labels"]["text"] == "edited")


async def test_a_child_that_is_replaced_without_end_is_left_standing(sandbox):
    ns = new_namespace(sandbox)
    page = sandbox.admin.create(config_map("a", ns, text="ours"))
    async with running(sandbox, with_child(ns, replace_if=lambda live, desired: True)[0]):
        assert "the whole object" in (await until(lambda: warnings(sandbox, page, "WriteDoesNotStick")))[0][1]
    assert sandbox.admin.get("Secret", "a", ns)


async def test_a_refused_child_is_reported_once_on_its_owner_and_made_within_a_minute_of_being_allowed(sandbox):
    kube, ns = sandbox.admin, new_namespace(sandbox)
    rule = Rule(f"request.namespace != '{ns}'", "no secrets here")
    kube.apply(*(documents := Policy(name=ns, kinds=[Secret], operations=["CREATE"], rules=[rule]).manifests()))

    def enforced():
        try:
            kube.create({"kind": "Secret", "metadata": {"generateName": "probe-", "namespace": ns}})
        except Refused as error:
            return "no secrets here" in str(error)

    wait_for(enforced)
    page = kube.create(config_map("a", ns, text="ours"))
    plugin, state = with_child(ns)
    async with running(sandbox, plugin) as manager:
        await until(lambda: len(state.runs) > 4 and warnings(sandbox, page, "RequestRefused"))
        assert [(each["count"], "no secrets here" in each["message"]) for each in kube.events(page)] == [(1, True)]
        assert manager.workers["test"].controller.max_backoff.total_seconds() == 60
        for document in documents:
            kube.delete(document)
        await until(lambda: kube.get("Secret", "a", ns), timeout=120)
