"""Which changes to decisions enqueue a set, on a manager that never connects."""

import msgspec
import pytest

from api import Key
from api.placement import PLACEMENT_LABEL, PlacementDecision
from controllers.workreplicaset.objects import WorkSet
from controllers.workreplicaset.plugin import plugin
from informers import Clock
from informers.auth.endpoint import Endpoint
from informers.client.decoding import decode_object
from informers.client.transport import Transport
from manager.manager import Manager
from manager.options import Options

SET = Key("team", "app")


class Hub:
    """One set, whose Placement has the decisions `first: a` and `second: b, c`."""

    def __init__(self, strategy):
        transport = Transport(Endpoint(server="https://127.0.0.1:1"), Clock())
        self._manager = Manager({"workreplicaset": plugin}, transport, Options(namespace="default"), Clock())
        (self._workers,) = self._manager.workers.values()
        self._put(WorkSet, SET.name, spec={"placementRefs": [{"name": "p", "rolloutStrategy": {"type": strategy}}]})
        self.decide("first", "a"), self.decide("second", "b", "c")

    def decide(self, name, *clusters):
        """The keys that this enqueues."""
        self._put(PlacementDecision, name, status={"decisions": [{"clusterName": c, "reason": ""} for c in clusters]})
        return self._workers.queue.take_all()

    def _put(self, kind, name, **fields):
        metadata = {"namespace": SET.namespace, "name": name, "labels": {PLACEMENT_LABEL: "p"}}
        (informer,) = self._manager.informers.of_kind(kind.api)
        informer.synced = True
        informer.put(decode_object(msgspec.json.encode({"metadata": metadata, **fields}), kind))


@pytest.mark.parametrize(("strategy", "for_a_move"), [("All", []), ("ProgressivePerGroup", [SET])])
async def test_a_move_between_decisions_enqueues_only_where_groups_matter(strategy, for_a_move):
    hub = Hub(strategy)
    assert hub.decide("first", "a", "b") == for_a_move
    assert hub.decide("second", "c") == for_a_move


async def test_a_cluster_that_comes_or_goes_enqueues_even_beside_a_move():
    hub = Hub("All")
    assert hub.decide("first", "b") == [SET]
    assert hub.decide("second", "c", "d") == [SET]
    assert hub.decide("first", "c") == [SET]
    assert hub.decide("second", "d") == []
