"""Election on a fake clock, against a model of one compare-and-swap cell. `test_failover` has the real server."""

import asyncio
import json
from datetime import timedelta

import anyio
import msgspec
import pytest
from hypothesis import given
from hypothesis import strategies as st
from prometheus_client import CollectorRegistry

from api import Key
from api.core import Lease
from informers import AlreadyExists, ConfigError, Conflict, NotFound, TransportError
from manager.election.fence import Election, NotLeading
from manager.election.lease import LeadershipLost, LeaseLock, Timing
from manager.observability.metrics import Metrics
from tests.support.virtual_time import FakeClock, on_virtual_time

clock = FakeClock()


class Cells:
    def __init__(self):
        self.leases, self.version, self.watchers = {}, 0, []

    def spec(self, name="lock"):
        return self.leases[name]["spec"]

    def store(self, body):
        self.version += 1
        body = body | {"metadata": body["metadata"] | {"resourceVersion": str(self.version)}}
        self.leases[body["metadata"]["name"]] = body
        for watcher in self.watchers:
            watcher(body["metadata"]["name"], msgspec.convert(body, Lease))
        return body

    def foreign(self, name="lock", metadata=None, **spec):
        self.store({"metadata": {"name": name, **(metadata or {})}, "spec": spec})

    def delete(self, name="lock"):
        self.leases.pop(name, None)
        for watcher in self.watchers:
            watcher(name, None)

    def answer(self, method, path, body):
        stored = self.leases.get(body["metadata"]["name"] if body else path.rpartition("/")[2])
        if method == "POST":
            if stored:
                raise AlreadyExists("exists")
            return self.store(body)
        if not stored:
            raise NotFound("missing")
        if method == "PUT" and body["metadata"]["resourceVersion"] != stored["metadata"]["resourceVersion"]:
            raise Conflict("stale")
        return self.store(body) if method == "PUT" else stored


class Candidate:
    def __init__(self, cells, name, *, leases=("lock",), timing=None, skew=0, watching=True):
        self.cells, self.fault, self.lost_at, self.watching = cells, None, None, watching
        self.registry = CollectorRegistry()
        locks = [LeaseLock(self, Key("ns", lease), name, timing or Timing(), FakeClock(skew)) for lease in leases]
        self.locks = {lock.key.name: lock for lock in locks}
        self.election = Election(locks, clock, Metrics(self.registry).leading)
        cells.watchers.append(self._watched)
        self.task = asyncio.ensure_future(self._run())

    async def _run(self):
        try:
            await self.election.run()
        except* LeadershipLost:
            self.lost_at = clock.monotonic()

    def _watched(self, name, lease):
        if self.watching and not self.fault and name in self.locks:
            asyncio.get_running_loop().call_later(0.01, self.locks[name].watched, lease)

    async def authenticate(self):
        if self.fault == "slow plugin":
            await anyio.sleep(6)

    async def request(self, method, path, body=None):
        fault = self.fault
        await anyio.sleep(5 if fault == "hang" else 0.01)
        if fault in ("hang", "refuse"):
            raise TransportError(fault)
        reply = self.cells.answer(method, path, body)
        await anyio.sleep(4 if fault == "slow" else 0.01)
        if fault == "lose replies" and method != "GET":
            raise TransportError(fault)
        return json.dumps(reply).encode()

    @property
    def may_write(self):
        try:
            self.election.fence()
        except NotLeading:
            return False
        return True

    async def elected_at(self):
        await self.election.elected.wait()
        return clock.monotonic()

    async def stop(self):
        self.task.cancel()
        await asyncio.wait([self.task])
        await self.election.release()


@pytest.mark.parametrize("seconds", [(10, 10, 2), (15, 2.4, 2), (15, 10, 0)])
def test_timing_without_a_margin_is_refused(seconds):
    duration, deadline, retry = (timedelta(seconds=value) for value in seconds)
    with pytest.raises(ConfigError, match="lease duration"):
        Timing(lease_duration=duration, renew_deadline=deadline, retry_period=retry)


@on_virtual_time
async def test_the_fields_of_acquire_renew_and_release():
    cells = Cells()
    first = Candidate(cells, "a")
    await first.elected_at()
    acquired = cells.spec()
    assert (acquired["holderIdentity"], acquired["leaseDurationSeconds"], acquired["leaseTransitions"]) == ("a", 15, 0)
    await asyncio.sleep(2.5)
    assert cells.spec() == acquired | {"renewTime": cells.spec()["renewTime"]} != acquired
    await first.stop()
    released = cells.spec()
    assert (released["holderIdentity"], released["leaseDurationSeconds"], released["leaseTransitions"]) == ("", 1, 0)
    assert not first.may_write
    await Candidate(cells, "b").elected_at()
    assert cells.spec()["leaseTransitions"] == 1


@on_virtual_time
async def test_a_release_that_meets_a_conflict_reads_again():
    cells = Cells()
    leader = Candidate(cells, "a")
    await leader.elected_at()
    asyncio.get_running_loop().call_later(0.015, lambda: cells.store(cells.leases["lock"]))
    await leader.stop()
    assert cells.spec()["holderIdentity"] == ""


@on_virtual_time
async def test_what_others_put_on_the_lease_stays():
    cells = Cells()
    cells.foreign(metadata={"labels": {"team": "x"}}, holderIdentity="", strategy="OldestEmulationVersion")
    await Candidate(cells, "a").elected_at()
    assert cells.leases["lock"]["metadata"]["labels"] == {"team": "x"}
    assert cells.spec()["strategy"] == "OldestEmulationVersion"


@on_virtual_time
async def test_a_newcomer_waits_the_leases_own_duration_however_old_it_looks():
    cells = Cells()
    cells.foreign(holderIdentity="go", leaseDurationSeconds=137, renewTime="1999-01-01T00:00:00.000000Z")
    assert 137 <= await Candidate(cells, "a").elected_at() < 137.2


@on_virtual_time
async def test_a_holder_whose_clock_is_an_hour_behind_is_respected():
    cells = Cells()
    slow = Candidate(cells, "a", skew=-3600)
    await slow.elected_at()
    rival = Candidate(cells, "b")
    await asyncio.sleep(600)
    assert (slow.may_write, rival.may_write) == (True, False)


@pytest.mark.parametrize(("watching", "within"), [(True, 0.2), (False, 4.6)])
@on_virtual_time
async def test_a_released_lease_is_taken_at_once_or_without_a_watch_at_the_next_try(watching, within):
    cells = Cells()
    leader = Candidate(cells, "a")
    await leader.elected_at()
    standby = Candidate(cells, "b", watching=watching)
    await asyncio.sleep(30)
    await leader.stop()
    assert await standby.elected_at() - 30 < within


@on_virtual_time
async def test_leadership_ends_one_deadline_after_the_last_renewal_was_sent():
    cells = Cells()
    leader = Candidate(cells, "a")
    await leader.elected_at()
    leader.fault = "slow"
    await asyncio.sleep(3)  # The renewal that left at 2 s is answered at 6 s.
    leader.fault = "hang"
    await leader.task
    assert leader.lost_at == pytest.approx(12, abs=0.1)
    assert cells.spec()["holderIdentity"] == "a"
    assert leader.registry.get_sample_value("leader_election_master_status", {"name": "lock"}) == 0


@on_virtual_time
async def test_seeing_another_holder_ends_leadership_at_once_and_nothing_is_released():
    cells = Cells()
    leader = Candidate(cells, "a")
    await leader.elected_at()
    cells.foreign(holderIdentity="usurper", leaseDurationSeconds=15)
    await asyncio.sleep(0.05)
    assert leader.lost_at
    assert not leader.may_write
    await leader.stop()
    assert cells.spec()["holderIdentity"] == "usurper"


@on_virtual_time
async def test_deleting_the_lease_does_not_make_a_second_leader():
    cells = Cells()
    leader = Candidate(cells, "a", watching=False)
    await leader.elected_at()
    standby = Candidate(cells, "b")
    await asyncio.sleep(0.5)
    cells.delete()
    await asyncio.sleep(60)
    assert (leader.may_write, standby.may_write, cells.spec()["holderIdentity"]) == (True, False, "a")


@on_virtual_time
async def test_a_claim_whose_reply_was_lost_is_recognised():
    cells = Cells()
    candidate = Candidate(cells, "a")
    candidate.fault = "lose replies"
    await asyncio.sleep(1)
    candidate.fault = None
    assert await candidate.elected_at() < 5


@on_virtual_time
async def test_several_leases_are_taken_in_order_renewed_meanwhile_and_all_needed():
    cells = Cells()
    cells.foreign("m", holderIdentity="go", leaseDurationSeconds=60)
    candidate = Candidate(cells, "a", leases=("z", "m", "b"))
    await asyncio.sleep(50)
    assert (cells.spec("b")["holderIdentity"], "z" in cells.leases, candidate.may_write) == ("a", False, False)
    await candidate.elected_at()
    assert candidate.may_write
    await candidate.stop()
    assert [cells.spec(name)["holderIdentity"] for name in "bmz"] == [""] * 3


actions = st.sampled_from([None, None, "hang", "refuse", "slow", "lose replies", "stop", "kill"])


@given(st.lists(st.tuples(st.integers(0, 2), actions, st.integers(1, 60)), max_size=12))
@on_virtual_time
async def test_two_leaders_never_write_and_one_emerges_when_the_faults_end(script):
    cells, everyone = Cells(), []
    short = Timing(
        lease_duration=timedelta(seconds=4), renew_deadline=timedelta(seconds=3), retry_period=timedelta(seconds=1)
    )

    def start(slot):
        everyone.append(Candidate(cells, f"c{len(everyone)}", timing=short if slot == 0 else None, skew=slot * 5000))
        return everyone[-1]

    async def observe(quarters):
        for _ in range(quarters):
            await asyncio.sleep(0.25)
            assert sum(candidate.may_write for candidate in everyone) <= 1
            slots[:] = [start(slot) if each.task.done() else each for slot, each in enumerate(slots)]

    slots = [start(slot) for slot in range(3)]
    for slot, action, quarters in script:
        if action == "stop":
            await slots[slot].stop()
        elif action == "kill":  # Or frozen: its fence is still asked.
            slots[slot].task.cancel()
        else:
            slots[slot].fault = action
        await observe(quarters)
    for candidate in slots:
        candidate.fault = None
    await observe(160)
    assert sum(candidate.may_write for candidate in everyone) == 1


@on_virtual_time
async def test_a_leader_lasts_although_its_credential_plugin_takes_six_seconds_for_each_renewal():
    leader = Candidate(Cells(), "a")
    await leader.elected_at()
    leader.fault = "slow plugin"
    await asyncio.sleep(120)
    assert (leader.lost_at, leader.may_write) == (None, True)
