import copy

import msgspec
from hypothesis import given
from hypothesis import strategies as st

from api import Model
from api.machinery.diff import condensed, json_patch
from api.machinery.model import to_wire


class Item(Model):
    name: str
    size: int = 1


class Whole(Model):
    items: tuple[Item, ...] = ()
    words: tuple[str, ...] = ()
    labels: dict[str, str] = {}
    inner: Item = Item(name="default")
    maybe: Item | None = None


def located(parent, path):
    *steps, last = (step.replace("~1", "/").replace("~0", "~") for step in path.split("/")[1:])
    for step in steps:
        parent = parent[int(step) if isinstance(parent, list) else step]
    return parent, int(last) if isinstance(parent, list) else last


def applied(document, operations):
    """RFC 6902, as strict as the API server about paths that do not exist."""
    document = copy.deepcopy(document)
    for operation in msgspec.json.decode(msgspec.json.encode(operations)):
        if operation["op"] == "move":
            parent, last = located(document, operation["from"])
            operation |= {"op": "add", "value": parent.pop(last)}
        parent, last = located(document, operation["path"])
        if operation["op"] != "add":
            del parent[last]
        if operation["op"] != "remove" and isinstance(parent, list):
            assert last <= len(parent)
            parent.insert(last, operation["value"])
        elif operation["op"] != "remove":
            parent[last] = operation["value"]
    return document


item = st.fixed_dictionaries(
    {"name": st.sampled_from(["a", "b", "c", "default"])}, optional={"size": st.integers(0, 2)}
)
documents = st.fixed_dictionaries(
    {},
    optional={
        "items": st.lists(item, max_size=5),
        "words": st.lists(st.sampled_from("xy"), max_size=2),
        "labels": st.dictionaries(st.sampled_from(["a/b", "~1", "c"]), st.sampled_from(["", "v"])),
        "inner": item,
        "maybe": st.none() | item,
    },
)


@given(documents, documents)
def test_the_patch_turns_the_stored_object_into_the_desired_one(stored, desired):
    old, new = msgspec.convert(stored, Whole), msgspec.convert(desired, Whole)
    operations = json_patch(old, new)
    assert msgspec.convert(applied(stored, operations), Whole) == new
    assert bool(operations) == (old != new)
    assert applied(stored, condensed(copy.deepcopy(stored), operations)) == applied(stored, operations)


def test_fields_that_are_not_modelled_survive_in_the_items_that_stay():
    stored = {"items": [{"name": "a"}, {"name": "b", "theirs": 1}], "inner": {"name": "default", "theirs": 2}}
    desired = Whole(items=(Item(name="b", size=2), Item(name="c")), inner=Item(name="other"))
    assert applied(stored, json_patch(msgspec.convert(stored, Whole), desired)) == {
        "items": [{"name": "b", "theirs": 1, "size": 2}, {"name": "c"}],
        "inner": {"name": "other", "theirs": 2},
    }


def test_a_default_from_a_factory_is_always_written():
    class Group(Model):
        name: str = msgspec.field(default_factory=str)
        count: int = msgspec.field(default_factory=int)

    assert to_wire(Group()) == to_wire(Group(name="")) == {"name": "", "count": 0}
    stored = {"name": "a", "count": 1}
    assert applied(stored, json_patch(msgspec.convert(stored, Group), Group())) == {"name": "", "count": 0}
