"""Every way to cut a cluster, as the node under remediation sees it.

That node's fate depends only on what each peer answers it, and on what the manager sees of each peer. So the links
between two other nodes do not matter, and peers in the same state are interchangeable: a cluster is a multiset of
states. A peer that is cut off is taken to answer for ever, which is the worst case; one that resets is `cut off alone`.
"""

from dataclasses import dataclass
from functools import cache
from itertools import combinations_with_replacement

LATE = 45
"""Seconds after the reboot request. By then a node that was cut off at the reboot request has not asked anyone yet."""


@dataclass(frozen=True, order=True)
class State:
    says: str
    """To the node: `truth` from the API server, `error`, `nothing`, or `late`, which is `truth` and then `error`."""
    shows: str
    """To the manager: `well`, `silent`, `unready`, or `late`, which is `well` and then `silent`."""
    listed: bool = True


STATES = {
    "well": State("truth", "well"),
    "well, but cut off from the node": State("nothing", "well"),
    "cut off with the node": State("error", "silent"),
    "cut off alone, or dead": State("nothing", "silent"),
    "its token is refused": State("error", "unready"),
    "its agent has crashed": State("nothing", "unready"),
}
RARE_STATES = {
    "cut off with the node, later": State("late", "late"),
    "cut off with the node, and not listed": State("error", "silent", listed=False),
    "well, and not listed": State("truth", "well", listed=False),
}


@cache
def clusters(control_plane):
    """The states of the workers and of the control-plane peers, for a node of this role.

    Clusters have up to seven nodes, with up to three in the control plane. Up to four nodes, rare states join in, and
    a worker has control-plane nodes around it too, though it never asks them.
    """
    found = []
    for peers in range(7):
        small = peers <= 3
        states = sorted((STATES | RARE_STATES if small else STATES).values())
        for kin in range(min(peers, 2 if control_plane else small) + 1):
            found += [
                (workers, others)
                for workers in combinations_with_replacement(states, peers - kin)
                for others in combinations_with_replacement(states, kin)
            ]
    return found


def project(cluster, aspect):
    """What one side can tell of a cluster. Clusters that look alike to it are run once."""
    return tuple(tuple(sorted((getattr(state, aspect), state.listed) for state in kind)) for kind in cluster)
