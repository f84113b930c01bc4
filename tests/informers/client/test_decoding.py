import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from api import Resource
from informers import ApiError, SetAside
from informers.client.decoding import (
    MAX_DEPTH,
    LineSplitter,
    Page,
    WatchEvent,
    decode_envelope,
    decode_object,
    too_deep,
)

awkward = st.text('[]{}"\\x', max_size=6)


@given(st.lists(st.tuples(awkward, awkward), min_size=1, max_size=3), st.integers(MAX_DEPTH - 2, MAX_DEPTH + 2))
def test_the_depth_is_exact_whatever_the_strings_hold(texts, depth):
    value = []
    for level in range(depth - 1):
        key, text = texts[level % len(texts)]
        value = {key: value, f"{key}!": text} if level % 2 else [text, [], value]
    assert too_deep(json.dumps(value).encode()) == (depth > MAX_DEPTH)


def nested(name, depth):
    """With its metadata last, where it is lost unless the deep part is passed over correctly."""
    return '{"data":' + "[" * (depth - 1) + '"]\\""' + "]" * (depth - 1) + f',"metadata":{{"name":"{name}"}}}}'


@pytest.mark.parametrize("depth", [MAX_DEPTH + 1, 1500, 10_000, 200_000])
def test_an_object_that_is_too_deep_is_undecodable_and_its_neighbours_are_read(depth):
    deep, shallow = nested("deep", depth), nested("shallow", MAX_DEPTH)
    page = decode_envelope(f'{{"items":[{deep},{shallow}],"metadata":{{}}}}'.encode(), Page)
    event = decode_envelope(f'{{"type":"ADDED","object":{deep}}}'.encode(), WatchEvent)
    for raw in (page.items[0], event.object, deep.encode()):
        item = decode_object(bytes(raw), Resource)
        assert (type(item), item.key.name, item.error) == (SetAside, "deep", "it is nested more than 200 levels deep")
    assert bytes(page.items[1]).decode() == shallow
    assert decode_object(bytes(page.items[1]), Resource).name == "shallow"


@given(st.lists(st.binary(max_size=20).map(lambda chunk: chunk.replace(b"\0", b"\n"))))
def test_lines_do_not_depend_on_where_the_chunks_end_and_a_partial_one_is_dropped(chunks):
    splitter = LineSplitter()
    whole = b"".join(chunks).split(b"\n")[:-1]
    assert [line for chunk in chunks for line in splitter.feed(chunk)] == [line for line in whole if line.strip()]


def test_an_endless_line_is_refused():
    with pytest.raises(ApiError, match="longer than 1 MiB"):
        list(LineSplitter(1 << 20).feed(b"x" * (2 << 20)))
