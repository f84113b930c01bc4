import asyncio
import socket
import ssl
from contextlib import asynccontextmanager
from datetime import UTC, datetime, timedelta

import anyio
import pytest
from anyio.to_thread import run_sync

from api.core import Secret
from controllers.remediation.agent.decide import Answer
from controllers.remediation.agent.protocol import PeerLink
from controllers.remediation.config.reconciler import new_certificates
from manager.options import Address
from manager.sandbox.processes import free_port
from tests.controllers.remediation.agent.loops import IgnoresLateCallbacks
from tests.controllers.remediation.agent.wire import METHOD, answer_once, call, framed, tls, upstream_certificates

NOW = datetime.now(UTC)
OURS = new_certificates(NOW)
ASK_FOR_A = bytes.fromhex("00 00000003 0a0161")
INVALID_ARGUMENT, RESOURCE_EXHAUSTED = 3, 8


@pytest.fixture(params=["ours", "upstream"])
def certificates(request):
    return OURS if request.param == "ours" else upstream_certificates()


def link(certificates=OURS, *, dial_timeout=60, answer_timeout=60):
    return PeerLink(Secret(data=certificates), dial_timeout=dial_timeout, answer_timeout=answer_timeout)


def client(certificates=OURS):
    return tls(ssl.PROTOCOL_TLS_CLIENT, certificates, certificates)


@asynccontextmanager
async def serving(certificates=OURS, answer=Answer.HEALTHY, host="127.0.0.2"):
    address, questions = Address(host, free_port()), []

    async def respond(node, machine):
        questions.append((node, machine))
        return answer or await anyio.sleep_forever()

    async with link(certificates).serve(address, respond):
        yield address, questions


async def ask_raw_server(certificates, reply, status=0, machine=""):
    requests = []
    with socket.create_server(("127.0.0.2", 0)) as listener:
        listener.settimeout(60)
        context = tls(ssl.PROTOCOL_TLS_SERVER, certificates, certificates)
        async with anyio.create_task_group() as tasks:
            tasks.start_soon(run_sync, lambda: requests.append(answer_once(listener, context, reply, status)))
            answer = await link(certificates).ask(Address(*listener.getsockname()), "a", machine)
    return answer, *requests[0]


@pytest.mark.parametrize(
    ("answer", "wire"), [(Answer.HEALTHY, "0801"), (Answer.UNHEALTHY, "0802"), (Answer.API_ERROR, "0803")]
)
async def test_the_server_speaks_upstreams_bytes(certificates, answer, wire):
    async with serving(certificates, answer) as (address, questions):
        assert await run_sync(call, address, client(certificates), ASK_FOR_A) == (0, bytes.fromhex(f"0000000002{wire}"))
    assert questions == [("a", "")]


@pytest.mark.parametrize(("machine", "wire"), [("", ASK_FOR_A), ("m", bytes.fromhex("00 00000006 0a0161 12016d"))])
async def test_the_client_speaks_upstreams_bytes(certificates, machine, wire):
    answer, headers, body = await ask_raw_server(certificates, framed(b"\x08\x02"), machine=machine)
    assert (answer, headers[":path"], body) == (Answer.UNHEALTHY, METHOD, wire)


@pytest.mark.parametrize(
    ("reply", "status"), [(b"", 0), (b"\x08\x04", 0), (b"\xff", 0), (b"\x08\x01", 1), (b"\x08\x01", 2)]
)
async def test_any_other_reply_is_no_answer(reply, status):
    assert (await ask_raw_server(OURS, framed(reply), status))[0] is None


async def test_fields_of_a_later_version_are_skipped():
    async with serving() as (address, questions):
        await run_sync(call, address, client(), framed(b"\x12\x01m\x18\x07\x0a\x01a"))
    assert questions == [("a", "m")]


@pytest.mark.parametrize(
    ("body", "status"),
    [
        pytest.param(framed(b"\x12\x01m"), INVALID_ARGUMENT, id="no node"),
        pytest.param(framed(b"\x0a\x7fa"), INVALID_ARGUMENT, id="cut short"),
        pytest.param(framed(b"\x0a\x01\xff"), INVALID_ARGUMENT, id="not UTF-8"),
        pytest.param(framed(b"\x0a\x80\x40" + b"a" * 8192), RESOURCE_EXHAUSTED, id="oversized"),
    ],
)
async def test_a_bad_request_is_refused_and_the_next_is_served(body, status):
    async with serving() as (address, questions):
        assert await run_sync(call, address, client(), body) == (status, b"")
        assert await link().ask(address, "a", "m") is Answer.HEALTHY
    assert questions == [("a", "m")]


@pytest.mark.parametrize("fault", ["no certificate", "another authority", "TLS 1.2"])
async def test_a_bad_client_is_refused_and_the_next_is_served(certificates, fault):
    presented = {"no certificate": None, "another authority": new_certificates(NOW)}.get(fault, certificates)
    context = tls(ssl.PROTOCOL_TLS_CLIENT, certificates, presented)
    if fault == "TLS 1.2":
        context.minimum_version = context.maximum_version = ssl.TLSVersion.TLSv1_2
    async with serving(certificates) as (address, questions):
        with pytest.raises((ssl.SSLError, ConnectionError)):
            await run_sync(call, address, context, ASK_FOR_A)
        assert await link(certificates).ask(address, "b", "") is Answer.HEALTHY
    assert questions == [("b", "")]


async def test_a_client_that_never_shakes_hands_holds_up_no_other():
    async with serving() as (address, _), await anyio.connect_tcp(*address):
        assert await link().ask(address, "a", "") is Answer.HEALTHY


async def test_a_server_of_another_authority_gives_no_answer():
    async with serving(new_certificates(NOW)) as (address, questions):
        assert await link(dial_timeout=0.3).ask(address, "a", "") is None
    assert not questions


async def test_a_dead_or_slow_peer_gives_no_answer():
    assert await link(dial_timeout=0.1).ask(Address("127.0.0.2", free_port()), "a", "") is None
    async with serving(answer=None) as (address, _):
        assert await link(answer_timeout=0.1).ask(address, "a", "") is None


async def test_a_proxy_in_the_environment_is_not_used_for_peers(monkeypatch):
    monkeypatch.setenv("grpc_proxy", f"http://127.0.0.1:{free_port()}")
    monkeypatch.setenv("no_grpc_proxy", "")
    async with serving() as (address, _):
        assert await link().ask(address, "a", "") is Answer.HEALTHY


async def test_a_peer_may_have_an_ipv6_address():
    try:
        socket.create_server(("::1", 0), family=socket.AF_INET6).close()
    except OSError:
        pytest.skip("this machine has no IPv6")
    async with serving(host="::1") as (address, _):
        assert await link().ask(address, "a", "") is Answer.HEALTHY


@pytest.mark.parametrize(
    ("certificates", "message"),
    [
        ({**OURS, "caPem": b""}, "has no caPem"),
        ({**OURS, "keyPem": b"not a key"}, "cannot listen"),
        (new_certificates(NOW - timedelta(days=4000)), "has expired"),
    ],
)
async def test_certificates_that_no_peer_would_accept_are_found_out_at_the_start(certificates, message):
    with pytest.raises((OSError, ValueError), match=message):
        async with serving(certificates):
            pass


async def test_a_good_certificate_is_not_blamed_on_a_slow_machine():
    class Starved(IgnoresLateCallbacks, asyncio.SelectorEventLoop):
        def time(self):
            return super().time() * 100_000  # A handshake takes minutes.

    async def ask_ourselves():
        async with serving() as (address, _):
            return await run_sync(call, address, client(), ASK_FOR_A)

    reply = await run_sync(lambda: anyio.run(ask_ourselves, backend_options={"loop_factory": Starved}))
    assert reply == (0, framed(b"\x08\x01"))


async def test_two_agents_cannot_share_a_port():
    async with serving() as (address, _):
        with pytest.raises(OSError, match="in use"):
            async with link().serve(address, None):
                pass
