"""The order of writes in which a cluster that stays selected is never missing from every decision.

Consumers delete the workload of a cluster that no decision lists, however briefly.
"""

from __future__ import annotations

from collections import defaultdict, deque
from collections.abc import Iterator, Sequence

from api import replace
from api.placement import PlacementDecision


def takes_several_writes(current: Sequence[PlacementDecision], desired: Sequence[PlacementDecision]) -> bool:
    """Whether a consumer could see the decisions in a state that is neither the current nor the desired one."""
    old, new = ({decision.name: decision for decision in each} for each in (current, desired))
    writes = len(old.keys() - new.keys())
    for name, decision in new.items():
        stored = old.get(name)
        writes += stored is None or stored.status != decision.status
        writes += stored is None or not decision.metadata.labels.items() <= stored.metadata.labels.items()
    return writes > 1


def write_order(
    current: Sequence[PlacementDecision], wanted: Sequence[PlacementDecision]
) -> Iterator[PlacementDecision]:
    """The versions to write, ending for each decision with the wanted one. Delete surplus decisions afterwards.

    A decision waits for those that take over its clusters. Where decisions wait for each other, one of
    them first gets its new clusters beside its old ones.
    """
    old, new = ({decision.name: decision for decision in each} for each in (current, wanted))
    changing = [decision for name, decision in new.items() if name not in old or old[name].status != decision.status]
    arriving: dict[str, str] = {}  # A cluster, and the decision that does not list it yet.
    for decision in changing:
        present = old[decision.name].cluster_names if decision.name in old else ()
        arriving |= dict.fromkeys(set(decision.cluster_names).difference(present), decision.name)
    waits_for: dict[str, set[str]] = {}
    waiters = defaultdict[str, list[str]](list)
    for decision in changing:
        present = old[decision.name].cluster_names if decision.name in old else ()
        waits_for[decision.name] = {arriving[cluster] for cluster in present if cluster in arriving}
        for taker in sorted(waits_for[decision.name]):
            waiters[taker].append(decision.name)

    ready = deque(name for name, takers in waits_for.items() if not takers)
    awaited = iter(list(waiters))
    while ready or waiters:
        if ready:
            yield new[name := ready.popleft()]
        else:
            name = next(each for each in awaited if each in waiters)
            leaving = (entry for entry in old[name].status.decisions if entry.cluster_name in arriving)
            yield replace(
                new[name], status=replace(new[name].status, decisions=(*new[name].status.decisions, *leaving))
            )
        for waiter in waiters.pop(name, ()):
            waits_for[waiter].remove(name)
            if not waits_for[waiter]:
                ready.append(waiter)
    yield from (decision for name, decision in new.items() if name not in waits_for)  # Only labels or owner can differ.
