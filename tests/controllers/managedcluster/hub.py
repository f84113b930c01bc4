"""What the tests of this controller play: requests, works, roles, and ways to read the hub's answers."""

import base64
import warnings
from datetime import UTC, datetime

import msgspec
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

from api.certificates import CLIENT_SIGNER
from api.cluster import HUB_ACCEPTED, ManagedCluster
from api.machinery.times import format_micro_time
from controllers.managedcluster.names import AGENT_PREFIX, ALL_AGENTS, NAME_LABEL
from manager.sandbox import Refused, wait_for
from tests.support.live import unique
from tests.support.objects import cluster

KEY = ec.generate_private_key(ec.SECP256R1())
HOLD = "example.test/hold"
ROLE = "open-cluster-management:managedcluster:"


def typed(name="a", *, metadata=None, status=None, **options):
    obj = cluster(name, **options)
    obj["metadata"] |= metadata or {}
    return msgspec.convert(obj | ({"status": status} if status else {}), ManagedCluster)


def pem(organizations, *common_names):
    """As an agent writes it: the organizations share one RDN, and the name may be longer than X.520 allows."""
    with warnings.catch_warnings(action="ignore"):
        groups = [x509.NameAttribute(x509.NameOID.ORGANIZATION_NAME, name) for name in organizations]
        users = [[x509.NameAttribute(x509.NameOID.COMMON_NAME, name, _validate=False)] for name in common_names]
    subject = x509.Name([x509.RelativeDistinguishedName(part) for part in (groups, *users) if part])
    request = x509.CertificateSigningRequestBuilder().subject_name(subject).sign(KEY, hashes.SHA256())
    return request.public_bytes(serialization.Encoding.PEM)


def agent_of(name):
    return f"{AGENT_PREFIX}{name}:5f0c1c0e-7a53-4d0b-9a55-0d6f3e1b8c42"


def proper_pem(name):
    return pem([AGENT_PREFIX + name, ALL_AGENTS], agent_of(name))


def signing_request(name, request=None):
    spec = {
        "request": base64.b64encode(request or proper_pem(name)).decode(),
        "signerName": CLIENT_SIGNER,
        "usages": ["digital signature", "key encipherment", "client auth"],
    }
    metadata = {"name": unique(name), "labels": {NAME_LABEL: name}}
    return {"kind": "CertificateSigningRequest", "metadata": metadata, "spec": spec}


def work(name, namespace, **metadata):
    page = {"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "a", "namespace": "default"}}
    metadata = {"name": name, "namespace": namespace, **metadata}
    return {"kind": "ManifestWork", "metadata": metadata, "spec": {"workload": {"manifests": [page]}}}


def refusal(write, *arguments, **options):
    """The server's message, or nothing if the write went through."""
    try:
        write(*arguments, **options)
    except Refused as error:
        return str(error)
    return ""


def condition_of(obj, type):
    return {condition["type"]: condition for condition in obj["status"]["conditions"]}[type]


def await_reason(kube, obj, type, reason):
    return wait_for(lambda: (found := condition_of(kube.refresh(obj), type))["reason"] == reason and found, reason)


def accepted(kube, name=None, **options):
    """A cluster that has all that the hub gives it."""
    stored = kube.create(cluster(name or unique("cluster"), hubAcceptsClient=True, **options))
    await_reason(kube, stored, HUB_ACCEPTED, "HubClusterAdminAccepted")
    wait_for(lambda: lease_of(kube, stored))
    return kube.refresh(stored)


def name_of(obj):
    return obj["metadata"]["name"]


def lease_of(kube, stored):
    return kube.get("Lease", "managed-cluster-lease", name_of(stored))


def renew(kube, stored):
    lease = lease_of(kube, stored)
    lease["spec"]["renewTime"] = format_micro_time(datetime.now(UTC))
    return kube.request("PUT", kube.path(lease), lease)


def binding_of(kube, stored, role):
    return kube.find("RoleBinding", f"{ROLE}{name_of(stored)}:{role}", name_of(stored))


def rbac_of(kube, stored):
    """The role and the three bindings, as far as they exist."""
    own = [kube.find(kind, ROLE + name_of(stored)) for kind in ("ClusterRole", "ClusterRoleBinding")]
    return [obj for obj in (*own, binding_of(kube, stored, "registration"), binding_of(kube, stored, "work")) if obj]


def release(kube, obj):
    kube.patch(obj, {"metadata": {"finalizers": None}})
