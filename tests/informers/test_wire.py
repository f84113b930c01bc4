import pytest
from hypothesis import given
from hypothesis import strategies as st

from informers import ApiError, Conflict, Gone
from informers.client.decoding import LineSplitter
from informers.client.errors import error_from


@given(st.lists(st.binary(max_size=20).map(lambda chunk: chunk.replace(b"\0", b"\n"))))
def test_lines_do_not_depend_on_where_the_chunks_end_and_a_partial_one_is_dropped(chunks):
    splitter = LineSplitter()
    whole = b"".join(chunks).split(b"\n")[:-1]
    assert [line for chunk in chunks for line in splitter.feed(chunk)] == [line for line in whole if line.strip()]


def test_an_endless_line_is_refused():
    with pytest.raises(ApiError, match="longer than 1 MiB"):
        list(LineSplitter(1 << 20).feed(b"x" * (2 << 20)))


def test_the_reason_of_an_error_counts_before_its_code_and_any_body_will_do():
    assert type(error_from(b'{"reason": "Expired", "code": 500}')) is Gone
    assert type(error_from(b"\xff<html>", 409)) is Conflict
