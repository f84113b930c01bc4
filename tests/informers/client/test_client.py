import json

import anyio
import pytest
from kubernetes_asyncio import client as independent
from kubernetes_asyncio import config as independent_config
from prometheus_client import CollectorRegistry
from structlog.testing import capture_logs

from api import Key, LabelSelector, Model, ObjectMeta, Resource, metadata_only, with_metadata
from api.core import ConfigMap
from api.machinery.crd import crd
from informers import (
    AlreadyExists,
    ApiError,
    Client,
    Conflict,
    Forbidden,
    Invalid,
    NotFound,
    Scope,
    TooManyRequests,
    TransportError,
    Unauthorized,
)
from informers.client.transport import Request
from manager.sandbox.processes import free_port
from manager.sandbox.relay import Cut, Reply
from tests.support.live import connected, endpoint_of, in_background, new_namespace, until
from tests.support.objects import config_map


class Unserved(Resource, api_version="example.test/v1", plural="unserveds"):
    pass


@pytest.fixture
def ns(sandbox):
    return new_namespace(sandbox)


@pytest.fixture
def registry():
    return CollectorRegistry()


@pytest.fixture
async def transport(sandbox, relay, registry):
    async with connected(endpoint_of(sandbox, relay.port), registry=registry) as transport:
        yield transport


@pytest.fixture
def client(transport):
    return Client(transport)


def page(ns, name="page", **data):
    return ConfigMap(metadata=ObjectMeta(name=name, namespace=ns), data=data)


def first(count, verdict):
    left = iter(range(count))
    return lambda request: verdict if next(left, None) is not None else None


async def test_the_replies_to_many_writes_share_their_labels_only_where_they_are_equal(client, ns):
    teams = {"one": "a", "two": "a", "three": "b"}
    pages = [with_metadata(page(ns, name), labels={"team": team}) for name, team in teams.items()]
    one, two, three = [(await client.create(each)).metadata.labels for each in pages]
    assert one is two
    assert (two, three) == ({"team": "a"}, {"team": "b"})


async def test_what_we_apply_is_what_an_independent_client_reads(sandbox, client, ns, relay):
    text = "<\U0001f600 \x7f\x85\x9f\u2028\u2029\ufffe\uffff>"
    await client.apply(page(ns, text=text))
    async with await independent_config.new_client_from_config(str(sandbox.kubeconfig())) as api:
        stored = await independent.CoreV1Api(api).read_namespaced_config_map("page", ns)
    assert stored.data == {"text": text}
    assert [entry.manager for entry in stored.metadata.managed_fields] == ["watchbill"]
    assert relay.requests[0].headers["user-agent"].startswith("watchbill/")


async def test_errors_are_typed(sandbox, client, ns):
    stored = await client.create(page(ns))
    with pytest.raises(AlreadyExists):
        await client.create(page(ns))
    with pytest.raises(Conflict):
        await client.merge_patch(stored, {"metadata": {"resourceVersion": "1"}, "data": {"a": "b"}})
    with pytest.raises(Invalid):
        await client.create(page(ns, "Not_A_Name"))
    with pytest.raises(NotFound, match="404 page not found"):
        await client.list(Scope(Unserved))
    assert await client.get(ConfigMap, Key(ns, "missing")) is None
    for error, fields in (
        (Forbidden, {"impersonation": (("Impersonate-User", "nobody"),)}),
        (Unauthorized, {"authorization": "Bearer wrong"}),
    ):
        async with connected(endpoint_of(sandbox, **fields)) as transport:
            with pytest.raises(error):
                await Client(transport).list(Scope(ConfigMap))


async def test_a_delete_never_hits_a_later_object_of_the_same_name(client, ns):
    old = await client.create(page(ns))
    assert (await client.delete(old), await client.delete(old)) == (True, False)
    new = await client.create(page(ns))
    with pytest.raises(Conflict):
        await client.delete(old)
    assert await client.get(ConfigMap, new.key) == new


@pytest.mark.parametrize("name", ["", "..", "../secrets/x", "a%2Fb"])
async def test_a_name_cannot_reach_another_path(client, ns, relay, name):
    with pytest.raises(ValueError, match="cannot be the name"):
        await client.delete(with_metadata(page(ns, name), uid="x"))
    assert not relay.requests


async def test_names_and_selector_values_stay_text(sandbox, client, ns):
    sandbox.admin.create(config_map("a", ns))
    assert await client.get(ConfigMap, Key(ns, "a?watch=true#")) is None
    assert (await client.list(Scope(ConfigMap, ns, fields={"metadata.name": "a,metadata.name=a"}))).items == []
    with pytest.raises(ValueError, match="not a valid label value"):
        await client.list(Scope(ConfigMap, ns, LabelSelector(match_labels={"a": "b,c!=d"})))


async def test_a_list_is_consistent_paged_and_can_be_metadata_only(sandbox, client, ns, relay, monkeypatch):
    monkeypatch.setattr("informers.client.client._FIRST_LIMIT", 2)
    monkeypatch.setattr("informers.client.client._MAX_LIMIT", 2)
    for name in "abcde":
        sandbox.admin.create(config_map(name, ns, text="large"))
    listing = await client.list(Scope(metadata_only(ConfigMap), ns))
    assert [item.name for item in listing.items] == list("abcde")
    assert len(relay.requests) == 3
    for request in relay.requests:
        assert "resourceVersion" not in request.path
        assert "PartialObjectMetadataList" in request.headers["accept"]


async def test_retry_after_is_obeyed_ten_times_at_most(client, ns, relay):
    busy = Reply(429, b"busy", {"Retry-After": "0"})
    relay.intercept = first(10, busy)
    assert (await client.create(page(ns))).metadata.uid
    relay.intercept = first(11, busy)
    with pytest.raises(TooManyRequests):
        await client.create(page(ns, "other"))
    relay.intercept = first(1, Reply(429, b"busy", {"Retry-After": "600"}))  # Beyond the deadline.
    with pytest.raises(TooManyRequests):
        await client.create(page(ns, "other"))


async def test_after_a_5xx_a_post_is_never_resent_but_a_patch_is(client, ns, relay):
    stored = await client.create(page(ns))
    relay.intercept = first(2, Reply(503, b"<html>", {"Retry-After": "0"}))
    with pytest.raises(ApiError, match="<html>"):
        await client.create(page(ns, "other"))
    assert (await client.merge_patch(stored, {"data": {"a": "b"}})).data == {"a": "b"}


async def test_a_starting_server_is_asked_again_after_a_second_however_long_it_asks_us_to_wait(client, ns, relay):
    relay.intercept = first(1, Reply(503, b"not all paths are installed", {"Retry-After": "600"}))
    assert (await client.list(Scope(ConfigMap, ns))).items == []


async def test_a_field_that_a_built_in_kind_lacks_is_an_error_that_names_it_and_quotes_nothing_else(client, ns):
    class Misspelt(Resource, api_version="v1", kind="ConfigMap", plural="configmaps"):
        cluster_ip: str = ""

    stored = await client.create(page(ns, password="hunter2"))
    wrong = Misspelt(metadata=ObjectMeta(name="other", namespace=ns), cluster_ip="None")
    for write in (
        client.create(wrong),
        client.apply(wrong),
        client.merge_patch(stored, {"clusterIp": "None", "data": {"a": "b"}}),
        client.json_patch(stored, [{"op": "add", "path": "/clusterIp", "value": "None"}]),
    ):
        with pytest.raises(Invalid, match="clusterIp") as raised:
            await write
        assert "hunter2" not in str(raised.value)
    assert (await client.list(Scope(ConfigMap, ns))).items == [stored]


async def test_under_an_older_crd_the_rest_is_written_with_one_warning(sandbox, client, ns):
    class OldPart(Model):
        size: int = 0

    class Part(OldPart):
        colour: str = ""

    class OldKit(Resource, api_version="example.test/v1", kind="Kit", plural="kits"):
        parts: tuple[OldPart, ...] = ()

    class Kit(Resource, api_version="example.test/v1", plural="kits"):
        parts: tuple[Part, ...] = ()

    sandbox.admin.apply(crd(OldKit))
    with capture_logs() as logs:
        for name, write in (("a", client.create), ("b", client.create), ("c", client.apply)):
            kit = Kit(metadata=ObjectMeta(name=name, namespace=ns), parts=(Part(size=1, colour="red"),) * 2)
            assert (await write(kit)).parts == (Part(size=1),) * 2
    [line] = logs
    assert (line["log_level"], line["resource"]) == ("warning", "kits.example.test")
    assert line["warning"].startswith('unknown field "parts[*].colour"')


async def test_a_reset_connection_is_retried_for_get_alone(client, ns, relay):
    stored = await client.create(page(ns))
    relay.intercept = first(1, Cut())
    assert await client.get(ConfigMap, stored.key) == stored
    relay.intercept = first(1, Cut())
    with pytest.raises(TransportError):
        await client.delete(stored)
    assert [request.method for request in relay.requests] == ["POST", "GET", "GET", "DELETE"]
    assert await client.get(ConfigMap, stored.key) is None  # It happened all the same.


@pytest.mark.parametrize("failure", [Cut(), Reply(401), Reply(429, b"", {"Retry-After": "0"})], ids=repr)
async def test_a_request_marked_once_is_never_resent(transport, relay, failure):
    relay.intercept = first(1, failure)
    with pytest.raises(ApiError):
        await transport.send(Request(method="GET", path="/readyz", once=True))
    assert len(relay.requests) == 1


async def test_a_request_on_a_silent_connection_times_out_and_the_next_uses_a_new_one(transport, ns, relay):
    client = Client(transport)
    async with anyio.create_task_group() as tasks:  # Leaves several idle connections.
        for name in "abc":
            tasks.start_soon(client.create, page(ns, name))
    relay.silence_connections()
    with pytest.raises(TransportError, match="no reply within"):
        await Client(transport, timeout=0.2).get(ConfigMap, Key(ns, "a"))
    assert await client.get(ConfigMap, Key(ns, "a"))


async def test_a_request_that_is_stuck_is_given_up_when_a_watch_is_found_dead(client, ns, relay, monkeypatch):
    monkeypatch.setattr("informers.client.transport._SUSPECT_SECONDS", 0.1)
    stored = await client.create(page(ns))
    relay.silence_connections()
    async with in_background(lambda: client.drop_idle_connections(shorten_deadlines=True)):
        with pytest.raises(TransportError, match=r"no reply within 0\.1 s"):
            await client.delete(stored)


async def test_neither_watches_nor_stuck_writes_keep_the_lease_waiting(transport, client, ns, relay):
    version = await client.latest_version(Scope(ConfigMap, ns))
    opened = []

    async def watch():
        async with client.watch(Scope(ConfigMap, ns), version, 300):
            opened.append(True)
            await anyio.sleep_forever()

    relay.intercept = lambda request: Reply(429, b"", {"Retry-After": "50"}) if request.method == "POST" else None
    patient = Client(transport, timeout=600)
    async with in_background(*[watch] * 110, *[lambda: patient.create(page(ns))] * 40):
        await until(lambda: len(opened) == 110 and sum(request.method == "POST" for request in relay.requests) >= 32)
        assert await Client(transport, lane="election").get(ConfigMap, Key(ns, "missing")) is None
        assert sum(request.method == "POST" for request in relay.requests) == 32


async def test_the_fence_is_asked_again_once_the_connection_stands(sandbox, transport, ns):
    answers = iter([True])

    def fence():
        if not next(answers, False):
            raise ZeroDivisionError

    with pytest.raises(ZeroDivisionError):
        await Client(transport, fence=fence).create(page(ns))
    assert await Client(transport, fence=fence).get(ConfigMap, Key(ns, "page")) is None


async def test_a_six_megabyte_watch_event_arrives(sandbox, client, ns):
    version = await client.latest_version(Scope(ConfigMap, ns))
    sandbox.admin.create(config_map("large", ns, text="<" * 1_000_000))
    async with client.watch(Scope(ConfigMap, ns), version, 30) as events:
        event = await anext(events)
    assert len(event.object) > 6_000_000
    assert len(json.loads(bytes(event.object))["data"]["text"]) == 1_000_000


async def test_requests_are_counted_by_code_and_a_refused_one_as_an_error(sandbox):
    for port, code in ((sandbox.port, "404"), (free_port(), "<error>")):
        async with connected(endpoint_of(sandbox, port), registry=(registry := CollectorRegistry())) as transport:
            with pytest.raises(ApiError):
                await Client(transport).request("GET", "/nowhere")
        labels = {"code": code, "method": "GET", "host": f"127.0.0.1:{port}"}
        assert registry.get_sample_value("rest_client_requests_total", labels) == 1
