"""Every way in which a certificate request can claim more than its own agent's identity."""

import base64

import msgspec
import pytest
from hypothesis import given
from hypothesis import strategies as st

from api.certificates import CertificateSigningRequest
from controllers.managedcluster.approval import ADD_ON_LABEL, judge
from controllers.managedcluster.names import AGENT_PREFIX as P
from controllers.managedcluster.names import ALL_AGENTS, NAME_LABEL
from tests.controllers.managedcluster.hub import agent_of, pem, proper_pem, signing_request, typed

ACCEPTED = typed(hubAcceptsClient=True)
PROPER, FOREIGN = proper_pem("a"), proper_pem("b")
BEGIN, *BODY, END = PROPER.splitlines(keepends=True)


def result(request=PROPER, *, user=None, labels=None, cluster=ACCEPTED, may_renew=True, bootstrap=(), **spec):
    """Unless a test says otherwise, everything but the request itself is in the requester's favour."""
    obj = signing_request("a")
    obj["spec"] |= {"username": user or agent_of("a"), "request": base64.b64encode(request).decode(), **spec}
    obj["metadata"]["labels"] = obj["metadata"]["labels"] if labels is None else labels
    return judge(msgspec.convert(obj, CertificateSigningRequest), cluster, bootstrap, may_renew=may_renew).result


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    "request_",
    [
        PROPER,
        pem([f"{P}a"], agent_of("a")),
        PROPER.replace(b"\n", b"\r\n"),
        PROPER.rstrip(),
        b"Certificate Request:\n    Data: ...\n" + PROPER,
        PROPER + FOREIGN,
    ],
)
def test_an_accepted_agents_renewal_is_approved(request_):
    assert result(request_) == "approved"


@pytest.mark.parametrize(
    ("organizations", "common_names"),
    [
        ([f"{P}b"], [f"{P}a:x"]),
        ([f"{P}a", f"{P}b"], [f"{P}a:x"]),
        ([f"{P}a", "system:masters"], [f"{P}a:x"]),
        ([f"{P}a", "open-cluster-management:b"], [f"{P}a:x"]),
        ([f"{P}a-b"], [f"{P}a:x"]),
        ([f"{P}A"], [f"{P}a:x"]),
        ([f"{P}a "], [f"{P}a:x"]),
        ([ALL_AGENTS], [f"{P}a:x"]),
        ([], [f"{P}a:x"]),
        ([f"{P}a"], [f"{P}b:x"]),
        pytest.param([f"{P}a"], [f"{P}a-b:x"], id="the agent of a-b asks for the group of a"),
        ([f"{P}a"], [f"{P}a"]),
        ([f"{P}a"], [f"{P}a:"]),
        ([f"{P}a"], [f"{P}a:addon:x"]),
        ([f"{P}a"], [f"x{P}a:x"]),
        ([f"{P}a"], ["system:kube-controller-manager"]),
        ([f"{P}a"], []),
        ([f"{P}a"], [f"{P}a:x", "admin"]),
        ([f"{P}a"], ["admin", f"{P}a:x"]),
        ([f"{P}a"], [f"{P}a:x", f"{P}a:x"]),
    ],
)
def test_a_subject_that_is_not_exactly_the_labelled_clusters_agent_is_refused_whoever_asks(organizations, common_names):
    request = pem(organizations, *common_names)
    assert {result(request, user=user, bootstrap=["joiner"]) for user in (*common_names, "joiner")} == {"malformed"}


@pytest.mark.parametrize("labels", [{}, {NAME_LABEL: ""}, {NAME_LABEL: "b"}, {NAME_LABEL: "a", ADD_ON_LABEL: ""}])
def test_the_label_must_name_the_subjects_cluster_and_no_add_on(labels):
    assert result(labels=labels) == "malformed"


def test_the_group_of_all_agents_is_no_clusters():
    request = pem([ALL_AGENTS], f"{ALL_AGENTS}:x")
    assert result(request, user=f"{ALL_AGENTS}:x", labels={NAME_LABEL: "managed-clusters"}) == "malformed"


def test_another_signer_is_refused():
    assert result(signerName="kubernetes.io/kube-apiserver-client-kubelet") == "malformed"


@pytest.mark.parametrize(
    "first",
    [
        b"",
        FOREIGN + PROPER,
        b"x" + PROPER,
        PROPER.rstrip() + b"x\n",
        PROPER.rstrip() + b"\r\r\n",
        PROPER.replace(b"CERTIFICATE REQUEST", b"NEW CERTIFICATE REQUEST"),
        PROPER.replace(b"END CERTIFICATE REQUEST", b"END CERTIFICATE"),
        b"".join([BEGIN, b"Header: x\n\n", *BODY, END]),
        b"".join([BEGIN, *BODY, b"====\n", END]),
        b"".join([BEGIN, b"*", *BODY, END]),
        b"".join([BEGIN, *BODY[:-1], END]),
        b"".join([BEGIN, *BODY]),
        b"".join([BEGIN, END]),
    ],
)
def test_a_block_that_kubernetes_might_skip_cannot_vouch_for_the_next(first):
    assert result(first) == result(first + FOREIGN) == "malformed"


@given(st.data())
def test_a_damaged_request_gets_a_verdict_and_raises_nothing(data):
    der = bytearray(base64.b64decode(b"".join(BODY)))
    der[data.draw(st.integers(0, 200))] = data.draw(st.integers(0, 255))
    assert result(BEGIN + base64.encodebytes(der) + END, may_renew=False) in ("malformed", "unauthorized")


@pytest.mark.parametrize("user", [agent_of("b"), f"{P}a:other", "admin"])
def test_nobody_else_renews_an_agents_certificate(user):
    assert result(user=user) == "unauthorized"


@pytest.mark.parametrize(
    "cluster", [None, typed(), typed(hubAcceptsClient=True, metadata={"deletionTimestamp": "2030-01-01T00:00:00Z"})]
)
def test_a_renewal_needs_a_cluster_that_is_accepted_and_stays(cluster):
    assert result(cluster=cluster) == "unauthorized"


def test_a_renewal_needs_the_servers_yes():
    assert [result(may_renew=answer) for answer in (None, False)] == ["review", "unauthorized"]


def test_a_first_join_is_approved_for_the_listed_users_alone():
    verdicts = [result(user=user, bootstrap=("joiner",), cluster=None, may_renew=None) for user in ("joiner", "join")]
    assert verdicts == ["approved", "unauthorized"]
