"""Certificate signing requests."""

from __future__ import annotations

from api.machinery.model import Model, Resource
from api.machinery.times import Timestamp

GROUP = "certificates.k8s.io"
CLIENT_SIGNER = "kubernetes.io/kube-apiserver-client"


class SigningRequestSpec(Model):
    """An immutable request. The server fills in who made it: `username` and the fields after it."""

    request: bytes = b""
    signer_name: str = ""
    username: str = ""
    uid: str = ""
    groups: tuple[str, ...] = ()
    extra: dict[str, tuple[str, ...]] = {}


class SigningCondition(Model):
    type: str
    status: str = ""
    reason: str = ""
    message: str = ""
    last_update_time: Timestamp | None = None


class SigningRequestStatus(Model):
    conditions: tuple[SigningCondition, ...] = ()


class CertificateSigningRequest(
    Resource, api_version=f"{GROUP}/v1", plural="certificatesigningrequests", namespaced=False
):
    spec: SigningRequestSpec
    status: SigningRequestStatus = SigningRequestStatus()

    @property
    def decided(self) -> bool:
        return any(condition.type in ("Approved", "Denied") for condition in self.status.conditions)
