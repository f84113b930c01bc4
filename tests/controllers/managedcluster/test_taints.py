import msgspec
import pytest

from api.cluster import UNAVAILABLE_TAINT, UNREACHABLE_TAINT, ManagedCluster, Taint
from controllers.managedcluster.taints import wanted_taints
from tests.support.objects import cluster

UNAVAILABLE, UNREACHABLE = (Taint(key=key, effect="NoSelect") for key in (UNAVAILABLE_TAINT, UNREACHABLE_TAINT))


def wanted(available, *taints):
    return wanted_taints(
        msgspec.convert(cluster("a", available=available, taints=msgspec.to_builtins(taints)), ManagedCluster)
    )


@pytest.mark.parametrize("before", [(), (UNAVAILABLE,), (UNREACHABLE,), (UNREACHABLE, UNAVAILABLE)])
@pytest.mark.parametrize(
    ("available", "after"), [(None, (UNREACHABLE,)), ("Unknown", (UNREACHABLE,)), (False, (UNAVAILABLE,)), (True, ())]
)
def test_the_hubs_taints_follow_the_available_condition(before, available, after):
    assert wanted(available, *before) == after


def test_a_taint_with_another_value_or_effect_is_a_users_and_stays_in_order():
    users = (
        Taint(key=UNAVAILABLE_TAINT, value="x", effect="NoSelect"),
        Taint(key=UNREACHABLE_TAINT, effect="NoSelectIfNew"),
    )
    assert wanted(False, users[0], UNREACHABLE, users[1]) == (*users, UNAVAILABLE)
