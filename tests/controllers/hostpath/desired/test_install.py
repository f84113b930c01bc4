import pytest

from api import ObjectMeta, replace, with_metadata
from api.core import ServiceAccount
from api.workloads import DaemonSetStatus
from controllers.hostpath.desired.driver import daemon_sets
from controllers.hostpath.desired.install import RemadeAccounts, new_account
from controllers.hostpath.names import CSI_ACCOUNT, LEGACY_ACCOUNT
from tests.controllers.hostpath.support import install, plain

EARLIER, NOW, LATER = (f"2026-01-01T00:00:0{second}Z" for second in range(3))
WANTED = daemon_sets(install(plain("a")), "")[0]


def live(created, desired=WANTED, available=1):
    return replace(
        with_metadata(desired, creation_timestamp=created), status=DaemonSetStatus(number_available=available)
    )


def after_making(*workloads, name=CSI_ACCOUNT, uid="new"):
    """As a process that has only just started sees it."""
    made = new_account(ServiceAccount(metadata=ObjectMeta(name=name)), workloads)
    return RemadeAccounts.among([with_metadata(made, uid=uid, creation_timestamp=NOW)])


@pytest.mark.parametrize("created", [EARLIER, NOW])
def test_a_workload_is_replaced_once_for_each_new_account_even_within_one_second(created):
    accounts = after_making(live(created))
    assert accounts.must_replace(live(created), WANTED)
    replaced = live(NOW, accounts.stamped(WANTED))
    assert replaced.spec == WANTED.spec
    assert not accounts.must_replace(replaced, WANTED)
    assert after_making(replaced, uid="newer").must_replace(replaced, WANTED)


@pytest.mark.parametrize("workload", [live(LATER), live(EARLIER, available=0)])
def test_one_that_is_younger_than_the_account_or_has_no_available_pod_stays(workload):
    assert not after_making(live(EARLIER)).must_replace(workload, WANTED)


def test_an_account_that_no_running_pod_used_leaves_no_trace():
    assert after_making() == after_making(live(EARLIER), name=LEGACY_ACCOUNT) == RemadeAccounts()
    assert RemadeAccounts().stamped(WANTED) == WANTED
