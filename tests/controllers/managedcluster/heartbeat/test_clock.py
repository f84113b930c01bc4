from datetime import timedelta

import pytest

from api.machinery.times import format_micro_time
from controllers.managedcluster.heartbeat.decide import SKIP_CLOCK_CHECK, grace, judge_clock
from controllers.managedcluster.status import IN_SYNC, OUT_OF_SYNC
from tests.controllers.managedcluster.hub import typed
from tests.support.virtual_time import EPOCH


def clock(age, skip=""):
    cluster = typed(metadata={"annotations": {SKIP_CLOCK_CHECK: skip}})
    return judge_clock(cluster, format_micro_time(EPOCH - timedelta(seconds=age)), EPOCH)


@pytest.mark.parametrize(("period", "seconds"), [(1, 5), (60, 300), (0, 300), (-1, 300)])
def test_the_grace_is_five_periods_and_a_period_of_zero_is_the_default(period, seconds):
    assert grace(typed(leaseDurationSeconds=period)) == seconds


@pytest.mark.parametrize("age", [3600, -3600])
def test_with_the_annotation_the_agents_clock_does_not_matter(age):
    assert (clock(age, "true"), clock(age, "True")) == (IN_SYNC, OUT_OF_SYNC)


@pytest.mark.parametrize(("age", "finding"), [(299, IN_SYNC), (-299, IN_SYNC), (300, OUT_OF_SYNC), (-300, OUT_OF_SYNC)])
def test_a_clock_is_in_sync_while_it_is_off_by_less_than_the_grace(age, finding):
    assert clock(age) == finding


@pytest.mark.parametrize("renew_time", [None, "0000-01-01T00:00:00.000000Z"])
def test_a_lease_without_a_time_says_nothing_of_the_clock(renew_time):
    assert judge_clock(typed(), renew_time, EPOCH) is None
