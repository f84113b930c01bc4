"""Declarations, on a manager that never connects."""

from manager import Controller, Plugin
from manager.manifests import rights
from manager.options import Options


def test_what_is_built_once_is_shared_within_a_manager_and_not_between_two():
    def build(setup):
        return object()

    got = []
    plugin = Plugin(controllers=[Controller(name, lambda setup: got.append(setup.once(build))) for name in "ab"])
    for _ in range(2):
        rights({"test": plugin}, Options(namespace="default"), "account")
    assert got[0] is got[1]
    assert got[1] is not got[2]
