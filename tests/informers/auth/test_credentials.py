import asyncio
import base64
import json
import os
import pty
import subprocess
import sys
from contextlib import suppress
from datetime import UTC, datetime, timedelta

import anyio
import pytest
from cryptography import x509
from cryptography.hazmat.primitives.serialization import load_pem_private_key

from informers import Client, ConfigError, TransportError, Unauthorized
from informers.auth.endpoint import ExecPlugin, Pem, find_endpoint
from manager.certificates import KeyPair, issue_certificate
from manager.sandbox.plane import WATCHBILL
from tests.support.live import ShiftedClock, connected, endpoint_of, in_background, until

PLUGIN = """
import json, os, pathlib, sys, time
folder = pathlib.Path(sys.argv[1])
with (folder / "calls").open("a") as calls:
    print(os.environ["KUBERNETES_EXEC_INFO"], file=calls)
sys.stderr.write("Enter the code ABCD")
while (folder / "wait").exists():
    time.sleep(0.01)
if not (folder / "status").exists():
    sys.exit(3)
print(json.dumps({"kind": "ExecCredential", "status": json.loads((folder / "status").read_text())}))
"""


async def whoami(transport):
    review = {"apiVersion": "authentication.k8s.io/v1", "kind": "SelfSubjectReview"}
    reply = await Client(transport).request("POST", "/apis/authentication.k8s.io/v1/selfsubjectreviews", review)
    return json.loads(reply)["status"]["userInfo"]["username"].rpartition(":")[2]


def account_token(sandbox, name):
    sandbox.admin.apply(
        {"apiVersion": "v1", "kind": "ServiceAccount", "metadata": {"name": name, "namespace": "default"}}
    )
    return sandbox.token_for(name, "default")


def client_certificate(sandbox, name):
    authority = KeyPair(
        x509.load_pem_x509_certificate(sandbox.certificate_authority.read_bytes()),
        load_pem_private_key((sandbox.folder / "ca.key").read_bytes(), None),
    )
    return issue_certificate(name, now=datetime.now(UTC), lifetime=timedelta(days=1), issuer=authority)


def with_plugin(sandbox, folder, **options):
    plugin = ExecPlugin(command=sys.executable, args=("-c", PLUGIN, str(folder)), api_version="v1", **options)
    return endpoint_of(sandbox, authorization="", exec=plugin)


async def test_a_token_file_is_read_again_after_a_minute_and_at_once_after_a_401(sandbox, tmp_path):
    file, clock = tmp_path / "token", ShiftedClock()
    file.write_text("expired\n")
    async with connected(endpoint_of(sandbox, token_file=str(file)), clock) as transport:
        file.write_text("\ufeff" + account_token(sandbox, "first") + "\r\n")
        assert await whoami(transport) == "first"
        file.write_text(account_token(sandbox, "second"))
        assert await whoami(transport) == "first"
        clock.skipped += 60
        assert await whoami(transport) == "second"
        file.write_text("")  # In the middle of a rotation.
        clock.skipped += 60
        assert await whoami(transport) == "second"


async def test_a_plugin_runs_once_for_concurrent_callers_and_again_when_its_token_expires(sandbox, tmp_path):
    clock = ShiftedClock()

    def issue_token(name):
        expiry = (clock.now() + timedelta(hours=1)).isoformat()
        (tmp_path / "status").write_text(
            json.dumps({"token": account_token(sandbox, name), "expirationTimestamp": expiry})
        )

    issue_token("first")
    async with connected(with_plugin(sandbox, tmp_path, provide_cluster_info=True), clock) as transport:
        assert await asyncio.gather(*(whoami(transport) for _ in range(8))) == ["first"] * 8
        issue_token("second")
        clock.skipped += 3000
        assert await whoami(transport) == "first"
        clock.skipped += 601
        assert await whoami(transport) == "second"
    calls = [json.loads(line) for line in (tmp_path / "calls").read_text().splitlines()]
    assert len(calls) == 2
    cluster = calls[0]["spec"]["cluster"]
    assert base64.b64decode(cluster["certificate-authority-data"]) == sandbox.certificate_authority.read_bytes()


async def test_a_plugin_that_fails_is_heard_and_tried_again_and_may_give_a_certificate(sandbox, tmp_path, capfd):
    clock = ShiftedClock()
    async with connected(with_plugin(sandbox, tmp_path), clock) as transport:
        with pytest.raises(Unauthorized, match="exited with 3"):
            await whoami(transport)
        assert "Enter the code ABCD" in capfd.readouterr().err
        pair = client_certificate(sandbox, "certified")
        status = {"clientCertificateData": pair.certificate_pem.decode(), "clientKeyData": pair.key_pem.decode()}
        (tmp_path / "status").write_text(json.dumps(status))
        clock.skipped += 2
        assert await whoami(transport) == "certified"


async def test_a_slow_plugin_outlives_a_caller_that_gives_up_and_uses_none_of_a_requests_time(sandbox, tmp_path):
    (tmp_path / "status").write_text(json.dumps({"token": sandbox.token}))
    (tmp_path / "wait").touch()
    async with connected(with_plugin(sandbox, tmp_path)) as transport:
        async with in_background(lambda: whoami(transport)):
            await until((tmp_path / "calls").exists)
        request = asyncio.ensure_future(Client(transport, lane="election", timeout=1).request("GET", "/version"))
        await anyio.sleep(1.2)
        (tmp_path / "wait").unlink()
        assert b"gitVersion" in await request
    assert len((tmp_path / "calls").read_text().splitlines()) == 1


@pytest.mark.parametrize("command", ["status", "plan"])
def test_on_a_terminal_a_plugin_can_prompt_and_read_the_answer(sandbox, command):
    script = """
        case "$KUBERNETES_EXEC_INFO" in *'"interactive":true'*) echo Token? >&2;; *) exit 1;; esac
        read token; printf '{"status": {"token": "%s"}}' "$token"
    """
    plugin = {"command": "sh", "args": ["-c", script], "apiVersion": "v1", "interactiveMode": "Always"}
    argv = [*WATCHBILL, command, "--controllers=placement", f"--kubeconfig={sandbox.kubeconfig(user={'exec': plugin})}"]
    keyboard, terminal = pty.openpty()
    with os.fdopen(keyboard, "wb", buffering=0) as keys, os.fdopen(terminal, "rb") as stdin:
        keys.write(f"{sandbox.token}\n".encode())
        done = subprocess.run(argv, stdin=stdin, capture_output=True, text=True, check=False)
    assert (done.returncode, done.stderr) == (0, "Token?\n")


async def test_a_renewed_client_certificate_is_used_within_five_minutes(sandbox, tmp_path):
    file, clock = tmp_path / "client.pem", ShiftedClock()

    def renew(name):
        pair = client_certificate(sandbox, name)
        file.write_bytes(pair.certificate_pem + pair.key_pem)

    renew("old")
    pem = Pem(path=str(file))
    async with connected(
        endpoint_of(sandbox, authorization="", client_certificate=pem, client_key=pem), clock
    ) as transport:
        renew("new")
        assert await whoami(transport) == "old"
        clock.skipped += 300
        assert await whoami(transport) == "new"


async def test_a_kubeconfig_with_embedded_certificates_or_impersonation_connects(sandbox):
    pair = client_certificate(sandbox, "embedded")
    embedded = {
        "client-certificate-data": base64.b64encode(pair.certificate_pem).decode(),
        "client-key-data": base64.b64encode(pair.key_pem).decode(),
    }
    for user, name in (
        (embedded, "embedded"),
        ({"token": sandbox.token, "as": "visitor", "as-groups": ["a"]}, "visitor"),
    ):
        async with connected(find_endpoint(str(sandbox.kubeconfig(user=user)))) as transport:
            assert await whoami(transport) == name


async def test_in_a_pod_the_service_account_is_used(sandbox, tmp_path):
    (tmp_path / "token").write_text(account_token(sandbox, "pod"))
    (tmp_path / "namespace").write_text("home\n")
    (tmp_path / "ca.crt").write_bytes(sandbox.certificate_authority.read_bytes())
    environ = {"KUBERNETES_SERVICE_HOST": "127.0.0.1", "KUBERNETES_SERVICE_PORT": str(sandbox.port)}
    endpoint = find_endpoint(environ=environ, service_account=tmp_path)
    async with connected(endpoint) as transport:
        assert (await whoami(transport), endpoint.namespace) == ("pod", "home")


async def test_the_servers_name_is_checked(sandbox):
    async with connected(endpoint_of(sandbox, tls_server_name="localhost")) as transport:
        assert await whoami(transport) == "admin"
    async with connected(endpoint_of(sandbox, tls_server_name="other.test")) as transport:
        with pytest.raises(TransportError, match=r"not valid for 'other\.test'"):
            await whoami(transport)


async def test_requests_go_through_a_proxy(sandbox):
    tunnels = []

    async def tunnel(client):
        tunnels.append((await client.receive()).split(b"\r\n")[0].decode())
        async with (
            client,
            await anyio.connect_tcp("127.0.0.1", sandbox.port) as server,
            anyio.create_task_group() as pumps,
        ):
            await client.send(b"HTTP/1.1 200 OK\r\n\r\n")

            async def pump(source, target):
                with suppress(anyio.BrokenResourceError):
                    async for chunk in source:
                        await target.send(chunk)

            pumps.start_soon(pump, client, server)
            pumps.start_soon(pump, server, client)

    async with await anyio.create_tcp_listener(local_host="127.0.0.1") as listener:
        proxy = f"http://127.0.0.1:{listener.extra(anyio.abc.SocketAttribute.local_port)}"
        async with (
            in_background(lambda: listener.serve(tunnel)),
            connected(endpoint_of(sandbox, proxy=proxy)) as transport,
        ):
            assert await whoami(transport) == "admin"
    assert tunnels == [f"CONNECT 127.0.0.1:{sandbox.port} HTTP/1.1"]


async def test_a_token_cannot_add_a_header(sandbox):
    with pytest.raises(ConfigError, match="line break"):
        async with connected(endpoint_of(sandbox, authorization="Bearer a\r\nImpersonate-User: root")):
            pass
