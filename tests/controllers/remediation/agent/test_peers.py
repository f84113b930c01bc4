import msgspec

from controllers.remediation.agent.decide import Answer
from controllers.remediation.agent.peers import AgentPod, NodeRoles, Peer, Peers, Survey, addresses, peers_of
from tests.support.virtual_time import on_virtual_time

WORKER, MASTER = "node-role.kubernetes.io/worker", "node-role.kubernetes.io/master"
CONTROL_PLANE = "node-role.kubernetes.io/control-plane"


def pod(node, *ips, phase="Running", **metadata):
    status = {"phase": phase, "podIPs": [{"ip": ip} for ip in ips]}
    return msgspec.convert({"metadata": metadata, "spec": {"nodeName": node}, "status": status}, AgentPod)


def lists(me, nodes, *, without_agent=(), min_peers=1):
    """The workers and the control-plane peers, each with whether it may be listed."""
    roles = {name: NodeRoles.of(labels, "rack") for name, labels in nodes.items()}
    found = {name: name for name in [*nodes, "deleted"] if name not in without_agent}
    peers = peers_of(me, roles[me], roles, found, min_peers=min_peers)
    return [{peer.name: peer.listable for peer in kind} for kind in (peers.workers, peers.control_plane)]


def test_a_peer_is_at_the_first_address_of_its_pod():
    pods = [pod("a", "::1", "127.0.0.2"), pod("b"), pod("c", "a.name"), pod("d", "127.0.0.4", phase="Failed")]
    assert addresses(pods) == {"a": "::1"}


def test_a_pod_that_is_being_deleted_counts_until_its_successor_has_an_address():
    old = pod("a", "127.0.0.2", creationTimestamp="2030-01-02T00:00:00Z", deletionTimestamp="2030-01-03T00:00:00Z")
    assert addresses([old, pod("a")]) == {"a": "127.0.0.2"}
    assert addresses([pod("a", "127.0.0.3", creationTimestamp="2030-01-01T00:00:00Z"), old]) == {"a": "127.0.0.3"}


def test_a_node_without_role_labels_is_a_worker_and_one_with_both_is_in_both_lists():
    nodes = {"a": {}, "b": {}, "c": {WORKER: ""}, "d": {MASTER: ""}, "e": {CONTROL_PLANE: "", WORKER: "x"}, "f": {}}
    assert list(map(set, lists("a", nodes, without_agent="f"))) == [set("bce"), set()]
    assert list(map(set, lists("d", nodes, without_agent="f"))) == [set("abce"), set("e")]


def test_in_a_large_cluster_each_node_has_a_sample_of_its_own_that_one_change_hardly_moves():
    nodes = {str(number): {} for number in range(1000)}
    sample, other = (lists(me, nodes)[0].keys() for me in "01")
    assert (len(sample), len(sample & other) < 16) == (64, True)
    assert len(sample - lists("0", nodes, without_agent=[min(sample)])[0].keys()) == 1
    assert len(lists("0", nodes, min_peers=100)[0]) == 100


def test_peers_in_the_own_domain_are_no_witnesses_unless_there_are_too_few_others():
    nodes = {"0": {"rack": "1", MASTER: ""}, "a": {"rack": "1"}, "b": {"rack": "2"}, "c": {}}
    nodes["d"] = nodes["0"]
    assert lists("0", nodes) == [{"a": False, "b": True, "c": True}, {"d": True}]
    assert all(lists("0", nodes, min_peers=3)[0].values())
    assert all(lists("c", nodes)[0].values())


@on_virtual_time
async def test_a_peer_is_listed_once_it_answers_and_dropped_after_two_misses():
    peers, reachable, asked = [Peer(name, name) for name in "abcd"], set("abc"), []

    async def ask(address):
        asked.append(address)
        return Answer.API_ERROR if address in reachable else None

    async def listed():
        await survey.take(Peers(workers=(*peers, Peer("near", "a", listable=False))))
        return "".join(survey.answering(peers))

    survey = Survey(ask)
    assert await listed() == "abc"
    reachable.add("d")
    assert await listed() == "abcd"
    asked.clear()
    assert ([await listed() for _ in peers], sorted(asked)) == (["abcd"] * 4, list("abcd"))
    reachable.clear()
    assert [await listed(), await listed()] == ["abcd", ""]
