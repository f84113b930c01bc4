"""The lock that keeps one tenant's costly Placements from delaying the others."""

from api import Key
from controllers.placement.planner import NamespaceLock


def test_a_namespace_has_one_holder_at_a_time_and_wakes_waiters_in_order():
    woken = []
    lock = NamespaceLock(woken.append)

    def try_lock(namespace, name):
        with lock.try_acquire(Key(namespace, name)) as acquired:
            return acquired

    with lock.try_acquire(Key("busy", "a")):
        assert [try_lock("busy", "b"), try_lock("busy", "c"), try_lock("other", "a")] == [False, False, True]
    assert try_lock("busy", "b")
    assert [key.name for key in woken] == ["b", "c"]


def test_a_key_that_is_woken_and_withdraws_wakes_the_next_and_a_long_line_asks_seldom():
    woken, keys = [], [Key("busy", str(number)) for number in range(100)]
    lock = NamespaceLock(woken.append)
    with lock.try_acquire(keys[0]):
        for key in keys[1:]:
            with lock.try_acquire(key) as acquired:
                assert not acquired
        assert lock.retry_after(keys[-1]) > 20
        lock.withdraw(keys[2])
        assert not woken
    lock.withdraw(keys[1])
    assert woken == [keys[1], keys[3]]
