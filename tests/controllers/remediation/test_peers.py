import pytest

from controllers.remediation import names
from controllers.remediation.peers import batches, is_worker


@pytest.mark.parametrize(("peers", "count"), {0: 0, 3: 1, 6: 2, 7: 3, 10: 4, 42: 14, 43: 11, 100: 12}.items())
def test_batches_ask_every_peer_once(peers, count):
    everyone = list(range(peers))
    assert len(batches(peers)) == count
    assert [peer for batch in batches(peers) for peer in everyone[batch]] == everyone


def test_a_node_without_role_labels_is_a_worker():
    master, control_plane = ({label: ""} for label in names.CONTROL_PLANE_LABELS)
    roles = [{}, {names.WORKER_LABEL: "no"} | master, master, control_plane]
    assert list(map(is_worker, roles)) == [True, True, False, False]
