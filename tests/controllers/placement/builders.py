"""Objects as users write them, and the scheduler run on them with no cluster."""

from types import SimpleNamespace

import msgspec

from api.cluster import ManagedCluster
from api.placement import AddOnPlacementScore, Placement
from controllers.placement.decide import timestamp_of
from controllers.placement.decide.fleet import Cluster
from controllers.placement.decide.layout import lay_out, listed_in
from controllers.placement.decide.policy import Policy
from controllers.placement.decide.scheduler import Observed, schedule

NOW = 1_800_000_000
EXACT = {"mode": "Exact"}


def cluster(name, *, labels=None, claims=None, taints=(), has=None, scores=None, valid_until=None, **status):
    """`scores` are those of the object `load`. `has` is both allocatable and capacity."""
    status = {"allocatable": has or {}, "capacity": has or {}, **status}
    status["clusterClaims"] = [{"name": key, "value": value} for key, value in (claims or {}).items()]
    obj = {"metadata": {"name": name, "labels": labels or {}}, "spec": {"taints": taints}, "status": status}
    offers = {}
    if scores:
        offer = {"scores": [{"name": key, "value": value} for key, value in scores.items()]}
        offer["validUntil"] = valid_until and timestamp_of(valid_until)
        offers["load"] = msgspec.convert({"status": offer}, AddOnPlacementScore)
    return Cluster(msgspec.convert(obj, ManagedCluster), offers)


def fleet(names):
    return [cluster(name) for name in names]


def taint(effect="NoSelect", *, key="down", age=0, **fields):
    return {"key": key, "effect": effect, "timeAdded": None if age is None else timestamp_of(NOW - age), **fields}


def placement(name="web", status=None, **spec):
    metadata = {"name": name, "namespace": "team", "uid": "u", "generation": 1}
    return msgspec.convert({"metadata": metadata, "spec": spec, "status": status or {}}, Placement)


def where(**selector):
    return [{"requiredClusterSelector": selector}]


def cel(*expressions):
    return where(celSelector={"celExpressions": expressions})


def requiring(key, operator, *values):
    return {"matchExpressions": [{"key": key, "operator": operator, "values": values}]}


def built_in(name, weight=1):
    return {"scoreCoordinate": {"builtIn": name}, "weight": weight}


def add_on(weight=1):
    return {
        "scoreCoordinate": {"type": "AddOn", "addOn": {"resourceName": "load", "scoreName": "free"}},
        "weight": weight,
    }


def only(*configurations):
    return {**EXACT, "configurations": configurations}


def groups(size="100%", **selectors):
    named = [{"groupName": name, "groupClusterSelector": selector} for name, selector in selectors.items()]
    return {"groupStrategy": {"clustersPerDecisionGroup": size, "decisionGroups": named}}


def run(clusters, *, held=(), current=(), usage=None, now=NOW, status=None, **spec):
    asking = placement(status=status, **spec)
    policy = Policy(asking)
    observed = Observed(candidates=clusters, now=now, held={*held, *listed_in(current)}, usage=usage or {})
    selection = schedule(policy, observed)
    layout = lay_out(asking, policy, selection, current, now)
    names = [each.name for each in selection.clusters]
    return SimpleNamespace(names=names, selection=selection, layout=layout, decisions=layout.decisions)
