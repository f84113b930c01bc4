"""Declarations, read without a manager or a cluster."""

from datetime import timedelta

import pytest

from api import Resource
from api.core import ConfigMap
from informers import ConfigError
from manager import Controller, Plugin, generation_changed
from manager.options import Options
from manager.plugin.declarations import declared
from manager.plugin.manifests import definitions


def test_what_is_built_once_is_shared_within_a_manager_and_not_between_two():
    def build(setup):
        return object()

    got = []
    plugin = Plugin(controllers=[Controller(name, lambda setup: got.append(setup.once(build))) for name in "ab"])
    for _ in range(2):
        declared({"test": plugin}, Options(namespace="default"))
    assert got[0] is got[1]
    assert got[1] is not got[2]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"when": generation_changed}, "`when` has no effect on ConfigMap without `keys`"),
        ({"delay": timedelta(seconds=1)}, "`delay` has no effect on ConfigMap without `keys`"),
        (
            {"keys": lambda _: (), "can_wait": generation_changed},
            "`can_wait` has no effect on ConfigMap without `delay`",
        ),
    ],
)
def test_an_option_that_could_have_no_effect_is_refused(options, message):
    plugin = Plugin(controllers=[Controller("a", lambda setup: setup.watches(ConfigMap, **options))])
    with pytest.raises(TypeError, match=message):
        declared({"test": plugin}, Options(namespace="default"))


def test_two_versions_of_one_kind_are_refused_in_one_plugin_and_across_two():
    class Old(Resource, api_version="example.test/v1alpha1", kind="Gate", plural="gates"): ...

    class New(Resource, api_version="example.test/v1", kind="Gate", plural="gates"): ...

    message = r"two types for gates.example.test: Old \(v1alpha1\) and New \(v1\)"
    with pytest.raises(ConfigError, match=message):
        Plugin(controllers=[], crds=[Old, New])
    old, new = (Plugin(controllers=[], crds=[kind]) for kind in (Old, New))
    with pytest.raises(ConfigError, match=message):
        definitions({"a": old, "b": new})
    assert len(definitions({"a": new, "b": new})) == 1
