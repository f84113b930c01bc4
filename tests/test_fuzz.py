"""Whatever a parser of ours is given, it answers with a value or with an error of our own.

That it does so in linear time is for `benchmarks.parsers` to show.
"""

import traceback
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from api.machinery.quantity import canonical_quantity, parse_quantity
from api.machinery.times import format_duration, parse_duration
from benchmarks.parsers.catalog import PARSERS

LONG = 300_000  # Past Python's limits on recursion and on the digits of an integer.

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
