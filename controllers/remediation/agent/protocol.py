"""The one question that agents ask each other: gRPC with mutual TLS, the same on the wire as upstream's."""

from __future__ import annotations

import os
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager
from functools import cache
from typing import Any

import anyio
import grpc
import structlog
from google.protobuf import descriptor_pb2, message_factory
from google.protobuf.message import DecodeError

from api.core import Secret
from controllers.remediation.agent.decide import Answer
from controllers.remediation.names import CA_PEM, CERT_PEM, CERTIFICATE_HOST, KEY_PEM
from manager.program import Address

log = structlog.get_logger()

_PACKAGE = "selfnoderemediation.health"
_SERVICE, _METHOD = f"{_PACKAGE}.PeerHealth", "IsHealthy"
_MOST_QUESTIONS = 2048
_OPTIONS = (
    ("grpc.max_receive_message_length", 4096),  # Two names of 253 bytes.
    ("grpc.enable_channelz", False),
)
_SERVER_OPTIONS = (
    *_OPTIONS,
    ("grpc.server_handshake_timeout_ms", 5000),
    ("grpc.max_connection_idle_ms", 30_000),
    ("grpc.so_reuseport", False),
)
_CLIENT_OPTIONS = (
    *_OPTIONS,
    ("grpc.ssl_target_name_override", CERTIFICATE_HOST),
    ("grpc.use_local_subchannel_pool", True),  # A shared pool could hand us a dead connection, or its backoff.
    ("grpc.enable_http_proxy", False),
    ("grpc.enable_retries", False),
)


@cache
def _message(name: str) -> Any:
    """Builds the message class that protoc would generate."""
    field = descriptor_pb2.FieldDescriptorProto
    file = descriptor_pb2.FileDescriptorProto(name="peerhealth.proto", package=_PACKAGE, syntax="proto3")
    request = file.message_type.add(name="HealthRequest")
    request.field.add(name="nodeName", number=1, type=field.TYPE_STRING)
    request.field.add(name="machineName", number=2, type=field.TYPE_STRING)
    file.message_type.add(name="HealthResponse").field.add(name="status", number=1, type=field.TYPE_INT32)
    return message_factory.GetMessages([file])[f"{_PACKAGE}.{name}"]


class PeerLink:
    """The client and the server of the protocol. Raises ValueError if the Secret lacks a certificate or the key."""

    def __init__(self, secret: Secret, *, dial_timeout: float, answer_timeout: float) -> None:
        if missing := [name for name in (CA_PEM, CERT_PEM, KEY_PEM) if not secret.data.get(name)]:
            raise ValueError(f"the Secret {secret.key} has no {' and no '.join(missing)}")
        # grpcio has no option for the oldest TLS version. Its cipher list applies only below 1.3, so one that
        # needs a pre-shared key leaves nothing older to agree on. It reads the variable once, when first used.
        os.environ["GRPC_SSL_CIPHER_SUITES"] = "ECDHE-PSK-CHACHA20-POLY1305"
        authority, certificate, key = secret.data[CA_PEM], secret.data[CERT_PEM], secret.data[KEY_PEM]
        self._as_client = grpc.ssl_channel_credentials(authority, key, certificate)
        self._as_server = grpc.ssl_server_credentials([(key, certificate)], authority, require_client_auth=True)
        self._dial_timeout, self._answer_timeout = dial_timeout, answer_timeout

    async def ask(self, peer: Address, node: str, machine: str) -> Answer | None:
        """Asks a peer about this node, on a new connection. Returns None if there is no answer, whatever the cause."""
        request = _message("HealthRequest")(nodeName=node, machineName=machine).SerializeToString()
        try:
            async with self._channel(peer) as channel:
                with anyio.fail_after(self._dial_timeout):
                    await channel.channel_ready()
                call: grpc.aio.UnaryUnaryMultiCallable[bytes, bytes] = channel.unary_unary(f"/{_SERVICE}/{_METHOD}")
                reply = await call(request, timeout=self._answer_timeout)
            return Answer(_message("HealthResponse").FromString(reply).status)
        except (TimeoutError, grpc.RpcError, DecodeError, ValueError) as error:
            log.debug("a peer gave no answer", peer=str(peer), error=repr(error))
            return None

    @asynccontextmanager
    async def serve(self, address: Address, answer: Callable[[str, str], Awaitable[Answer]]) -> AsyncIterator[None]:
        """`answer` gets the names of a node and its Machine. Raises OSError unless an agent can then connect."""

        async def is_healthy(data: bytes, context: grpc.aio.ServicerContext[bytes, bytes]) -> bytes:
            try:
                request = _message("HealthRequest").FromString(data)
            except DecodeError:
                await context.abort(grpc.StatusCode.INVALID_ARGUMENT, "this is not a HealthRequest")
            if not request.nodeName:
                await context.abort(grpc.StatusCode.INVALID_ARGUMENT, "nodeName is empty")
            status = await answer(request.nodeName, request.machineName)
            return bytes(_message("HealthResponse")(status=status).SerializeToString())

        method: grpc.RpcMethodHandler[bytes, bytes] = grpc.unary_unary_rpc_method_handler(is_healthy)
        handlers = [grpc.method_handlers_generic_handler(_SERVICE, {_METHOD: method})]
        server = grpc.aio.server(handlers=handlers, options=_SERVER_OPTIONS, maximum_concurrent_rpcs=_MOST_QUESTIONS)
        try:
            server.add_secure_port(str(Address(address.host or "::", address.port)), self._as_server)
        except RuntimeError:
            raise OSError(f"cannot listen on {address}: it is in use, or the key is not the certificate's") from None
        try:
            await server.start()
            await self._prove(Address(address.host or "127.0.0.1", address.port))
            yield
        finally:
            with anyio.CancelScope(shield=True):
                await server.stop(grace=None)

    async def _prove(self, own: Address) -> None:
        """Connects to our own server. All agents share the certificate, so if we refuse it, no peer could answer.

        Only a failed connection counts against it, and not a slow one: a starved node must still count as capable.
        gRPC ends the attempt after 20 s.
        """
        async with self._channel(own) as channel:
            while (state := channel.get_state(try_to_connect=True)) != grpc.ChannelConnectivity.READY:
                if state == grpc.ChannelConnectivity.TRANSIENT_FAILURE:
                    causes = f"has expired, is not signed by {CA_PEM}, or is not for {CERTIFICATE_HOST}"
                    raise OSError(f"the certificate {causes}")
                await channel.wait_for_state_change(state)

    def _channel(self, peer: Address) -> grpc.aio.Channel:
        target = f"{'ipv6' if ':' in peer.host else 'ipv4'}:{peer}"  # With these schemes nothing is ever resolved.
        return grpc.aio.secure_channel(target, self._as_client, _CLIENT_OPTIONS)
