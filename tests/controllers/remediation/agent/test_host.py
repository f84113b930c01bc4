import socket
import ssl
from datetime import UTC, datetime, timedelta

import pytest
from aiohttp import web
from aiohttp.test_utils import RawTestServer

from controllers.remediation.agent.host import kubelet_answers, ping
from informers.auth.credentials import load_key_pair
from manager.certificates import issue_certificate


async def test_any_response_at_any_address_shows_that_the_kubelet_runs():
    async def refuse(request):
        seen.append((request.path, request.headers.get("Authorization")))
        return web.Response(status=401)

    seen, pair = [], issue_certificate("someone else", now=datetime.now(UTC), lifetime=timedelta(days=1))
    load_key_pair(context := ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER), pair.certificate_pem + pair.key_pem)
    server = RawTestServer(refuse, host="127.0.0.3")
    await server.start_server(ssl=context)
    async with server:
        assert await kubelet_answers(["127.0.0.2", "127.0.0.3"], server.port)
        assert not await kubelet_answers(["127.0.0.2"], server.port)
    assert seen == [("/pods", None)]


async def test_loopback_answers_a_ping():
    try:
        socket.socket(socket.AF_INET, socket.SOCK_RAW, socket.IPPROTO_ICMP).close()
    except PermissionError:
        pytest.skip("pinging needs CAP_NET_RAW")
    assert await ping("127.0.0.1")
