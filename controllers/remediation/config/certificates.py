"""The one certificate that all agents share. Both functions import `cryptography`: call them in a thread."""

from __future__ import annotations

from collections.abc import Mapping
from datetime import datetime, timedelta

from api import format_time
from controllers.remediation.names import CA_PEM, CERT_PEM, CERTIFICATE_HOST, KEY_PEM

_LIFETIME = timedelta(days=3653)
_NOTICE = timedelta(days=90)


def new_certificates(now: datetime) -> dict[str, bytes]:
    """The Secret's data. The authority's key is thrown away, so no other certificate can ever be trusted."""
    from manager import issue_certificate

    authority = issue_certificate("self-node-remediation-ca", now=now, lifetime=_LIFETIME)
    agent = issue_certificate(
        "self-node-remediation", now=now, lifetime=_LIFETIME, hosts=[CERTIFICATE_HOST], issuer=authority
    )
    return {CA_PEM: authority.certificate_pem, CERT_PEM: agent.certificate_pem, KEY_PEM: agent.key_pem}


def certificate_problem(data: Mapping[str, bytes], now: datetime) -> tuple[str, str] | None:
    """The reason and the message of a warning, if one is due."""
    from cryptography import x509
    from cryptography.exceptions import UnsupportedAlgorithm
    from cryptography.hazmat.primitives.serialization import load_pem_private_key

    try:
        authority, agent = (x509.load_pem_x509_certificate(data.get(name, b"")) for name in (CA_PEM, CERT_PEM))
        # Validating an RSA key takes long, and this one signs nothing here.
        key = load_pem_private_key(data.get(KEY_PEM, b""), None, unsafe_skip_rsa_key_validation=True)
        usable = key.public_key() == agent.public_key()
    except (ValueError, TypeError, UnsupportedAlgorithm):
        usable = False
    if not usable:
        return "CertificatesUnreadable", f"does not hold two certificates and a key in {CA_PEM}, {CERT_PEM}, {KEY_PEM}"
    expiry = min(authority.not_valid_after_utc, agent.not_valid_after_utc)
    if expiry - now < _NOTICE:
        return "CertificatesExpiring", f"holds certificates that are valid only until {format_time(expiry)}"
    return None
