"""What holds for any fleet and any Placement."""

import math
from collections import Counter

import msgspec
from hypothesis import given
from hypothesis import strategies as st

from api import replace
from api.cluster import SET_LABEL, ManagedCluster, ManagedClusterSet
from api.placement import ClusterDecision, PlacementDecisionStatus, SpreadConstraint
from controllers.placement.decide.candidates import candidates_of
from controllers.placement.decide.fleet import Cluster, Fleet
from controllers.placement.decide.layout import listed_in, write_order
from controllers.placement.decide.policy import Policy
from controllers.placement.decide.spread import domains_of, spread
from tests.controllers.placement.builders import (
    add_on,
    built_in,
    cluster,
    fleet,
    groups,
    placement,
    requiring,
    run,
    taint,
    where,
)

NAMES = "abcdefghij"
some, values = st.sampled_from, st.sampled_from("xyz")
names = st.sets(some(NAMES))
taints = st.builds(taint, some(["NoSelect", "NoSelectIfNew", "PreferNoSelect"]), age=some([0, 100]))


def a_cluster(name):
    return st.builds(
        cluster,
        st.just(name),
        labels=st.fixed_dictionaries({}, optional={"zone": values, "rack": values, SET_LABEL: values}),
        taints=st.one_of(st.just([]), st.lists(taints, max_size=2)),
        has=some([None, {"cpu": 1}, {"cpu": 4}, {"cpu": 9}]),
        scores=some([None, {"free": -50}, {"free": 70}]),
    )


def fleets(least=0):
    return st.sets(some(NAMES), min_size=least).flatmap(lambda chosen: st.tuples(*map(a_cluster, sorted(chosen))))


constraints = st.lists(
    st.fixed_dictionaries(
        {
            "topologyKey": some(["zone", "rack"]),
            "topologyKeyType": st.just("Label"),
            "maxSkew": some([1, 2]),
            "whenUnsatisfiable": some(["ScheduleAnyway", "DoNotSchedule"]),
        }
    ),
    max_size=3,
)
PLAIN = {
    "numberOfClusters": st.integers(0, 6),
    "predicates": st.just(where(labelSelector=requiring("zone", "NotIn", "x"))),
    "tolerations": st.just([{"operator": "Exists", "tolerationSeconds": 50}]),
    "prioritizerPolicy": st.builds(dict, configurations=st.lists(some([add_on(2), built_in("Steady", 0)]), max_size=2)),
    "decisionStrategy": st.builds(
        groups, some([1, 2, 3, "40%"]), first=st.just({"labelSelector": requiring("rack", "In", "x")})
    ),
}
plain_specs = st.fixed_dictionaries({}, optional=PLAIN)
specs = st.fixed_dictionaries(
    {},
    optional=PLAIN
    | {
        "prioritizerPolicy": st.builds(
            dict, configurations=st.lists(some([add_on(2), built_in("ResourceAllocatableCPU")]), max_size=2)
        ),
        "spreadPolicy": st.builds(dict, spreadConstraints=constraints),
        "sortBy": st.just("Score"),
    },
)


@given(fleets(), specs, names, st.data())
def test_the_order_of_the_input_never_matters(clusters, spec, held, data):
    assert run(data.draw(st.permutations(clusters)), held=held, **spec) == run(clusters, held=held, **spec)


@given(fleets(), plain_specs, names)
def test_a_second_pass_changes_nothing(clusters, spec, held):
    first = run(clusters, held=held, **spec)
    assert run(clusters, current=first.decisions, **spec).decisions == first.decisions


@given(fleets(), fleets(), specs, names, st.sets(some("xyz")), st.lists(values, max_size=2))
def test_a_cluster_outside_the_bound_sets_is_never_selected(earlier, clusters, spec, held, bound, named):
    by_zone = {"clusterSelector": {"selectorType": "LabelSelector", "labelSelector": {"matchLabels": {"zone": "z"}}}}
    sets = {
        name: msgspec.convert({"metadata": {"name": name}, "spec": by_zone if name == "z" else {}}, ManagedClusterSet)
        for name in bound
    }
    hub, asking = Fleet(), placement(clusterSets=named)
    for generation in (earlier, clusters):  # The second time, the indexes have to follow changes.
        present = {each.name: each.object for each in generation}
        for name in NAMES:
            hub.put_cluster(name, present.get(name))
        candidates = candidates_of(asking, sets, hub, held).clusters
    members = {
        each.name
        for each in clusters
        for name in bound & set(named or bound)
        if each.labels.get("zone" if name == "z" else SET_LABEL) == name
    }
    assert candidates.keys() == members
    assert listed_in(run(candidates.values(), held=held, **spec).decisions) <= members


@given(st.lists(st.lists(some(NAMES), unique=True, max_size=4), max_size=5), fleets(least=4), specs)
def test_a_cluster_that_stays_selected_is_in_some_decision_after_every_write(lists, clusters, spec):
    blanks = run(fleet(NAMES), decisionStrategy=groups(1)).decisions
    current = [  # Anything at all, since the last reconcile may have died half-way.
        replace(
            blank,
            status=PlacementDecisionStatus(
                decisions=tuple(ClusterDecision(cluster_name=name, reason="") for name in listed)
            ),
        )
        for blank, listed in zip(blanks, lists, strict=False)
    ]
    desired = run(clusters, current=current, **spec).decisions
    stored, staying = {each.name: each for each in current}, listed_in(current) & listed_in(desired)
    for version in write_order(current, desired):
        stored[version.name] = version
        assert staying <= listed_in(stored.values())
    assert [stored[each.name] for each in desired] == desired


@given(fleets(least=1), specs, names, st.data())
def test_a_change_that_causes_no_reconcile_would_have_changed_nothing(clusters, spec, held, data):
    old, *others = clusters
    new = data.draw(a_cluster(old.name))
    if not (old.differs_from(new) and Policy(placement(**spec)).is_affected_by(old, new)):
        before, after = (run([each, *others], held=held, **spec) for each in (old, new))
        assert (before.layout, before.selection.lost) == (after.layout, after.selection.lost)


@given(fleets(least=3), specs, st.data())
def test_a_selected_cluster_that_turns_undecodable_evicts_nothing(clusters, spec, data):
    held = run(clusters, **spec).names
    broken = data.draw(some(held)) if held else ""
    after = [
        Cluster(ManagedCluster(metadata=each.object.metadata), {}, decodable=False) if each.name == broken else each
        for each in clusters
    ]
    assert set(run(after, held=held, **spec).names) >= set(held)


def spread_slowly(ranked, rules, avoided, desired):
    strict = [index for index, rule in enumerate(rules) if rule.when_unsatisfiable == "DoNotSchedule"]
    pool = [each for each in ranked if all(domains_of(each, rules)[index] for index in strict)]
    picks = []

    def excess(candidate, index):
        counts = Counter(domains_of(each, rules)[index] for each in picks)
        if (domain := domains_of(candidate, rules)[index]) is None:
            return math.inf
        fewest = min(counts[value] for each in pool if (value := domains_of(each, rules)[index]))
        return max(0, counts[domain] + 1 - fewest - rules[index].max_skew)

    while len(picks) < desired:
        allowed = [each for each in pool if each not in picks and not any(excess(each, index) for index in strict)]
        if not allowed:
            break
        picks.append(
            min(allowed, key=lambda each: (each.name in avoided, [excess(each, i) for i in range(len(rules))]))
        )
    return picks


@given(fleets(least=5), constraints, names, st.integers(0, 10))
def test_spread_picks_what_looking_at_every_cluster_each_time_would(clusters, wire, avoided, desired):
    rules = msgspec.convert(wire, list[SpreadConstraint])
    assert set(spread(clusters, rules, avoided, desired)) == set(spread_slowly(clusters, rules, avoided, desired))


def zoned_fleet(racks):
    return [cluster(f"c{n:04}", labels={"zone": str(n % 3), "rack": str(rack)}) for n, rack in enumerate(racks)]


@given(st.lists(st.integers(0, 12), min_size=20, max_size=25), constraints, st.integers(0, 20))
def test_spread_does_so_too_over_few_zones_and_many_racks(racks, wire, desired):
    clusters, rules = zoned_fleet(racks), msgspec.convert(wire, list[SpreadConstraint])
    assert set(spread(clusters, rules, set(), desired)) == set(spread_slowly(clusters, rules, set(), desired))
