"""The other end of the peer protocol, from raw HTTP/2 and OpenSSL, so that it shares no code with the agent's."""

import ipaddress
import socket
import ssl
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from functools import cache

from cryptography import x509
from cryptography.hazmat.primitives import hashes
from cryptography.hazmat.primitives.asymmetric import rsa
from cryptography.hazmat.primitives.serialization import Encoding, NoEncryption, PrivateFormat
from cryptography.x509.oid import ExtendedKeyUsageOID, NameOID
from h2 import events
from h2.config import H2Configuration
from h2.connection import H2Connection

from informers.auth.credentials import load_key_pair

METHOD = "/selfnoderemediation.health.PeerHealth/IsHealthy"


@cache
def upstream_certificates():
    """As upstream issues them: one subject and serial for both, and no authority key id in the leaf."""
    ca_key, key = (rsa.generate_private_key(65537, 4096) for _ in range(2))
    name, now = x509.Name([x509.NameAttribute(NameOID.ORGANIZATION_NAME, "medik8s")]), datetime.now(UTC)

    def issue(subject_key, *extensions):
        usage = x509.KeyUsage(True, False, False, False, False, subject_key is ca_key, False, False, False)
        purposes = x509.ExtendedKeyUsage([ExtendedKeyUsageOID.CLIENT_AUTH, ExtendedKeyUsageOID.SERVER_AUTH])
        builder = x509.CertificateBuilder(name, name, subject_key.public_key(), 12345)
        builder = builder.not_valid_before(now - timedelta(hours=1)).not_valid_after(now + timedelta(days=3650))
        for extension in (usage, purposes, *extensions):
            builder = builder.add_extension(extension, isinstance(extension, x509.KeyUsage | x509.BasicConstraints))
        return builder.sign(ca_key, hashes.SHA256()).public_bytes(Encoding.PEM)

    key_id = x509.SubjectKeyIdentifier.from_public_key(ca_key.public_key())
    return {
        "caPem": issue(ca_key, x509.BasicConstraints(ca=True, path_length=None), key_id),
        "certPem": issue(key, x509.SubjectAlternativeName([x509.IPAddress(ipaddress.ip_address("192.0.2.1"))])),
        "keyPem": key.private_bytes(Encoding.PEM, PrivateFormat.TraditionalOpenSSL, NoEncryption()),
    }


def tls(protocol, trusted, presented):
    context = ssl.SSLContext(protocol)
    context.verify_mode, context.minimum_version = ssl.CERT_REQUIRED, ssl.TLSVersion.TLSv1_3
    context.set_alpn_protocols(["h2"])
    context.load_verify_locations(cadata=(trusted["certPem"] + trusted["caPem"]).decode())
    if presented:
        load_key_pair(context, presented["certPem"] + presented["keyPem"])
    return context


def framed(message):
    return b"\0" + len(message).to_bytes(4, "big") + message


def _receive(stream, http):
    """The headers with the trailers, and the body, of the first stream."""
    headers, body = {}, b""
    while True:
        stream.sendall(http.data_to_send())
        if not (data := stream.recv(1 << 16)):
            raise ConnectionError("closed")
        for event in http.receive_data(data):
            headers |= dict(getattr(event, "headers", ()))
            if isinstance(event, events.DataReceived):
                body += event.data
            if isinstance(event, events.StreamEnded | events.StreamReset):
                return headers, body


def call(address, context, body):
    """The gRPC status and the body of the reply. Raises OSError."""
    http = H2Connection(H2Configuration(header_encoding="ascii"))
    http.initiate_connection()
    headers = {":method": "POST", ":scheme": "https", ":path": METHOD, ":authority": "192.0.2.1"}
    http.send_headers(1, [*headers.items(), ("content-type", "application/grpc"), ("te", "trailers")])
    http.send_data(1, body, end_stream=True)
    with context.wrap_socket(socket.create_connection(address, 60), server_hostname="192.0.2.1") as stream:
        assert stream.selected_alpn_protocol() == "h2"
        headers, reply = _receive(stream, http)
    return int(headers["grpc-status"]), reply


def answer_once(listener, context, reply, status=0):
    """The headers and the body of the request."""
    http = H2Connection(H2Configuration(client_side=False, header_encoding="ascii"))
    http.initiate_connection()
    with context.wrap_socket(listener.accept()[0], server_side=True) as stream:
        request = _receive(stream, http)
        http.send_headers(1, [(":status", "200"), ("content-type", "application/grpc")])
        http.send_data(1, reply)
        http.send_headers(1, [("grpc-status", str(status))], end_stream=True)
        stream.sendall(http.data_to_send())
        with suppress(OSError):
            while stream.recv(1 << 16):  # Until the client closes its connection.
                pass
    return request
