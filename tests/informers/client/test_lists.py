"""The bounds of a list, and what counts as the absence of a kind."""

import json
import random
from contextlib import asynccontextmanager
from urllib.parse import parse_qs, urlsplit

import pytest

from api import Key, ObjectMeta, Resource, metadata_only, replace
from api.core import ConfigMap, CrdRevision, CustomResourceDefinition, Event
from api.machinery.crd import crd
from informers import ApiError, Client, Clock, NotFound, Scope
from informers.shared import SharedInformers
from manager.sandbox.relay import Cut, Reply
from tests.support.live import connected, endpoint_of, in_background, new_namespace, until
from tests.support.objects import config_map

PROXYS_404 = Reply(404, b"404 page not found\n")


class Widget(Resource, api_version="lists.test/v1", plural="widgets"):
    size: int = 0


@pytest.fixture
def ns(sandbox):
    return new_namespace(sandbox)


@pytest.fixture
async def transport(sandbox, relay):
    async with connected(endpoint_of(sandbox, relay.port)) as transport:
        yield transport


@asynccontextmanager
async def informed(transport, *scopes):
    shared = SharedInformers(Client(transport), Clock())
    informers = [shared.declare(scope) for scope in scopes]
    shared.follow_crds()
    async with in_background(shared.run):
        await until(lambda: all(informer.synced for informer in informers))
        yield informers


def fill(sandbox, ns, sizes):
    """With text that does not compress much."""
    names = [f"page-{number:02}" for number in range(len(sizes))]
    for name, size in zip(names, sizes, strict=True):
        sandbox.admin.create(config_map(name, ns, text=random.Random(name).randbytes(size // 2).hex()))
    return names


def limits(relay):
    return [int(parse_qs(urlsplit(request.path).query)["limit"][0]) for request in relay.requests]


async def test_pages_are_bounded_by_bytes_even_if_large_objects_follow_small_ones(
    sandbox, transport, ns, relay, monkeypatch
):
    monkeypatch.setattr("informers.client.client._TARGET_BYTES", 250_000)
    monkeypatch.setattr("informers.client.client.MAX_PAGE_BYTES", 500_000)
    names = fill(sandbox, ns, [2] * 16 + [100_000] * 20 + [600_000])
    assert [item.name for item in (await Client(transport).list(Scope(ConfigMap, ns))).items] == names
    assert limits(relay)[1] > 100
    assert max(limits(relay)[-8:]) <= 2


async def test_a_page_that_breaks_off_is_asked_for_in_smaller_ones(sandbox, transport, ns, relay):
    names = fill(sandbox, ns, [20_000] * 5)
    relay.intercept = lambda request: Cut(after=50_000) if "limit=16" in request.path else None
    assert [item.name for item in (await Client(transport).list(Scope(ConfigMap, ns))).items] == names
    assert limits(relay)[:2] == [16, 2]


async def test_a_list_that_makes_progress_is_not_timed_out(sandbox, transport, ns, relay):
    fill(sandbox, ns, [800_000])
    relay.bytes_per_second = 150_000
    assert len((await Client(transport, timeout=2).list(Scope(ConfigMap, ns))).items) == 1


async def test_an_informer_streams_its_list_where_the_server_can_and_otherwise_asks_for_pages(
    sandbox, transport, ns, relay
):
    """The sandbox's etcd is too old for the watch cache to stream. Events have no watch cache."""

    def record(name):
        sandbox.admin.create(
            {"apiVersion": "v1", "kind": "Event", "metadata": {"name": name, "namespace": ns}}
            | {"involvedObject": {"kind": "Pod", "name": "a", "namespace": ns}}
        )

    record("a"), record("b"), fill(sandbox, ns, [2])
    async with informed(transport, Scope(metadata_only(Event), ns), Scope(ConfigMap, ns)) as (events, pages):
        assert (len(events.store), len(pages.store)) == (2, 1)
        record("c")
        await until(lambda: len(events.store) == 3)
        assert (events.reflector.errors, pages.reflector.errors) == (0, 0)
    paged = [request.path for request in relay.requests if "limit=" in request.path]
    assert [any(f"/{plural}?" in path for path in paged) for plural in ("events", "configmaps")] == [False, True]


async def test_a_streaming_list_that_ends_early_is_not_taken_for_complete(sandbox, transport, ns, relay):
    names = fill(sandbox, ns, [2, 2])
    first = json.dumps({"type": "ADDED", "object": sandbox.admin.get("ConfigMap", names[0], ns)}) + "\n"
    relay.intercept = lambda request: Reply(200, first.encode()) if "sendInitialEvents" in request.path else None
    async with informed(transport, Scope(ConfigMap, ns)) as (informer,):
        assert [page.name for page in informer.store.all()] == names


@pytest.mark.parametrize("lost", ["/", "/apis/lists.test/", "/widgets"])
async def test_a_404_from_a_proxy_empties_no_store_and_proves_no_absence(sandbox, transport, ns, relay, lost):
    sandbox.admin.apply(crd(Widget))
    client = Client(transport)
    widget = await client.create(Widget(metadata=ObjectMeta(name="a", namespace=ns)))
    async with informed(transport, Scope(Widget, ns)) as (informer,):
        relay.intercept = lambda request: PROXYS_404 if lost in request.path else None
        relay.reset_connections()
        await until(lambda: "404" in informer.reflector.last_error)
        assert (len(informer.store), informer.reflector.absent, informer.reflector.watched_since) == (1, False, None)
        for request in (client.get(Widget, widget.key), client.delete(widget), client.list(Scope(Widget))):
            with pytest.raises(ApiError, match="answers 404") as raised:
                await request
            assert not isinstance(raised.value, NotFound)


async def test_a_built_in_kind_is_not_absent_for_want_of_a_crd(transport, relay):
    relay.intercept = lambda request: PROXYS_404 if "/configmaps" in request.path else None
    with pytest.raises(ApiError, match="the server says that it is served"):
        await Client(transport).get(ConfigMap, Key("default", "a"))


async def test_a_crd_counts_while_discovery_lags_behind_it(sandbox, transport, relay):
    sandbox.admin.apply(crd(Widget))
    no_groups = Reply(200, b'{"groups": []}')
    relay.intercept = lambda request: (
        no_groups if request.path == "/apis" else PROXYS_404 if "/lists.test/" in request.path else None
    )
    with pytest.raises(ApiError, match="the server says that it is served"):
        await Client(transport).list(Scope(Widget))


async def test_a_version_that_is_not_served_and_a_crd_that_is_deleted_are_absent(sandbox, transport, ns):
    class Future(Resource, api_version="lists.test/v2", plural="widgets"):
        pass

    sandbox.admin.apply(crd(Widget))
    await Client(transport).create(Widget(metadata=ObjectMeta(name="a", namespace=ns)))
    async with informed(transport, Scope(Widget, ns), Scope(Future)) as (widgets, futures):
        assert (widgets.reflector.absent, futures.reflector.absent) == (False, True)
        sandbox.admin.delete(crd(Widget))
        await until(lambda: widgets.reflector.absent)
        assert not widgets.store


async def test_a_wrong_url_is_an_error(sandbox):
    endpoint = endpoint_of(sandbox)
    async with connected(replace(endpoint, server=f"{endpoint.server}/wrong")) as transport:
        with pytest.raises(ApiError, match="check the server's URL"):
            await Client(transport).list(Scope(Widget))


async def test_whoever_watches_crds_sees_them_whole_while_the_runtime_keeps_only_their_revisions(sandbox, transport):
    definition = crd(Widget)
    definition["metadata"] |= {"labels": {"team": "a"}, "annotations": {"note": "long"}}
    sandbox.admin.apply(definition)
    async with informed(transport, Scope(CustomResourceDefinition), Scope(CrdRevision)) as informers:
        whole, slim = (informer.store.get(Key("", Widget.api.resource)).metadata for informer in informers)
    assert (whole.labels, whole.annotations["note"]) == ({"team": "a"}, "long")
    assert (slim.labels, slim.annotations, bool(slim.resource_version)) == ({}, {}, True)
