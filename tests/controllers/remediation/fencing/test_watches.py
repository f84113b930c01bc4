import msgspec
from hypothesis import given
from hypothesis import strategies as st

from api.machinery.model import metadata_only
from api.scheduling import Node
from controllers.remediation.fencing.pods import NodePod
from controllers.remediation.fencing.watches import Census
from controllers.remediation.names import CONTROL_PLANE_LABELS
from informers import Clock, Scope
from informers.client.decoding import decode_object
from informers.informer import Informer
from manager import Cache

NODES = st.sampled_from("abc")
CHANGES = st.tuples(st.just("node"), NODES, st.sampled_from(["worker", "control plane", None])) | st.tuples(
    st.just("agent"), st.sampled_from("wxyz"), NODES | st.sampled_from(["", None])
)


@given(st.lists(CHANGES, max_size=30))
def test_the_peers_are_always_the_other_workers_that_have_an_agent(changes):
    kinds = {"node": metadata_only(Node), "agent": NodePod}
    informers = {name: Informer(None, Scope(kind), Clock()) for name, kind in kinds.items()}
    census, latest = Census(*map(Cache, informers.values())), {"node": {}, "agent": {}}
    for kind, name, value in changes:
        latest[kind][name] = value
        labels = {CONTROL_PLANE_LABELS[0]: ""} if value == "control plane" else {}
        stored = {"metadata": {"name": name, "labels": labels}, "spec": {"nodeName": value or ""}}
        deliver = informers[kind].delete if value is None else informers[kind].put
        deliver(decode_object(msgspec.json.encode(stored), kinds[kind]))

        workers = {node for node, role in latest["node"].items() if role == "worker"}
        assert census.workers == len(workers)
        assert census.peers_of("a") == len(workers & set(latest["agent"].values()) - {"a"})
