"""A controller waits while the upstream operator holds its Lease: on a fake clock, and then on the real server."""

import asyncio
import json
from datetime import timedelta
from types import SimpleNamespace

import anyio
import pytest

from api import Key, ObjectMeta, replace
from api.core import ConfigMap, Lease, LeaseSpec
from api.machinery.times import format_micro_time
from api.rbac import ClusterRoleBinding, RoleBinding, RoleRef, Subject
from informers import Change, TransportError
from manager import Controller, Plugin
from manager.election.upstream import UpstreamLease
from manager.sandbox import wait_for
from tests.support.live import new_namespace, running, until
from tests.support.objects import cluster, config_map
from tests.support.originals import add_lease, add_tenant, create, release
from tests.support.virtual_time import FakeClock, on_virtual_time

clock = FakeClock()
KEY = Key("hub", "lock")
ANN = Subject(kind="User", name="ann")
OPERATOR, MANAGER = (Subject(kind="ServiceAccount", name="a", namespace=home) for home in ("hub", "watchbill"))


class Upstream:
    """Plays the operator, the server and the watch."""

    def __init__(self, own=(), here=(), everywhere=()):
        self.bound = {RoleBinding: here, ClusterRoleBinding: everywhere}
        self.stored, self.watched, self.reachable = None, None, True
        self.lease = UpstreamLease("c", self, own, self, clock)
        self._task = asyncio.ensure_future(self.lease.run())

    def on_change(self, handler):
        self._handler = handler

    async def get(self, kind, key):
        if not self.reachable:
            raise TransportError("down")
        return self.stored

    async def list(self, scope):
        if (subjects := self.bound[scope.resource]) is None:
            raise TransportError("down")
        return SimpleNamespace(readable=[scope.resource(role_ref=RoleRef(kind="Role", name="r"), subjects=subjects)])

    def renew(self, *, behind=0, watched=True, duration=15):
        renewed = format_micro_time(clock.now() - timedelta(seconds=behind))
        spec = LeaseSpec(holder_identity="go", lease_duration_seconds=duration, renew_time=renewed)
        self.stored = Lease(metadata=ObjectMeta(namespace=KEY.namespace, name=KEY.name), spec=spec)
        if watched:
            self._handler(Change(self.watched, self.stored))
            self.watched = self.stored

    async def held_after(self, seconds):
        await asyncio.sleep(seconds)
        return self.lease.held


@pytest.mark.parametrize("behind", [0, 70, -3600])
@on_virtual_time
async def test_a_lease_lasts_for_its_duration_on_our_clock(behind):
    upstream = Upstream()
    upstream.renew(behind=behind)
    assert [await upstream.held_after(14), await upstream.held_after(2)] == [True, False]


@on_virtual_time
async def test_a_lease_that_ran_out_long_ago_delays_no_start_unless_it_is_renewed():
    upstream = Upstream()
    upstream.renew(behind=3600)
    assert not await upstream.held_after(2)
    upstream.renew(behind=3600)
    assert await upstream.held_after(14)


@on_virtual_time
async def test_neither_a_broken_watch_nor_an_outage_ends_the_wait():
    upstream = Upstream()
    upstream.renew()
    for _ in range(10):
        assert await upstream.held_after(10)
        upstream.renew(watched=False)
    upstream.reachable = False
    assert await upstream.held_after(600)
    upstream.reachable = True
    assert not await upstream.held_after(20)


@on_virtual_time
async def test_a_lease_of_our_own_election_is_not_waited_for():
    upstream = Upstream(own=[KEY])
    upstream.renew()
    assert not await upstream.held_after(1)


@on_virtual_time
async def test_a_lease_that_nobody_renews_ends_whatever_duration_it_asks_for():
    upstream = Upstream()
    upstream.renew(duration=2**31 - 1)
    assert [await upstream.held_after(599), await upstream.held_after(2)] == [True, False]


@pytest.mark.parametrize(
    ("here", "everywhere", "waits"),
    [
        ([], [], True),
        ([ANN, OPERATOR], [OPERATOR], True),
        ([MANAGER], [MANAGER], True),
        ([ANN], None, True),
        ([ANN], [ANN, MANAGER], False),
        ([OPERATOR], [MANAGER], False),
        ([replace(ANN, namespace="watchbill")], [MANAGER], False),
    ],
)
@on_virtual_time
async def test_only_a_lease_that_is_known_to_be_a_tenants_is_passed_over(here, everywhere, waits):
    upstream = Upstream(here=here, everywhere=everywhere)
    upstream.renew()
    assert await upstream.held_after(1) == waits
    upstream.renew()
    assert upstream.lease.held == waits


@on_virtual_time
async def test_an_operator_that_moves_into_a_tenants_namespace_is_waited_for():
    upstream = Upstream(here=[ANN])
    upstream.renew()
    assert not await upstream.held_after(5)
    upstream.bound[ClusterRoleBinding] = [OPERATOR]
    for _ in range(31):
        upstream.renew()
        held = await upstream.held_after(10)
    assert held


def test_a_tenants_lease_stops_nothing(sandbox):
    kube = sandbox.admin
    sandbox.install("placement")
    add_tenant(kube, "squatter")
    lease = add_lease(kube, "squatter", "placement-lock")
    placement = create(kube, "Placement", "squatter", "p", spec={})
    with sandbox.start_manager("placement"):
        wait_for(lambda: kube.refresh(placement)["status"]["conditions"])
        assert "placement-lock" not in sandbox.watchbill("status", "--controllers=placement").stdout
    kube.delete(lease)
    kube.delete(placement)


def test_a_controller_waits_and_says_so_while_the_others_work(sandbox):
    def waiting(name):
        return manager.metric("watchbill_waiting_for_upstream", controller=name)

    def placement_status():
        shown = json.loads(sandbox.watchbill("status", "--controllers=placement", "-o", "json").stdout)["kinds"]
        return [row for kind in shown if kind["controller"] == "placement" for row in kind["objects"]]

    kube = sandbox.admin
    sandbox.install("managedcluster,placement")
    lease = add_lease(kube, "elsewhere", "placement-lock")
    first = create(kube, "Placement", "shop", "first", spec={})
    with sandbox.start_manager("managedcluster,placement", "--leader-elect") as manager:
        east = kube.create(cluster("east", hubAcceptsClient=True))
        wait_for(lambda: kube.refresh(east)["status"]["conditions"])
        assert (waiting("placement"), waiting("managedcluster"), kube.refresh(first)) == (1, 0, first)
        [warning] = (line for line in manager.logs("warning") if line.get("controller") == "placement")
        assert (warning["lease"], warning["holder"]) == ("elsewhere/placement-lock", "go_1")
        row, _ = placement_status()
        assert (row["name"], row["state"], row["well"]) == ("placement-lock", "Waiting for upstream", False)

        release(kube, lease)
        wait_for(lambda: kube.refresh(first)["status"]["conditions"])
        assert [row["name"] for row in placement_status()] == ["first"]
        manager.wait_until_idle()

        kube.patch(lease, {"spec": {"holderIdentity": "go_2"}})
        wait_for(lambda: waiting("placement"))
        second = create(kube, "Placement", "shop", "second", spec={})
        wait_for(lambda: manager.metric("workqueue_depth", controller="placement"))
        assert (kube.refresh(second), manager.probe()[0]) == (second, 200)
        kube.patch(lease, {"spec": {"leaseDurationSeconds": 1}})  # Nobody renews it.
        wait_for(lambda: kube.refresh(second)["status"]["conditions"])


def test_status_says_that_a_controller_waits_for_a_second_release(sandbox):
    def waits(*flags):
        shown = json.loads(sandbox.watchbill("status", "--controllers=placement", "-o", "json", *flags).stdout)["kinds"]
        return [row for kind in shown for row in kind["objects"] if row["name"] == "placement-lock"]

    kube, home = sandbox.admin, sandbox.namespace
    sandbox.install("placement")
    leases = f"--leader-election-id=second,{home}/placement-lock"
    with sandbox.start_manager("placement", "--leader-elect", leases) as second:
        holder = wait_for(lambda: kube.get("Lease", "second", home)["spec"]["holderIdentity"])
        with sandbox.start_manager("placement", "--leader-elect", "--leader-election-id=first") as first:
            wait_for(lambda: first.leading and first.metric("watchbill_waiting_for_upstream"))
            [row] = waits("--leader-election-id=first")
            assert (row["namespace"], row["state"], row["well"]) == (home, "Held by another release", True)
            assert row["detail"].startswith(f"{holder}, another manager than the leader")
            assert waits("--leader-election-id=second") == []

            add_tenant(kube, "mimic")
            add_lease(kube, "mimic", "second")
            assert waits("--leader-election-id=second") == []

            second.process.stop()
            assert waits("--leader-election-id=first") == []


def test_the_wait_can_be_switched_off(sandbox):
    sandbox.install("placement")
    add_lease(sandbox.admin, "tenant", "placement-lock")
    placement = create(sandbox.admin, "Placement", "tenant", "p", spec={})
    with sandbox.start_manager("placement", run_flags=["--wait-for-upstream=false"]):
        wait_for(lambda: sandbox.admin.refresh(placement)["status"]["conditions"])


async def test_a_reconcile_that_began_before_upstream_did_writes_only_after_it(sandbox):
    ns, began, go_on = new_namespace(sandbox), anyio.Event(), anyio.Event()
    page = sandbox.admin.create(config_map("page", ns))

    class Slow:
        def __init__(self, setup):
            self.client, self.pages = setup.client, setup.reconciles(ConfigMap, namespace=ns)

        async def reconcile(self, key):
            began.set()
            await go_on.wait()
            await self.client.patch(live := self.pages.get(key), replace(live, data={"by": "us"}))

    async with running(sandbox, Plugin(controllers=[Controller("slow", Slow)], upstream_lease="slow-lock")) as manager:
        sample = manager.registry.get_sample_value
        await began.wait()
        lease = add_lease(sandbox.admin, ns, "slow-lock")
        await until(lambda: sample("watchbill_waiting_for_upstream", {"controller": "slow", "lease": "slow-lock"}))
        go_on.set()
        await until(lambda: sample("controller_runtime_reconcile_total", {"controller": "slow", "result": "requeue"}))
        assert sandbox.admin.refresh(page) == page
        sandbox.admin.delete(lease)
        await until(lambda: sandbox.admin.refresh(page)["data"])
