"""Whether a certificate request may be approved. This is the boundary between one cluster and another."""

from __future__ import annotations

import base64
import binascii
import re
import warnings
from collections.abc import Collection
from contextlib import suppress
from dataclasses import dataclass
from typing import Literal

from api.certificates import CLIENT_SIGNER, CertificateSigningRequest
from api.cluster import ManagedCluster
from controllers.managedcluster.names import AGENT_PREFIX, ALL_AGENTS, NAME_LABEL

ADD_ON_LABEL = "open-cluster-management.io/addon-name"

_BLOCK = re.compile(
    rb"^-----BEGIN CERTIFICATE REQUEST-----[ \t]*+\r?\n"
    rb"([A-Za-z0-9+/= \t\r\n]*+)"
    rb"^-----END CERTIFICATE REQUEST-----[ \t]*+(?:\r?\n|\Z)",
    re.MULTILINE,
)


@dataclass(frozen=True)
class Verdict:
    result: Literal["approved", "review", "malformed", "unauthorized"]
    """`review`: it is a proper renewal, and the server must say whether the requester may renew."""
    why: str = ""


def judge(
    csr: CertificateSigningRequest,
    cluster: ManagedCluster | None,
    bootstrap_users: Collection[str],
    *,
    may_renew: bool | None = None,
) -> Verdict:
    """`cluster` is the one that the request's label names, and `may_renew` the server's answer if it was asked."""
    try:
        user = _requested_user(csr)
    except ValueError as error:
        return Verdict("malformed", str(error))
    if csr.spec.username != user:
        if csr.spec.username in bootstrap_users:
            return Verdict("approved", "a bootstrap user's request to join")
        return Verdict("unauthorized", "the requester is not the user that the certificate is for")
    if cluster is None or cluster.deleting or not cluster.spec.hub_accepts_client:
        return Verdict("unauthorized", "the cluster does not exist, is not accepted, or is being deleted")
    if may_renew is None:
        return Verdict("review")
    if not may_renew:
        return Verdict("unauthorized", "the requester may not renew managedclusters/clientcertificates")
    return Verdict("approved", "an accepted agent's renewal")


def _requested_user(csr: CertificateSigningRequest) -> str:
    """Raises ValueError unless the certificate would be for an agent of the labelled cluster, and nothing more."""
    labels = csr.metadata.labels
    if not labels.get(NAME_LABEL) or ADD_ON_LABEL in labels:
        raise ValueError(f"it must have the label {NAME_LABEL}, and not {ADD_ON_LABEL}")
    if csr.spec.signer_name != CLIENT_SIGNER:
        raise ValueError(f"the signer must be {CLIENT_SIGNER}")
    group = AGENT_PREFIX + labels[NAME_LABEL]
    organizations, common_names = _subject(csr.spec.request)
    if organizations - {ALL_AGENTS} != {group}:
        raise ValueError(f"the subject's organizations must be {group} and at most {ALL_AGENTS}")
    if len(common_names) != 1:  # Kubernetes would take the last.
        raise ValueError("the subject must have exactly one common name")
    claimed, _, agent = common_names[0].rpartition(":")
    if claimed != group or not agent:
        raise ValueError(f"the subject's common name must be {group}:AGENT")
    return common_names[0]


def _subject(pem: bytes) -> tuple[set[str], list[str]]:
    from cryptography import x509

    der = _first_block(pem)
    try:
        with warnings.catch_warnings(action="ignore"):  # An agent's name is longer than the 64 characters of X.520.
            subject = x509.load_der_x509_csr(der).subject
    except (ValueError, TypeError, KeyError, x509.InvalidVersion) as error:
        raise ValueError("the request cannot be parsed") from error
    organizations, common_names = (
        [str(attribute.value) for attribute in subject.get_attributes_for_oid(oid)]
        for oid in (x509.NameOID.ORGANIZATION_NAME, x509.NameOID.COMMON_NAME)
    )
    return set(organizations), common_names


def _first_block(pem: bytes) -> bytes:
    """The DER that the signer will read.

    PEM readers differ in which blocks they skip as damaged, so with a library's we could judge one block while
    Kubernetes signs the next. The first must therefore be flawless, down to the padding of its base64.
    """
    if block := _BLOCK.match(pem, max(pem.find(b"-----BEGIN"), 0)):
        text = b"".join(block[1].split())
        with suppress(binascii.Error):
            if base64.b64encode(der := base64.b64decode(text)) == text:
                return der
    raise ValueError("the request's first PEM block must be a well-formed CERTIFICATE REQUEST")
