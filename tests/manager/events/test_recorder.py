import anyio
from prometheus_client import CollectorRegistry

from api import ObjectMeta, with_metadata
from api.core import ConfigMap, Event, ObjectReference
from manager.events.recorder import Correlator, EventSink, Recorder
from tests.support.virtual_time import FakeClock, on_virtual_time


def event(message, name="e", type="Normal", about="a"):
    subject = ObjectReference(name=about)
    return Event(metadata=ObjectMeta(name=name), involved_object=subject, type=type, reason="R", message=message)


def test_a_repeat_counts_on_the_first_event():
    correlator = Correlator()
    correlator.correlate(event("same", "first"), 0)
    repeat = correlator.correlate(event("same", "second"), 1)
    assert (repeat.name, repeat.count) == ("first", 2)


def test_from_the_tenth_distinct_message_they_fold_into_one_until_a_gap_of_ten_minutes():
    correlator = Correlator()
    stored = [correlator.correlate(event(f"m{n}", f"e{n}"), n) for n in range(12)]
    assert [(each.name, each.count) for each in stored[8:]] == [("e8", 1), ("e9", 1), ("e9", 2), ("e9", 3)]
    assert stored[-1].message == "(combined from similar events): m11"
    assert correlator.correlate(event("later"), 700).message == "later"


def test_a_flood_gets_a_burst_of_25_and_then_one_in_five_minutes_for_each_object_and_type():
    correlator = Correlator()
    assert sum(bool(correlator.correlate(event("x"), 0)) for _ in range(100)) == 25
    assert correlator.correlate(event("x", type="Warning"), 0)
    assert correlator.correlate(event("x", about="b"), 0)
    assert [bool(correlator.correlate(event("x"), 300)) for _ in range(2)] == [True, False]


def test_only_the_latest_4096_series_are_remembered():
    correlator = Correlator()
    for number in range(4097):
        correlator.correlate(event("x", about=str(number)), 0)
    assert [correlator.correlate(event("x", about=about), 0).count for about in ("1", "0")] == [2, 1]


@on_virtual_time
async def test_recording_never_waits_and_a_full_buffer_drops_and_counts():
    sink = EventSink(client=None, clock=FakeClock(), registry=(registry := CollectorRegistry()))
    for number in range(2000):
        sink.record("test", ObjectReference(name=str(number)), "Normal", "R", "\ud800")
    assert len(sink._buffer) == 1000
    assert registry.get_sample_value("watchbill_events_dropped_total", {"cause": "overflow"}) == 1000


@on_virtual_time
async def test_a_lasting_problem_is_reported_again_only_when_it_changes_returns_or_grows_old():
    events = Recorder(EventSink(client=None, clock=FakeClock()), "test")
    page = ConfigMap(metadata=ObjectMeta(name="a", uid="1"))
    assert [events.warn_once(page, "R", message) for message in "aabb"] == [True, False, True, False]
    events.forget(page.key, "R")
    assert events.warn_once(page, "R", "b")
    page = with_metadata(page, uid="2")
    assert events.warn_once(page, "R", "b")
    await anyio.sleep(1800)
    assert events.warn_once(page, "R", "b")
