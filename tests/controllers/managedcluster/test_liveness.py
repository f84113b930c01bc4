from datetime import timedelta

import pytest

from api.times import format_micro_time
from controllers.managedcluster.liveness import IN_SYNC, OUT_OF_SYNC, SKIP_CLOCK_CHECK, Beat, grace
from tests.controllers.managedcluster.hub import typed
from tests.support.virtual_time import EPOCH

SEEN = 1000


def beat(age):
    return Beat.of(format_micro_time(EPOCH - timedelta(seconds=age)), SEEN, EPOCH)


def skipping(value="true"):
    return typed(metadata={"annotations": {SKIP_CLOCK_CHECK: value}})


@pytest.mark.parametrize(("period", "seconds"), [(1, 5), (60, 300), (0, 300), (-1, 300)])
def test_the_grace_is_five_periods_and_a_period_of_zero_is_the_default(period, seconds):
    assert grace(typed(leaseDurationSeconds=period)) == seconds


@pytest.mark.parametrize(("age", "left"), [(0, 300), (100, 200), (400, -100), (-3600, 300)])
def test_expiry_counts_from_the_earlier_of_the_renewal_and_its_sight(age, left):
    assert beat(age).expiry(typed()) == SEEN + left


@pytest.mark.parametrize("age", [3600, -3600])
def test_with_the_annotation_the_agents_clock_does_not_matter(age):
    assert (beat(age).expiry(skipping()), beat(age).clock(skipping())) == (SEEN + 300, IN_SYNC)
    assert beat(age).clock(skipping("True")) == OUT_OF_SYNC


@pytest.mark.parametrize(("age", "finding"), [(299, IN_SYNC), (-299, IN_SYNC), (300, OUT_OF_SYNC), (-300, OUT_OF_SYNC)])
def test_a_clock_is_in_sync_while_it_is_off_by_less_than_the_grace(age, finding):
    assert beat(age).clock(typed()) == finding


@pytest.mark.parametrize("renew_time", [None, "0000-01-01T00:00:00.000000Z"])
def test_a_lease_without_a_time_has_expired_and_says_nothing_of_the_clock(renew_time):
    missing = Beat.of(renew_time, SEEN, EPOCH)
    assert missing.expiry(skipping()) < SEEN
    assert missing.clock(typed()) is None
