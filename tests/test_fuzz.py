"""Whatever a parser of ours is given, it answers with a value or with an error of our own, in linear time."""

import traceback
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from api.cluster import ManagedCluster
from api.pluginimages import FLOOR, image_field
from api.quantity import canonical_quantity, parse_quantity
from api.selectors import InvalidSelector, LabelSelector, Requirement
from api.times import format_duration, parse_duration
from controllers.deviceplugin.images import Reference
from controllers.hostpath.mounter.table import parse_mountinfo, visible_at
from controllers.remediation.agent.settings import AgentSettings
from informers.errors import ApiError, error_from
from informers.wire import LineSplitter, WatchEvent, decode_envelope, decode_object
from manager.cli import parameters
from manager.logs import log_level
from manager.plugin import load
from manager.settings import boolean, declared_settings

LONG = 300_000  # At this length a parser that is quadratic does not come back.
"""Seconds of processor time for LONG characters. Linear work takes hundredths, and quadratic work minutes."""


class Parser(NamedTuple):
    parse: Callable[[str], object]
    samples: tuple[str, ...]
    """Good input, from which bad input is made."""
    error: type[Exception] | tuple[()] = ValueError


def as_bytes(text):
    return text.encode(errors="surrogatepass")


def read_watch(text):
    data, lines = as_bytes(text), LineSplitter()
    for start in range(0, len(data), 7):
        for line in lines.feed(data[start : start + 7]):
            decode_object(bytes(decode_envelope(line, WatchEvent).object), ManagedCluster)


def read_selector(text):
    key, operator, *values = [*text.split(" "), "In"]
    selector = LabelSelector(match_expressions=(Requirement(key=key, operator=operator, values=tuple(values)),))
    return selector.matches({key: text}), selector.query()


def read_image(text):
    reference = Reference.parse(text)
    return reference.is_below(FLOOR), reference.pin_variable, image_field("gpu").admits(text)


FLAGS = (
    "a=b,c.io/d=e",
    "DefaultClusterSet=true",
    "a.io/v1/things,v1/pods",
    "gpu, qat",
    "/var/lib",
    "https://a/%s",
    "30",
)
PARSERS = {
    "watch": Parser(
        read_watch,
        ('{"type":"ADDED","object":{"metadata":{"name":"a","generation":1},"spec":{"x":[[]]}}}\n',),
        ApiError,
    ),
    "status": Parser(lambda text: error_from(as_bytes(text)), ('{"code":410,"reason":"Expired","details":[[]]}',), ()),
    "selector": Parser(read_selector, ("a.example/b-c NotIn x_1 y",), InvalidSelector),
    "quantity": Parser(canonical_quantity, ("1.5Gi", "-100m", "1e-3")),
    "duration": Parser(parse_duration, ("1h30m", "-1.5s")),
    "image": Parser(read_image, ("host:5000/a/gpu:v1.36.0-rc.1+b", f"gpu:0.1.0@sha256:{'0' * 64}"), ()),
    "mount table": Parser(
        lambda text: visible_at(parse_mountinfo(as_bytes(text)), "/a b"),
        ("36 35 98:0 /x /a\\040b rw shared:1 - xfs /dev/sda rw\n",),
        OSError,
    ),
    "duration flag": Parser(parameters.duration, ("1 m 30 s",)),
    "address flag": Parser(parameters.address, ("[::1]:8080", "localhost:0")),
    "lease flag": Parser(parameters.lease_ids, ("a/b.c, d",)),
    "level flag": Parser(log_level, ("info", "10")),
    "switch": Parser(boolean, ("true",)),
} | {
    f"{setting.parse.__module__}.{setting.parse.__qualname__}": Parser(setting.parse, FLAGS)
    for struct in (*(plugin.settings for plugin in load("*").values()), AgentSettings)
    for _, setting in declared_settings(struct)
    if setting.parse is not str
}
each_parser = pytest.mark.parametrize("parser", PARSERS.values(), ids=PARSERS)

# With digits that only some of Python's functions take for digits, and what a byte that is not UTF-8 becomes.
_AWKWARD = '09-+.,:/=@%[]{}"\\ \t\r\n\0\u00b2\u0663\ufeff\udcff'
junk = st.text(max_size=4) | st.lists(st.sampled_from(_AWKWARD), max_size=3).map("".join)


@st.composite
def damaged(draw, samples):
    text = draw(st.sampled_from(samples))
    for _ in range(draw(st.integers(1, 3))):
        start = draw(st.integers(0, len(text)))
        text = text[:start] + draw(junk) + text[draw(st.integers(start, len(text))) :]
    return text


def stretched(sample):
    """With each character in turn, and the whole, repeated to LONG. A bad end makes a pattern backtrack."""
    for index, character in enumerate(sample):
        if character != sample[index - 1 : index]:
            yield sample[:index] + character * LONG + sample[index:]
            yield sample[:index] + character * LONG + "\0"
    yield sample * (LONG // len(sample))


def answer(parser, text):
    try:
        parser.parse(text)
    except parser.error as error:
        origin = traceback.extract_tb(error.__traceback__)[-1]
        ours = (
            Path(origin.filename).is_relative_to(Path(__file__).parent.parent)
            and "site-packages" not in origin.filename
        )
        assert ours and origin.line.startswith("raise "), f"not a message of ours: {error!s:.200}"


@each_parser
@settings(max_examples=60)
@given(data=st.data())
def test_any_input_gives_a_value_or_our_own_error(parser, data):
    answer(parser, data.draw(damaged(parser.samples) | st.text()))


@each_parser
def test_very_long_input_is_answered_too(parser):
    for sample in parser.samples:
        for text in stretched(sample):
            answer(parser, text)


@given(st.from_regex(r"[-+]?[0-9]{1,20}(\.[0-9]{0,12})?([KMGTPE]i|[numkMGTPE]|e-?[0-9]{1,2})?", fullmatch=True))
def test_the_canonical_spelling_of_a_quantity_has_its_value(text):
    assert parse_quantity(canonical_quantity(text)) == parse_quantity(text)


@given(st.from_regex(r"-?([0-9]{1,3}(ms|s|m|h)){1,3}", fullmatch=True))
def test_a_duration_that_we_write_reads_back_the_same(text):
    assert parse_duration(format_duration(parse_duration(text))) == parse_duration(text)
