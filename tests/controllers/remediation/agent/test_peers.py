import msgspec

from controllers.remediation.agent.peers import AgentPod, Peer, Place, addresses, peers_of

WORKER, MASTER = "node-role.kubernetes.io/worker", "node-role.kubernetes.io/master"
CONTROL_PLANE = "node-role.kubernetes.io/control-plane"


def pod(node, *ips, phase="Running", **metadata):
    status = {"phase": phase, "podIPs": [{"ip": ip} for ip in ips]}
    return msgspec.convert({"metadata": metadata, "spec": {"nodeName": node}, "status": status}, AgentPod)


def lists(me, nodes, *, without_agent=(), domain=None):
    places = {name: Place.of(labels, "rack") for name, labels in nodes.items()}
    peers = peers_of(me, domain, places, {name: name for name in [*nodes, "deleted"] if name not in without_agent})
    return peers.workers, peers.control_plane


def test_a_peer_is_at_the_first_address_of_its_pod():
    pods = [pod("a", "::1", "127.0.0.2"), pod("b"), pod("c", "a.name"), pod("d", "127.0.0.4", phase="Failed")]
    assert addresses(pods) == {"a": "::1"}


def test_a_pod_that_is_being_deleted_counts_until_its_successor_has_an_address():
    old = pod("a", "127.0.0.2", creationTimestamp="2030-01-02T00:00:00Z", deletionTimestamp="2030-01-03T00:00:00Z")
    assert addresses([old, pod("a")]) == {"a": "127.0.0.2"}
    assert addresses([pod("a", "127.0.0.3", creationTimestamp="2030-01-01T00:00:00Z"), old]) == {"a": "127.0.0.3"}


def test_a_node_without_role_labels_is_a_worker_and_one_with_both_is_in_both_lists():
    nodes = {"a": {}, "b": {}, "c": {WORKER: ""}, "d": {MASTER: ""}, "e": {CONTROL_PLANE: "", WORKER: "x"}, "f": {}}
    assert lists("a", nodes, without_agent="f") == ((Peer("b"), Peer("c"), Peer("e")), (Peer("d"), Peer("e")))


def test_each_node_asks_its_successors_first():
    assert lists("c", {name: {} for name in "dbcae"})[0] == tuple(map(Peer, "deab"))


def test_peers_in_the_own_domain_are_no_witnesses_unless_there_are_no_others():
    nodes = {"a": {"rack": "1"}, "b": {"rack": "2"}, "c": {}, "d": {"rack": "1", MASTER: ""}}
    assert lists("0", nodes, domain="1") == ((Peer("a", witness=False), Peer("b"), Peer("c")), (Peer("d"),))
    assert all(peer.witness for peer in lists("0", nodes, domain=None)[0])
